"""The layers that mix information along a sequence, each in time linear in its length."""

from typing import NamedTuple

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn
from torch.nn.functional import pad, silu

from treeheap.heap.addresses import MAX_HEIGHT, compute_powers_of_two
from treeheap.heap.fold import Level
from treeheap.heap.scan import scan_bidirectional, scan_recurrence
from treeheap.models.base import Hidden
from treeheap.models.layers import Dropout, FeedForward, build_linear, normalize

Step = Float[Tensor, "rows 1 dim"]


class DepthwiseConv1d(nn.Module):
    """A depthwise convolution with kernel size 3, over three shifted views of a sequence.

    Args:
        dim: The channel count.
        current_index: Which view holds the current position; its weights start near one.
    """

    def __init__(self, dim: int, current_index: int) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.randn(3, dim) * 0.3 + torch.eye(3)[current_index, :, None])

    def forward(self, first: Tensor, second: Tensor, third: Tensor) -> Tensor:
        weights = self.weights.to(first.dtype).unbind()
        return (first * weights[0]).addcmul(second, weights[1]).addcmul(third, weights[2])


def _delay_sequence(x: Hidden, initial: Step) -> tuple[Hidden, Step]:
    """Return `x` shifted right by one step with `initial` in front, and the step that was shifted out."""
    if x.shape[1] == 1:
        return initial.to(x.dtype), x
    return torch.cat((initial.to(x.dtype), x[:, :-1]), dim=1), x[:, -1:]


class BinaryPositionEmbedding(nn.Module):
    """Adds one vector per set bit of a position, which is one per right turn on the path from the root.

    The vectors start at zero, so bits that training never set add nothing.
    """

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.turns = nn.Parameter(torch.zeros(MAX_HEIGHT, dim))
        self.bit_values = nn.Buffer(compute_powers_of_two(MAX_HEIGHT, self.turns.device), persistent=False)

    def forward(self, x: Hidden, positions: Int[Tensor, "*rows time"]) -> Hidden:
        scaled_turns = self.turns / self.bit_values[:, None]  # cancels the value of each masked bit
        return x + ((positions[..., None] & self.bit_values).to(x.dtype) @ scaled_turns).to(x.dtype)


class WriteBlock(nn.Module):
    """A gated convolution, optionally a bidirectional recurrence, and a feed-forward layer."""

    def __init__(self, dim: int, hidden_size: int, dropout: float, has_recurrence: bool) -> None:
        super().__init__()
        self.value, self.gate = build_linear(dim, dim), build_linear(dim, dim)
        self.out = build_linear(dim, dim, zero=True)
        self.taps = DepthwiseConv1d(dim, current_index=1)
        self.feed_forward, self.drop = FeedForward(dim, hidden_size), Dropout(dropout)
        self.forget = build_linear(dim, dim) if has_recurrence else None
        if has_recurrence:
            self.forget_bias = nn.Parameter(torch.linspace(-2, 3, dim // 2).repeat(2))

    def forward(self, x: Level, mask: Float[Tensor, "batch nodes 1"]) -> Level:
        normalized = normalize(x)
        values = self.value(normalized) * mask
        mixed = self.taps(pad(values, (0, 0, 1, -1)), values, pad(values, (0, 0, -1, 1)))
        if self.forget is not None:
            forget = (self.forget(normalized) + self.forget_bias).sigmoid()
            mixed = scan_bidirectional(forget, mixed * mask).to(x.dtype)
        x = x + self.drop(self.out(mixed * silu(self.gate(normalized))))
        return x + self.drop(self.feed_forward(normalize(x)))


class RecurrenceState(NamedTuple):
    last_value: Step
    second_last_value: Step
    hidden: Step


class GatedRecurrence(nn.Module):
    """A causal convolution and a gated linear recurrence. Its gates depend on the input only."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.value, self.forget, self.gate = (build_linear(dim, dim) for _ in range(3))
        self.out = build_linear(dim, dim, zero=True)
        self.taps = DepthwiseConv1d(dim, current_index=2)
        self.forget_bias = nn.Parameter(torch.linspace(-2, 3, dim))

    def forward(self, x: Hidden, state: RecurrenceState) -> tuple[Hidden, RecurrenceState]:
        values = self.value(x)
        delayed_once, last_value = _delay_sequence(values, state.last_value)
        delayed_twice, second_last_value = _delay_sequence(delayed_once, state.second_last_value)
        forget = (self.forget(x) + self.forget_bias).sigmoid()
        states = scan_recurrence(forget, self.taps(delayed_twice, delayed_once, values), state.hidden)
        output = self.out(states.to(x.dtype) * silu(self.gate(x)))
        return output, RecurrenceState(last_value, second_last_value, states[:, -1:])
