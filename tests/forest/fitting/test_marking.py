"""The marking recurrence, compared with exhaustive search."""

import itertools

import numpy as np
import pytest

from treeheap.forest.fitting.marking import SetCells, find_optimal_marks
from treeheap.forest.tree import Tree

ITEM_COUNT = ROOT = 5


@pytest.mark.parametrize("seed", range(30))
def test_find_optimal_marks_matches_exhaustive_search(seed):
    rng = np.random.default_rng(seed)
    leaf_parents = ROOT + rng.permutation([0, 1, 2, 3, rng.integers(4)])
    parents = np.array([*leaf_parents, ROOT, ROOT, *rng.integers(ROOT, ROOT + 2, 2)])
    expected, penalty = rng.choice([0, 1, np.nan], ITEM_COUNT), rng.choice([0.25, 1, 1.5])

    def compute_loss(marked_nodes):
        def is_included(node):
            return (node in marked_nodes) ^ (node != ROOT and is_included(parents[node]))

        actual = [is_included(item) for item in range(ITEM_COUNT)]
        return np.nansum(abs(expected - actual)) + penalty * len(marked_nodes)

    item_ids = np.flatnonzero(expected)
    cells = SetCells(np.zeros_like(item_ids), item_ids, expected[item_ids] == 1)
    marks, _ = find_optimal_marks(Tree(parents, ITEM_COUNT), cells, penalty)
    subsets = (subset for size in range(6) for subset in itertools.combinations(range(len(parents)), size))
    assert compute_loss(marks.nodes.tolist()) == min(map(compute_loss, subsets))
