"""The two types of head. A head is one query's parameters: a sparse set of marks on the nodes of a tree.

A state is a vector with one weight for each item. A level is the integer index of a quantized weight.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from treeheap.forest.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    concatenate_ranges,
    lengths_to_offsets,
    lengths_to_segment_ids,
    segment_ids_to_offsets,
    sum_segments,
)
from treeheap.forest.tree import BinaryTree, Tree

QUANTIZATION_UNIT = 1 / 64
MAX_GROUPS = 128
MAX_TREES = 16


@dataclass(frozen=True, eq=False)
class Marks:
    """A tree and its (head, node) pairs, as parallel arrays sorted by head."""

    tree: Tree
    head_ids: IntArray
    nodes: IntArray

    def prune_tree(self) -> Marks:
        """Return the same marks on a tree without unmarked inner nodes."""
        tree, nodes = self.tree.prune_unmarked(self.nodes)
        return Marks(tree, self.head_ids, nodes)


class MemberRanges(NamedTuple):
    """Query q contains `leaf_order[starts[i]:stops[i]]` for each i in `range(offsets[q], offsets[q + 1])`."""

    offsets: IntArray
    starts: IntArray
    stops: IntArray


@dataclass(frozen=True, eq=False)
class Membership:
    """The items of each query. An item is a member if the path to it has an odd number of marks."""

    marks_by_tree: list[Marks]
    tree_ids: IntArray  # the tree of each query

    @cached_property
    def leaf_order(self) -> IntArray:
        """The concatenated leaf orders of all trees."""
        return np.concatenate([marks.tree.leaf_order for marks in self.marks_by_tree])

    @cached_property
    def ranges(self) -> MemberRanges:
        stride = len(self.leaf_order) + 1
        boundary_keys = [
            marks.head_ids * stride + tree_id * marks.tree.item_count + boundaries[marks.nodes]
            for tree_id, marks in enumerate(self.marks_by_tree)
            for boundaries in (marks.tree.leaf_starts, marks.tree.leaf_stops)
        ]
        # Each boundary toggles membership, so the sorted boundaries alternate between start and stop.
        head_ids, positions = np.divmod(np.sort(np.concatenate(boundary_keys)), stride)
        offsets = segment_ids_to_offsets(head_ids[::2], len(self.tree_ids))
        return MemberRanges(offsets, positions[::2].copy(), positions[1::2].copy())

    @cached_property
    def member_counts(self) -> IntArray:
        offsets, starts, stops = self.ranges
        return np.diff(lengths_to_offsets(stops - starts)[offsets])

    def list_members(self, query_id: int | None = None) -> IntArray:
        """Return one query's items in leaf order or, without `query_id`, those of all queries in sequence."""
        offsets, starts, stops = self.ranges
        selection = slice(None) if query_id is None else slice(offsets[query_id], offsets[query_id + 1])
        return self.leaf_order[concatenate_ranges(starts[selection], stops[selection])]


@dataclass(frozen=True, eq=False)
class SetHeads:
    """Exact heads: sets whose members have weights from a codebook.

    A head stores no level if every member has its default level, one level if all members have the same
    weight, and otherwise one level for each member.
    """

    membership: Membership
    codebook: FloatArray  # the weight of each level
    default_levels: IntArray  # for each item
    level_counts: IntArray  # the number of levels that each head stores
    levels: IntArray

    @property
    def marks_by_tree(self) -> list[Marks]:
        return self.membership.marks_by_tree

    @property
    def tree_ids(self) -> IntArray:
        return self.membership.tree_ids

    @property
    def entry_count(self) -> int:
        """The number of stored marks and levels."""
        return sum(len(marks.nodes) for marks in self.marks_by_tree) + len(self.levels)

    @cached_property
    def default_weights(self) -> FloatArray:
        return self.codebook[self.default_levels]

    @cached_property
    def level_offsets(self) -> IntArray:
        return lengths_to_offsets(self.level_counts)

    def compute_member_weights(self) -> FloatArray:
        """Return the weight of each member of each set, in the order of `membership.list_members()`."""
        member_counts = self.membership.member_counts
        query_ids = lengths_to_segment_ids(member_counts)
        member_indices = concatenate_ranges(np.zeros_like(member_counts), member_counts)
        level_indices = np.minimum(member_indices, self.level_counts[query_ids] - 1)
        # A head without levels has the index -1, which the appended element keeps in bounds.
        stored_levels = np.append(self.levels, 0)[self.level_offsets[query_ids] + level_indices]
        default_levels = self.default_levels[self.membership.list_members()]
        return self.codebook[np.where(level_indices < 0, default_levels, stored_levels)]

    @cached_property
    def item_frequencies(self) -> FloatArray:
        """Each item's total weight over all queries, which determines its code length."""
        members = self.membership.list_members()
        totals = sum_segments(members, self.compute_member_weights(), len(self.default_levels))
        return np.maximum(totals, self.codebook.min())

    def compute_weights(self, query_id: int) -> FloatArray:
        """Return the state that a head writes to the starting workspace."""
        members = self.membership.list_members(query_id)
        levels = self.levels[self.level_offsets[query_id] : self.level_offsets[query_id + 1]]
        state = np.zeros(len(self.default_levels))
        state[members] = self.codebook[levels] if len(levels) else self.default_weights[members]
        return state

    def filter_state(self, state: FloatArray, head_weights: FloatArray) -> FloatArray:
        """Return `state` with zeros for the items that have no weight in `head_weights`."""
        return state * (head_weights > 0)

    def compute_stop_weights(self, query_id: int, tree: BinaryTree) -> FloatArray:
        """Return the weight that stops at each node: it stops at maximal subtrees of members only."""
        state = self.compute_weights(query_id)
        has_only_members: BoolArray = tree.sum_subtrees((state == 0).astype(float)) == 0
        is_maximal = has_only_members & ~has_only_members[tree.parents]
        is_maximal[tree.root] = has_only_members[tree.root]
        return tree.sum_subtrees(state) * is_maximal


