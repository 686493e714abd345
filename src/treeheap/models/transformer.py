"""The Transformer baseline: pre-norm, sinusoidal positions, and a key-value cache."""

import torch
from jaxtyping import Int
from torch import Tensor, nn

from treeheap.config.schema import Config
from treeheap.data.tokenizer import PAD
from treeheap.heap.walk import MASKED_LOGIT
from treeheap.models.base import Hidden, Ids, Model, Tensors, Vocabulary, flatten_layers, unflatten_layers
from treeheap.models.layers import (
    Attention,
    AttentionMemory,
    Dropout,
    FeedForward,
    compute_padding_bias,
    normalize,
)


class EncoderBlock(nn.Module):
    def __init__(self, dim: int, hidden_size: int, head_count: int, dropout: float) -> None:
        super().__init__()
        self.attention, self.feed_forward = Attention(dim, head_count), FeedForward(dim, hidden_size)
        self.drop = Dropout(dropout)

    def forward(self, x: Hidden, padding_bias: Tensor) -> Hidden:
        normalized = normalize(x)
        x = x + self.drop(self.attention(normalized, self.attention.project_memory(normalized), padding_bias))
        return x + self.drop(self.feed_forward(normalize(x)))


class DecoderBlock(nn.Module):
    def __init__(self, dim: int, hidden_size: int, head_count: int, dropout: float) -> None:
        super().__init__()
        self.attention, self.cross = Attention(dim, head_count), Attention(dim, head_count)
        self.feed_forward, self.drop = FeedForward(dim, hidden_size), Dropout(dropout)

    def forward(
        self,
        x: Hidden,
        cache: AttentionMemory,
        causal_bias: Tensor,
        memory: AttentionMemory,
        padding_bias: Tensor,
    ) -> tuple[Hidden, AttentionMemory]:
        normalized = normalize(x)
        keys, values = self.attention.project_memory(normalized)
        cache = AttentionMemory(
            torch.cat((cache.keys.to(keys.dtype), keys), dim=3),
            torch.cat((cache.values.to(values.dtype), values), dim=2),
        )
        x = x + self.drop(self.attention(normalized, cache, causal_bias))
        x = x + self.drop(self.cross(normalize(x), memory, padding_bias))
        return x + self.drop(self.feed_forward(normalize(x))), cache


class Transformer(Model):
    """The memory is each layer's `AttentionMemory`, then the padding bias. The state is the caches."""

    def __init__(self, config: Config, vocabulary: Vocabulary) -> None:
        super().__init__(config, vocabulary)
        sizes = self.dim, self.feed_forward, config.heads, self.dropout
        self.drop = Dropout(self.dropout)
        self.encoder = nn.ModuleList(EncoderBlock(*sizes) for _ in range(self.encoder_layer_count))
        self.blocks = [DecoderBlock(*sizes) for _ in range(self.decoder_layer_count)]
        self.decoder = nn.ModuleList(self.blocks)

    def _add_positions(self, x: Hidden, positions: Int[Tensor, " time"]) -> Hidden:
        angles = positions[:, None] * torch.logspace(0, -4, self.dim // 2, device=x.device)
        x = normalize(x)  # the embedding's norm grows in training, and would mask the positions
        return self.drop(x + torch.cat((angles.sin(), angles.cos()), dim=1).to(x.dtype))

    def encode(self, source: Int[Tensor, "batch width"]) -> Tensors:
        x = self._add_positions(
            self.embed_source(source), torch.arange(source.shape[1], device=source.device)
        )
        padding_bias = compute_padding_bias(source != PAD)
        for block in self.encoder:
            x = block(x, padding_bias)
        x = normalize(x)
        return *flatten_layers([block.cross.project_memory(x) for block in self.blocks]), padding_bias

    def start(self, memory: Tensors) -> Tensors:
        """Start each cache with one zero entry that every step may attend to, so that it is never empty."""
        return flatten_layers(
            [
                AttentionMemory(torch.zeros_like(keys[..., :1]), torch.zeros_like(values[:, :, :1]))
                for keys, values in unflatten_layers(memory[:-1], AttentionMemory, len(self.blocks))
            ]
        )

    def step(self, memory: Tensors, state: Tensors, previous: Ids) -> tuple[Hidden, Tensors]:
        memories, padding_bias = unflatten_layers(memory[:-1], AttentionMemory, len(self.blocks)), memory[-1]
        caches = unflatten_layers(state, AttentionMemory, len(self.blocks))
        cache_length = caches[0].values.shape[2]
        positions = torch.arange(cache_length + previous.shape[1], device=previous.device)
        causal_bias = torch.where(positions <= positions[cache_length:, None], 0.0, MASKED_LOGIT)
        x, next_caches = self._add_positions(self.embed(previous), positions[cache_length:] - 1), []
        for block, cache, layer_memory in zip(self.blocks, caches, memories, strict=True):
            x, cache = block(x, cache, causal_bias, layer_memory, padding_bias)
            next_caches.append(cache)
        return normalize(x), flatten_layers(next_caches)
