"""Removes repeated pairs, such as the frequent words of running text."""

import numpy as np

_MIN_RELATIVE_COUNT = 0.25  # a target with fewer occurrences than this fraction of the top one is dropped


def select_representative_pairs(source_ids: np.ndarray, pair_ids: np.ndarray) -> np.ndarray:
    """Select each distinct pair once, in such a way that a source's most frequent target still wins.

    That target is selected twice if the source keeps a less frequent one.

    Args:
        source_ids: For each pair, an integer that is equal for equal sources.
        pair_ids: Likewise, equal for equal pairs.

    Returns:
        A boolean mask that selects the first occurrences.
    """
    _, first_indices, pair_indices, counts = np.unique(
        pair_ids, return_index=True, return_inverse=True, return_counts=True
    )
    source_indices = np.unique(source_ids[first_indices], return_inverse=True)[1]
    top_counts = np.zeros(len(counts), np.int64)
    np.maximum.at(top_counts, source_indices, counts)
    is_top = counts == top_counts[source_indices]
    is_kept = counts >= _MIN_RELATIVE_COUNT * top_counts[source_indices]
    has_alternative = np.isin(source_indices, source_indices[is_kept & ~is_top])
    copy_counts = is_kept.astype(np.int64) + (is_top & has_alternative)

    order = np.argsort(pair_indices, kind="stable")
    occurrence_numbers = np.empty(len(pair_ids), np.int64)
    occurrence_numbers[order] = np.arange(len(pair_ids)) - np.repeat(counts.cumsum() - counts, counts)
    return np.asarray(occurrence_numbers < copy_counts[pair_indices])
