import pytest
import torch

from treeheap.heap.location import track_location

DEVICES = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]


def track_location_by_definition(restart_mass, match_weights, moves, mass, leaf_count):
    masses = []
    for restart, weights, step_moves in zip(restart_mass, match_weights, moves, strict=True):
        last = list(mass[:leaf_count])
        for branch, branch_mass in enumerate(mass[leaf_count:]):
            last[branch + 1] = last[branch + 1] + branch_mass
        prior = list(step_moves[7] * restart)
        for leaf in range(leaf_count):
            for move, offset in enumerate(range(-2, 5)):
                if 0 <= leaf - offset < leaf_count:
                    prior[leaf] = prior[leaf] + step_moves[move] * last[leaf - offset]
        mass = weights * torch.stack(prior)
        mass = mass / mass.sum()
        masses.append(mass)
    return torch.stack(masses)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=["kernel", "plain"])
@pytest.mark.parametrize("has_branches", [True, False])
@pytest.mark.parametrize("leaf_count", [1, 2, 3, 9, 70])
def test_track_location_matches_definition_in_values_and_gradients(leaf_count, has_branches, dtype, device):
    torch.manual_seed(leaf_count)
    node_count = 2 * leaf_count - 1 if has_branches else leaf_count
    shapes = (2, 4, node_count), (2, 4, node_count), (2, 4, 8), (2, node_count)
    inputs = [torch.randn(shape, dtype=dtype).softmax(-1).requires_grad_() for shape in shapes]
    actual = track_location(*(tensor.to(device) for tensor in inputs), has_branches)[1].cpu()
    expected = track_location_by_definition(*(tensor[1] for tensor in inputs), leaf_count)
    torch.testing.assert_close(actual, expected)
    weights = torch.randn_like(expected)
    gradients = [torch.autograd.grad((mass * weights).sum(), inputs) for mass in (actual, expected)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("uses_kernels", [True, False])
@pytest.mark.parametrize("has_branches", [True, False])
def test_gradients_stay_bounded_when_sharp_moves_exclude_the_matching_nodes(
    has_branches, uses_kernels, device, monkeypatch
):
    """Each step's term of the loss is a mean of values from 0 to 1, so its gradient is at most 1."""
    if not uses_kernels:
        monkeypatch.setattr("treeheap.heap.location.select_kernels", lambda _: None)
    torch.manual_seed(0)
    row_count, step_count, node_count = 500, 16, 15
    logits = [
        (25 * torch.randn(row_count, step_count, size)).to(device).requires_grad_()
        for size in (node_count, node_count, 8)
    ]
    initial_mass = torch.eye(node_count, device=device)[0].expand(row_count, -1)
    mass = track_location(*(tensor.softmax(-1) for tensor in logits), initial_mass, has_branches)
    for gradient in torch.autograd.grad((mass * torch.rand_like(mass)).sum(), logits):
        assert gradient.abs().max() <= step_count
