"""The split into training and validation pairs, and the detection of overlap between corpora."""

import hashlib
import logging

import numpy as np

from treeheap.errors import TreeheapError
from treeheap.text.normalization import compose_text

logger = logging.getLogger(__name__)

MAX_VALIDATION_PAIRS = 1000


def hash_source(source: str) -> int:
    """Return a 64-bit hash of `source`, which does not depend on case, spacing or Unicode form."""
    canonical = " ".join(compose_text(source).lower().split())
    return int.from_bytes(hashlib.blake2b(canonical.encode(), digest_size=8).digest())


def report_overlap(source_hashes: np.ndarray, training_hashes: np.ndarray, name: str) -> int:
    """Count the sources that also occur in the training pairs, and log a warning if there are any.

    Args:
        source_hashes: `hash_source` of each source to check.
        training_hashes: `hash_source` of each training source.
        name: What the warning calls the checked corpus, such as "validation".

    Returns:
        The number of entries of `source_hashes` that are in `training_hashes`.
    """
    overlap_count = int(np.isin(source_hashes, training_hashes).sum())
    if overlap_count:
        logger.warning(
            f"{overlap_count:,} of {len(source_hashes):,} {name} sources are in the training pairs, "
            "which inflates scores"
        )
    return overlap_count


def select_validation_pairs(source_hashes: np.ndarray) -> np.ndarray:
    """Select about 5% of the pairs for validation, with either all or none of the pairs of a source.

    Args:
        source_hashes: `hash_source` of each pair's source.

    Returns:
        A boolean mask that is true for the validation pairs.

    Raises:
        TreeheapError: All pairs have the same source.
    """
    hashes, counts = np.unique(source_hashes, return_counts=True)  # sorting by hash is a random order
    if len(hashes) < 2:
        raise TreeheapError(
            "all pairs have the same source, so none can be held out; add pairs, or pass `valid`"
        )
    max_pairs = max(min(len(source_hashes) // 20, MAX_VALIDATION_PAIRS), int(counts.min()))
    hashes, counts = hashes[counts <= max_pairs], counts[counts <= max_pairs]
    return np.isin(source_hashes, hashes[counts.cumsum() <= max_pairs])
