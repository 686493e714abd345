import pytest
import torch

from treeheap.heap.scan import scan_bidirectional, scan_by_doubling, scan_recurrence

DEVICES = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]
pytestmark = [pytest.mark.parametrize("device", DEVICES), pytest.mark.parametrize("step_count", [1, 2, 8, 9])]


def scan_sequentially(forget, values, state):
    states = []
    for step in range(values.shape[1]):
        state = forget[:, step] * state + (1 - forget[:, step]) * values[:, step]
        states.append(state)
    return torch.stack(states, 1)


def sample_inputs(step_count):
    torch.manual_seed(step_count)
    return [torch.rand(2, steps, 40, requires_grad=True) for steps in (step_count, step_count, 1)]


def assert_equal_values_and_gradients(actual, expected, inputs):
    torch.testing.assert_close(actual.cpu(), expected)
    gradients = [torch.autograd.grad(states.square().sum(), inputs) for states in (actual, expected)]
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("scan", [scan_recurrence, scan_by_doubling])
def test_scan_matches_sequential_oracle(scan, step_count, device):
    forget, values, initial = inputs = sample_inputs(step_count)
    actual = scan(*(tensor.to(device) for tensor in inputs))
    assert_equal_values_and_gradients(actual, scan_sequentially(forget, values, initial[:, 0]), inputs)


@pytest.mark.parametrize("has_kernels", [True, False])
def test_bidirectional_scan_reverses_second_half_of_channels(has_kernels, step_count, device, monkeypatch):
    if not has_kernels:
        monkeypatch.setattr("treeheap.heap.scan.select_kernels", lambda _: None)
    forget, values = inputs = sample_inputs(step_count)[:2]
    forwards = scan_sequentially(forget[..., :20], values[..., :20], 0)
    backwards = scan_sequentially(forget[..., 20:].flip(1), values[..., 20:].flip(1), 0).flip(1)
    actual = scan_bidirectional(forget.to(device), values.to(device))
    assert_equal_values_and_gradients(actual, torch.cat((forwards, backwards), dim=2), inputs)
