"""Queries, walks and codes."""

import itertools
import random

import pytest

from treeheap.errors import ConfigError, InputError
from treeheap.forest import fit

FOOD = {"rice plant": 0.1, "rice milk": 0.3, "rice": 0.5, "mango": 0.6}
ARTICLE_TABLE = {
    "food": FOOD,
    "fruit": {"mango": 0.6},
    "grain": {"rice plant": 0.1, "rice milk": 0.3, "rice": 0.5},
    "processed": {"rice milk": 0.3, "rice": 0.5},
}


@pytest.fixture(scope="module")
def article_forest():
    return fit(
        (query, item, weights.get(item, 0)) for query, weights in ARTICLE_TABLE.items() for item in FOOD
    )


def fit_random_forest(seed):
    rng = random.Random(seed)
    size = rng.choice((1, 2, 3, 30))
    rows = [(f"q{rng.randrange(6)}", f"x{rng.randrange(size)}", rng.randint(1, 9)) for _ in range(3 * size)]
    return fit(rows, smooth=bool(seed % 2))


def test_query_reproduces_and_composes_the_article_table(article_forest):
    assert {query: article_forest.query(query) for query in article_forest.queries} == ARTICLE_TABLE
    assert article_forest.query("food", "fruit") == {"mango": 0.6}
    loss = article_forest.loss
    assert (loss.query, loss.echo, loss.entries) == (0, 0, 4)


def test_query_filters_the_article_states():
    fruit_rows = [("fruit", item) for item in ("apple", "mango", "banana", "pear")]
    forest = fit(fruit_rows + [("other", item) for item in ("stone", "rice plant", "rice", "car")])
    assert list(forest.query("fruit", state=["apple", "stone", "mango"])) == ["apple", "mango"]
    assert list(forest.query("fruit", state=["rice plant", "rice", "mango"])) == ["mango"]
    assert forest.query("fruit", state={"banana": 3, "car": 2, "pear": 0.25}) == {"banana": 3, "pear": 0.25}


def test_query_keeps_an_empty_state_empty(article_forest):
    assert article_forest.query("grain", "fruit", "food") == {}
    assert article_forest.query("food", state={}, normalize=True) == {}


def test_query_combines_parallel_heads_with_the_operator():
    forest = fit([("a", "x", 1), ("a", "y", 4), ("b", "y", 2), ("c", "x")])
    results = {name: forest.query(["a", "b"], operator=name) for name in ("mean", "sum", "max", "min")}
    assert results == {
        "mean": {"y": 3, "x": 0.5},
        "sum": {"y": 6, "x": 1},
        "max": {"y": 4, "x": 1},
        "min": {"y": 2},
    }
    assert forest.query("a", ["b", "c"], operator="max") == {"y": 4, "x": 1}


@pytest.mark.parametrize("seed", range(16))
def test_walk_probabilities_sum_to_the_query_result(seed):
    forest = fit_random_forest(seed)
    for query in forest.queries:
        paths = {item: forest.code(item, forest.tree_of(query)) for item in forest.items}
        expected = forest.query(query, normalize=True)
        # A stop divides its probability by the base distribution if smoothed, otherwise by the item weights.
        weights = expected
        if forest.is_smoothed:
            weights = dict(zip(forest.items, forest.heads.base_probabilities, strict=True))
        actual = dict.fromkeys(expected, 0)
        for step in forest.walk(query):
            assert step.stop + step.left + step.right == pytest.approx(1)
            if step.stop:
                items = [item for item, path in paths.items() if path.startswith(step.path)]
                for item in items:
                    actual[item] += step.reach * step.stop * weights[item] / sum(map(weights.get, items))
        assert actual == pytest.approx(expected)
        last_step = forest.walk(query, hard=True)[-1]
        assert last_step.stop >= max(last_step.left, last_step.right)
        subtree_items = {item for item, path in paths.items() if path.startswith(last_step.path)}
        assert set(forest.query(query, hard=True)) == subtree_items


@pytest.mark.parametrize("seed", range(16))
def test_codes_are_prefix_free_and_decode_inverts_encode(seed):
    forest = fit_random_forest(seed)
    code_pairs = itertools.permutations(map(forest.code, forest.items), 2)
    assert not any(second.startswith(first) for first, second in code_pairs)
    sequence = random.Random(seed).choices(forest.items, k=50)
    assert forest.decode(forest.encode(sequence)) == sequence
    lengths = forest.code_lengths(sequence)
    assert lengths["entropy"] - 1e-9 <= lengths["huffman"] <= lengths["mean_length"] + 1e-9


def test_single_query_forest_has_the_article_huffman_code():
    counts = {"rice": 4, "milk": 3, "plant": 2, "stone": 1}
    forest = fit(("all", item, count) for item, count in counts.items())
    assert [len(forest.code(item)) for item in counts] == [1, 2, 3, 3]
    lengths = forest.code_lengths(item for item, count in counts.items() for _ in range(count))
    assert lengths == pytest.approx({"mean_length": 1.9, "huffman": 1.9, "entropy": 1.84644}, abs=1e-5)
    with pytest.raises(InputError, match="end inside a code"):
        forest.decode(forest.code("stone")[:-1])
    with pytest.raises(InputError, match="bit 2 is '2'"):
        forest.decode("02")


@pytest.mark.parametrize(
    "row", [1, None, "ab", ("a",), ("a", 1), ("a", "b", 1, 2), {"query": "a", "item": "b"}]
)
def test_fit_reports_the_number_of_a_malformed_row(row):
    with pytest.raises(InputError, match="row 2: expected a sequence"):
        fit([("a", "b"), row])


def test_encode_checks_the_tree_index_for_an_empty_sequence(article_forest):
    with pytest.raises(ConfigError, match="there is no tree 9"):
        article_forest.encode([], tree=9)
