"""Fills the table of a model's `NeighborEmbedding` with aligned training pairs."""

import numpy as np
import torch

from treeheap.data.batching import TokenizedDataset
from treeheap.models.base import Model
from treeheap.models.neighbors import AFFIX_LENGTH, MAX_CODE, compute_codes
from treeheap.training.monotonic_alignment import EMPTY, Sequences, align_monotonically, get_first_tokens

MAX_PAIR_TOKENS = 64  # on either side; aligning a pair takes cubic time


def fill_neighbor_table(model: Model, dataset: TokenizedDataset) -> None:
    """Replace the table of `model`, if it has one, with up to `neighbor_entries` pairs of `dataset`."""
    if model.neighbors is None:
        return
    lengths = dataset.lengths - 1  # without EOS
    rows = np.flatnonzero((lengths[:, 0] > 0) & (lengths.max(1) <= MAX_PAIR_TOKENS))
    rows = np.sort(np.random.default_rng(0).permutation(rows)[: model.config.neighbor_entries])
    sides = []
    for starts, counts in zip(dataset.starts[rows].T, lengths[rows].T, strict=True):
        bounds = np.append(0, counts.cumsum())
        ids = dataset.ids[np.arange(bounds[-1]) + (starts - bounds[:-1]).repeat(counts)]
        sides.append(Sequences(compute_codes(ids), bounds))
    sources, targets = sides
    labels = get_first_tokens(targets.tokens, align_monotonically(sources, targets))
    labels[labels == EMPTY] = MAX_CODE

    distances = np.arange(AFFIX_LENGTH)
    is_token = distances < lengths[rows, :1]
    forward, backward = sources.bounds[:-1, None] + distances, sources.bounds[1:, None] - 1 - distances
    for direction, indices in enumerate((forward, backward)):
        affixes, affix_labels = (
            (values.take(indices, mode="clip") * is_token).astype(np.uint8)
            for values in (sources.tokens, labels)
        )
        order = np.unique(affixes.view(f"S{AFFIX_LENGTH}")[:, 0], return_index=True)[1]
        model.neighbors.store_rows(direction, *(torch.from_numpy(x[order]) for x in (affixes, affix_labels)))
