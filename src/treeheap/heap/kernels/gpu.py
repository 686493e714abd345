"""The Triton kernels. `heap.location` and `heap.scan` state what they compute.

One program runs one sequence. The location kernels shift vectors between threads through global memory,
so each store that is read back is followed by a barrier.
"""

from functools import partial

import torch
import triton
import triton.language as tl
from torch import Tensor

from treeheap.heap import moves as move_constants

MIN_OFFSET = tl.constexpr(move_constants.MIN_OFFSET)
OFFSET_COUNT = tl.constexpr(move_constants.OFFSET_COUNT)
MOVE_COUNT = tl.constexpr(move_constants.MOVE_COUNT)
MIN_TOTAL = tl.constexpr(move_constants.MIN_TOTAL)
SCAN_BLOCK = 32  # channels per program

_SIZES = ["step_count", "node_count", "leaf_count"]


@triton.jit
def _load_position(
    mass: tl.tensor, leaves: tl.tensor, node_count: tl.tensor, leaf_count: tl.tensor
) -> tl.tensor:
    """Load the mass of each of `leaves` plus that of the branch before it; 0 outside the source."""
    leaf_mass = tl.load(mass + leaves, (leaves >= 0) & (leaves < leaf_count), 0.0)
    branches = leaf_count + leaves - 1
    return leaf_mass + tl.load(mass + branches, (leaves >= 1) & (branches < node_count), 0.0)


@triton.jit
def _compute_prior(
    restart: tl.tensor,
    moves: tl.tensor,
    previous: tl.tensor,
    nodes: tl.tensor,
    node_count: tl.tensor,
    leaf_count: tl.tensor,
) -> tl.tensor:
    moved = tl.zeros_like(restart)
    for move in tl.static_range(OFFSET_COUNT):
        position = _load_position(previous, nodes - (move + MIN_OFFSET), node_count, leaf_count)
        moved += tl.load(moves + move) * position
    return tl.load(moves + OFFSET_COUNT) * restart + tl.where(nodes < leaf_count, moved, 0.0)


@triton.jit(do_not_specialize=_SIZES)
def _location_forward_kernel(
    restart_mass: tl.tensor,
    match_weights: tl.tensor,
    moves: tl.tensor,
    initial_mass: tl.tensor,
    mass: tl.tensor,
    totals: tl.tensor,
    step_count: tl.tensor,
    node_count: tl.tensor,
    leaf_count: tl.tensor,
    block: tl.constexpr,
) -> None:
    row, nodes = tl.program_id(0).to(tl.int64), tl.arange(0, block)
    mask = nodes < node_count
    previous = initial_mass + row * node_count
    for step in range(step_count):
        index = row * step_count + step
        offsets = index * node_count + nodes
        restart = tl.load(restart_mass + offsets, mask, 0.0)
        prior = _compute_prior(restart, moves + index * MOVE_COUNT, previous, nodes, node_count, leaf_count)
        product = prior * tl.load(match_weights + offsets, mask, 0.0)
        total = tl.sum(product) + MIN_TOTAL
        tl.store(totals + index, total)
        tl.store(mass + offsets, product / total, mask)
        tl.debug_barrier()
        previous = mass + index * node_count


@triton.jit(do_not_specialize=_SIZES)
def _location_backward_kernel(
    restart_mass: tl.tensor,
    match_weights: tl.tensor,
    moves: tl.tensor,
    initial_mass: tl.tensor,
    mass: tl.tensor,
    totals: tl.tensor,
    mass_gradient: tl.tensor,
    restart_gradient: tl.tensor,
    match_gradient: tl.tensor,
    move_gradient: tl.tensor,
    initial_gradient: tl.tensor,
    step_count: tl.tensor,
    node_count: tl.tensor,
    leaf_count: tl.tensor,
    block: tl.constexpr,
) -> None:
    row, nodes = tl.program_id(0).to(tl.int64), tl.arange(0, block)
    mask = nodes < node_count
    scratch = initial_gradient + row * node_count
    node_leaves = tl.where(nodes < leaf_count, nodes, nodes - leaf_count + 1)  # a branch counts for its leaf
    carried = tl.zeros((block,), tl.float32)
    for reverse_step in range(step_count):
        index = (row + 1) * step_count - 1 - reverse_step
        offsets, step_moves = index * node_count + nodes, moves + index * MOVE_COUNT
        previous = mass + (index - 1) * node_count
        if reverse_step == step_count - 1:
            previous = initial_mass + row * node_count
        restart = tl.load(restart_mass + offsets, mask, 0.0)
        prior = _compute_prior(restart, step_moves, previous, nodes, node_count, leaf_count)
        gradient = carried + tl.load(mass_gradient + offsets, mask, 0.0)
        step_mass, total = tl.load(mass + offsets, mask, 0.0), tl.load(totals + index)
        gradient = tl.where(step_mass * total < MIN_TOTAL, 0.0, gradient)
        gradient = (gradient - tl.sum(gradient * step_mass)) / total
        tl.store(match_gradient + offsets, gradient * prior, mask)
        gradient *= tl.load(match_weights + offsets, mask, 0.0)
        tl.store(restart_gradient + offsets, gradient * tl.load(step_moves + OFFSET_COUNT), mask)
        tl.store(move_gradient + index * MOVE_COUNT + OFFSET_COUNT, tl.sum(gradient * restart))
        tl.store(scratch + nodes, gradient, mask)
        tl.debug_barrier()
        leaf_gradient = tl.where(nodes < leaf_count, gradient, 0.0)
        carried = tl.zeros((block,), tl.float32)
        for move in tl.static_range(OFFSET_COUNT):
            position = _load_position(previous, nodes - (move + MIN_OFFSET), node_count, leaf_count)
            tl.store(move_gradient + index * MOVE_COUNT + move, tl.sum(leaf_gradient * position))
            targets = node_leaves + (move + MIN_OFFSET)
            shifted = tl.load(scratch + targets, mask & (targets >= 0) & (targets < leaf_count), 0.0)
            carried += tl.load(step_moves + move) * shifted
        tl.debug_barrier()
    tl.store(scratch + nodes, carried, mask)


