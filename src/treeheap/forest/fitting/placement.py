"""Top-down learning of a tree by gradient descent.

At each node, every item has a randomly initialized logit z and goes right with probability σ(z). Each query
then has one rate on the left and one on the right, and the loss is the table's negative log-likelihood under
those rates: Bernoulli for sets, Poisson for counts. The logits follow its gradient while their scale is
annealed upward, until the split is hard.
"""

import math
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from treeheap.forest.arrays import BoolArray, FloatArray, IntArray, segment_ids_to_offsets, sum_segments
from treeheap.forest.fitting.marking import SetCells
from treeheap.forest.trace import TraceWriter
from treeheap.forest.tree import Tree
from treeheap.runtime.jit import compile_kernel

STEP_COUNT = 40
SET_RESTART_COUNT = 4
INITIAL_LOGIT_SCALE = 1e-3
LOGIT_SCALE_GROWTH = 2e4  # the factor by which the logits grow over `STEP_COUNT` steps
MAX_UNBALANCED_DEPTH = 200  # deeper splits are balanced, which bounds the time for a chain of nested sets


class SparseRows(NamedTuple):
    """A query-by-item matrix in CSR form. A stored value of 0 is an unknown cell."""

    offsets: IntArray
    item_ids: IntArray
    values: FloatArray


