"""Layers that the built-in models share."""

from typing import NamedTuple

import torch
from jaxtyping import Bool, Float
from torch import Tensor, nn
from torch.nn.functional import layer_norm, scaled_dot_product_attention

from treeheap.heap.walk import MASKED_LOGIT

Heads = Float[Tensor, "batch heads time size"]


def normalize(x: Tensor) -> Tensor:
    """Apply layer norm without a gain. PyTorch and ONNX Runtime both run it faster than RMS norm."""
    return layer_norm(x, x.shape[-1:])


def build_linear(input_size: int, output_size: int, *, zero: bool = False) -> nn.Linear:
    """Return a projection without bias. With `zero`, a residual block starts as the identity."""
    layer = nn.Linear(input_size, output_size, bias=False)
    nn.init.normal_(layer.weight, std=0 if zero else input_size**-0.5)
    return layer


class Dropout(nn.Module):
    """Dropout that draws one random byte per element. On a CPU, `nn.Dropout` takes a fifth of a step."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.threshold = round(rate * 256)

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.threshold):
            return x
        if x.is_cuda:
            return nn.functional.dropout(x, self.threshold / 256)
        bits = torch.empty(x.numel() // 8 + 1, dtype=torch.int64, device=x.device).random_(-(2**63), None)
        random_bytes = bits.view(torch.uint8)[: x.numel()].view(x.shape)
        mask = random_bytes.clamp_(self.threshold - 1, self.threshold).sub_(self.threshold - 1)
        return x * mask.to(x.dtype).mul_(256 / (256 - self.threshold))


def split_heads(x: Float[Tensor, "rows steps dim"], batch_size: int, head_count: int) -> Heads:
    """Split `x` into heads. The beams of a source go on the time axis, and so share its memory."""
    return x.reshape(batch_size, -1, head_count, x.shape[-1] // head_count).transpose(1, 2)


def merge_heads(x: Heads, like: Float[Tensor, "rows steps dim"]) -> Float[Tensor, "rows steps dim"]:
    """Invert `split_heads`, to the shape of `like`."""
    return x.transpose(1, 2).reshape(-1, *like.shape[1:])


def compute_padding_bias(mask: Bool[Tensor, "batch width"]) -> Float[Tensor, "batch 1 1 width"]:
    """Return the attention bias that masks the padding."""
    return torch.where(mask, 0.0, MASKED_LOGIT)[:, None, None]


class AttentionMemory(NamedTuple):
    keys: Float[Tensor, "batch heads size width"]  # transposed and scaled
    values: Float[Tensor, "batch heads width size"]


def compute_attention(query: Heads, memory: AttentionMemory, bias: Tensor) -> Heads:
    """Return softmax attention of `query` over `memory`, with `bias` added to the logits."""
    bias = bias.to(query.dtype)
    if query.is_cuda:
        return scaled_dot_product_attention(
            query, memory.keys.mT.contiguous(), memory.values, bias, scale=1.0
        )
    # At sentence lengths, this trains faster on a CPU than the fused kernel does.
    return (query @ memory.keys + bias).softmax(-1) @ memory.values


class Attention(nn.Module):
    """Multi-head attention."""

    def __init__(self, dim: int, head_count: int) -> None:
        super().__init__()
        self.head_count = head_count
        self.query, self.key, self.value = (build_linear(dim, dim) for _ in range(3))
        self.out = build_linear(dim, dim, zero=True)

    def project_memory(self, x: Tensor) -> AttentionMemory:
        """Return the keys and values of the sequence `x`."""
        keys = split_heads(self.key(x), x.shape[0], self.head_count)
        values = split_heads(self.value(x), x.shape[0], self.head_count)
        return AttentionMemory((keys * keys.shape[-1] ** -0.5).mT.contiguous(), values.contiguous())

    def forward(self, x: Tensor, memory: AttentionMemory, bias: Tensor) -> Tensor:
        query = split_heads(self.query(x), memory.keys.shape[0], self.head_count)
        return self.out(merge_heads(compute_attention(query, memory, bias), x))


class FeedForward(nn.Module):
    def __init__(self, dim: int, hidden_size: int) -> None:
        super().__init__()
        self.up, self.down = build_linear(dim, hidden_size), build_linear(hidden_size, dim, zero=True)

    def forward(self, x: Tensor) -> Tensor:
        return self.down(self.up(x).relu())
