"""Tokenized pairs, and batches of pairs of similar length."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from treeheap.data.temporary import TemporaryFile
from treeheap.data.tokenizer import EOS, PAD, Tokenizer


def encode_source_text(tokenizer: Tokenizer, text: str) -> list[int]:
    """Return the model's input for `text`: its ids without surrounding whitespace, then EOS."""
    return [*tokenizer.source.encode(text.strip()), EOS]


def pad_batch(rows: Sequence[Sequence[int]], width: int = 2) -> np.ndarray:
    """Stack `rows` of ids into an int64 array that is padded with PAD to at least `width` columns."""
    batch = np.full((len(rows), max(width, *map(len, rows))), PAD, dtype=np.int64)
    for padded_row, row in zip(batch, rows, strict=True):
        padded_row[: len(row)] = row
    return batch


def round_lengths(lengths: np.ndarray) -> np.ndarray:
    """Round `lengths` up to an even number, by at most an eighth.

    PyTorch compiles a bfloat16 matrix product once for each shape. Without rounding, that takes a third of
    the training time.
    """
    step = 2 ** np.maximum(np.log2(lengths).astype(np.int64) - 3, 1)
    return (lengths + step - 1) // step * step


def split_batches(lengths: np.ndarray, max_tokens: int) -> Iterator[slice]:
    """Yield slices with row_count * max_length <= `max_tokens`; an oversized row forms its own batch."""
    start = 0
    while start < len(lengths):
        widths = np.maximum.accumulate(lengths[start : start + max_tokens // lengths[start] + 1])
        row_count = max(1, int((widths * np.arange(1, len(widths) + 1) <= max_tokens).sum()))
        if row_count > 32 and start + row_count < len(lengths):
            row_count -= row_count % 8  # fewer distinct shapes; see round_lengths
        yield slice(start, start + row_count)
        start += row_count


@dataclass(frozen=True)
class TokenizedDataset:
    """Pairs as token ids, each side ending in EOS.

    Attributes:
        ids: All ids, concatenated, in a memory-mapped temporary file.
        starts: (pairs, 2), the index in `ids` of each source and target.
        lengths: (pairs, 2), their lengths with EOS.
    """

    ids: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray

    @classmethod
    def from_pairs(cls, tokenizer: Tokenizer, pairs: Iterable[tuple[str, str]]) -> TokenizedDataset:
        """Tokenize (source, target) `pairs`, of which there must be at least one."""
        flat_lengths = array("i")
        with closing(TemporaryFile()) as file:
            for source, target in pairs:
                for side in (encode_source_text(tokenizer, source), [*tokenizer.target.encode(target), EOS]):
                    flat_lengths.append(len(side))
                    file.write(array("i", side))
            file.flush()
            ids = np.asarray(np.memmap(file.file, dtype=np.intc, mode="r"))
        lengths = np.array(flat_lengths, dtype=np.int64)
        return cls(ids, (lengths.cumsum() - lengths).reshape(-1, 2), lengths.reshape(-1, 2))

    def __len__(self) -> int:
        return len(self.lengths)

    def select(self, rows: np.ndarray) -> TokenizedDataset:
        """Return the subset for `rows`, an array of indices or a boolean mask. `ids` is not copied."""
        return TokenizedDataset(self.ids, self.starts[rows], self.lengths[rows])

    def sample(self, max_pairs: int, max_tokens: int) -> TokenizedDataset:
        """Return a fixed random subset within both limits. `max_tokens` counts target tokens."""
        rows = np.random.default_rng(0).permutation(len(self))[:max_pairs]
        row_count = max(1, int((self.lengths[rows, 1].cumsum() <= max_tokens).sum()))
        return self.select(np.sort(rows[:row_count]))

    def get_batch(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the padded sources and targets of the row indices `rows`, as int64 arrays."""
        source = self._gather_padded(self.starts[rows, 0], self.lengths[rows, 0])
        target = self._gather_padded(self.starts[rows, 1], self.lengths[rows, 1])
        return source, target

    def _gather_padded(self, starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        positions = np.arange(round_lengths(lengths).max())
        ids = self.ids.take(starts[:, None] + positions, mode="clip")
        return np.where(positions < lengths[:, None], ids, PAD).astype(np.int64)

    def build_batches(self, max_tokens: int, rng: np.random.Generator | None = None) -> list[np.ndarray]:
        """Group the pairs into the batches of one epoch.

        Args:
            max_tokens: The limit on a batch's padded tokens, for each side.
            rng: Shuffles the pairs and the batches. The number of batches does not depend on it.

        Returns:
            The row indices of each batch.
        """
        order = np.arange(len(self)) if rng is None else rng.permutation(len(self))
        source_lengths, target_lengths = round_lengths(self.lengths[order]).T
        max_lengths = np.maximum(source_lengths, target_lengths)
        # The secondary sort key alternates its direction, so a batch that spans two lengths has similar rows.
        is_ascending = np.unique(max_lengths, return_inverse=True)[1] % 2
        differences = source_lengths - target_lengths
        ranks = np.lexsort((np.where(is_ascending, differences, -differences), max_lengths))
        batches = [order[ranks[part]] for part in split_batches(max_lengths[ranks], max_tokens)]
        return batches if rng is None else [batches[index] for index in rng.permutation(len(batches))]
