import pytest
import torch

from treeheap.heap.addresses import compute_branch_indices, list_node_addresses
from treeheap.heap.fold import Lifting, concatenate_levels, fold_up, unfold_down

WIDTHS = [1, 2, 3, 7, 8, 9, 31, 33]


@pytest.fixture
def fold():
    torch.manual_seed(0)
    fold = Lifting(6).double()
    for weight in fold.parameters():
        torch.nn.init.normal_(weight, std=0.5)
    return fold


def compute_node_recursively(fold, leaves, height, index):
    if height == 0:
        return leaves[index] if index < len(leaves) else None
    left, right = (compute_node_recursively(fold, leaves, height - 1, 2 * index + side) for side in (0, 1))
    return left if right is None else left + fold.compute_update(right - fold.predict_right(left))


def build_padded_leaves(width, padding):
    leaves = torch.randn(2, width + padding, 6, dtype=torch.float64, requires_grad=True)
    return leaves, torch.arange(width + padding) < torch.tensor([[width], [width + padding]])


@pytest.mark.parametrize("padding", [0, 1, 20])
@pytest.mark.parametrize("width", WIDTHS)
def test_fold_up_matches_recursive_oracle_for_any_padding(fold, width, padding):
    leaves, mask = build_padded_leaves(width, padding)
    heap = fold_up(fold, leaves, mask)
    for height, index in list_node_addresses(width):
        expected = compute_node_recursively(fold, leaves[0, :width], height, index)
        torch.testing.assert_close(heap.levels[height][0, index], expected)
    root = compute_node_recursively(fold, leaves[0, :width], (width - 1).bit_length(), 0)
    torch.testing.assert_close(heap.root[0], root)
    torch.testing.assert_close(*(torch.autograd.grad(r.square().sum(), leaves) for r in (heap.root[0], root)))


@pytest.mark.parametrize("width", WIDTHS)
def test_unfold_down_inverts_fold_up(fold, width):
    heap = fold_up(fold, *build_padded_leaves(width, 5))
    torch.testing.assert_close(unfold_down(fold, heap.root, heap.details, heap.mask).levels, heap.levels)


def test_lifting_is_initialized_to_haar_transform():
    leaves = torch.randn(1, 8, 6)
    heap = fold_up(Lifting(6), leaves, torch.ones(1, 8, dtype=torch.bool))
    torch.testing.assert_close(heap.root, leaves.mean(1))
    torch.testing.assert_close(heap.details[0], leaves[:, 1::2] - leaves[:, ::2])


@pytest.mark.parametrize("width", WIDTHS[1:])
def test_branch_indices_locate_each_branch_and_its_left_child(fold, width):
    leaves, mask = build_padded_leaves(width, 0)
    heap, levels = fold_up(fold, leaves, mask), concatenate_levels(fold, leaves, mask)
    indices = zip(
        list_node_addresses(width)[width:], *compute_branch_indices(width, leaves.device), strict=True
    )
    for (height, index), branch, left in indices:
        assert levels[:, branch].equal(heap.levels[height][:, index])
        assert levels[:, left].equal(heap.levels[height - 1][:, 2 * index])
