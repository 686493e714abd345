"""The location prior: each head either moves on from where it last stopped, or restarts from the root.

    last(i)  = mass[t-1](leaf i) + mass[t-1](the branch between leaves i-1 and i)
    prior(n) = moves[restart] * restart_mass(n)  +  (for leaf i) Σ_k moves[k] * last(i - offset_k)
    mass(n)  ∝ match_weights(n) * prior(n)

This is sequential in t and has no matrix product, so sequences run in a kernel with its own backward pass.
"""

from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import pad

from treeheap.heap.kernels import Kernels, select_kernels
from treeheap.heap.moves import MAX_OFFSET, MIN_OFFSET, MIN_TOTAL, OFFSET_COUNT
from treeheap.heap.onnx_operators import create_scalar, gather_rows, split_halves

Masses = Float[Tensor, "*rows nodes"]
MassSteps = Float[Tensor, "*rows time nodes"]


def advance_location(
    restart_mass: Masses,
    match_weights: Masses,
    moves: Float[Tensor, "*rows moves"],
    previous_mass: Masses,
    has_branches: bool,
) -> Masses:
    """Return the mass of one step.

    Args:
        restart_mass: The distribution over the nodes after a restart.
        match_weights: The non-negative content weight of each node; 0 for padding.
        moves: The probability of each offset from `MIN_OFFSET` to `MAX_OFFSET`, then of a restart.
        previous_mass: The result of the preceding step.
        has_branches: Whether branches follow the leaves on the node axis.
    """
    position = previous_mass.movedim(-1, 0)  # with the nodes first, the gather copies contiguous memory
    row_padding = (0, 0) * (position.ndim - 1)
    if has_branches:
        leaves, branches = split_halves(position)
        position = leaves + pad(branches, (*row_padding, 1, 0))
    window_offsets = torch.arange(OFFSET_COUNT - 1, -1, -1, device=position.device)
    window_indices = torch.arange(position.shape[0], device=position.device)[:, None] + window_offsets
    windows = gather_rows(pad(position, (*row_padding, MAX_OFFSET, -MIN_OFFSET)), window_indices)
    offset_probs, restart_prob = moves.movedim(-1, 0).split((OFFSET_COUNT, 1))
    moved = (windows * offset_probs).sum(1)
    if has_branches:
        moved = torch.cat((moved, branches * create_scalar(0, branches)))
    mass = match_weights * (restart_prob * restart_mass.movedim(-1, 0) + moved).movedim(0, -1)
    if mass.requires_grad:
        mass = torch.where(mass < MIN_TOTAL, mass.detach(), mass)
    return mass / (mass.sum(-1, keepdim=True) + create_scalar(MIN_TOTAL, mass))


def track_location(
    restart_mass: MassSteps,
    match_weights: MassSteps,
    moves: Float[Tensor, "*rows time moves"],
    initial_mass: Masses,
    has_branches: bool,
) -> MassSteps:
    """Return the mass of every step: `advance_location` applied along the time axis, in float32."""
    kernels = select_kernels(moves)
    if kernels is None:
        masses = [initial_mass]
        for step in zip(restart_mass.unbind(-2), match_weights.unbind(-2), moves.unbind(-2), strict=True):
            masses.append(advance_location(*step, masses[-1], has_branches))
        return torch.stack(masses[1:], dim=-2)
    node_count = initial_mass.shape[-1]
    leaf_count = (node_count + 1) // 2 if has_branches else node_count
    sequences = [steps.flatten(0, -3).contiguous() for steps in (restart_mass, match_weights, moves)]
    initial = initial_mass.reshape(-1, node_count).contiguous()
    return _LocationScan.apply(*sequences, initial, leaf_count, kernels).view(restart_mass.shape)


class _LocationScan(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        restart_mass: Tensor,
        match_weights: Tensor,
        moves: Tensor,
        initial_mass: Tensor,
        leaf_count: int,
        kernels: Kernels,
    ) -> Tensor:
        inputs = restart_mass, match_weights, moves, initial_mass
        mass, totals = torch.empty_like(restart_mass), moves.new_empty(moves.shape[:2])
        kernels.run_location_forward(*inputs, mass, totals, leaf_count)
        ctx.save_for_backward(*inputs, mass, totals)
        ctx.leaf_count, ctx.kernels = leaf_count, kernels
        return mass

    @staticmethod
    def backward(ctx: Any, mass_gradient: Tensor) -> tuple[Tensor | None, ...]:
        *inputs, mass, totals = ctx.saved_tensors
        gradients = [torch.empty_like(tensor) for tensor in inputs]
        outputs = mass, totals, mass_gradient.contiguous()
        ctx.kernels.run_location_backward(*inputs, *outputs, *gradients, ctx.leaf_count)
        return *gradients, None, None