@triton.jit(do_not_specialize=["step_count"])
def _scan_forward_kernel(
    forget: tl.tensor,
    values: tl.tensor,
    initial: tl.tensor,
    states: tl.tensor,
    step_count: tl.tensor,
    channel_count: tl.tensor,
    forward_count: tl.tensor,
    block: tl.constexpr,
) -> None:
    row, channels = tl.program_id(0).to(tl.int64), tl.program_id(1) * block + tl.arange(0, block)
    mask = channels < channel_count
    state = tl.load(initial + row * channel_count + channels, mask)
    for step in range(step_count):
        time = tl.where(channels < forward_count, step, step_count - 1 - step)
        offsets = (row * step_count + time) * channel_count + channels
        value = tl.load(values + offsets, mask)
        state = value + tl.load(forget + offsets, mask) * (state - value)
        tl.store(states + offsets, state, mask)


@triton.jit(do_not_specialize=["step_count"])
def _scan_backward_kernel(
    forget: tl.tensor,
    values: tl.tensor,
    initial: tl.tensor,
    states: tl.tensor,
    state_gradient: tl.tensor,
    forget_gradient: tl.tensor,
    value_gradient: tl.tensor,
    initial_gradient: tl.tensor,
    step_count: tl.tensor,
    channel_count: tl.tensor,
    forward_count: tl.tensor,
    block: tl.constexpr,
) -> None:
    row, channels = tl.program_id(0).to(tl.int64), tl.program_id(1) * block + tl.arange(0, block)
    mask, is_forward = channels < channel_count, channels < forward_count
    initial_state = tl.load(initial + row * channel_count + channels, mask)
    carried = tl.zeros((block,), tl.float32)
    for reverse_step in range(step_count):
        step = step_count - 1 - reverse_step
        offsets = (row * step_count + tl.where(is_forward, step, reverse_step)) * channel_count + channels
        previous_offsets = offsets + tl.where(is_forward, -channel_count, channel_count)
        previous = tl.load(states + previous_offsets, channels < channel_count * (step > 0), initial_state)
        total = carried + tl.load(state_gradient + offsets, mask)
        tl.store(forget_gradient + offsets, total * (previous - tl.load(values + offsets, mask)), mask)
        carried = total * tl.load(forget + offsets, mask)
        tl.store(value_gradient + offsets, total - carried, mask)
    tl.store(initial_gradient + row * channel_count + channels, carried, mask)


def _launch_location(kernel: triton.JITFunction, first: Tensor, *arguments: Tensor | int) -> None:
    *tensors, leaf_count = arguments
    row_count, step_count, node_count = first.shape
    block = max(triton.next_power_of_2(node_count), 32)
    warp_count = min(max(block // 128, 1), 32)
    with torch.cuda.device_of(first):
        sizes = step_count, node_count, leaf_count
        kernel[(row_count,)](first, *tensors, *sizes, block, num_warps=warp_count, num_stages=1)


def _launch_scan(kernel: triton.JITFunction, first: Tensor, *arguments: Tensor | int) -> None:
    *tensors, forward_count = arguments
    row_count, step_count, channel_count = first.shape
    grid = row_count, triton.cdiv(channel_count, SCAN_BLOCK)
    with torch.cuda.device_of(first):
        kernel[grid](first, *tensors, step_count, channel_count, forward_count, SCAN_BLOCK, num_warps=1)


run_location_forward = partial(_launch_location, _location_forward_kernel)
run_location_backward = partial(_launch_location, _location_backward_kernel)
run_scan_forward = partial(_launch_scan, _scan_forward_kernel)
run_scan_backward = partial(_launch_scan, _scan_backward_kernel)
