"""The repair kernel: predicts an erased detail from its parent and the parent's two neighbors."""

from collections.abc import Sequence

import torch
from jaxtyping import Bool
from torch import Tensor, nn
from torch.nn.functional import pad

from treeheap.heap.fold import Fold, Heap, Level, build_mlp, unfold_level
from treeheap.heap.nmse import nmse


class Repair(nn.Module):
    """A linear map plus a perceptron, shared by all levels."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        # The attribute names are keys in stored weights.
        self.guess = build_mlp(3 * dim, 2 * dim, dim)
        self.straight = nn.Linear(3 * dim, dim, bias=False)
        nn.init.zeros_(self.straight.weight)

    def forward(self, parents: Level, mask: Bool[Tensor, "batch nodes"]) -> Level:
        """Return the predicted detail of each node of the level `parents`."""
        padded = pad(parents * mask[..., None], (0, 0, 1, 1))
        windows = torch.cat((padded[:, :-2], padded[:, 1:-1], padded[:, 2:]), dim=-1)
        return self.straight(windows) + self.guess(windows)


def repair_leaves(repair: Repair, fold: Fold, heap: Heap, row_fraction: float) -> tuple[Heap, Tensor]:
    """Rebuild the leaves of some rows from predicted details, for joint training.

    Args:
        repair: The kernel that predicts the details.
        fold: The reversible fold that built `heap`.
        heap: A batch of heaps.
        row_fraction: The leading fraction of the rows whose leaves are rebuilt.

    Returns:
        The edited heap, and L_repair: the NMSE of those predictions plus the NMSE at the heights above.
    """
    row_count = max(round(len(heap.mask) * row_fraction), 1)
    parents, branch_mask = heap.levels[1][:row_count], heap.get_branch_mask(1)[:row_count, :, None]
    predicted = repair(parents, heap.get_mask(1)[:row_count])
    leaves = unfold_level(fold, parents, predicted, heap.mask[:row_count])
    levels = torch.cat((leaves, heap.levels[0][row_count:])), *heap.levels[1:]
    loss = _compute_nmse(predicted * branch_mask, heap.details[0][:row_count])
    if len(heap.levels) > 2:
        # An encoder that received this gradient would make details predictable by collapsing the leaves.
        loss = loss + compute_kernel_loss(repair, heap, min_height=2, first_row=len(heap.mask) * 3 // 4)
    return Heap(levels, heap.details, heap.mask), loss


def compute_kernel_loss(repair: Repair, heap: Heap, min_height: int, first_row: int = 0) -> Tensor:
    """Return the NMSE of the details predicted from `min_height` up. Only `repair` receives a gradient."""
    heights = range(min_height, len(heap.levels))

    def join_levels(levels: Sequence[Tensor]) -> Tensor:
        """Concatenate `levels`, separated by a zero node, so that the kernel runs once."""
        return torch.cat([pad(level[first_row:].detach(), (0, 0, 0, 1)) for level in levels], dim=1)

    parents, details = join_levels(heap.levels[min_height:]), join_levels(heap.details[min_height - 1 :])
    mask = join_levels([heap.get_mask(height)[..., None] for height in heights])
    branch_mask = join_levels([heap.get_branch_mask(height)[..., None] for height in heights])
    return _compute_nmse(repair(parents, mask[..., 0]) * branch_mask, details)


def _compute_nmse(predicted: Level, expected: Level) -> Tensor:
    return nmse(predicted.float(), expected.float(), epsilon=1e-6)
