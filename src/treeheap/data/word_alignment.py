"""Word alignment: IBM model 1 with a diagonal prior, trained in both directions by agreement.

See Liang, Taskar and Klein (2006), "Alignment by agreement".
"""

from collections.abc import Sequence
from itertools import chain

import numpy as np

_ITERATIONS = 5
_DIAGONAL_TENSION = 2.0
_NULL_WEIGHT = 0.002
_SMOOTHING = 1.0  # added to each word's count, so that a rare word cannot absorb a whole sentence
_MIN_POSTERIOR = 0.3


def align_words(
    sources: Sequence[Sequence[str]], targets: Sequence[Sequence[str]]
) -> list[list[tuple[int, int]]]:
    """Return the confident (source index, target index) links of each pair of word sequences.

    Time and memory are linear in the sum of len(source) * len(target). No sequence may be empty.
    """
    if not sources:
        return []
    source_ids, source_lengths = _number_words(sources)
    target_ids, target_lengths = _number_words(targets)
    # One cell for each combination of a source word and a target word of the same pair.
    cell_counts = source_lengths * target_lengths
    pair_indices = np.repeat(np.arange(len(sources)), cell_counts)
    offsets = np.arange(len(pair_indices)) - (cell_counts.cumsum() - cell_counts)[pair_indices]
    source_indices, target_indices = np.divmod(offsets, target_lengths[pair_indices])
    source_positions = (source_lengths.cumsum() - source_lengths)[pair_indices] + source_indices
    target_positions = (target_lengths.cumsum() - target_lengths)[pair_indices] + target_indices
    distances = (source_indices + 0.5) / source_lengths[pair_indices]
    distances -= (target_indices + 0.5) / target_lengths[pair_indices]
    prior = np.exp(-_DIAGONAL_TENSION * np.abs(distances))

    target_type_count = int(target_ids.max()) + 1
    keys = source_ids[source_positions] * target_type_count + target_ids[target_positions]
    word_pairs, word_pair_indices = np.unique(keys, return_inverse=True)
    source_types, target_types = np.divmod(word_pairs, target_type_count)

    counts, posteriors = np.bincount(word_pair_indices, prior), prior
    for _ in range(_ITERATIONS):
        posteriors = np.ones(len(prior))
        for given_types, positions in ((source_types, target_positions), (target_types, source_positions)):
            probabilities = counts / (np.bincount(given_types, counts) + _SMOOTHING)[given_types]
            weights = probabilities[word_pair_indices] * prior
            posteriors *= weights / (np.bincount(positions, weights) + _NULL_WEIGHT)[positions]
        counts = np.bincount(word_pair_indices, posteriors)

    links: list[list[tuple[int, int]]] = [[] for _ in sources]
    cells = np.flatnonzero(posteriors >= _MIN_POSTERIOR)
    columns = (array[cells].tolist() for array in (pair_indices, source_indices, target_indices))
    for pair_index, source_index, target_index in zip(*columns, strict=True):
        links[pair_index].append((source_index, target_index))
    return links


def _number_words(sentences: Sequence[Sequence[str]]) -> tuple[np.ndarray, np.ndarray]:
    """Return the concatenated word ids of `sentences`, and their lengths."""
    ids: dict[str, int] = {}
    word_ids = [ids.setdefault(word, len(ids)) for word in chain.from_iterable(sentences)]
    return np.array(word_ids, np.int64), np.array(list(map(len, sentences)), np.int64)
