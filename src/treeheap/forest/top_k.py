"""Compiled top-k search in one head, without computing the weights of all items. Imports numba."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from treeheap.forest.arrays import FloatArray, IntArray, segment_ids_to_offsets
from treeheap.forest.heads import CountHeads, Heads, SetHeads
from treeheap.runtime.jit import compile_kernel


class TopKSearch(NamedTuple):
    """`kernel(query_id, k, *arrays)` returns the ids and weights of the top k items."""

    kernel: Callable[..., tuple[IntArray, FloatArray]]
    arrays: tuple[IntArray | FloatArray, ...]


def build_search(heads: Heads) -> TopKSearch:
    """Select the kernel for `heads`, and precompute its arguments."""
    return _build_set_search(heads) if isinstance(heads, SetHeads) else _build_count_search(heads)


def _build_set_search(heads: SetHeads) -> TopKSearch:
    arrays = (
        *heads.membership.ranges,
        heads.membership.leaf_order,
        heads.default_weights,
        heads.level_offsets,
        heads.codebook[heads.levels],
    )
    return TopKSearch(_search_set_head, arrays)


def _build_count_search(heads: CountHeads) -> TopKSearch:
    marks, tree, mixture = heads.marks, heads.marks.tree, heads.mixture
    head_count = heads.query_count + heads.group_count
    # Posting lists, sorted by descending score: each head's marked leaves, then each inner node's leaves.
    is_leaf_mark = marks.nodes < tree.item_count
    leaf_parents = tree.parents[: tree.item_count] - tree.root
    list_ids = np.concatenate((marks.head_ids[is_leaf_mark], leaf_parents + head_count))
    items = np.concatenate((marks.nodes[is_leaf_mark], np.arange(tree.item_count)))
    scores = np.concatenate((mixture.mark_probabilities[is_leaf_mark], heads.base_probabilities))
    order = np.lexsort((-scores, list_ids))
    arrays = (
        mixture.mark_offsets,
        marks.nodes,
        mixture.mark_probabilities,
        heads.group_ids + heads.query_count,
        mixture.backoff_probabilities,
        tree.inner_nodes,
        tree.parents,
        heads.subtree_probabilities,
        segment_ids_to_offsets(list_ids, head_count + len(tree.inner_nodes)),
        items[order],
        scores[order],
    )
    return TopKSearch(_search_count_head, arrays)


@compile_kernel
def _insert_sorted(top_ids: IntArray, top_weights: FloatArray, item: int, weight: float) -> None:
    """Insert an item in order of descending weight, then ascending id. The last slot takes the overflow."""
    index = len(top_ids) - 1
    while index and (
        weight > top_weights[index - 1] or (weight == top_weights[index - 1] and item < top_ids[index - 1])
    ):
        top_ids[index], top_weights[index] = top_ids[index - 1], top_weights[index - 1]
        index -= 1
    top_ids[index], top_weights[index] = item, weight


@compile_kernel
def _search_set_head(
    query_id: int,
    k: int,
    range_offsets: IntArray,
    range_starts: IntArray,
    range_stops: IntArray,
    leaf_order: IntArray,
    default_weights: FloatArray,
    level_offsets: IntArray,
    stored_weights: FloatArray,
) -> tuple[IntArray, FloatArray]:
    """Scan the members of one set."""
    top_ids, top_weights = np.zeros(k + 1, np.int64), np.zeros(k + 1)
    level_count = level_offsets[query_id + 1] - level_offsets[query_id]
    member_count = 0
    for range_index in range(range_offsets[query_id], range_offsets[query_id + 1]):
        for position in range(range_starts[range_index], range_stops[range_index]):
            item = leaf_order[position]
            if level_count:
                weight = stored_weights[level_offsets[query_id] + min(member_count, level_count - 1)]
            else:
                weight = default_weights[item]
            if weight > top_weights[k - 1] or (weight == top_weights[k - 1] and item < top_ids[k - 1]):
                _insert_sorted(top_ids, top_weights, item, weight)
            member_count += 1
    return top_ids[: min(k, member_count)], top_weights[: min(k, member_count)]


@compile_kernel
def _search_count_head(
    query_id: int,
    k: int,
    mark_offsets: IntArray,
    mark_nodes: IntArray,
    mark_probabilities: FloatArray,
    group_heads: IntArray,
    backoff_probabilities: FloatArray,
    inner_nodes: IntArray,
    parents: IntArray,
    subtree_probabilities: FloatArray,
    posting_offsets: IntArray,
    posting_items: IntArray,
    posting_scores: FloatArray,
) -> tuple[IntArray, FloatArray]:
    """Search one smoothed head with a threshold algorithm.

    An item's weight is the sum of three terms: the query's mark on its leaf, the group's mark on its leaf,
    and the marks on its ancestors. A top-k item has a term of at least a third of the k-th weight, so each
    posting list is read only down to that threshold.
    """
    top_ids, top_weights = np.full(k + 1, -1), np.zeros(k + 1)
    item_count = root = len(parents) - len(inner_nodes)
    head_count = len(mark_offsets) - 1
    heads, head_scales = (query_id, group_heads[query_id]), (1.0, backoff_probabilities[query_id])

    # For each inner node, the sum of π(n) / base(under n) over the node and its ancestors.
    path_sums = np.zeros(len(inner_nodes))
    for head_index in range(2):
        head = heads[head_index]
        leaf_mark_count = posting_offsets[head + 1] - posting_offsets[head]
        for mark in range(mark_offsets[head] + leaf_mark_count, mark_offsets[head + 1]):
            path_sums[mark_nodes[mark] - root] += head_scales[head_index] * mark_probabilities[mark]
    for node in inner_nodes:
        inherited = path_sums[parents[node] - root] if node != root else 0.0
        path_sums[node - root] = path_sums[node - root] / subtree_probabilities[node] + inherited

    for list_index in range(2 + len(inner_nodes)):
        if list_index < 2:
            list_id, list_scale = heads[list_index], head_scales[list_index]
        else:
            list_id, list_scale = head_count + list_index - 2, path_sums[list_index - 2]
        bound_scale = 3.001 * list_scale  # slightly above 3, to allow for rounding
        for posting in range(posting_offsets[list_id], posting_offsets[list_id + 1]):
            if bound_scale * posting_scores[posting] < top_weights[k - 1]:
                break
            item, leaf_probability = posting_items[posting], 0.0
            for head_index in range(2):
                mark = mark_offsets[heads[head_index]]
                remaining = mark_offsets[heads[head_index] + 1] - mark
                while remaining > 1:  # branchless binary search
                    mark += remaining // 2 * (mark_nodes[mark + remaining // 2] <= item)
                    remaining -= remaining // 2
                if remaining and mark_nodes[mark] == item:
                    leaf_probability += head_scales[head_index] * mark_probabilities[mark]
            # The operations have the same order as in `CountHeads.compute_weights`, so the results are equal.
            base_probability = subtree_probabilities[item]
            ratio = leaf_probability / base_probability + path_sums[parents[item] - root]
            weight = ratio * base_probability
            if weight >= top_weights[k - 1] and item not in top_ids:
                _insert_sorted(top_ids, top_weights, item, weight)
    return top_ids[: min(k, item_count)], top_weights[: min(k, item_count)]
