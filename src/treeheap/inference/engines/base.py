"""The interface between the search and a runtime that executes a model."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

# A NumPy array or a PyTorch tensor on any device. It is untyped so that this module needs no PyTorch.
type Array = Any
type Arrays = Sequence[Array]  # each has its rows on the first axis


class Engine(Protocol):
    """Runs the encoder once per batch, and the decoder once per output token.

    Attributes:
        supports_compaction: Whether a step gets faster once finished sources are removed from the batch.
        supports_ragged_rows: Whether indexing the memory copies nothing, so that a search can give each
            hypothesis a separate memory row, and need not pad a source's rows to the count of the others.
        mass_state_indices: The state tensors that hold the mass that each layer read last.
    """

    supports_compaction: bool
    supports_ragged_rows: bool
    mass_state_indices: list[int]

    def encode(self, source: np.ndarray) -> tuple[Arrays, Arrays]:
        """Encode padded source ids of shape (sources, width).

        Returns:
            The memory and the initial decoder state, each with one row per source.
        """

    def step(self, memory: Arrays, state: Arrays, previous: np.ndarray) -> tuple[Array, Arrays]:
        """Decode one token for each row. Every source has the same number of adjacent rows.

        Args:
            memory: The encoder's output, with one row per source.
            state: The decoder state, with one row per hypothesis.
            previous: The last token id of each hypothesis, of shape (rows, 1).

        Returns:
            Log probabilities of shape (rows, target_size), which the caller may overwrite, and the next
            state. Both are valid only until the next call from the same thread.
        """
