"""Exact forests, compared with their input tables."""

import itertools
import json
import random

import pytest

from treeheap.errors import ConfigError, OutputError
from treeheap.forest import Table, fit


def flatten_table(weights_by_query):
    return [(query, *cell) for query, weights in weights_by_query.items() for cell in weights.items()]


def generate_table(seed):
    rng = random.Random(seed)
    items = [f"x{index}" for index in range(rng.choice((1, 2, 3, 17, 60)))]
    sample_weight = rng.choice((lambda: 1, lambda: rng.choice((0, 2, 5)), lambda: rng.lognormvariate(0, 9)))
    return {
        f"q{index}": {item: sample_weight() for item in rng.sample(items, rng.randint(1, len(items)))}
        for index in range(rng.choice((1, 2, 25)))
    }


def generate_hierarchy(prefix, seed, item_count=512):
    """Return rows for nested categories of 4, 16 and 64 items over a shuffled item order."""
    items = random.Random(seed).sample(range(item_count), item_count)
    return [
        (f"{prefix}{size}.{position // size}", f"x{item}")
        for size in (4, 16, 64)
        for position, item in enumerate(items)
    ]


@pytest.mark.parametrize("seed", range(40))
def test_fit_keeps_membership_exact_and_weights_within_one_percent(seed):
    weights_by_query = generate_table(seed)
    forest = fit(flatten_table(weights_by_query), seed=seed)
    assert forest.loss.query == forest.loss.echo == 0
    first_result = forest.query("q0")
    for query, weights in weights_by_query.items():
        result = forest.query(query)
        expected = {item: weight for item, weight in weights.items() if weight}
        assert result == pytest.approx(expected, rel=0.01, abs=0)
        assert forest.query("q0", query) == {
            item: first_result[item] for item in first_result if item in result
        }
        assert forest.top(query, 5) == sorted(result.items(), key=lambda pair: (-pair[1], pair[0]))[:5]


def test_fit_uses_one_tree_per_hierarchy():
    rows = generate_hierarchy("a", 0) + generate_hierarchy("b", 1)
    single, double = fit(generate_hierarchy("a", 0)), fit(rows)
    assert (single.tree_count, double.tree_count) == (1, 2)
    assert single.loss.entries == len(single.queries)  # each category is exactly one node
    assert len(double.data) < len(fit(rows, max_trees=1).data)
    assert {(query, item) for query in double.queries for item, _ in double.top(query, 64)} == set(rows)


def test_fit_predicts_unknown_cells_and_keeps_known_cells():
    rng, expected = random.Random(0), set(generate_hierarchy("a", 0, 128))
    cells = list(itertools.product(*(sorted(set(names)) for names in zip(*expected, strict=True))))
    hidden = {cell for cell in cells if rng.random() < 0.2}
    forest = fit((*cell, None if cell in hidden else float(cell in expected)) for cell in cells)
    actual = {(query, item) for query in forest.queries for item in forest.query(query)}
    assert actual - hidden == expected - hidden
    f1 = 2 * len(actual & expected & hidden) / (len(actual & hidden) + len(expected & hidden))
    assert f1 > 0.8


def test_fit_respects_max_bytes_and_reports_wrong_cells():
    rng = random.Random(0)
    expected = {cell: rng.uniform(1, 9) for cell in generate_hierarchy("a", 0, 256)}
    table = Table.from_rows((*cell, weight) for cell, weight in expected.items())
    lossless, membership_errors = fit(table).info(), []
    for fraction in (0.7, 0.1):
        max_bytes = lossless["name_bytes"] + int(fraction * (lossless["bytes"] - lossless["name_bytes"]))
        forest = fit(table, max_bytes=max_bytes)
        actual = {
            (query, item): weight for query in forest.queries for item, weight in forest.query(query).items()
        }
        wrong_count = sum(
            abs(actual.get(cell, 0) - expected.get(cell, 0)) > 0.01 * expected.get(cell, 0)
            for cell in actual | expected
        )
        assert len(forest.data) <= max_bytes
        assert forest.loss.query == wrong_count
        membership_errors.append(len(actual.keys() ^ expected.keys()))
    assert membership_errors[0] == 0 < membership_errors[1]  # weights lose precision before membership does
    with pytest.raises(ConfigError, match="the smallest takes"):
        fit(table, max_bytes=100)


def test_trace_records_decreasing_loss_without_changing_the_forest(tmp_path):
    rows = generate_hierarchy("a", 0, 128)
    assert fit(rows, trace=tmp_path / "trace.jsonl").data == fit(rows[::-1]).data
    header, root, *nodes = map(json.loads, (tmp_path / "trace.jsonl").read_text().splitlines())
    assert header["version"] == 1
    assert root["loss"][-1] < root["loss"][0]
    assert nodes and all(min(node["gradient"][0], node["change"][0]) > 0 for node in nodes)


def test_trace_never_replaces_the_table(tmp_path):
    path = tmp_path / "table.tsv"
    path.write_text("food\trice\n")
    with pytest.raises(OutputError, match="would replace the input"):
        fit(path, trace=path, force=True)
    assert path.read_text() == "food\trice\n"


def test_fit_rejects_a_misspelled_setting():
    with pytest.raises(ValueError, match="did you mean 'smooth'"):
        fit([("food", "rice")], smoth=True)
