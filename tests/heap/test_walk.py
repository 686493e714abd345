import numpy as np
import pytest
import torch

from treeheap.heap.addresses import compute_path_indices
from treeheap.heap.bounded import _select_largest, read_bounded
from treeheap.heap.walk import MAX_DENSE_WIDTH, compute_walk_mass

WIDTHS = [1, 2, 3, 7, 8, 9, 33, MAX_DENSE_WIDTH + 5]


def compute_mass_by_enumeration(stop, left):
    width = len(stop) + 1
    masses = [None] * (2 * width - 1)

    def visit_subtree(first, size, reach):
        branch = first + size // 2 - 1
        if size == 1:
            masses[first] = reach
        elif first + size // 2 >= width:
            visit_subtree(first, size // 2, reach)
        else:
            masses[width + branch] = reach * stop[branch].sigmoid()
            continuing = reach * (1 - stop[branch].sigmoid())
            visit_subtree(first, size // 2, continuing * left[branch].sigmoid())
            visit_subtree(first + size // 2, size // 2, continuing * (1 - left[branch].sigmoid()))

    visit_subtree(0, 1 << (width - 1).bit_length(), torch.tensor(1.0))
    return torch.stack(masses)


def compute_full_mass(stop, left):
    return compute_walk_mass(torch.cat((stop, left), 1), compute_path_indices(stop.shape[1] + 1, stop.device))


def sample_logits(width):
    generator = torch.Generator().manual_seed(width)
    return [(2 * torch.randn(3, width - 1, generator=generator)).requires_grad_() for _ in range(2)]


@pytest.mark.parametrize("width", WIDTHS)
def test_walk_mass_equals_product_of_action_probabilities(width):
    stop, left = sample_logits(width)
    mass = compute_full_mass(stop, left)
    expected = compute_mass_by_enumeration(stop[1], left[1])
    torch.testing.assert_close(mass[1], expected)
    torch.testing.assert_close(mass.sum(1), torch.ones(3))
    if width > 1:
        weights = torch.linspace(-1, 1, 2 * width - 1).square()
        torch.testing.assert_close(
            *(torch.autograd.grad(m @ weights, (stop, left)) for m in (mass[1], expected))
        )


def compute_bounded_mass_by_sorting(stop, left, walk_width):
    width = len(stop) + 1
    masses, level, size = torch.zeros(2 * width - 1), [(1.0, 0)], 1 << (width - 1).bit_length()
    while size := size // 2:
        children = []
        for reach, first in level:
            if (branch := first + size - 1) >= width - 1:
                children.append((reach, first))
                continue
            masses[width + branch] = reach * stop[branch].sigmoid()
            continuing, side = reach * (-stop[branch]).sigmoid(), left[branch].sigmoid()
            children += [(continuing * side, first), (continuing * (1 - side), first + size)]
        level = sorted(children, reverse=True)[:walk_width]
    for reach, leaf in level:
        masses[leaf] = reach
    return masses / masses.sum()


@pytest.mark.parametrize("width", [*WIDTHS[1:], 1024])
@pytest.mark.parametrize("walk_width", [1, 3, 16, 10**12])
def test_read_bounded_keeps_most_probable_nodes_of_each_level(width, walk_width):
    generator = torch.Generator().manual_seed(width)
    shapes = (2, 4), (2 * width - 2, 4), (2 * width - 2,), (2 * width - 1, 4)
    query, keys, biases, values = (torch.randn(1, 1, *shape, generator=generator) for shape in shapes)
    tree = [part.numpy() for part in (keys, biases[:, :, None], values)]
    read, mass, _ = map(torch.from_numpy, read_bounded(query.numpy(), *tree, walk_width, return_mass=True))
    stop, left = (query @ keys.mT + biases)[0, 0].chunk(2, dim=1)
    torch.testing.assert_close(mass[0, 0, 1], compute_bounded_mass_by_sorting(stop[1], left[1], walk_width))
    torch.testing.assert_close(read, mass @ values)
    assert (mass > 0).sum(-1).max() <= walk_width * (width.bit_length() + 1)
    if walk_width >= width:
        torch.testing.assert_close(mass[0, 0], compute_full_mass(stop, left))


@pytest.mark.parametrize("levels", [[0.0], [0.0, 0.25, 0.5], np.linspace(0, 1, 1000)], ids=len)
def test_select_largest_matches_sorting_despite_ties(levels):
    rng = np.random.default_rng(0)
    for count in range(1, 60):
        original, selected_count = rng.choice(levels, count), rng.integers(1, count + 1)
        indices, masses = np.arange(count), original.copy()
        _select_largest(indices, masses, count, selected_count)
        expected = np.sort(np.argsort(-original, stable=True)[:selected_count])
        assert indices[:selected_count].tolist() == expected.tolist()
        assert masses[:selected_count].tolist() == original[expected].tolist()


@pytest.mark.parametrize("nan", [np.nan, -np.nan], ids=["positive", "negative"])
def test_select_largest_terminates_on_nan(nan):
    indices = np.arange(9)
    _select_largest(indices, np.array([0.5, *[nan] * 8]), 9, 4)
    assert len(set(indices[:4])) == 4
