"""The gated linear recurrence: h[t] = f[t] * h[t-1] + (1 - f[t]) * z[t]."""

from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import pad

from treeheap.heap.kernels import Kernels, select_kernels
from treeheap.heap.onnx_operators import is_exporting, mark_bidirectional_scan

Steps = Float[Tensor, "batch time dim"]
Step = Float[Tensor, "batch 1 dim"]


class _Scan(torch.autograd.Function):
    """The first `forward_count` channels run forward in time, and the others backward."""

    @staticmethod
    def forward(
        ctx: Any, forget: Tensor, values: Tensor, initial: Tensor, forward_count: int, kernels: Kernels
    ) -> Tensor:
        inputs = forget.contiguous(), values.contiguous(), initial.contiguous()
        states = torch.empty_like(inputs[1])
        kernels.run_scan_forward(*inputs, states, forward_count)
        ctx.save_for_backward(*inputs, states)
        ctx.forward_count, ctx.kernels = forward_count, kernels
        return states

    @staticmethod
    def backward(ctx: Any, state_gradient: Tensor) -> tuple[Tensor | None, ...]:
        *inputs, states = ctx.saved_tensors
        gradients = [torch.empty_like(tensor) for tensor in inputs]
        ctx.kernels.run_scan_backward(
            *inputs, states, state_gradient.contiguous(), *gradients, ctx.forward_count
        )
        return *gradients, None, None


def scan_by_doubling(forget: Steps, values: Steps, initial: Step) -> Steps:
    """Compute `scan_recurrence` in plain PyTorch, in O(log time) rounds that each double a state's span."""
    states, span = (1 - forget) * values, 1
    while span < states.shape[1]:
        shift = (0, 0, span, -span)
        states, forget = states.addcmul(forget, pad(states, shift)), forget * pad(forget, shift, value=1.0)
        span *= 2
    return states.addcmul(forget, initial)


def scan_recurrence(forget: Steps, values: Steps, initial: Step) -> Steps:
    """Return every state h, in float32, for the gates `forget`, the inputs `values` and h[-1] = `initial`."""
    if values.shape[1] == 1:
        return values + forget * (initial.float() - values)
    forget, values, initial = forget.float(), values.float(), initial.float()
    if kernels := select_kernels(values):
        return _Scan.apply(forget, values, initial, values.shape[2], kernels)
    return scan_by_doubling(forget, values, initial)


def scan_bidirectional(forget: Steps, values: Steps) -> Steps:
    """Run the recurrence from zero: forward in time in the first half of the channels, else backward."""
    forget, values = forget.float(), values.float()
    initial, half = torch.zeros_like(values[:, :1]), values.shape[2] // 2
    if is_exporting():
        return mark_bidirectional_scan(forget, (1 - forget) * values, initial[:, 0, :half])
    if kernels := select_kernels(values):
        return _Scan.apply(forget, values, initial, half, kernels)

    def reverse_second_half(steps: Steps) -> Steps:
        return torch.cat((steps[..., :half], steps[..., half:].flip(1)), dim=2)

    states = scan_by_doubling(reverse_second_half(forget), reverse_second_half(values), initial)
    return reverse_second_half(states)
