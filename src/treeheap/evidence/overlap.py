"""Overlap between test sources and a run's training data."""

import logging
from collections.abc import Iterable

import numpy as np

from treeheap.data.split import hash_source, report_overlap
from treeheap.runs.run import Run
from treeheap.runs.source_hashes import load_source_hashes
from treeheap.runs.text import load_lexicon, load_pipeline

logger = logging.getLogger(__name__)


def find_training_overlap(run: Run, sources: Iterable[str]) -> np.ndarray | None:
    """Return which of `sources` are among the run's cached source hashes or its stored lexicon entries.

    Returns None if the run has neither. Logs a warning in that case, and if there is overlap.
    """
    sources = list(sources)
    training_hashes, lexicon = load_source_hashes(run), load_lexicon(run)
    if training_hashes is None and lexicon is None:
        logger.warning(
            "cannot check for overlap with the training data: the hashes of this run's sources are kept "
            "only in the cache of the user who trained it"
        )
        return None
    hashes = np.array([hash_source(source) for source in sources], np.uint64)
    is_seen = np.isin(hashes, [] if training_hashes is None else training_hashes)
    if lexicon is not None:
        pipeline = load_pipeline(run)
        for index in np.flatnonzero(~is_seen):
            origins = {unit.origin for unit in pipeline.split_line(sources[index], lexicon=lexicon).units}
            is_seen[index] = origins == {"lexicon"}
    report_overlap(hashes, hashes[is_seen], "test")
    return is_seen


def count_training_overlap(run: Run, sources: Iterable[str]) -> int | None:
    """Return the number of true entries of `find_training_overlap`, or None if it returns None."""
    is_seen = find_training_overlap(run, sources)
    return None if is_seen is None else int(is_seen.sum())
