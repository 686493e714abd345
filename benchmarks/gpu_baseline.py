"""The GPU baseline: Transformer-Tiny with fused attention and a static key-value cache, for `torch.compile`.

All sentences have the same length, so it needs no padding mask and gets the fastest attention kernel.
"""

import torch
from torch import nn
from torch.nn.functional import layer_norm, scaled_dot_product_attention

LAYERS, DIM, FEED_FORWARD, HEADS = 4, 128, 256, 4


def split_heads(x, projection_count):
    """Split (batch, time, projection_count * dim) into tensors of shape (batch, heads, time, size)."""
    return x.unflatten(2, (projection_count, HEADS, -1)).permute(2, 0, 3, 1, 4).unbind()


def merge_heads(x):
    return x.transpose(1, 2).flatten(2)


def build_prenorm_linear(output_size):
    return nn.Sequential(nn.LayerNorm(DIM), nn.Linear(DIM, output_size, bias=False))


class Block(nn.Module):
    def __init__(self, is_decoder):
        super().__init__()
        self.self_projection = build_prenorm_linear(3 * DIM)
        self.self_output = nn.Linear(DIM, DIM, bias=False)
        self.feed_forward = nn.Sequential(
            build_prenorm_linear(FEED_FORWARD), nn.ReLU(), nn.Linear(FEED_FORWARD, DIM)
        )
        if is_decoder:
            self.cross_query = build_prenorm_linear(DIM)
            self.memory_projection = build_prenorm_linear(2 * DIM)
            self.cross_output = nn.Linear(DIM, DIM, bias=False)

    def forward(self, x, memory=None, cache=None, position=None):
        query, keys, values = split_heads(self.self_projection(x), 3)
        if cache is None:
            attended = scaled_dot_product_attention(query, keys, values, is_causal=memory is not None)
        else:
            key_cache, value_cache = cache
            keys = key_cache.index_copy_(2, position, keys)
            values = value_cache.index_copy_(2, position, values)
            mask = torch.arange(keys.shape[2], device=x.device)[None] <= position
            attended = scaled_dot_product_attention(query, keys, values, mask)
        x = x + self.self_output(merge_heads(attended))
        if memory is not None:
            (query,) = split_heads(self.cross_query(x), 1)
            x = x + self.cross_output(merge_heads(scaled_dot_product_attention(query, *memory)))
        return x + self.feed_forward(x)


class TransformerTiny(nn.Module):
    def __init__(self, vocab_size, max_length):
        super().__init__()
        self.embedding = nn.Embedding(vocab_size, DIM)
        self.position_embedding = nn.Buffer(torch.randn(max_length, DIM))
        self.encoder = nn.ModuleList(Block(is_decoder=False) for _ in range(LAYERS))
        self.decoder = nn.ModuleList(Block(is_decoder=True) for _ in range(LAYERS))

    def embed(self, ids, positions):
        return (self.embedding(ids) + self.position_embedding[positions]).bfloat16()

    def encode(self, source):
        x = self.embed(source, slice(source.shape[1]))
        for block in self.encoder:
            x = block(x)
        return [split_heads(block.memory_projection(x), 2) for block in self.decoder]

    def forward(self, source, previous):
        x = self.embed(previous, slice(previous.shape[1]))
        for block, memory in zip(self.decoder, self.encode(source), strict=True):
            x = block(x, memory)
        return layer_norm(x, (DIM,))

    def step(self, memories, caches, previous, position):
        x = self.embed(previous, position)
        for block, memory, cache in zip(self.decoder, memories, caches, strict=True):
            x = block(x, memory, cache, position)
        return (layer_norm(x[:, 0], (DIM,)) @ self.embedding.weight.T).float().log_softmax(-1)
