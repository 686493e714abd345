"""The search that runs Python between its steps is the oracle of the native one."""

import random

import numpy as np
import pytest

from treeheap.compiler.library import is_host_supported
from treeheap.data.batching import pad_batch
from treeheap.data.tokenizer import EOS
from treeheap.inference.search import SearchOptions, native_greedy, search
from treeheap.inference.search.constraints import PlaceholderConstraint
from treeheap.inference.search.greedy import search_greedy

pytestmark = pytest.mark.skipif(not is_host_supported(), reason="needs AVX2")

WIDTH = 12


@pytest.fixture
def batch(translator, unseen_pairs):
    """An engine, a memory, a state, and limits of which some truncate the output."""
    engine = translator.generator.get_engine(None, WIDTH)
    source = pad_batch([translator.encode_source(word) for word, _ in unseen_pairs], WIDTH)
    return engine, *engine.encode(source), np.random.default_rng(0).integers(1, 20, len(source))


def assert_matches_oracle(batch, options, constraints):
    engine, memory, state, limits = batch
    actual = search(engine, memory, state, limits, 1, options, constraints)
    expected = search_greedy(engine, memory, state, limits.tolist(), options, constraints)
    for row, [hypothesis] in enumerate(actual):
        assert hypothesis[:4] == expected[row][:4]
        np.testing.assert_array_equal(hypothesis.read_mass, expected[row].read_mass)
    return [hypothesis for [hypothesis] in actual]


@pytest.mark.parametrize("steps_per_call", [1, 2, 3, 64])
@pytest.mark.parametrize("normalize_length", [True, False])
def test_native_search_matches_the_oracle_exactly(batch, monkeypatch, steps_per_call, normalize_length):
    monkeypatch.setattr(native_greedy, "MAX_STEPS_PER_CALL", steps_per_call)
    hypotheses = assert_matches_oracle(batch, SearchOptions(normalize_length, needs_read_mass=True), {})
    assert {hypothesis.complete for hypothesis in hypotheses} == {True, False}


def test_native_search_keeps_only_the_outputs_that_their_constraints_allow(batch, translator):
    [token_id], rng = translator.tokenizer.target.encode("C"), random.Random(0)
    options = SearchOptions(reserved_ids=range(token_id, token_id + 1))
    constraints = {row: PlaceholderConstraint({token_id: rng.randint(1, 2)}, {}) for row in range(80)}
    hypotheses = assert_matches_oracle(batch, options, constraints)
    native_rows = native_greedy.search_natively(*batch, options, constraints).keys() & constraints.keys()
    assert any(hypotheses[row].complete for row in native_rows)
    assert len(native_rows) < len(constraints)


def test_native_search_ends_within_the_vocabulary_if_scores_are_not_numbers(batch):
    engine, memory, state, limits = batch
    rows = engine.create_greedy_rows(state, limits)
    rows.penalties[:] = np.nan
    ids, _ = engine.step_greedily(memory, rows, 20)
    assert not rows.remaining_steps.any()
    assert EOS < ids.max() < rows.penalties.shape[1]
