"""Smoothed forests."""

import math
import random

import pytest

from treeheap.forest import Table, fit


def generate_sentences(seed, count):
    """Return sentences with one word from each of six word classes, in a fixed class order."""
    rng = random.Random(seed)
    return [
        " ".join(f"{word_class}{int(rng.expovariate(0.1)) % 30}" for word_class in "abcdef")
        for _ in range(count)
    ]


def compute_nll(forest, table):
    results = [forest.query(query) for query in table.queries]
    cells = zip(table.query_ids, table.item_ids, table.weights, strict=True)
    total = sum(count * math.log(results[query][table.items[item]]) for query, item, count in cells)
    return -total / table.weights.sum()


@pytest.fixture(scope="module")
def table():
    return Table.from_lines(generate_sentences(0, 800))


@pytest.fixture(scope="module")
def forest(table):
    return fit(table, smooth=True)


@pytest.mark.parametrize("seed", range(15))
def test_smoothed_heads_sum_to_one_and_top_matches_sorting(seed):
    rng = random.Random(seed)
    size = rng.choice((1, 2, 9, 80))
    rows = [
        (f"q{rng.randrange(size)}", f"x{rng.randrange(size)}", rng.choice((0.2, 1, 1, 3, 1e9)))
        for _ in range(size * 5)
    ]
    forest = fit([*rows, ("empty", "unused", 0)], smooth=True)
    for query in forest.queries:
        result = forest.query(query)
        assert len(result) == len(forest.items)
        assert sum(result.values()) == pytest.approx(1)
        assert all(forest.top(query, k) == list(result.items())[:k] for k in (0, 1, 10, 200))


def test_query_loss_equals_the_table_nll(table, forest):
    assert forest.loss.query == pytest.approx(compute_nll(forest, table))


def test_smoothing_generalizes_to_unseen_pairs(table, forest):
    small_forest = fit(table, smooth=True, max_bytes=len(forest.data) // 2)
    assert len(small_forest.data) <= len(forest.data) // 2
    test_table = Table.from_lines(generate_sentences(1, 100))
    # The generator's entropy is 2.7 nats, and that of the unigram distribution is 4.6.
    assert max(compute_nll(forest, test_table), compute_nll(small_forest, test_table)) < 3.2


def test_smoothed_head_reweights_a_state_and_preserves_its_total(forest):
    result = forest.query("a0", state={"b1": 2, "e1": 2})
    assert result["b1"] > 3 > result["e1"] > 0
    assert sum(result.values()) == pytest.approx(4)
    assert forest.query("a0", state={}) == {}
