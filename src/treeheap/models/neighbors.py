"""Embeds what a source's tokens become in its neighbors: the training words that start or end most like it.

With "walker" in the table, the network need not memorize it to pronounce "walkers". The table holds each
word twice, sorted by its start and by its end, so the neighbors are the rows around a word's position.
"""

import math

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from treeheap.data.tokenizer import EOS
from treeheap.heap.onnx_operators import gather_rows

AFFIX_LENGTH = 16  # the tokens that a row holds
NEIGHBOR_COUNT = 2  # on each side of a word's position
MAX_CODE = 255  # no token has this code, nor 0
LEADING_ROWS = NEIGHBOR_COUNT + 1  # of zeros; rows of MAX_CODE follow the words
SEARCH_LEVELS = 4
MAX_GATED_LENGTH, MAX_GATED_MARGIN = 8, 4  # longer matches share a gate
INITIAL_GATE = 0.15
DIGIT_BASE = 1024.0  # over twice MAX_CODE, so the first difference outweighs all later ones


def compute_codes[Ids: (Tensor, np.ndarray)](ids: Ids) -> Ids:
    """Return a code below `MAX_CODE` for each token, and 0 for PAD and EOS. A large vocabulary wraps."""
    return (ids % (MAX_CODE - 1) + 1) * (ids > EOS)


class NeighborEmbedding(nn.Module):
    """Sums, over a source's neighbors, the gated embedding of their output for each token that they share.

    The row that equals the source is skipped, so a training word looks the same as an unseen one.

    Attributes:
        affixes: `row_count` rows with the codes of a word's first tokens, then as many with its last ones.
        labels: For each of those tokens, the code of the first target token aligned with it, or `MAX_CODE`.
    """

    def __init__(self, entry_count: int, dim: int) -> None:
        super().__init__()
        self.branching = math.ceil((LEADING_ROWS + entry_count + NEIGHBOR_COUNT) ** (1 / SEARCH_LEVELS))
        self.row_count = self.branching**SEARCH_LEVELS
        # The exporter would store a copy of a table for each reshaped view of it.
        self.affixes = nn.Buffer(torch.zeros(2 * self.row_count, AFFIX_LENGTH, dtype=torch.uint8))
        self.labels = nn.Buffer(torch.zeros(self.affixes.numel(), dtype=torch.uint8))
        for direction in range(2):
            self.store_rows(direction, self.affixes[:0], self.affixes[:0])
        exponents = AFFIX_LENGTH // 2 - torch.arange(AFFIX_LENGTH)
        self.digit_weights = nn.Buffer(DIGIT_BASE**exponents, persistent=False)
        self.label_embedding = nn.Embedding(MAX_CODE + 1, dim)
        nn.init.normal_(self.label_embedding.weight, std=dim**-0.5)
        self.gates = nn.Embedding(4 * MAX_GATED_LENGTH * MAX_GATED_MARGIN + 1, dim)
        nn.init.zeros_(self.gates.weight)

    def store_rows(self, direction: int, affixes: Tensor, labels: Tensor) -> None:
        """Replace the rows of `direction`, 0 or 1. `affixes` must be sorted and distinct."""
        for table, rows, filler in ((self.affixes, affixes, MAX_CODE), (self.labels, labels, 0)):
            destination = table.view(2, -1, AFFIX_LENGTH)[direction, LEADING_ROWS:]
            destination[: len(rows)], destination[len(rows) :] = rows, filler

    def forward(self, source: Int[Tensor, "batch width"]) -> Float[Tensor, "batch width dim"]:
        labels, gate_indices = self.find_labels(source)
        vectors = self.label_embedding(labels) * (self.gates(gate_indices) + INITIAL_GATE)
        return vectors.flatten(1, 2).sum(1) * self.gates.embedding_dim**0.5

    def find_labels(self, source: Int[Tensor, "batch width"]) -> tuple[Tensor, Tensor]:
        """Return each neighbor's label for each token, and the index of its gate; 0 for an unshared token.

        Both are (batch, 2, neighbors, width). The gate follows from the direction, the length of the shared
        affix, how far that extends past the token, and whether it is the whole neighbor.
        """
        codes, device = compute_codes(source), source.device
        directions = torch.arange(2, device=device)[:, None]
        positions = torch.arange(source.shape[1], device=device)
        lengths = _count_true(codes > 0)[:, None]
        # The distance of each token from the start of its word, and from the end.
        distances = torch.where(directions > 0, lengths - 1 - positions, positions)[:, :, None]
        is_selected = distances == torch.arange(AFFIX_LENGTH, device=device)[:, None]
        keys = (is_selected.float() * codes.float()[:, None, None]).sum(-1)[:, :, None]

        rows = self._find_neighbors(keys, directions * self.row_count)
        differences = self._compare_rows(rows, keys).abs()[..., None]
        shared_lengths = _count_true(differences < self.digit_weights / 2)
        is_whole = shared_lengths == _count_true(self._gather_affixes(rows) > 0)
        margins = shared_lengths - distances
        is_shared = (margins > 0) & (codes > 0)[:, None, None]
        label_indices = torch.where(is_shared, rows[..., None] * AFFIX_LENGTH + distances, 0)
        labels = gather_rows(self.labels, label_indices)
        gate_indices = 2 * directions[..., None] + is_whole.long()
        gate_indices = gate_indices * MAX_GATED_LENGTH + shared_lengths.clamp(max=MAX_GATED_LENGTH) - 1
        gate_indices = gate_indices * MAX_GATED_MARGIN + margins.clamp(max=MAX_GATED_MARGIN)
        return labels.long(), torch.where(is_shared, gate_indices, 0)

    def _gather_affixes(self, rows: Tensor) -> Tensor:
        return gather_rows(self.affixes, rows).float()

    def _compare_rows(self, rows: Tensor, keys: Tensor) -> Tensor:
        """Return each row minus its key, as numbers whose digits are the codes."""
        return ((self._gather_affixes(rows) - keys) * self.digit_weights).sum(-1)

    def _find_neighbors(self, keys: Tensor, rows: Tensor) -> Tensor:
        """Return the rows around each of `keys`, in the sorted table that starts at its element of `rows`."""
        pivots = torch.arange(1, self.branching, device=keys.device)
        for level in reversed(range(SEARCH_LEVELS)):  # for the last row that is at most the key
            stride = self.branching**level
            rows = rows + stride * _count_true(~(self._compare_rows(rows + stride * pivots, keys) > 0))
        offsets = torch.arange(1, NEIGHBOR_COUNT + 1, device=keys.device)
        end = rows + (self._compare_rows(rows, keys) < 0).long()
        return torch.cat((end - offsets, rows + offsets), dim=-1)


def _count_true(flags: Tensor) -> Tensor:
    """Count along the last axis, which gets size 1. Native code can sum only floats."""
    return flags.float().sum(-1, keepdim=True).long()
