"""FOLD and UNFOLD. One lifting step, with the same weights at every level:

    detail = right - P(left)        left  = parent - U(detail)
    parent = left + U(detail)       right = detail + P(left)

The step is invertible for any P and U, so the root and the details determine every level.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from jaxtyping import Bool, Float
from torch import Tensor, nn
from torch.nn.functional import pad

from treeheap.heap.onnx_operators import is_exporting, mark_fold, slice_siblings

Level = Float[Tensor, "batch nodes dim"]
Pairs = Float[Tensor, "batch pairs dim"]  # one entry for every two siblings


def build_mlp(input_size: int, hidden_size: int, output_size: int) -> nn.Sequential:
    """Return a two-layer perceptron that is initialized to the zero map."""
    output_layer = nn.Linear(hidden_size, output_size, bias=False)
    nn.init.zeros_(output_layer.weight)
    return nn.Sequential(nn.Linear(input_size, hidden_size, bias=False), nn.ReLU(), output_layer)


class Fold(nn.Module):
    """Merges two siblings. Subclass it for a custom fold, and override `unfold` if it is invertible.

    Args:
        dim: The size of a node's vector.
    """

    def __init__(self, dim: int) -> None:
        super().__init__()

    def forward(self, left: Pairs, right: Pairs) -> tuple[Pairs, Pairs]:
        """Return the parent and the detail of each sibling pair. Must be deterministic, so no dropout."""
        raise NotImplementedError

    def unfold(self, parent: Pairs, detail: Pairs) -> tuple[Pairs, Pairs]:
        """Return the left and right children of each parent."""
        raise NotImplementedError

    @property
    def reversible(self) -> bool:
        """Whether `unfold` is implemented."""
        return type(self).unfold is not Fold.unfold


class Lifting(Fold):
    """The reversible fold. It is initialized to the Haar transform, and learns a bounded correction."""

    def __init__(self, dim: int) -> None:
        super().__init__(dim)
        self.predictor = build_mlp(dim, dim // 2, dim)
        self.updater = build_mlp(dim, dim // 2, dim)

    def predict_right(self, left: Pairs) -> Pairs:
        """Return P(left)."""
        return left + self.predictor(left).tanh()

    def compute_update(self, detail: Pairs) -> Pairs:
        """Return U(detail)."""
        return (detail + self.updater(detail).tanh()) * 0.5

    def forward(self, left: Pairs, right: Pairs) -> tuple[Pairs, Pairs]:
        detail = right - self.predict_right(left)
        return left + self.compute_update(detail), detail

    def unfold(self, parent: Pairs, detail: Pairs) -> tuple[Pairs, Pairs]:
        left = parent - self.compute_update(detail)
        return left, detail + self.predict_right(left)


@dataclass(frozen=True)
class Heap:
    """A batch of folded sequences.

    Attributes:
        levels: The nodes of each height, leaves first, each (batch, nodes, dim).
        details: `details[h]` has the detail of each node of `levels[h + 1]`.
        mask: Which leaves are real, (batch, leaves).
    """

    levels: tuple[Tensor, ...]
    details: tuple[Tensor, ...]
    mask: Tensor

    @property
    def root(self) -> Float[Tensor, "batch dim"]:
        return self.levels[-1][:, 0]

    def get_mask(self, height: int) -> Bool[Tensor, "batch nodes"]:
        """Return which nodes at `height` cover a real leaf."""
        return self.mask[:, :: 2**height]

    def get_branch_mask(self, height: int) -> Bool[Tensor, "batch nodes"]:
        """Return which nodes at `height` (1 or more) have two children, and therefore a detail."""
        _, has_right_child = split_siblings(self.get_mask(height - 1)[..., None])
        return has_right_child[..., 0]


def split_siblings(level: Tensor) -> tuple[Tensor, Tensor]:
    """Split `level` into left and right children, appending a zero node if its width is odd."""
    if is_exporting():
        return slice_siblings(level)
    if level.shape[1] % 2:
        level = pad(level, (0, 0, 0, 1))
    left, right = level.reshape(level.shape[0], -1, 2, level.shape[2]).unbind(2)
    return left.contiguous(), right.contiguous()


def fold_level(
    fold: Fold, level: Level, mask: Float[Tensor, "batch nodes 1"]
) -> tuple[Pairs, Pairs, Float[Tensor, "batch pairs 1"]]:
    """Return the parents of `level`, their details, and their mask. Both masks hold 1 or 0."""
    left, right = split_siblings(level)
    parent_mask, branch_mask = split_siblings(mask)
    parent, detail = fold(left, right)
    return parent * branch_mask + left * (1 - branch_mask), detail * branch_mask, parent_mask


def unfold_level(fold: Fold, parent: Pairs, detail: Pairs, mask: Bool[Tensor, "batch nodes"]) -> Level:
    """Invert `fold_level` up to rounding. `mask` is that of the returned level."""
    _, branch_mask = split_siblings(mask[..., None].to(parent.dtype))
    left, right = fold.unfold(parent, detail)
    children = torch.stack((left * branch_mask + parent * (1 - branch_mask), right * branch_mask), dim=2)
    return children.flatten(1, 2)[:, : mask.shape[1]]


def fold_up(fold: Fold, leaves: Level, mask: Bool[Tensor, "batch nodes"]) -> Heap:
    """Return the heap of `leaves`, folded level by level to the root."""
    level_mask = mask[..., None].to(leaves.dtype)
    levels, details = [leaves * level_mask], []
    while levels[-1].shape[1] > 1:
        parent, detail, level_mask = fold_level(fold, levels[-1], level_mask)
        levels.append(parent)
        details.append(detail)
    return Heap(tuple(levels), tuple(details), mask)


def unfold_down(
    fold: Fold,
    root: Float[Tensor, "batch dim"],
    details: Sequence[Tensor],
    mask: Bool[Tensor, "batch leaves"],
) -> Heap:
    """Return the heap that `root` and `details` alone determine."""
    levels = [root[:, None]]
    for height in reversed(range(len(details))):
        levels.insert(0, unfold_level(fold, levels[0], details[height], mask[:, :: 2**height]))
    return Heap(tuple(levels), tuple(details), mask)


def concatenate_levels(
    fold: Fold, leaves: Level, mask: Bool[Tensor, "batch nodes"]
) -> Float[Tensor, "batch all dim"]:
    """Fold `leaves`, and return all the levels on one axis, leaves first."""
    if is_exporting():
        level_mask = mask[..., None].to(leaves.dtype)
        return mark_fold(leaves * level_mask, level_mask)
    return torch.cat(fold_up(fold, leaves, mask).levels, dim=1)
