import json

import numpy as np
import pytest

import treeheap
from treeheap.heap.addresses import list_node_addresses
from treeheap.inference.alignment import get_leaf_range, get_node_address, trace_lines, trace_words
from treeheap.inference.offsets import TokenLocator
from treeheap.inference.read_mass import compute_leaf_mass


@pytest.mark.parametrize("width", range(1, 19))
def test_get_node_address_matches_the_heap(width):
    assert [get_node_address(node, width) for node in range(2 * width - 1)] == list_node_addresses(width)


def test_compute_leaf_mass_distributes_mass_evenly():
    assert compute_leaf_mass(np.array([0.1, 0, 0.2, 0.4, 0.3])).tolist() == pytest.approx([0.4, 0.3, 0.3])


@pytest.mark.parametrize("width", range(1, 19))
def test_compute_leaf_mass_matches_a_loop_over_nodes(width):
    mass, expected = np.random.default_rng(width).random((3, 2 * width - 1)), np.zeros((3, width))
    for node, address in enumerate(list_node_addresses(width)):
        leaves = get_leaf_range(address, width)
        expected[:, leaves] += mass[:, [node]] / len(leaves)
    np.testing.assert_allclose(compute_leaf_mass(mass), expected)


def locate_tokens(codec, tokenized_text, line):
    ids = codec.encode(tokenized_text)
    return TokenLocator(line).locate_tokens(line, ids, codec.get_tokens(ids))


def test_token_locator_finds_bytes_whitespace_and_normalized_characters(translator):
    source, target = translator.tokenizer.source, translator.tokenizer.target
    assert locate_tokens(source, "aéb", "aéb") == [0, 1, 1, 2]
    assert locate_tokens(target, "A BC D ", "A BC D ") == [0, 1, 2, 3, 5, 6]
    assert locate_tokens(source, "cafe", "CA\u00adF?E") == [0, 1, 3, 5]


def test_onnx_and_pytorch_agree_on_the_read_mass(run, translator):
    [result] = translator.translate_lines(["badge"])
    [onnx_trace], [torch_trace] = (
        trace_words(other, result) for other in (translator, treeheap.load(run, int8=False))
    )
    assert onnx_trace["source"] == [*"badge", "</s>"]
    assert [word["text"] for word in onnx_trace["words"]] == ["B", " A", " D", " G", " E"]
    masses = [[word["mass"] for word in trace["words"]] for trace in (onnx_trace, torch_trace)]
    np.testing.assert_allclose(*masses, atol=0.1)
    np.testing.assert_allclose(np.sum(masses[0], axis=1), 1, atol=1e-4)


def test_stops_and_alignment_cover_every_word_of_a_line(translator, pairs):
    words = ["badge", pairs[0][0], "cafe"]  # the second is a stored entry
    line, *parts = trace_lines(translator, translator.translate_lines([" ".join(words), *words]))
    assert line["source"] == [token for part in parts for token in part["source"]]
    assert [stop["stop"] for stop in line["stops"]] == [
        stop["stop"] for part in parts for stop in part["stops"]
    ]
    expected, source_start, target_start = [], 0, 0
    for word, part in zip(words, parts, strict=True):
        links = [map(int, link.split("-")) for link in part["alignment"].split()]
        expected += [f"{source + source_start}-{target + target_start}" for source, target in links]
        source_start, target_start = source_start + len(word) + 1, target_start + len(word)
    assert line["alignment"].split() == expected and len(expected) == target_start


def test_alignment_counts_the_words_of_protected_and_copied_text(script_translator):
    translator, line = (
        script_translator(),
        "- A dog runs with Zyx Qwerty.  Two men sits in https://example.org/a 😀",
    )

    def iterate_diagonal_mass(sources, outputs, walk):
        yield np.tile(np.eye(len(outputs[0]), 2 * len(sources[0]) - 1), (len(sources), 1, 1))

    translator.generator.iterate_read_mass = iterate_diagonal_mass
    [result] = translator.translate_lines([line])
    [trace] = trace_lines(translator, [result])
    assert trace["alignment"] == " ".join(f"{index}-{index}" for index in range(len(line.split())))
    assert " Zyx Qwerty" in trace["source"]
    sentences = [
        "".join(word["text"] for word in sentence["words"]) for sentence in trace_words(translator, result)
    ]
    assert sentences == [unit.translations[0].text for unit in result.units]


def test_translate_writes_one_line_of_stops_and_alignments_per_input_line(invoke_cli, run, tmp_path):
    stops_path, alignments_path = tmp_path / "stops.jsonl", tmp_path / "links.txt"
    arguments = "translate", run, "--stops", stops_path, "--alignments", alignments_path
    result = invoke_cli(*arguments, stdin=b"abcdef\n\nhgf\n")
    stops, alignments = (path.read_text().splitlines() for path in (stops_path, alignments_path))
    for output, record, links in zip(result.stdout.splitlines(), stops, alignments, strict=True):
        assert "".join(stop["piece"] for stop in json.loads(record)["stops"]).strip() == output
        assert sorted(int(link.split("-")[1]) for link in links.split()) == list(range(len(output.split())))
    assert len(alignments) == 3 and alignments[0]
    result = invoke_cli("translate", run, alignments_path, "--stops", alignments_path)
    assert "would replace the input" in result.stderr
    assert alignments_path.read_text().splitlines() == alignments
