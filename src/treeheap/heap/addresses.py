"""Node addresses and index tables.

    height 2            b1              A node's address is (height, index). Leaves have height 0,
                      /    \\            and the children of (h, i) are (h-1, 2i) and (h-1, 2i+1).
    height 1        b0      |           A node with no right child passes its left child up unchanged.
                   /  \\     |           Every other inner node is a *branch*: branch j is the
    height 0      0    1    2           one that separates leaf j from leaf j+1.

So n leaves have n-1 branches, and padding a sequence renumbers nothing. `width` is the leaf count. Where
all nodes share one axis, the leaves come first and the branches follow. A true mask entry means real data.
"""

import torch
from jaxtyping import Bool, Int
from torch import Tensor

from treeheap.heap.onnx_operators import divide_integers, is_exporting

MAX_HEIGHT = 24


def compute_powers_of_two(count: int, device: torch.device) -> Int[Tensor, " count"]:
    """Return 1, 2, 4, ... with `count` entries."""
    return 2 ** torch.arange(count, device=device)


def _compute_child_spans(width: int, device: torch.device) -> Int[Tensor, " depth"]:
    """Return the leaf count under one child of a node at height 1, 2, ... up to the root."""
    if is_exporting():  # `width` is symbolic
        spans = compute_powers_of_two(MAX_HEIGHT, device)
        return spans[spans < width]
    return compute_powers_of_two((width - 1).bit_length(), device)


def _floor_divide(dividend: Tensor, divisor: Tensor | int) -> Tensor:
    return divide_integers(dividend, divisor) if is_exporting() else dividend // divisor


def compute_branch_heights(width: int, device: torch.device) -> Int[Tensor, " branches"]:
    """Return the height of each branch."""
    boundaries = torch.arange(1, width, device=device)
    return (boundaries[:, None] % _compute_child_spans(width, device) == 0).sum(1)


def compute_node_heights(width: int, device: torch.device) -> Int[Tensor, " nodes"]:
    """Return the height of each leaf and branch."""
    leaf_heights = torch.zeros(width, dtype=torch.long, device=device)
    return torch.cat((leaf_heights, compute_branch_heights(width, device)))


def list_node_addresses(width: int) -> list[tuple[int, int]]:
    """Return the (height, index) of each leaf and branch."""
    heights = compute_branch_heights(width, torch.device("cpu")).tolist()
    leaves = [(0, leaf) for leaf in range(width)]
    return leaves + [(height, branch >> height) for branch, height in enumerate(heights)]


def compute_node_mask(mask: Bool[Tensor, "batch leaves"]) -> Bool[Tensor, "batch nodes"]:
    """Extend the leaves' `mask` to all nodes. A branch is real when the leaf to its right is."""
    return torch.cat((mask, mask[:, 1:]), dim=1)


def compute_branch_indices(
    width: int, device: torch.device
) -> tuple[Int[Tensor, " branches"], Int[Tensor, " branches"]]:
    """Return the index of each branch, and of its left child, in the concatenated levels (leaves first)."""
    spans = _compute_child_spans(width, device)
    level_sizes = _floor_divide(spans + (width - 1), spans)
    level_ends = level_sizes.cumsum(0)
    boundaries = torch.arange(1, width, device=device)
    child_heights = compute_branch_heights(width, device) - 1
    left_offsets = _floor_divide(boundaries, spans.index_select(0, child_heights)) - 1
    branch_indices = level_ends.index_select(0, child_heights) + _floor_divide(left_offsets, 2)
    left_indices = (level_ends - level_sizes).index_select(0, child_heights) + left_offsets
    return branch_indices, left_indices


def compute_path_indices(width: int, device: torch.device) -> Int[Tensor, "depth nodes"]:
    """Return, for each node, the action taken at each height by the walk that stops there.

    Actions are numbered: 0 for none, then stop at each branch, left at each, and right at each.
    """
    spans = _compute_child_spans(width, device)[:, None]
    leaves, boundaries = torch.arange(width, device=device), torch.arange(1, width, device=device)
    centers = torch.cat((2 * leaves + 1, 2 * boundaries))  # in units of half a leaf
    offsets = centers % (4 * spans)  # from the start of the enclosing subtree at each height
    ancestor_boundaries = _floor_divide(centers - offsets, 2) + spans
    actions = torch.where(offsets < 2 * spans, 1, 2 * (offsets > 2 * spans))
    is_on_path = (ancestor_boundaries < width) & (offsets > 0)
    return (actions * (width - 1) + ancestor_boundaries) * is_on_path
