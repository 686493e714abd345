"""Fitting the membership of exact heads: the number of trees, their shapes, and each query's tree."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from treeheap.forest.arrays import BoolArray, IntArray, argsort_descending
from treeheap.forest.fitting.marking import (
    LOSSLESS_PENALTY,
    SetCells,
    find_optimal_marks,
    reassign_uncertain_items,
)
from treeheap.forest.fitting.placement import TreeLearner
from treeheap.forest.heads import Membership, SetHeads
from treeheap.forest.serialization.container import serialize_forest
from treeheap.forest.table import Table
from treeheap.forest.tree import Tree

MAX_SEED_QUERIES = 3000  # the largest queries, whose partition initializes the trees
MAX_SEED_OPERATIONS = 3e8  # for comparing the seed queries pairwise
PARTITION_ITERATIONS = 4
QUERY_ASSIGNMENT_ITERATIONS = 3
ITEM_ASSIGNMENT_ITERATIONS = 3


@dataclass(frozen=True)
class TreeAssignment:
    """The trees for a table, and the tree id of each query."""

    table: Table
    trees: list[Tree]
    tree_ids: IntArray

    def build_membership(self, penalty: float = LOSSLESS_PENALTY) -> Membership:
        """Return the optimal marks of all queries, when a mark costs as much as `penalty` wrong cells."""
        marks_by_tree = []
        for tree_id, tree in enumerate(self.trees):
            marks, _ = find_optimal_marks(tree, _select_cells(self.table, self.tree_ids == tree_id), penalty)
            marks_by_tree.append(marks.prune_tree())
        return Membership(marks_by_tree, self.tree_ids)

    def compute_file_size(self) -> int:
        """Return the size in bytes of a lossless file without names or weights."""
        heads = SetHeads(
            membership=self.build_membership(),
            codebook=np.ones(1),
            default_levels=np.zeros(len(self.table.items), np.int64),
            level_counts=np.zeros_like(self.tree_ids),
            levels=np.zeros(0, np.int64),
        )
        return len(serialize_forest(b"", heads))


def learn_trees(table: Table, learner: TreeLearner, max_trees: int) -> TreeAssignment:
    """Start with one tree, and add trees up to `max_trees` while each addition reduces the file size."""
    query_count = len(table.queries)
    first_tree = _learn_tree(table, np.ones(query_count, bool), learner)
    best = TreeAssignment(table, [first_tree], np.zeros(query_count, np.int64))
    seed_queries, conflicts = _find_conflicts(table)
    while len(best.trees) < max_trees and conflicts.any():
        tree_count = len(best.trees) + 1
        tree_ids = np.full(query_count, -1)
        tree_ids[seed_queries] = _partition_queries(conflicts, tree_count)
        for _ in range(QUERY_ASSIGNMENT_ITERATIONS):
            trees = [_learn_tree(table, tree_ids == tree_id, learner) for tree_id in range(tree_count)]
            tree_ids = np.argmin([_count_marks(table, tree) for tree in trees], axis=0)
        candidate = TreeAssignment(table, trees, tree_ids)
        if candidate.compute_file_size() >= best.compute_file_size():
            break
        best = candidate
    return best


def _select_cells(table: Table, query_mask: BoolArray) -> SetCells:
    cell_mask = query_mask[table.query_ids]
    return SetCells(table.query_ids[cell_mask], table.item_ids[cell_mask], table.is_known[cell_mask])


def _learn_tree(table: Table, query_mask: BoolArray, learner: TreeLearner) -> Tree:
    cells = _select_cells(table, query_mask)
    tree = learner.learn_set_tree(cells, len(table.items))
    if not cells.is_known.all():
        for _ in range(ITEM_ASSIGNMENT_ITERATIONS):
            marks, signs = find_optimal_marks(tree, cells)
            tree = reassign_uncertain_items(marks.prune_tree(), signs, cells)
    return tree


def _count_marks(table: Table, tree: Tree) -> IntArray:
    """Return the number of marks that each query needs on `tree`."""
    marks, _ = find_optimal_marks(tree, SetCells(table.query_ids, table.item_ids, table.is_known))
    return np.bincount(marks.head_ids, minlength=len(table.queries))


def _find_conflicts(table: Table) -> tuple[IntArray, BoolArray]:
    """Return the seed queries, and a matrix of the pairs that overlap while neither contains the other."""
    shape = (len(table.queries), len(table.items))
    members, unknowns = (
        csr_array((np.ones(mask.sum()), (table.query_ids[mask], table.item_ids[mask])), shape)
        for mask in (table.is_known, ~table.is_known)
    )
    member_counts = members.sum(axis=1)
    seeds = argsort_descending(member_counts)[:MAX_SEED_QUERIES]
    while members[seeds].sum(axis=0) @ (members[seeds] + unknowns[seeds]).sum(axis=0) > MAX_SEED_OPERATIONS:
        seeds = seeds[: len(seeds) // 2]
    known_overlaps = (members[seeds] @ members[seeds].T).toarray()
    possible_overlaps = (members[seeds] @ unknowns[seeds].T).toarray()
    is_not_subset = member_counts[seeds, None] > known_overlaps + possible_overlaps
    return seeds, (known_overlaps > 0) & is_not_subset & is_not_subset.T


def _partition_queries(conflicts: BoolArray, tree_count: int) -> IntArray:
    """Greedily assign each query to the tree in which it has the fewest conflicts."""
    tree_ids = np.full(len(conflicts), tree_count)  # `tree_count` means unassigned
    for _ in range(PARTITION_ITERATIONS):
        for query, conflict_mask in enumerate(conflicts):
            conflict_counts = np.bincount(tree_ids[conflict_mask], minlength=tree_count)[:tree_count]
            tree_ids[query] = conflict_counts.argmin()
    return tree_ids
