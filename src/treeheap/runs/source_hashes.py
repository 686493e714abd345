"""The hashes of a run's training sources, which reveal overlap with a test set.

Anyone who has the hashes can test whether a guessed sentence was in the training data. They are therefore
stored in the user's cache directory, and do not travel with the run.
"""

import hashlib
import logging
from pathlib import Path

import numpy as np

from treeheap.runs.run import SOURCES, Run
from treeheap.storage.cache import get_cache_directory
from treeheap.storage.files import write_file

logger = logging.getLogger(__name__)

_HASH_DTYPE = "<u8"
_CHECKSUM_BYTES = 32


def save_source_hashes(run: Run, hashes: np.ndarray, parent: Run | None = None) -> None:
    """Store the hashes in the cache. If it is not writable, log a warning and continue.

    Args:
        run: The run that is trained.
        hashes: The hash of each of its training sources.
        parent: The run that it fine-tunes, whose hashes are added if this machine has them.
    """
    if parent and (inherited := load_source_hashes(parent)) is not None:
        hashes = np.union1d(hashes, inherited)
    content = hashes.astype(_HASH_DTYPE).tobytes()
    try:
        write_file(_get_cache_path(run, create=True), hashlib.sha256(content).digest() + content)
    except OSError as error:
        logger.warning(
            "cannot cache the source hashes (%s), so overlap with test data cannot be checked", error
        )


def load_source_hashes(run: Run) -> np.ndarray | None:
    """Return the uint64 hashes of the training sources, or None if this machine does not have them."""
    if SOURCES in run.files:
        return np.frombuffer(run.read(SOURCES), _HASH_DTYPE)
    try:
        stored = _get_cache_path(run).read_bytes()
    except OSError:
        return None
    checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    return np.frombuffer(content, _HASH_DTYPE) if hashlib.sha256(content).digest() == checksum else None


def _get_cache_path(run: Run, *, create: bool = False) -> Path:
    """Return a path that is independent of the run's, so the run can be moved, copied or zipped."""
    checksums = filter(None, (run.corpus.train_hash, run.corpus.valid_hash, run.started_from))
    key = hashlib.sha256(" ".join(checksums).encode()).hexdigest()
    return get_cache_directory("sources", create=create) / f"{key}.bin"