class TreeLearner:
    """Learns trees with one random generator, and optionally writes each split to a trace."""

    def __init__(self, rng: np.random.Generator, write_trace: TraceWriter | None = None) -> None:
        self.rng = rng
        self._write_trace = write_trace
        self._pass_count = 0

    def learn_set_tree(self, cells: SetCells, item_count: int) -> Tree:
        """Return a tree that keeps each query's members together. Unknown cells have no gradient."""
        query_ids, item_ids, is_known = cells
        # Items with identical columns share one representative. A hash collision only costs extra marks.
        query_count = int(query_ids.max(initial=0)) + 1
        cell_hashes = self.rng.integers(2**63, size=(query_count, 2), dtype=np.uint64)
        column_hashes = np.zeros(item_count, np.uint64)
        np.add.at(column_hashes, item_ids, cell_hashes[query_ids, is_known.astype(int)])
        _, representatives, column_ids = np.unique(column_hashes, return_index=True, return_inverse=True)
        is_kept = representatives[column_ids[item_ids]] == item_ids
        rows = SparseRows(
            segment_ids_to_offsets(query_ids[is_kept], 1),
            column_ids[item_ids[is_kept]],
            is_known[is_kept].astype(float),
        )
        column_parents, inner_parents = self._split_recursively(
            rows, np.ones(len(representatives)), is_bernoulli=True, max_bucket_mass=0
        )
        # Each distinct column becomes an inner node, numbered after the learned nodes.
        parents = np.concatenate((column_ids + len(inner_parents), inner_parents, column_parents))
        return Tree(parents + item_count, item_count)

    def learn_count_tree(
        self, query_ids: IntArray, item_ids: IntArray, counts: FloatArray, item_count: int, bucket_count: int
    ) -> Tree:
        """Return a tree with about `bucket_count` buckets, each of items that occur with similar queries."""
        values = np.log2(1 + counts)
        masses = sum_segments(item_ids, values, item_count) + 1e-6
        rows = SparseRows(segment_ids_to_offsets(query_ids, 1), item_ids, values)
        leaf_parents, inner_parents = self._split_recursively(
            rows, masses, is_bernoulli=False, max_bucket_mass=1.5 * masses.sum() / bucket_count
        )
        return Tree(np.concatenate((leaf_parents, inner_parents)) + item_count, item_count)

    def _split_recursively(
        self, rows: SparseRows, masses: FloatArray, is_bernoulli: bool, max_bucket_mass: float
    ) -> tuple[IntArray, IntArray]:
        """Return the parent of each item and of each inner node. Inner nodes are numbered from 0."""
        self._pass_count += 1
        item_count = len(masses)
        leaf_parents = np.zeros(item_count, np.int64)
        inner_parents: list[int] = []
        rows = SparseRows(*_select_columns(*rows, np.ones(item_count, bool), is_bernoulli))
        stack = [(0, 0, np.arange(item_count), rows)]
        description = f"learning tree, pass {self._pass_count}"
        with tqdm(total=item_count, desc=description, unit="item", leave=False, disable=None) as progress:
            while stack:
                parent, depth, items, rows = stack.pop()
                node, node_masses = len(inner_parents), masses[items]
                inner_parents.append(parent)
                has_queries = len(rows.offsets) > 1
                if len(items) < 2 or not has_queries or node_masses.sum() <= max_bucket_mass:
                    leaf_parents[items] = node
                    progress.update(len(items))
                    continue
                goes_right, history = self._split_node(
                    rows, node_masses, is_bernoulli, force_balance=depth > MAX_UNBALANCED_DEPTH
                )
                self._record_split(node, parent, len(items), history)
                for mask in (goes_right, ~goes_right):
                    child_rows = SparseRows(*_select_columns(*rows, mask, is_bernoulli))
                    stack.append((node, depth + 1, items[mask], child_rows))
        return leaf_parents, np.array(inner_parents)

    def _split_node(
        self, rows: SparseRows, masses: FloatArray, is_bernoulli: bool, force_balance: bool
    ) -> tuple[BoolArray, FloatArray]:
        """Return the mask of items that go right, and the training history.

        A set with members on both sides costs an extra mark, so the restart that divides the fewest wins.
        """
        item_count = len(masses)
        attempts = []
        for _ in range(SET_RESTART_COUNT if is_bernoulli else 1):
            logits = self.rng.normal(0, INITIAL_LOGIT_SCALE, item_count)
            history = np.zeros((3, STEP_COUNT if self._write_trace else 0))
            _train_logits(*rows, masses, logits, is_bernoulli, history)
            goes_right = logits > 0
            if force_balance or np.count_nonzero(goes_right) in (0, item_count):
                goes_right = np.argsort(np.argsort(logits)) >= item_count // 2
            has_right, has_left = (
                np.add.reduceat(rows.values * mask[rows.item_ids], rows.offsets[:-1]) > 0
                for mask in (goes_right, ~goes_right)
            )
            divided_count = np.count_nonzero(has_right & has_left)
            attempts.append((divided_count, goes_right, history))
            if divided_count == 0:
                break
        _, goes_right, history = min(attempts, key=lambda attempt: attempt[0])
        return goes_right, history

    def _record_split(self, node: int, parent: int, item_count: int, history: FloatArray) -> None:
        if self._write_trace is None:
            return
        losses, gradient_norms, change_norms = history.tolist()
        self._write_trace(
            {
                "pass": self._pass_count,
                "node": node,
                "parent": parent,
                "items": item_count,
                "loss": losses,
                "gradient": gradient_norms,
                "change": change_norms,
            }
        )


@compile_kernel
def _select_columns(
    offsets: IntArray, item_ids: IntArray, values: FloatArray, item_mask: BoolArray, is_bernoulli: bool
) -> tuple[IntArray, IntArray, FloatArray]:
    """Return the CSR matrix of the items in `item_mask`, without the rows that no split can affect."""
    new_ids, selected_count = np.empty(len(item_mask), np.int64), 0
    for item in range(len(item_mask)):
        new_ids[item] = selected_count
        selected_count += item_mask[item]
    new_offsets, new_items, new_values = (
        np.empty_like(offsets),
        np.empty_like(item_ids),
        np.empty_like(values),
    )
    row_count = cell_count = new_offsets[0] = 0
    for row in range(len(offsets) - 1):
        member_count = 0
        for cell in range(offsets[row], offsets[row + 1]):
            if item_mask[item_ids[cell]]:
                new_items[cell_count], new_values[cell_count] = new_ids[item_ids[cell]], values[cell]
                member_count += values[cell] > 0
                cell_count += 1
        covers_all_items = cell_count - new_offsets[row_count] == selected_count
        if member_count < 2 or (is_bernoulli and covers_all_items):
            cell_count = new_offsets[row_count]
        else:
            row_count += 1
            new_offsets[row_count] = cell_count
    return new_offsets[: row_count + 1].copy(), new_items[:cell_count].copy(), new_values[:cell_count].copy()


