"""The minimum-cost marks that represent a set on a fixed tree.

The loss is wrong cells + penalty · marks. This recurrence, where a state is "included" or "excluded", gives
its exact minimum:

    C(node, state) = Σ over children of min(C(child, state), C(child, not state) + penalty)

A leaf costs 1 in the wrong state, or 0 if its cell is unknown. Any penalty below 1 is lossless.
"""

import math
from typing import NamedTuple

import numpy as np

from treeheap.forest.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    concatenate_ranges,
    segment_ids_to_offsets,
    sum_segments,
)
from treeheap.forest.heads import Marks
from treeheap.forest.tree import Tree
from treeheap.runtime.jit import compile_kernel

LOSSLESS_PENALTY = 0.25
WRONG_CELL_NATS = 12  # the log-likelihood cost of one wrong cell, high enough to dominate the prior


class SetCells(NamedTuple):
    """The cells that are members or unknown, as parallel arrays sorted by query."""

    query_ids: IntArray
    item_ids: IntArray
    is_known: BoolArray


def find_optimal_marks(
    tree: Tree, cells: SetCells, penalty: float = LOSSLESS_PENALTY
) -> tuple[Marks, IntArray]:
    """Return the marks of all queries, and their signs: +1 includes the subtree and -1 excludes it."""
    exclusion_costs = np.minimum(tree.sizes, penalty)  # of a subtree without members, under an included node
    exclusion_costs[tree.root] = 0
    child_offsets, children = tree.adjacency
    triples = _solve_recurrence(
        segment_ids_to_offsets(cells.query_ids, 1),
        cells.item_ids,
        cells.is_known,
        tree.parents,
        child_offsets,
        children,
        tree.sizes,
        sum_segments(tree.parents, exclusion_costs, tree.node_count),
        penalty,
    )
    head_ids, nodes, signs = np.array(triples, np.int64).reshape(-1, 3).T.copy()
    nodes[tree.sizes[nodes] == tree.item_count] = tree.root  # a node with all items is equivalent to the root
    return Marks(tree, head_ids, nodes), signs


@compile_kernel
def _solve_recurrence(
    cell_offsets: IntArray,
    item_ids: IntArray,
    is_known: BoolArray,
    parents: IntArray,
    child_offsets: IntArray,
    children: IntArray,
    sizes: IntArray,
    empty_included_costs: FloatArray,
    penalty: float,
) -> list[int]:
    """Return flattened (query, node, sign) triples.

    `empty_included_costs` is C(node, included) for a query without cells under the node.
    """
    node_count = len(parents)
    excluded_costs, included_costs = np.empty(node_count), np.empty(node_count)
    states = np.empty(node_count, np.int64)  # 1 is included and 0 is excluded
    last_query = np.full(node_count, -1)  # the last query that visited each node
    visited, path = np.empty(node_count, np.int64), np.empty(node_count, np.int64)
    triples = [0][:0]  # an empty list whose element type numba can infer
    for query in range(len(cell_offsets) - 1):
        # List the nodes on the paths to this query's cells, with parents before children.
        visited_count = 0
        for cell in range(cell_offsets[query], cell_offsets[query + 1]):
            node, path_length = item_ids[cell], 0
            while last_query[node] != query:
                last_query[node] = query
                excluded_costs[node], included_costs[node] = 0.0, empty_included_costs[node]
                path[path_length] = node
                node, path_length = parents[node], path_length + 1
            for index in range(path_length):
                visited[visited_count + index] = path[path_length - 1 - index]
            visited_count += path_length
            excluded_costs[item_ids[cell]] = is_known[cell]

        # Compute the costs bottom-up.
        for index in range(visited_count - 1, 0, -1):
            node = visited[index]
            excluded, included = excluded_costs[node], included_costs[node]
            excluded_costs[parents[node]] += min(excluded, included + penalty)
            included_costs[parents[node]] += min(included, excluded + penalty) - min(sizes[node], penalty)

        # Select the states top-down. A tie defers the mark to the descendants, where it covers fewer items.
        for index in range(visited_count):
            node = visited[index]
            state = states[parents[node]] if index else 0
            sign = 1 - 2 * state
            if sign * (excluded_costs[node] - included_costs[node]) > penalty:
                state += sign
                for value in (query, node, sign):
                    triples.append(value)
            states[node] = state
            if state:
                for child_index in range(child_offsets[node], child_offsets[node + 1]):
                    child = children[child_index]
                    if last_query[child] != query and sizes[child] > penalty:
                        for value in (query, child, -1):
                            triples.append(value)
    return triples


