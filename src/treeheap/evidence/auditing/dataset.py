"""The audited pairs as token ids, their batches, and the replacement sources of `source_shuffle`."""

from collections.abc import Iterator, Sequence
from enum import IntEnum
from functools import cached_property

import numpy as np

from treeheap.data.batching import split_batches
from treeheap.data.corpus import Pair
from treeheap.errors import TreeheapError
from treeheap.evidence.auditing.adapters import ModelAdapter
from treeheap.models.teacher_forcing import BATCH_TOKENS


class RandomStream(IntEnum):
    """Part of every seed, so that each use of randomness is independent of the others."""

    SOURCE_SHUFFLE = 1
    RANDOM_SOURCES = 2
    RETRIEVAL = 3
    DONOR_POOL = 4
    INTERVENTION = 5
    CONTROL = 6


def batch_by_length(
    lengths: np.ndarray, costs: np.ndarray | None = None, max_tokens: int = BATCH_TOKENS
) -> Iterator[np.ndarray]:
    """Yield the row indices of batches that need no source padding.

    Args:
        lengths: The source length of each row. All rows of a batch have the same.
        costs: A second size of each row, such as the target length. Rows of similar cost are grouped.
        max_tokens: The limit on a batch's row count times its maximum length or cost.
    """
    costs = lengths if costs is None else costs
    sizes = np.maximum(lengths, costs)
    order = np.lexsort((costs, lengths))
    for rows in np.split(order, np.flatnonzero(np.diff(lengths[order])) + 1):
        for batch in split_batches(sizes[rows], max_tokens):
            yield rows[batch]


class AuditDataset:
    """Tokenized pairs.

    Attributes:
        source_indices: For each row, the index of its source among the distinct token sequences.
        unique_indices: For each distinct source, its first row.
    """

    def __init__(self, adapter: ModelAdapter, pairs: Sequence[Pair], seed: int) -> None:
        if not pairs:
            raise TreeheapError("there are no pairs to measure")
        self.pairs, self.seed, self._batch_tokens = pairs, seed, adapter.batch_tokens
        tokenized = [adapter.tokenize_pair(source, target) for source, target in pairs]
        self.sources = [source for source, _ in tokenized]
        self.targets = [target for _, target in tokenized]
        indices: dict[tuple[int, ...], int] = {}
        self.source_indices = np.array([indices.setdefault(tuple(ids), len(indices)) for ids in self.sources])
        self.unique_indices = np.unique(self.source_indices, return_index=True)[1]
        self.source_lengths = np.array([len(ids) for ids in self.sources])

    def __len__(self) -> int:
        return len(self.pairs)

    def create_rng(self, stream: RandomStream) -> np.random.Generator:
        return np.random.default_rng([self.seed, stream])

    @cached_property
    def shuffled_indices(self) -> np.ndarray:
        """For each row, a row with a different source. The distinct sources are permuted in one cycle."""
        cycle = self.create_rng(RandomStream.SOURCE_SHUFFLE).permutation(len(self.unique_indices))
        predecessors = np.roll(cycle, 1)[np.argsort(cycle)]
        return self.unique_indices[predecessors[self.source_indices]]

    @cached_property
    def random_sources(self) -> list[list[int]]:
        """Each source with its tokens redrawn from all sources, except a common prefix and the last token."""
        bodies = [ids[:-1] for ids in self.sources]
        prefix_length = 0
        for column in zip(*bodies, strict=False):
            if len(set(column)) > 1:
                break
            prefix_length += 1
        rng = self.create_rng(RandomStream.RANDOM_SOURCES)
        tokens = np.array([token for ids in bodies for token in ids[prefix_length:]])
        return [
            [*ids[:prefix_length], *rng.choice(tokens, len(ids) - prefix_length - 1).tolist(), ids[-1]]
            for ids in self.sources
        ]

    def build_batches(self) -> list[np.ndarray]:
        """Return the row indices of each batch."""
        # A shuffled source is encoded only once, so its length has a quarter of the weight.
        costs = np.maximum(list(map(len, self.targets)), self.source_lengths[self.shuffled_indices] // 4)
        return list(batch_by_length(self.source_lengths, costs, self._batch_tokens))
