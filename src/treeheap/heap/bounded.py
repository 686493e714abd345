"""The bounded walk: keep the `walk_width` most probable nodes per level, and visit O(walk_width log n).

With the location prior, a read also visits the leaves near the few nodes that had the most mass before it.
Its memory accesses depend on the data, which batched tensor operators handle badly, so it is a numba kernel.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from treeheap.heap.moves import MIN_OFFSET, MOVE_COUNT, OFFSET_COUNT, RESTART
from treeheap.runtime.jit import compile_kernel, prefetch_element

MAX_TRACKED_NODES = 8  # whose mass carries over to the next read, unless the walk covers every node
MIN_READ_MASS = 1e-8  # a smaller mass is lost in float32 rounding, so its value is not fetched
CACHE_LINE_FLOATS = 16
PREFETCH_DISTANCE = 32  # rows
MAX_EXPONENT = 104.0  # exp(-104) is 0 in float32
EXP_COEFFICIENTS = tuple(1 / math.factorial(power) for power in reversed(range(7)))

# Reassociation lets the compiler vectorize the dot products.
_compile = partial(compile_kernel, nogil=True, fastmath={"reassoc", "contract"})


class BoundedRead(NamedTuple):
    read: Float[np.ndarray, "batch heads time size"]
    mass: Float[np.ndarray, "batch heads time nodes"]  # has no nodes unless `return_mass` is set
    tracked: Float[np.ndarray, "rows heads tracked 2"]  # the (node index, mass) of the most probable nodes


def read_bounded(
    query: Float[np.ndarray, "batch heads time size"],
    keys: Float[np.ndarray, "batch heads keys size"],
    biases: Float[np.ndarray, "batch heads 1 logits"],
    values: Float[np.ndarray, "batch heads nodes size"],
    walk_width: int,
    return_mass: bool = False,
    moves: Float[np.ndarray, "batch heads time moves"] | None = None,
    previous_mass: np.ndarray | None = None,
) -> BoundedRead:
    """Return the mean of the visited nodes' values under their renormalized masses.

    Args:
        query: One query per head and step.
        keys: The stop keys, the left keys, and optionally a match key for every node.
        biases: The bias of each key. Those of match keys may be omitted.
        values: The value of each leaf and branch.
        walk_width: The maximum node count kept per level.
        return_mass: Whether to return the mass of every node too.
        moves: The move probabilities of the location prior, if the model has one.
        previous_mass: With `moves`, the `tracked` nodes of the preceding read, or a dense mass of shape
            (rows, heads, nodes). The time axis of `query` holds each row's steps in turn.
    """
    batch_size, head_count, node_count, _ = values.shape
    if moves is None or previous_mass is None:
        moves = np.zeros((*query.shape[:3], MOVE_COUNT), np.float32)
        moves[..., RESTART] = 1
        tracked = np.zeros((batch_size, head_count, 0, 2), np.float32)
    elif previous_mass.ndim == 3:
        tracked = _sparsify_mass(previous_mass, walk_width)
    else:
        tracked = previous_mass.copy()
    query, keys, biases, values, moves = map(
        np.ascontiguousarray, (query, keys, biases[:, :, 0], values, moves)
    )
    read = np.zeros(query.shape, np.float32)
    mass = np.zeros((*query.shape[:3], node_count if return_mass else 0), np.float32)
    _read_heads(min(walk_width, node_count), query, keys, biases, values, moves, tracked, read, mass)
    return BoundedRead(read, mass, tracked)


def _sparsify_mass(mass: np.ndarray, walk_width: int) -> np.ndarray:
    node_count = mass.shape[-1]
    count = node_count if 2 * walk_width > node_count else min(walk_width, MAX_TRACKED_NODES)
    nodes = np.argpartition(-mass, count - 1)[..., :count]
    return np.stack((nodes, np.take_along_axis(mass, nodes, -1)), axis=-1).astype(np.float32, order="C")


@_compile
def _prefetch_row(matrix: np.ndarray, row: int) -> None:
    """The rows that a walk visits are scattered, so waiting for them would take a quarter of its time."""
    for column in range(0, matrix.shape[1], CACHE_LINE_FLOATS):
        prefetch_element(matrix, row, column)  # type: ignore[call-arg]  # numba adds the first argument


@_compile
def _score_keys(query: np.ndarray, keys: np.ndarray, rows: np.ndarray, scores: np.ndarray) -> None:
    """Write the product of `query` and each of the `rows` of `keys` to `scores`."""
    for index in range(min(PREFETCH_DISTANCE, len(rows))):
        _prefetch_row(keys, rows[index])
    for index in range(len(rows)):
        _prefetch_row(keys, rows[np.uint64(min(index + PREFETCH_DISTANCE, len(rows) - 1))])
        total, row = np.float32(0), np.uint64(rows[index])
        for channel in range(len(query)):
            total += query[channel] * keys[row, channel]
        scores[index] = total


@_compile
def _compute_exp(x: float) -> float:
    """Return exp(x / 1024) to the power 1024. Unlike a call of the C library, it can be vectorized."""
    fraction, power = min(max(x, -MAX_EXPONENT), MAX_EXPONENT) / 1024, 0.0
    for coefficient in EXP_COEFFICIENTS:
        power = power * fraction + coefficient
    for _ in range(10):
        power *= power
    return power if x > -MAX_EXPONENT else 0.0


@_compile
def _select_largest(indices: np.ndarray, masses: np.ndarray, count: int, selected_count: int) -> None:
    """Move the `selected_count` largest of the first `count` masses to the front, in their order.

    It bisects the bit patterns for a threshold, because counting is vectorized and partitioning is not.
    """
    bits = masses.view(np.int64)
    low, high, above_count = bits[0], bits[0], 0
    for entry in range(count):
        low, high = min(low, bits[entry] - 1), max(high, bits[entry])
    while high - low > 1 and above_count < selected_count:
        middle, middle_count = low + (high - low) // 2, 0
        for entry in range(count):
            middle_count += bits[entry] > middle
        if middle_count > selected_count:
            low = middle
        else:
            high, above_count = middle, middle_count
    end, tie_count = np.uint64(0), selected_count - above_count
    for entry in range(count):
        is_tie = (bits[entry] == high) & (tie_count > 0)
        tie_count -= is_tie
        is_selected = (bits[entry] > high) | is_tie
        indices[end], masses[end] = indices[entry], masses[entry]
        end += np.uint64(is_selected)


@_compile
def _walk_tree(
    query: np.ndarray,
    keys: np.ndarray,
    biases: np.ndarray,
    walk_width: int,
    nodes: np.ndarray,
    masses: np.ndarray,
) -> int:
    """Write the nodes where the walk may stop to `nodes` and their `masses`, and return their count."""
    branch_count, span = len(nodes) // 2, 1
    while 2 * span <= branch_count:
        span *= 2
    # The frontier: each subtree's first leaf, and the probability of reaching it.
    first_leaves, reach = np.zeros(2 * walk_width, np.int64), np.ones(2 * walk_width)
    rows, logits, probs = np.empty_like(first_leaves), np.empty(len(reach), np.float32), np.empty_like(reach)
    frontier_size, stop_count = 1, 0
    while span and branch_count:
        action_count = 2 * frontier_size  # each subtree's stop, and then each one's left turn
        for index in range(frontier_size):
            rows[index] = min(first_leaves[index] + span, branch_count) - 1
            rows[np.uint64(frontier_size + index)] = branch_count + rows[index]
        _score_keys(query, keys, rows[:action_count], logits)
        for index in range(action_count):
            logits[index] += biases[np.uint64(rows[index])]
        for index in range(action_count):
            odds = _compute_exp(logits[index])
            probs[index] = odds / (1 + odds)
        left_probs = probs[frontier_size:]
        for index in range(frontier_size):
            branch = first_leaves[index] + span - 1
            if branch < branch_count:
                stop, left = probs[index], left_probs[index]
                if stop > 0:
                    nodes[stop_count], masses[stop_count] = branch_count + 1 + branch, reach[index] * stop
                    stop_count += 1
                if left < 1:
                    first_leaves[frontier_size] = branch + 1
                    reach[frontier_size] = reach[index] * (1 - stop) * (1 - left)
                    frontier_size += 1
                reach[index] *= (1 - stop) * left
        if frontier_size > walk_width:
            _select_largest(first_leaves, reach, frontier_size, walk_width)
        frontier_size, span = min(frontier_size, walk_width), span // 2
    for index in range(frontier_size):
        nodes[stop_count + index], masses[stop_count + index] = first_leaves[index], reach[index]
    return stop_count + frontier_size


@_compile
def _add_moves(
    moves: np.ndarray,
    tracked: np.ndarray,
    slots: np.ndarray,
    nodes: np.ndarray,
    masses: np.ndarray,
    count: int,
) -> int:
    """Turn the first `count` masses of the walk into the location prior, and return the new count.

    `slots` is zeroed scratch space, in which a listed node has its index in `nodes` plus one.
    """
    leaf_count = (len(nodes) + 1) // 2
    for index in range(count):
        masses[index] *= moves[RESTART]
        slots[nodes[index]] = index + 1
    for entry in range(len(tracked)):
        node, previous_mass = int(tracked[entry, 0]), tracked[entry, 1]
        position = node if node < leaf_count else node - leaf_count + 1
        for move in range(OFFSET_COUNT):
            leaf = position + MIN_OFFSET + move
            if previous_mass > 0 and 0 <= leaf < leaf_count:
                if not slots[leaf]:
                    nodes[count], masses[count], slots[leaf] = leaf, 0.0, count + 1
                    count += 1
                masses[slots[leaf] - 1] += moves[move] * previous_mass
    for index in range(count):
        slots[nodes[index]] = 0
    return count


@_compile
def _apply_match(
    query: np.ndarray, keys: np.ndarray, biases: np.ndarray, nodes: np.ndarray, masses: np.ndarray
) -> None:
    """Multiply `masses` by exp(match score), up to a common factor. `keys` are the match keys."""
    scores = np.empty(len(nodes), np.float32)
    _score_keys(query, keys, nodes, scores)
    max_score = -np.inf
    for index in range(len(nodes)):
        if len(biases):
            scores[index] += biases[nodes[index]]
        if masses[index] > 0:
            max_score = max(max_score, scores[index])
    for index in range(len(nodes)):
        masses[index] *= _compute_exp(min(scores[index] - max_score, 0.0))


@_compile
def _normalize_masses(masses: np.ndarray) -> None:
    """Scale `masses` to a sum of 1. numba does not vectorize its array operators."""
    total = 0.0
    for index in range(len(masses)):
        total += masses[index]
    scale = 1 / total
    for index in range(len(masses)):
        masses[index] *= scale


@_compile
def _add_values(values: np.ndarray, nodes: np.ndarray, masses: np.ndarray, output: np.ndarray) -> None:
    """Add the `values` of `nodes`, weighted by their `masses`, to `output`."""
    rows, weights, count = np.zeros(len(nodes) + 1, np.uint64), np.zeros(len(nodes) + 1, np.float32), 0
    for index in range(len(nodes)):
        if masses[index] > MIN_READ_MASS:
            rows[count], weights[count] = nodes[index], masses[index]
            count += 1
    for index in range(min(PREFETCH_DISTANCE, count)):
        _prefetch_row(values, rows[index])
    for index in range(0, count, 2):  # two rows share each access of `output`
        for ahead in range(index + PREFETCH_DISTANCE, min(index + PREFETCH_DISTANCE + 2, count)):
            _prefetch_row(values, rows[ahead])
        first, second, first_weight, second_weight = (
            rows[index],
            rows[index + 1],
            weights[index],
            weights[index + 1],
        )
        for channel in range(len(output)):
            output[channel] += first_weight * values[first, channel] + second_weight * values[second, channel]


@_compile
def _track_nodes(nodes: np.ndarray, masses: np.ndarray, tracked: np.ndarray) -> None:
    """Overwrite `tracked` with the most probable of `nodes`."""
    if len(nodes) > len(tracked):
        _select_largest(nodes, masses, len(nodes), len(tracked))
    tracked[:] = 0
    for index in range(min(len(nodes), len(tracked))):
        tracked[index, 0], tracked[index, 1] = nodes[index], masses[index]


@_compile
def _read_heads(
    walk_width: int,
    query: np.ndarray,
    keys: np.ndarray,
    biases: np.ndarray,
    values: np.ndarray,
    moves: np.ndarray,
    tracked: np.ndarray,
    read: np.ndarray,
    mass: np.ndarray,
) -> None:
    node_count, rows_per_source = values.shape[2], len(tracked) // len(query)
    logit_count, step_count = node_count - 1, query.shape[2] // rows_per_source
    nodes, masses, slots = (
        np.empty(node_count, np.int64),
        np.empty(node_count),
        np.zeros(node_count, np.int32),
    )
    for source, head, time in np.ndindex(query.shape[:3]):
        step_query, head_keys, head_biases = (
            query[source, head, time],
            keys[source, head],
            biases[source, head],
        )
        row_tracked = tracked[source * rows_per_source + time // step_count, head]
        count = _walk_tree(step_query, head_keys, head_biases, walk_width, nodes, masses)
        if len(row_tracked):
            count = _add_moves(moves[source, head, time], row_tracked, slots, nodes, masses, count)
        if len(head_keys) > logit_count:
            match_keys, match_biases = head_keys[logit_count:], head_biases[logit_count:]
            _apply_match(step_query, match_keys, match_biases, nodes[:count], masses[:count])
        _normalize_masses(masses[:count])
        _add_values(values[source, head], nodes[:count], masses[:count], read[source, head, time])
        if mass.shape[3]:
            for index in range(count):
                mass[source, head, time, nodes[index]] = masses[index]
        if len(row_tracked):
            _track_nodes(nodes[:count], masses[:count], row_tracked)
