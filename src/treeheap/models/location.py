"""The location prior as a layer, and the read over every node that it makes sequential in time."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from treeheap.heap.location import advance_location, track_location
from treeheap.heap.moves import MOVE_COUNT
from treeheap.heap.onnx_operators import reshape_like
from treeheap.models.base import Hidden, ReadOptions
from treeheap.models.layers import Heads, split_heads

INITIAL_MOVE_LOGITS = (-2.0, -1.0, 0.0, 1.0, 0.0, -1.0, -2.0, 0.0)  # most likely one leaf forward
MAX_STORED_SCORES = 2**23  # per layer; above this, training recomputes masses and does not store them
CHUNK_STEPS = 64

Mass = Float[Tensor, "batch heads time nodes"]
RowMass = Float[Tensor, "rows heads nodes"]


class MovePredictor(nn.Module):
    """Predicts each head's probabilities of moving by each offset, and of restarting."""

    def __init__(self, dim: int, head_count: int) -> None:
        super().__init__()
        self.head_count = head_count
        self.moves = nn.Linear(dim, head_count * MOVE_COUNT)
        nn.init.zeros_(self.moves.weight)
        self.moves.bias = nn.Parameter(torch.tensor(INITIAL_MOVE_LOGITS).repeat(head_count))

    def forward(self, x: Hidden, batch_size: int) -> Float[Tensor, "batch heads time moves"]:
        return split_heads(self.moves(x), batch_size, self.head_count).float().softmax(-1)


class ReadSteps(NamedTuple):
    """The inputs of a read that have a time axis. It holds the steps of each of a source's rows in turn."""

    query: Heads
    moves: Tensor | None = None
    match_mask: Tensor | None = None


def build_initial_mass(values: Float[Tensor, "batch heads nodes size"], device: torch.device) -> RowMass:
    """Return the mass before the first token, which is all on leaf 0."""
    is_first_leaf = torch.arange(values.shape[2], device=device) == 0
    return is_first_leaf.float().repeat(values.shape[0], values.shape[1], 1)


def apply_location_prior(
    restart_mass: Mass, match_weights: Mass, moves: Tensor, previous_mass: Tensor, has_branches: bool
) -> Mass:
    """Return the mass of each step, given the (batch, heads, beams, nodes) mass before each row's first."""
    if previous_mass.shape == restart_mass.shape:
        return advance_location(restart_mass, match_weights, moves, previous_mass, has_branches)
    beam_count = previous_mass.shape[2]
    restart_mass, match_weights, moves = (
        steps.unflatten(2, (beam_count, -1)) for steps in (restart_mass, match_weights, moves)
    )
    return track_location(restart_mass, match_weights, moves, previous_mass, has_branches).flatten(2, 3)


def read_all_nodes(
    compute_mass: Callable[[ReadSteps, Tensor | None], Mass],
    steps: ReadSteps,
    values: Float[Tensor, "batch heads nodes size"],
    previous_mass: RowMass | None,
    options: ReadOptions,
) -> tuple[Heads, RowMass | None]:
    """Return the mean of `values` under each step's mass, and with `previous_mass` the last mass.

    The masses of a long pair are quadratic in its length. Training therefore reads such pairs in chunks
    of steps, and recomputes each chunk in the backward pass.
    """
    batch_size, head_count, node_count, _ = values.shape

    def read_steps(steps: ReadSteps, previous: Tensor | None) -> tuple[Heads, Tensor | None]:
        mass = compute_mass(steps, previous)
        if options.attention_hook:
            options.attention_hook(mass)
        read = mass.to(values.dtype) @ values
        if previous is None:
            return read, None
        if previous.shape == mass.shape:
            return read, mass
        return read, mass.unflatten(2, (previous.shape[2], -1))[:, :, :, -1].clone()

    last_mass = None
    if previous_mass is not None:
        last_mass = previous_mass.reshape(batch_size, -1, head_count, node_count).transpose(1, 2)
    if steps.query.requires_grad and steps.query.shape[:3].numel() * node_count > MAX_STORED_SCORES:
        reads = []
        for start in range(0, steps.query.shape[2], CHUNK_STEPS):  # training has one row per source
            chunk = [None if field is None else field[:, :, start : start + CHUNK_STEPS] for field in steps]
            read, last_mass = checkpoint(
                read_steps, ReadSteps._make(chunk), last_mass, use_reentrant=False, preserve_rng_state=False
            )
            reads.append(read)
        read = torch.cat(reads, dim=2)
    else:
        read, last_mass = read_steps(steps, last_mass)
    if last_mass is None or previous_mass is None:
        return read, None
    return read, reshape_like(last_mass.transpose(1, 2), previous_mass)