class Mixture(NamedTuple):
    """The normalized parameters of smoothed heads."""

    mark_offsets: IntArray  # the index of each head's first mark
    mark_probabilities: FloatArray
    backoff_probabilities: FloatArray  # for each query, the probability assigned to its group's head


@dataclass(frozen=True, eq=False)
class CountHeads:
    """Smoothed heads: P(x|q) = Σ over the nodes n on the path to x of π(q, n) · base(x) / base(under n).

    The query heads are followed by one shared head for each group. A query's π is its marks plus its backoff
    probability times the π of its group. A level represents the count (level · quantization_step / 64)², so
    rounding costs about the same likelihood at every magnitude.
    """

    marks: Marks
    levels: IntArray  # for each mark
    default_levels: IntArray  # for each item; they define the base distribution
    group_ids: IntArray  # for each query
    backoff_levels: IntArray  # for each query
    quantization_step: int

    @property
    def marks_by_tree(self) -> list[Marks]:
        return [self.marks]

    @property
    def tree_ids(self) -> IntArray:
        return np.zeros_like(self.group_ids)

    @property
    def entry_count(self) -> int:
        """The number of stored marks."""
        return len(self.levels)

    @property
    def query_count(self) -> int:
        return len(self.group_ids)

    @property
    def group_count(self) -> int:
        return int(self.group_ids.max()) + 1

    @cached_property
    def base_probabilities(self) -> FloatArray:
        counts = dequantize_levels(self.default_levels, self.quantization_step)
        return counts / counts.sum()

    @cached_property
    def subtree_probabilities(self) -> FloatArray:
        """The base probability of the items under each node."""
        return self.marks.tree.sum_subtrees(self.base_probabilities)

    @cached_property
    def item_frequencies(self) -> FloatArray:
        """Each item's approximate count: one for each query that has it, plus the marks on its leaf."""
        tree = self.marks.tree
        is_query_mark = self.marks.head_ids < self.query_count
        mark_counts = dequantize_levels(self.levels, self.quantization_step) * is_query_mark
        leaf_counts = sum_segments(self.marks.nodes, mark_counts, tree.node_count)[: tree.item_count]
        return dequantize_levels(self.default_levels, self.quantization_step) + leaf_counts

    @cached_property
    def mixture(self) -> Mixture:
        head_ids, head_count = self.marks.head_ids, self.query_count + self.group_count
        mark_counts = dequantize_levels(self.levels, self.quantization_step)
        backoff_counts = dequantize_levels(self.backoff_levels, self.quantization_step)
        totals = sum_segments(head_ids, mark_counts, head_count)
        totals[: self.query_count] += backoff_counts
        return Mixture(
            mark_offsets=segment_ids_to_offsets(head_ids, head_count),
            mark_probabilities=mark_counts / totals[head_ids],
            backoff_probabilities=backoff_counts / totals[: self.query_count],
        )

    def compute_node_probabilities(self, query_id: int) -> FloatArray:
        """Return π for each node of the stored tree."""
        offsets, mark_probabilities, backoff_probabilities = self.mixture
        group_head = self.query_count + self.group_ids[query_id]
        probabilities = np.zeros(self.marks.tree.node_count)
        for head, scale in ((query_id, 1.0), (group_head, backoff_probabilities[query_id])):
            selection = slice(offsets[head], offsets[head + 1])
            probabilities[self.marks.nodes[selection]] += scale * mark_probabilities[selection]
        return probabilities

    def compute_weights(self, query_id: int) -> FloatArray:
        """Return the state that a head writes to the starting workspace, which is P(item | query)."""
        tree = self.marks.tree
        node_ratios = self.compute_node_probabilities(query_id) / self.subtree_probabilities
        return tree.accumulate_from_root(node_ratios)[: tree.item_count] * self.base_probabilities

    def filter_state(self, state: FloatArray, head_weights: FloatArray) -> FloatArray:
        """Multiply `state` by sqrt(`head_weights` / base), and rescale the result to the same total."""
        reweighted = state * np.sqrt(head_weights / self.base_probabilities)
        if not reweighted.any():
            return reweighted
        return reweighted * (state.sum() / reweighted.sum())

    def compute_stop_weights(self, query_id: int, tree: BinaryTree) -> FloatArray:
        """Return the probability of stopping at each node of `tree`."""
        return sum_segments(tree.node_map, self.compute_node_probabilities(query_id), tree.node_count)


Heads = SetHeads | CountHeads


def quantize_counts(counts: FloatArray, step: int) -> IntArray:
    """Return the nearest level of each count on a square-root scale. The minimum level is 1."""
    return np.maximum(1, np.rint(np.sqrt(counts) / (step * QUANTIZATION_UNIT))).astype(np.int64)


def dequantize_levels(levels: IntArray, step: int) -> FloatArray:
    """Return the count that each level represents."""
    return (levels * (step * QUANTIZATION_UNIT)) ** 2
