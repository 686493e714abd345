"""Fitting smoothed heads to counts.

Most of a cell's count stays on its leaf. The remainder, its discount, is reserved for unseen items. It is
distributed over the leaf's ancestors and the head of the query's group, in proportion to how well each
predicts the cell when that cell is left out. This is the multiplicative gradient step on the leave-one-out
likelihood. A mark is kept only if its likelihood gain exceeds a penalty.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from treeheap.errors import InputError
from treeheap.forest.arrays import FloatArray, IntArray, sum_segments
from treeheap.forest.fitting.placement import TreeLearner
from treeheap.forest.heads import (
    MAX_GROUPS,
    QUANTIZATION_UNIT,
    CountHeads,
    Marks,
    dequantize_levels,
    quantize_counts,
)
from treeheap.forest.table import Table
from treeheap.forest.tree import Tree

MAX_COUNT = 1e12
STEP_COUNT = 20
PENALTY_WARMUP_STEPS = STEP_COUNT - 4
DEFAULT_PENALTY = 0.05  # nats per mark, without `max_bytes`
BACKOFF_PSEUDOCOUNT = 0.3  # added to the backoff count of each head
GROUP_UPDATE_PROBABILITY = 0.6  # updating all queries simultaneously would oscillate


@dataclass(frozen=True)
class CountCells:
    """Counts by head and item. A link is a pair of a cell and an ancestor of the cell's item."""

    head_ids: IntArray
    item_ids: IntArray
    counts: FloatArray
    link_cells: IntArray  # the cell index of each link
    link_marks: IntArray  # the index of each link in `candidate_marks`
    candidate_marks: Marks  # the distinct (head, ancestor) pairs

    @classmethod
    def from_tree(cls, tree: Tree, head_ids: IntArray, item_ids: IntArray, counts: FloatArray) -> CountCells:
        """Link each cell to all ancestors of its item in `tree`."""
        cells_by_height, nodes_by_height = [np.arange(len(item_ids))], [tree.parents[item_ids]]
        while len(cells_by_height[-1]):
            has_parent = nodes_by_height[-1] != tree.root
            cells_by_height.append(cells_by_height[-1][has_parent])
            nodes_by_height.append(tree.parents[nodes_by_height[-1][has_parent]])
        link_cells = np.concatenate(cells_by_height)
        link_keys = head_ids[link_cells] * tree.node_count + np.concatenate(nodes_by_height)
        mark_keys, link_marks = np.unique(link_keys, return_inverse=True)
        marks = Marks(tree, mark_keys // tree.node_count, mark_keys % tree.node_count)
        return cls(head_ids, item_ids, counts, link_cells, link_marks, marks)


class TrainedMarks(NamedTuple):
    head_ids: IntArray  # for each kept mark
    nodes: IntArray  # for each kept mark
    counts: FloatArray  # for each kept mark
    backoff_counts: FloatArray  # for each head
    cell_probabilities: FloatArray


class CountFitter:
    """Learns the tree and the query groups once, and then builds heads for any mark penalty."""

    def __init__(self, table: Table, learner: TreeLearner) -> None:
        """Raise InputError if `table` has no positive count, or a count above `MAX_COUNT`."""
        query_ids, item_ids = table.query_ids[table.is_known], table.item_ids[table.is_known]
        counts = table.weights[table.is_known]
        if not len(counts) or counts.max() > MAX_COUNT:
            raise InputError(f"`smooth` requires at least one count above 0, and none above {MAX_COUNT:.0e}")
        item_count = len(table.items)
        bucket_count = max(4, min(round(math.sqrt(len(counts)) / 4), 1024))
        group_count = max(1, min(round(math.sqrt(len(counts)) / 10), MAX_GROUPS))
        self._tree = learner.learn_count_tree(query_ids, item_ids, counts, item_count, bucket_count)
        self._query_cells = CountCells.from_tree(self._tree, query_ids, item_ids, counts)
        # As in Kneser-Ney, backoff distributions count the queries that have an item, not its occurrences.
        self._continuation_counts = np.maximum(np.bincount(item_ids, minlength=item_count), 0.5)
        self._group_ids = _cluster_queries(
            self._query_cells, self._continuation_counts, len(table.queries), group_count, learner.rng
        )
        keys, self._group_cell_indices, query_counts = np.unique(
            self._group_ids[query_ids] * item_count + item_ids, return_inverse=True, return_counts=True
        )
        self._group_cells = CountCells.from_tree(
            self._tree, keys // item_count, keys % item_count, query_counts.astype(float)
        )

    def build_heads(self, penalty: float) -> CountHeads:
        """Train and quantize the heads, with a cost of `penalty` nats for each mark."""
        tree = self._tree
        query_count, group_count = len(self._group_ids), int(self._group_ids.max()) + 1
        step = max(1, round(math.sqrt(0.4 * penalty) / QUANTIZATION_UNIT))
        default_levels = quantize_counts(self._continuation_counts, step)
        base_counts = dequantize_levels(default_levels, step)
        subtree_probabilities = tree.sum_subtrees(base_counts / base_counts.sum())

        base_backoff = subtree_probabilities[self._group_cells.item_ids]
        groups = _train_marks(self._group_cells, group_count, subtree_probabilities, base_backoff, penalty)
        group_backoff = groups.cell_probabilities[self._group_cell_indices]
        queries = _train_marks(self._query_cells, query_count, subtree_probabilities, group_backoff, penalty)

        # A group head backs off to the base distribution, which is equivalent to a mark on the root.
        is_root = groups.nodes == tree.root
        root_counts = groups.backoff_counts + sum_segments(
            groups.head_ids, groups.counts * is_root, group_count
        )
        group_heads = np.concatenate((groups.head_ids[~is_root], np.arange(group_count))) + query_count
        head_ids = np.concatenate((queries.head_ids, group_heads))
        nodes = np.concatenate((queries.nodes, groups.nodes[~is_root], np.full(group_count, tree.root)))
        counts = np.concatenate((queries.counts, groups.counts[~is_root], root_counts))
        order = np.argsort(head_ids, kind="stable")
        return CountHeads(
            marks=Marks(tree, head_ids[order], nodes[order]).prune_tree(),
            levels=quantize_counts(counts[order], step),
            default_levels=default_levels,
            group_ids=self._group_ids,
            backoff_levels=quantize_counts(queries.backoff_counts, step),
            quantization_step=step,
        )

    def compute_loss(self, heads: CountHeads) -> float:
        """Return the table's negative log-likelihood under the quantized `heads`, in nats per count."""
        marks, mixture, table_cells = heads.marks, heads.mixture, self._query_cells
        cells = CountCells.from_tree(
            marks.tree, table_cells.head_ids, table_cells.item_ids, table_cells.counts
        )
        cell_count = len(cells.item_ids)
        # Each cell has one term for its leaf and one for each ancestor.
        term_cells = np.concatenate((np.arange(cell_count), cells.link_cells))
        nodes = np.concatenate((cells.item_ids, cells.candidate_marks.nodes[cells.link_marks]))
        query_ids = cells.head_ids[term_cells]
        shape = (heads.query_count + heads.group_count, marks.tree.node_count)
        mark_matrix = csr_array((mixture.mark_probabilities, (marks.head_ids, marks.nodes)), shape)
        group_terms = mark_matrix[heads.query_count + heads.group_ids[query_ids], nodes]
        terms = mark_matrix[query_ids, nodes] + mixture.backoff_probabilities[query_ids] * group_terms
        ratios = sum_segments(term_cells, terms / heads.subtree_probabilities[nodes], cell_count)
        probabilities = ratios * heads.base_probabilities[cells.item_ids]
        return float(np.average(-np.log(probabilities), weights=cells.counts))


def _compute_discounts(counts: FloatArray) -> FloatArray:
    """Return each count's discount: the absolute-discounting estimate, scaled sublinearly by the count."""
    singleton_count = (counts <= 1).sum()
    doubleton_count = ((counts > 1) & (counts <= 2)).sum()
    base_discount = np.clip(singleton_count / (singleton_count + 2 * doubleton_count + 1), 0.3, 0.9)
    return base_discount * np.minimum(counts, counts**0.4)


def _train_marks(
    cells: CountCells,
    head_count: int,
    subtree_probabilities: FloatArray,
    backoff_probabilities: FloatArray,
    penalty: float,
) -> TrainedMarks:
    """Distribute each cell's count over its leaf, its ancestors and its head's backoff distribution.

    Args:
        cells: The counts to fit.
        head_count: The number of heads.
        subtree_probabilities: The base probability under each node.
        backoff_probabilities: Each cell's probability in the backoff distribution.
        penalty: The minimum likelihood gain of a leaf mark, in nats.
    """
    head_ids, counts, marks = cells.head_ids, cells.counts, cells.candidate_marks
    link_cells, link_marks = cells.link_cells, cells.link_marks
    cell_count, mark_count = len(counts), len(marks.nodes)
    discounted_counts = counts - _compute_discounts(counts)
    # For each link: P(item | ancestor), and the fraction of the cell's released count that it receives.
    likelihoods = (
        subtree_probabilities[cells.item_ids[link_cells]] / subtree_probabilities[marks.nodes[link_marks]]
    )
    responsibilities = 0.3 / np.bincount(link_cells)[link_cells]
    leaf_counts = discounted_counts
    for step in range(STEP_COUNT + 1):
        released_counts = counts - leaf_counts
        link_counts = released_counts[link_cells] * responsibilities
        cell_backoff_counts = released_counts - sum_segments(link_cells, link_counts, cell_count)
        mark_counts = sum_segments(link_marks, link_counts, mark_count)
        backoff_counts = sum_segments(head_ids, cell_backoff_counts, head_count) + BACKOFF_PSEUDOCOUNT
        smoothed_counts = sum_segments(link_cells, mark_counts[link_marks] * likelihoods, cell_count)
        smoothed_counts += backoff_counts[head_ids] * backoff_probabilities
        if step == STEP_COUNT:
            break

        # Leave-one-out prediction: subtract each cell's contribution from the counts that predict it.
        link_predictions = np.maximum(mark_counts[link_marks] - link_counts, 0) * likelihoods
        cell_predictions = sum_segments(link_cells, link_predictions, cell_count)
        cell_predictions += (backoff_counts[head_ids] - cell_backoff_counts) * backoff_probabilities
        responsibilities = link_predictions / cell_predictions[link_cells]

        # The penalty increases gradually, so that one of two redundant marks can remain.
        current_penalty = penalty * min(1, (step / PENALTY_WARMUP_STEPS) ** 2)
        log_remainders = np.log1p(-np.minimum(responsibilities, 1 - 1e-9))
        link_gains = -released_counts[link_cells] * (log_remainders + responsibilities)
        mark_gains = sum_segments(link_marks, link_gains, mark_count)
        is_kept = (mark_gains > 2 * current_penalty)[link_marks]  # an inner mark costs more bits than a leaf
        link_cells, link_marks = link_cells[is_kept], link_marks[is_kept]
        likelihoods, responsibilities = likelihoods[is_kept], responsibilities[is_kept]
        log_ratios = np.log1p(discounted_counts / smoothed_counts)
        leaf_gains = (discounted_counts + smoothed_counts) * log_ratios - discounted_counts
        leaf_counts = discounted_counts * (leaf_gains > current_penalty)

    inner_mask, leaf_mask = mark_counts > 0, leaf_counts > 0
    head_totals = sum_segments(head_ids, counts, head_count) + BACKOFF_PSEUDOCOUNT
    return TrainedMarks(
        head_ids=np.concatenate((head_ids[leaf_mask], marks.head_ids[inner_mask])),
        nodes=np.concatenate((cells.item_ids[leaf_mask], marks.nodes[inner_mask])),
        counts=np.concatenate((leaf_counts[leaf_mask], mark_counts[inner_mask])),
        backoff_counts=backoff_counts,
        cell_probabilities=(leaf_counts + smoothed_counts) / head_totals[head_ids],
    )


def _cluster_queries(
    cells: CountCells, base_counts: FloatArray, query_count: int, group_count: int, rng: np.random.Generator
) -> IntArray:
    """Return consecutive group ids. Each query moves to the group whose other queries best predict its items.

    The initial groups are random. A bucket is the set of items with the same parent.
    """
    tree, query_ids, item_ids = cells.candidate_marks.tree, cells.head_ids, cells.item_ids
    item_buckets = tree.parents[: tree.item_count] - tree.root
    bucket_ids, bucket_count = item_buckets[item_ids], len(tree.inner_nodes)
    # These arrays have one element for each cell.
    bucket_masses = sum_segments(item_buckets, base_counts, bucket_count)[bucket_ids]
    item_given_bucket = base_counts[item_ids] / bucket_masses
    bucket_priors = bucket_masses / base_counts.sum()
    _, pair_ids, pair_sizes = np.unique(
        query_ids * bucket_count + bucket_ids, return_inverse=True, return_counts=True
    )
    query_bucket_sizes, query_sizes = pair_sizes[pair_ids], np.bincount(query_ids)[query_ids]

    prior_strength = 2 * len(item_ids) / group_count
    group_ids = rng.integers(group_count, size=query_count)
    for _ in range(STEP_COUNT):
        best_scores, best_groups = np.full(query_count, -np.inf), group_ids.copy()
        cell_groups = group_ids[query_ids]
        for group in range(group_count):
            # The group's cell counts, excluding the cells of the query that is being scored.
            in_group = cell_groups == group
            totals = in_group.sum() - in_group * query_sizes
            bucket_totals = np.bincount(bucket_ids[in_group], minlength=bucket_count)[bucket_ids]
            bucket_totals -= in_group * query_bucket_sizes
            item_totals = np.bincount(item_ids[in_group], minlength=tree.item_count)[item_ids] - in_group
            bucket_probabilities = (bucket_totals + bucket_count * bucket_priors) / (totals + bucket_count)
            item_priors = bucket_probabilities * item_given_bucket
            probabilities = (item_totals + prior_strength * item_priors) / (totals + prior_strength)
            scores = sum_segments(query_ids, np.log(probabilities), query_count)
            best_groups[scores > best_scores] = group
            best_scores = np.maximum(best_scores, scores)
        group_ids = np.where(rng.random(query_count) < GROUP_UPDATE_PROBABILITY, best_groups, group_ids)
    return np.unique(group_ids, return_inverse=True)[1]
