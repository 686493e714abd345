"""The recurrent baseline: a bidirectional GRU encoder, and a GRU decoder with attention."""

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from treeheap.config.schema import Config
from treeheap.data.tokenizer import PAD
from treeheap.models.base import Hidden, Ids, Model, Tensors, Vocabulary, flatten_layers, unflatten_layers
from treeheap.models.layers import (
    Attention,
    AttentionMemory,
    Dropout,
    FeedForward,
    build_linear,
    compute_padding_bias,
    normalize,
)

State = Float[Tensor, "rows size"]


class GRULayer(nn.Module):
    def __init__(self, dim: int, state_size: int) -> None:
        super().__init__()
        self.gru = nn.GRU(dim, state_size, batch_first=True)
        self.out = build_linear(state_size, dim, zero=True)

    def forward(self, x: Hidden, state: State) -> tuple[Hidden, State]:
        states, final_state = self.gru(x, state[None].to(x.dtype))
        return self.out(states), final_state[0]


class EncoderBlock(nn.Module):
    def __init__(self, dim: int, hidden_size: int, dropout: float) -> None:
        super().__init__()
        self.forwards, self.backwards = GRULayer(dim, dim // 2), GRULayer(dim, dim // 2)
        self.feed_forward, self.drop = FeedForward(dim, hidden_size), Dropout(dropout)

    def forward(self, x: Hidden, reversed_indices: Int[Tensor, "rows time 1"]) -> Hidden:
        normalized, initial = normalize(x), x.new_zeros(x.shape[0], x.shape[2] // 2)
        reversed_indices = reversed_indices.expand_as(x)
        backwards, _ = self.backwards(normalized.gather(1, reversed_indices), initial)
        backwards = backwards.gather(1, reversed_indices)
        forwards, _ = self.forwards(normalized, initial)
        x = x + self.drop(forwards + backwards)
        return x + self.drop(self.feed_forward(normalize(x)))


class DecoderBlock(nn.Module):
    def __init__(self, dim: int, hidden_size: int, dropout: float, read: Attention) -> None:
        super().__init__()
        self.recurrence, self.read = GRULayer(dim, dim), read
        self.feed_forward, self.drop = FeedForward(dim, hidden_size), Dropout(dropout)

    def forward(self, x: Hidden, state: State, memory: AttentionMemory, bias: Tensor) -> tuple[Hidden, State]:
        mixed, state = self.recurrence(normalize(x), state)
        x = x + self.drop(mixed)
        x = x + self.drop(self.read(normalize(x), memory, bias))
        return x + self.drop(self.feed_forward(normalize(x))), state


class GRU(Model):
    """The memory is each layer's `AttentionMemory`, then the padding bias. The state is per layer."""

    def __init__(self, config: Config, vocabulary: Vocabulary) -> None:
        super().__init__(config, vocabulary)
        sizes = self.dim, self.feed_forward, self.dropout
        self.drop = Dropout(self.dropout)
        self.encoder = nn.ModuleList(EncoderBlock(*sizes) for _ in range(self.encoder_layer_count))
        self.reads = [Attention(self.dim, config.heads) for _ in range(self.decoder_layer_count)]
        self.decoder = nn.ModuleList(DecoderBlock(*sizes, read) for read in self.reads)

    def encode(self, source: Int[Tensor, "batch width"]) -> Tensors:
        # Reversing only the real tokens keeps the padding last in both directions.
        mask, positions = source != PAD, torch.arange(source.shape[1], device=source.device)
        reversed_indices = torch.where(mask, mask.sum(1, keepdim=True) - 1 - positions, positions)[..., None]
        x = self.drop(self.embed_source(source))
        for block in self.encoder:
            x = block(x, reversed_indices)
        x = normalize(x)
        return *flatten_layers([read.project_memory(x) for read in self.reads]), compute_padding_bias(mask)

    def start(self, memory: Tensors) -> Tensors:
        return tuple(torch.zeros(memory[0].shape[0], self.dim, device=self.device) for _ in self.decoder)

    def step(self, memory: Tensors, state: Tensors, previous: Ids) -> tuple[Hidden, Tensors]:
        memories, padding_bias = unflatten_layers(memory[:-1], AttentionMemory, len(self.decoder)), memory[-1]
        x, next_state = self.drop(self.embed(previous)), []
        for block, layer_state, layer_memory in zip(self.decoder, state, memories, strict=True):
            x, layer_state = block(x, layer_state, layer_memory, padding_bias)
            next_state.append(layer_state)
        return normalize(x), tuple(next_state)
