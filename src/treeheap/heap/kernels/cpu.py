"""The numba kernels. `heap.location` and `heap.scan` state what they compute."""

from collections.abc import Callable
from functools import partial

import numpy as np
from torch import Tensor

from treeheap.heap.moves import MAX_OFFSET, MIN_OFFSET, MIN_TOTAL, OFFSET_COUNT, RESTART
from treeheap.runtime.jit import compile_kernel

MIN_MASS = 1e-20  # smaller masses become zero, because subnormal numbers slow down matrix products

_compile = partial(compile_kernel, nogil=True, fastmath={"reassoc", "contract"})


def _compile_for_tensors(function: Callable[..., None]) -> Callable[..., None]:
    kernel = _compile(function)

    def run_kernel(*arguments: Tensor | int) -> None:
        kernel(*(value.detach().numpy() if isinstance(value, Tensor) else value for value in arguments))

    return run_kernel


@_compile
def _write_position(mass: np.ndarray, leaf_count: int, position: np.ndarray) -> None:
    """Write the mass of each leaf, plus that of the branch before it, to `position[MAX_OFFSET:]`."""
    for leaf in range(leaf_count):
        position[MAX_OFFSET + leaf] = mass[leaf]
    branches = mass[leaf_count:]
    for branch in range(len(branches)):
        position[MAX_OFFSET + 1 + branch] += branches[branch]


@_compile
def _write_prior(
    restart_mass: np.ndarray, moves: np.ndarray, position: np.ndarray, leaf_count: int, prior: np.ndarray
) -> None:
    for node in range(len(prior)):
        prior[node] = moves[RESTART] * restart_mass[node]
    for leaf in range(leaf_count):
        moved = np.float32(0)
        for move in range(OFFSET_COUNT):
            moved += moves[move] * position[leaf + (OFFSET_COUNT - 1 - move)]
        prior[leaf] += moved


@_compile_for_tensors
def run_location_forward(
    restart_mass: np.ndarray,
    match_weights: np.ndarray,
    moves: np.ndarray,
    initial_mass: np.ndarray,
    mass: np.ndarray,
    totals: np.ndarray,
    leaf_count: int,
) -> None:
    row_count, step_count, node_count = mass.shape
    position, prior = np.zeros(leaf_count + OFFSET_COUNT - 1, np.float32), np.empty(node_count, np.float32)
    for row in range(row_count):
        _write_position(initial_mass[row], leaf_count, position)
        for step in range(step_count):
            _write_prior(restart_mass[row, step], moves[row, step], position, leaf_count, prior)
            total = np.float32(MIN_TOTAL)
            for node in range(node_count):
                prior[node] *= match_weights[row, step, node]
                total += prior[node]
            totals[row, step], scale = total, np.float32(1) / total
            for node in range(node_count):
                value = prior[node] * scale
                mass[row, step, node] = np.float32(0) if value < np.float32(MIN_MASS) else value
            _write_position(mass[row, step], leaf_count, position)


@_compile_for_tensors
def run_location_backward(
    restart_mass: np.ndarray,
    match_weights: np.ndarray,
    moves: np.ndarray,
    initial_mass: np.ndarray,
    mass: np.ndarray,
    totals: np.ndarray,
    mass_gradient: np.ndarray,
    restart_gradient: np.ndarray,
    match_gradient: np.ndarray,
    move_gradient: np.ndarray,
    initial_gradient: np.ndarray,
    leaf_count: int,
) -> None:
    row_count, step_count, node_count = mass.shape
    position, prior = np.zeros(leaf_count + OFFSET_COUNT - 1, np.float32), np.empty(node_count, np.float32)
    padded_gradient = np.zeros(leaf_count + OFFSET_COUNT - 1, np.float32)  # of the leaves' prior
    for row in range(row_count):
        gradient = initial_gradient[row]  # of the current step's mass, then of its prior
        gradient[:] = 0
        for step in range(step_count - 1, -1, -1):
            _write_position(mass[row, step - 1] if step else initial_mass[row], leaf_count, position)
            _write_prior(restart_mass[row, step], moves[row, step], position, leaf_count, prior)
            mean, restart_total = np.float32(0), np.float32(0)
            for node in range(node_count):
                gradient[node] += mass_gradient[row, step, node]
                if mass[row, step, node] * totals[row, step] < np.float32(MIN_TOTAL):
                    gradient[node] = 0
                mean += gradient[node] * mass[row, step, node]
            scale, restart_prob = np.float32(1) / totals[row, step], moves[row, step, RESTART]
            for node in range(node_count):
                product_gradient = (gradient[node] - mean) * scale
                match_gradient[row, step, node] = product_gradient * prior[node]
                gradient[node] = product_gradient * match_weights[row, step, node]
                restart_gradient[row, step, node] = gradient[node] * restart_prob
                restart_total += gradient[node] * restart_mass[row, step, node]
            move_gradient[row, step, RESTART] = restart_total
            for move in range(OFFSET_COUNT):
                total = np.float32(0)
                for leaf in range(leaf_count):
                    total += gradient[leaf] * position[leaf + (OFFSET_COUNT - 1 - move)]
                move_gradient[row, step, move] = total
            for leaf in range(leaf_count):
                padded_gradient[leaf - MIN_OFFSET] = gradient[leaf]
            for leaf in range(leaf_count):
                total = np.float32(0)
                for move in range(OFFSET_COUNT):
                    total += moves[row, step, move] * padded_gradient[leaf + move]
                gradient[leaf] = total
            for branch in range(node_count - leaf_count):
                gradient[leaf_count + branch] = gradient[branch + 1]


@_compile_for_tensors
def run_scan_forward(
    forget: np.ndarray, values: np.ndarray, initial: np.ndarray, states: np.ndarray, forward_count: int
) -> None:
    row_count, step_count, channel_count = states.shape
    for row in range(row_count):
        for start, stop, direction in ((0, forward_count, 1), (forward_count, channel_count, -1)):
            previous = initial[row, 0, start:stop]
            for step in range(step_count):
                time = step if direction == 1 else step_count - 1 - step
                gate, value = forget[row, time, start:stop], values[row, time, start:stop]
                state = states[row, time, start:stop]
                for channel in range(len(state)):
                    state[channel] = value[channel] + gate[channel] * (previous[channel] - value[channel])
                previous = state


@_compile_for_tensors
def run_scan_backward(
    forget: np.ndarray,
    values: np.ndarray,
    initial: np.ndarray,
    states: np.ndarray,
    state_gradient: np.ndarray,
    forget_gradient: np.ndarray,
    value_gradient: np.ndarray,
    initial_gradient: np.ndarray,
    forward_count: int,
) -> None:
    row_count, step_count, channel_count = states.shape
    initial_gradient[:] = 0
    for row in range(row_count):
        for start, stop, direction in ((0, forward_count, 1), (forward_count, channel_count, -1)):
            carried = initial_gradient[row, 0, start:stop]
            for step in range(step_count - 1, -1, -1):
                time = step if direction == 1 else step_count - 1 - step
                previous = states[row, time - direction, start:stop] if step else initial[row, 0, start:stop]
                gate, value = forget[row, time, start:stop], values[row, time, start:stop]
                incoming = state_gradient[row, time, start:stop]
                to_gate, to_value = (
                    forget_gradient[row, time, start:stop],
                    value_gradient[row, time, start:stop],
                )
                for channel in range(len(carried)):
                    total = carried[channel] + incoming[channel]
                    to_gate[channel] = total * (previous[channel] - value[channel])
                    carried[channel] = total * gate[channel]
                    to_value[channel] = total - carried[channel]
