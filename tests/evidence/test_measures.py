import threading

import numpy as np
import pytest
import torch

import treeheap
from treeheap.data.batching import TokenizedDataset
from treeheap.evidence.auditing.adapters import RunAdapter
from treeheap.evidence.auditing.dataset import AuditDataset
from treeheap.evidence.auditing.retrieval import drop_words
from treeheap.evidence.measures import measure
from treeheap.models.teacher_forcing import compute_sentence_nll


def test_shuffled_indices_never_return_the_same_source(translator):
    pairs = [("abc", "A")] * 20 + [(" ABC ", "B"), ("def", "C"), ("gh", "D")]  # the run sees only lower case
    for seed in range(10):
        dataset = AuditDataset(RunAdapter(translator), pairs, seed)
        assert all(
            dataset.sources[row] != dataset.sources[other_row]
            for row, other_row in enumerate(dataset.shuffled_indices)
        )


def test_measure_matches_teacher_forcing_and_single_sentence_edits(translator, unseen_pairs):
    pairs, edits = unseen_pairs[:12], ["root_zero", "details_zero_2", "child_swap", "wrong_address"]
    tables = measure(
        translator, pairs, ["nll", "nll.repaired", "nll.walk_2", *(f"nll.{e}" for e in edits)], 1
    )
    assert np.allclose(
        tables["nll"][:, 0],
        compute_sentence_nll(translator.model, TokenizedDataset.from_pairs(translator.tokenizer, pairs)),
        atol=1e-3,
    )
    for row, (source, target) in enumerate(pairs):
        heap = treeheap.hold(translator, source)
        expected = {edit: heap.apply(edit).nll(target) for edit in edits}
        expected |= {"repaired": heap.repaired().nll(target), "walk_2": heap.nll(target, walk=2)}
        for name, nll in expected.items():
            assert np.divide(*tables[f"nll.{name}"][row]) == pytest.approx(nll, abs=1e-3)


def test_measure_is_independent_of_batching_and_other_measures(translator, unseen_pairs, monkeypatch):
    edits = ["source_shuffle", "root_shuffle", "details_shuffle_1", "subheap_similar", "root_zero.random"]
    names, pairs = [f"nll.{edit}" for edit in edits], unseen_pairs[:20]
    together = measure(translator, pairs, ["retrieval.root", "nll.child_swap.random", *names], 3)
    monkeypatch.setattr(RunAdapter, "batch_tokens", 1)
    for name, table in measure(translator, pairs, names[::-1], 3).items():
        assert np.allclose(table, together[name], atol=1e-3), name
    assert not np.allclose(measure(translator, pairs, names[1:2], 4)[names[1]], together[names[1]])


def test_parallel_batches_give_the_same_tables(translator, unseen_pairs):
    names = ["nll.root_shuffle", "kl.details_zero_2.random", "visited.walk_2", "repair_mse.wrong_address"]
    sequential = measure(translator, unseen_pairs, names, 1)
    torch.set_num_threads(3)
    np.testing.assert_equal(measure(translator, unseen_pairs, names, 1), sequential)


def test_custom_intervention_runs_in_the_calling_thread(translator, unseen_pairs):
    threads = set()

    def record_thread(heap, context):
        threads.add(threading.current_thread())
        return heap

    torch.set_num_threads(3)
    measure(translator, unseen_pairs, ["nll.recorded"], 1, {"recorded": record_thread})
    assert threads == {threading.current_thread()}


def test_repair_mse_matches_a_direct_computation(translator):
    heap = treeheap.hold(translator, "abcd")  # five leaves, so two of the finest details
    true, predicted = (
        torch.stack([each.detail(1, 0), each.detail(1, 1)]) for each in (heap, heap.repaired())
    )
    errors = {"": predicted - true, ".damaged": true, ".wrong_address": predicted.flip(0) - true}
    tables = measure(translator, [("abcd", "A")], [f"repair_mse{name}" for name in errors], 1)
    for table, error in zip(tables.values(), errors.values(), strict=True):
        assert np.divide(*table[0]) == pytest.approx(error.square().mean().item(), rel=1e-4)


def test_bounded_walk_matches_the_exact_walk_if_it_keeps_every_node(translator, unseen_pairs):
    tables = measure(translator, unseen_pairs[:10], ["nll", "nll.walk_16", "visited.walk_1"], 1)
    assert np.allclose(tables["nll"], tables["nll.walk_16"], atol=1e-3)


def test_visited_counts_one_path_plus_the_window_of_the_location_prior(translator, train_briefly):
    def measure_visited(translator):
        return np.divide(*measure(translator, [("abcdefg", "A")], ["visited.walk_1"], 1)["visited.walk_1"][0])

    assert measure_visited(treeheap.load(train_briefly(location_prior=False))) == pytest.approx(4 / 15)
    assert 4 / 15 < measure_visited(translator) < 1


def test_retrieval_counts_a_source_once_and_misses_anagrams(translator):
    pairs = [("aaaa", "A"), ("aaaa", "B"), ("bbbb", "B"), ("cdcdcd", "C"), ("dcdcdc", "D")]
    table = measure(translator, pairs, ["retrieval.bag_of_words"], 1)["retrieval.bag_of_words"]
    assert table.tolist() == [[1, 1], [0, 0], [1, 1], [0, 1], [0, 1]]
    kept = drop_words("a b c d e f g h", np.random.default_rng(0)).split()
    assert len(kept) == 6 and kept == sorted(kept)


@pytest.mark.parametrize("name", ["nl", "nll.walk_0", "nll.root_zero_1", "retrieval", "nll.repaired.random"])
def test_measure_lists_the_valid_names_for_an_unknown_name(translator, name):
    with pytest.raises(treeheap.TreeheapError, match=r"unknown measure(.|\n)*nll\.root_shuffle"):
        measure(translator, [("abc", "A")], [name], 1)