@compile_kernel
def _train_logits(
    offsets: IntArray,
    item_ids: IntArray,
    values: FloatArray,
    masses: FloatArray,
    logits: FloatArray,
    is_bernoulli: bool,
    history: FloatArray,
) -> None:
    """Train one node's `logits` in place.

    Unless `history` is empty, its three rows receive each step's loss, gradient norm and change norm.
    """
    item_count = len(logits)
    right_probabilities = np.empty(item_count)
    direction = np.empty(item_count)  # the descent direction, and then the updated logits before rescaling
    for step in range(STEP_COUNT):
        right_mass = total_mass = shared_direction = loss = 0.0
        for item in range(item_count):
            right_probabilities[item] = 1 / (1 + math.exp(-logits[item]))
            direction[item] = 0.0
            right_mass += right_probabilities[item] * masses[item]
            total_mass += masses[item]

        for row in range(len(offsets) - 1):
            # A rate is a count divided by its exposure, which is the mass of the items with known cells.
            count = right_count = 0.0
            exposure, right_exposure = total_mass, right_mass
            for cell in range(offsets[row], offsets[row + 1]):
                count += values[cell]
                right_count += values[cell] * right_probabilities[item_ids[cell]]
                if values[cell] == 0:
                    exposure -= 1
                    right_exposure -= right_probabilities[item_ids[cell]]
            left_count, left_exposure = count - right_count, exposure - right_exposure
            # A Bernoulli rate must not exceed 1.
            right_divisor = max(right_exposure, right_count if is_bernoulli else 0.0) + 1e-9
            left_divisor = max(left_exposure, left_count if is_bernoulli else 0.0) + 1e-9
            # Interpolating with 1% of the parent's rate keeps the logarithms finite.
            parent_rate = count / exposure
            right_rate = 0.99 * right_count / right_divisor + 0.01 * parent_rate
            left_rate = 0.99 * left_count / left_divisor + 0.01 * parent_rate
            # The log-likelihood gained by moving one unit of exposure, or of count, to the right.
            if is_bernoulli:
                exposure_gain = math.log((1 - right_rate) / (1 - left_rate))
                count_gain = math.log(right_rate / left_rate) - exposure_gain
            else:
                exposure_gain = left_rate - right_rate
                count_gain = math.log(right_rate / left_rate)
            shared_direction += exposure_gain
            for cell in range(offsets[row], offsets[row + 1]):
                direction[item_ids[cell]] += values[cell] * count_gain if values[cell] else -exposure_gain
            if history.size:
                loss -= (
                    count * math.log(left_rate) + right_count * count_gain + right_exposure * exposure_gain
                )
                if is_bernoulli:
                    loss -= (exposure - count) * math.log(1 - left_rate)
                else:
                    loss += exposure * left_rate

        # Take a step as long as the logit vector, then rescale the logits to this step's annealed RMS.
        logit_square_sum = gradient_square_sum = updated_square_sum = change_square_sum = 0.0
        for item in range(item_count):
            direction[item] = direction[item] / masses[item] + shared_direction
            logit_square_sum += logits[item] ** 2
            gradient_square_sum += direction[item] ** 2
        step_size = math.sqrt(logit_square_sum / (gradient_square_sum + 1e-300))
        for item in range(item_count):
            direction[item] = logits[item] + step_size * direction[item]
            updated_square_sum += direction[item] ** 2
        target_rms = INITIAL_LOGIT_SCALE * LOGIT_SCALE_GROWTH ** ((step + 1) / STEP_COUNT)
        scale = target_rms * math.sqrt(item_count / (updated_square_sum + 1e-300))
        for item in range(item_count):
            change_square_sum += (scale * direction[item] - logits[item]) ** 2
            logits[item] = scale * direction[item]
        if history.size:
            history[0, step] = loss
            history[1, step] = math.sqrt(gradient_square_sum)
            history[2, step] = math.sqrt(change_square_sum)