def reassign_uncertain_items(marks: Marks, signs: IntArray, cells: SetCells) -> Tree:
    """Return a tree where each item with unknown cells is under the deepest node with a posterior over 1/2.

    Known cells often fit several nodes equally well. The rate term then acts as the prior: a node with more
    items gives them shorter addresses, so its prior is proportional to its item count.
    """
    tree = marks.tree
    query_ids, item_ids, is_known = cells
    is_inner_mark = marks.nodes >= tree.root
    mark_nodes, signs = marks.nodes[is_inner_mark], signs[is_inner_mark]
    mark_offsets = segment_ids_to_offsets(marks.head_ids[is_inner_mark], int(query_ids.max()) + 1)
    cell_indices = np.flatnonzero(np.isin(item_ids, item_ids[~is_known]))
    cell_indices = cell_indices[np.argsort(item_ids[cell_indices], kind="stable")]
    cell_offsets = segment_ids_to_offsets(item_ids[cell_indices], tree.item_count)

    including_query_counts = tree.accumulate_from_root(sum_segments(mark_nodes, signs, tree.node_count))
    depths = tree.accumulate_from_root(np.ones(tree.node_count))
    preorder = np.lexsort((depths, tree.leaf_starts))
    preorder_ranks = np.argsort(preorder)
    leaf_child_counts = np.bincount(tree.parents[: tree.item_count], minlength=tree.node_count)
    parents = tree.parents.copy()
    for item in np.flatnonzero(np.diff(cell_offsets)):
        item_cells = cell_indices[cell_offsets[item] : cell_offsets[item + 1]]
        starts, stops = mark_offsets[query_ids[item_cells]], mark_offsets[query_ids[item_cells] + 1]
        mark_indices = concatenate_ranges(starts, stops)
        # The candidates are the nodes that the item's queries mark, the root and the current parent.
        nodes = np.append(mark_nodes[mark_indices], (tree.root, parents[item]))
        candidate_ranks, candidate_indices = np.unique(preorder_ranks[nodes], return_inverse=True)
        candidates = preorder[candidate_ranks]
        # A node costs 1 for each query that includes it, minus 1 for an unknown cell or 2 for a member.
        mark_rewards = signs[mark_indices] * np.repeat(1 + is_known[item_cells], stops - starts)
        best_index = _select_candidate(
            tree.leaf_starts[candidates],
            tree.leaf_stops[candidates],
            including_query_counts[candidates],
            sum_segments(candidate_indices[:-2], mark_rewards, len(candidates)),
            leaf_child_counts[candidates] - (candidates == parents[item]) + 0.5,
        )
        parents[item] = candidates[best_index]
    return Tree(parents, tree.item_count)


@compile_kernel
def _select_candidate(
    leaf_starts: IntArray, leaf_stops: IntArray, costs: FloatArray, rewards: FloatArray, priors: FloatArray
) -> int:
    """Return the index of the deepest node whose subtree has over half of the posterior.

    The nodes are in preorder, and each inherits the `rewards` of its ancestors. Overwrites `rewards` and
    `priors`.
    """
    node_count = len(leaf_starts)
    parents = np.zeros(node_count, np.int64)
    best_score = rewards[0] - costs[0]
    for node in range(1, node_count):
        parent = node - 1
        while leaf_stops[parent] <= leaf_starts[node]:
            parent = parents[parent]
        parents[node] = parent
        rewards[node] += rewards[parent]
        best_score = max(best_score, rewards[node] - costs[node])
    posteriors, total = priors, 0.0
    for node in range(node_count):
        posteriors[node] *= math.exp(WRONG_CELL_NATS * (rewards[node] - costs[node] - best_score))
        total += posteriors[node]
    for node in range(node_count - 1, 0, -1):
        if posteriors[node] > total / 2:
            return node
        posteriors[parents[node]] += posteriors[node]
    return 0
