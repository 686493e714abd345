"""The simplest structure that passes the echo test."""

import hashlib

import numpy as np

from treeheap.echo.vectors import Vectors
from treeheap.errors import ConfigError


class HashMap:
    """Maps each vector to itself.

    Args:
        bucket_count: The number of buckets, where a collision overwrites the earlier vector.
            None means that there are no collisions.
    """

    def __init__(self, bucket_count: int | None = None) -> None:
        if bucket_count is not None and bucket_count < 1:
            raise ConfigError(f"`bucket_count` must be at least 1, not {bucket_count}")
        self.bucket_count = bucket_count

    def store(self, vectors: Vectors) -> None:
        """Insert the rows of `vectors` in order."""
        self.vectors = vectors
        self.row_by_key = {key: row for row, key in enumerate(self._compute_keys(vectors))}

    def recall(self, vectors: Vectors) -> Vectors:
        """Return the vector in each query's bucket, or NaN if the bucket is empty."""
        rows = np.array([self.row_by_key.get(key, -1) for key in self._compute_keys(vectors)])
        return np.where(rows[:, None] < 0, np.nan, self.vectors[rows])

    def _compute_keys(self, vectors: Vectors) -> list[bytes] | list[int]:
        keys = [row.tobytes() for row in vectors.astype(self.vectors.dtype, copy=False)]
        if self.bucket_count is None:
            return keys
        digests = (hashlib.blake2b(key, digest_size=8).digest() for key in keys)
        return [int.from_bytes(digest) % self.bucket_count for digest in digests]
