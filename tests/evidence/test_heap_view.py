from xml.etree import ElementTree

import pytest
import torch

import treeheap
from treeheap.inference.alignment import trace_lines
from treeheap.inference.options import DecodingOptions


@pytest.fixture
def heap(translator):
    return treeheap.hold(translator, "badcfe")


def test_unedited_heap_translates_like_the_run(heap, run):
    assert [heap.translate()] == treeheap.load(run, int8=False).translate(["badcfe"], lexicon=False)
    assert (heap.pieces, heap.height, heap.span(1, 1)) == ([*"badcfe", "</s>"], 3, "dc")


def test_with_node_returns_a_copy_and_updates_dependent_nodes(heap):
    before, nll = heap.node(0, 2), heap.nll("B A D C F E")
    heap.node(0, 2).zero_()
    edited = heap.with_node(1, 1, 0)
    assert not edited.node(1, 1).any() and torch.equal(edited.detail(1, 1), heap.detail(1, 1))
    moved = {
        address
        for address in heap.addresses
        if not torch.allclose(edited.node(*address), heap.node(*address), atol=1e-4)
    }
    assert moved == {(0, 2), (0, 3), (1, 1), (2, 0), (3, 0)}
    assert edited.nll("B A D C F E") > nll == heap.nll("B A D C F E")
    assert torch.equal(heap.node(0, 2), before)
    restored = heap.with_detail(2, 0, 0).with_detail(2, 0, heap.detail(2, 0).numpy())
    assert torch.allclose(restored.node(0, 2), before, atol=1e-4)


def test_apply_with_the_leaves_of_another_source_gives_its_translation(heap, translator):
    other = treeheap.hold(translator, "hhggaa")
    replaced = heap.apply(lambda original, context: context.with_leaves(original, other.heap.levels[0]))
    assert replaced.translate() == other.translate() != heap.translate()
    assert torch.allclose(heap.apply("root_shuffle", others=["hhggaa"]).root, other.root, atol=1e-4)


@pytest.mark.parametrize(
    ("invalid_call", "message"),
    [
        (lambda heap: heap.node(4, 0), "0 to 3"),
        (lambda heap: heap.node(0, -1), "0 to 6"),
        (lambda heap: heap.detail(1, 3), "0 to 2"),
        (lambda heap: heap.with_root([1, 2]), "32"),
        (lambda heap: heap.apply("root_zer"), "root_zero"),
        (lambda heap: heap.apply("root_shuffle"), "2 different sources"),
        (lambda heap: heap.apply(lambda heap, context: None), "must return a Heap"),
    ],
)
def test_heap_view_rejects_invalid_arguments(heap, invalid_call, message):
    with pytest.raises(treeheap.TreeheapError, match=message):
        invalid_call(heap)


def test_stops_are_the_nodes_with_the_most_mass(heap, translator):
    mass, stops = heap.mass().mean((1, 2)), heap.stops()
    assert torch.allclose(mass.sum(1), torch.ones(len(mass)))
    assert [stop["stop"] for stop in stops] == [heap.addresses[node] for node in mass.argmax(1)]
    texts = ["hg", "badcfe", "aabbcc"]
    traced = trace_lines(translator, translator.translate_lines(texts, DecodingOptions(lexicon=False)))[1][
        "stops"
    ]
    assert traced == [{**stop, "mass": pytest.approx(stop["mass"], abs=0.05)} for stop in stops[:-1]]
    assert len(ElementTree.fromstring(heap.draw(1, "B <\x01")).findall(".//*[@data-node]")) == 13


def test_heap_holds_a_protected_span_in_one_leaf_and_restores_it(train_briefly):
    nouns = {"dog": "Hund", "cat": "Kater", "bird": "Vogel", "fish": "Fisch"}
    corpus = [
        (f"The {noun} sees {number} red balls here.", f"Der {translation} sieht hier {number} rote Bälle.")
        for noun, translation in nouns.items()
        for number in range(100, 125)
    ]
    heap = treeheap.hold(train_briefly(corpus), "The dog sees 4721 red balls here.")
    assert "<number1>" in heap.span(0, heap.pieces.index("<number1>"))
    assert heap.translate(beam=1).count("4721") == 1
    assert "<number1>" in [stop["piece"] for stop in heap.stops("Der Hund sieht hier 4721 rote Bälle.")]
