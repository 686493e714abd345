"""Hashed embeddings of the n-grams around each source token.

They let a narrow model memorize spellings at the cost of a lookup, which its layers learn far more slowly.
"""

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn
from torch.nn.functional import dropout, pad

from treeheap.data.tokenizer import PAD

# Each n-gram extends the one before it by the token at this offset: from a bigram up to a centered 5-gram.
OFFSETS = (-1, 1, 2, -2)
HASH_MULTIPLIER, HASH_MODULUS = 1009, 1_000_003
GAIN = 0.6  # relative to the token embedding


class NgramEmbedding(nn.Module):
    """Sums one of `bucket_count` vectors for each n-gram. They start at zero."""

    def __init__(self, bucket_count: int, dim: int, dropout_rate: float = 0.0) -> None:
        super().__init__()
        self.dropout_rate = dropout_rate  # of whole vectors
        self.table = nn.Embedding(bucket_count, dim)
        nn.init.zeros_(self.table.weight)

    def forward(self, source: Int[Tensor, "batch width"]) -> Float[Tensor, "batch width dim"]:
        hashes, buckets = source, []
        for offset in OFFSETS:
            neighbors = pad(source, (-offset, offset), value=PAD)
            hashes = (hashes * HASH_MULTIPLIER + neighbors) % HASH_MODULUS
            buckets.append(hashes % self.table.num_embeddings)
        vectors = self.table(torch.stack(buckets))
        if self.training and self.dropout_rate:
            vectors = vectors * dropout(torch.ones_like(vectors[..., :1]), self.dropout_rate)
        return vectors.sum(0) * (GAIN * self.table.embedding_dim**0.5)
