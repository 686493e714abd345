"""A heap of vectors. Routing assigns each vector a path, its leaf stores it, and every node has a hash.

root            hash = the mean of all the vectors in the subtree
├─ 0            A path is a binary number with one bit per level: 0 is left, and the root's bit is highest.
│  ├─ 00        Shifting a leaf's path right therefore gives the path of an ancestor.
│  └─ 01
└─ 1
"""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.spatial.distance import cdist

from treeheap.echo.median_routing import MedianRouting
from treeheap.echo.vectors import Vectors, validate_vectors

SUMMATION_BLOCK_SIZE = 1024  # longer sequential sums accumulate rounding error in float32


class Routing(Protocol):
    """A fitted mapping from vectors to leaves."""

    paths: np.ndarray  # of the vectors that the routing was fitted to

    def route(self, vectors: Vectors) -> np.ndarray:
        """Return the path of each vector."""


type RoutingFactory = Callable[[Vectors, int], Routing]


class HeapLevel(NamedTuple):
    """The non-empty nodes at one depth, from left to right."""

    paths: np.ndarray
    counts: np.ndarray
    hashes: Vectors


class VectorHeap:
    """A binary tree over stored vectors, which it references without copying.

    Args:
        depth: The number of splits from the root to a leaf.
        routing: Called with the stored vectors and `depth` to fit the splits.

    Attributes:
        paths: The leaf of each stored row. `store` sets both attributes.
        levels: The nodes at each depth, starting with the root.
    """

    def __init__(self, depth: int = 4, routing: RoutingFactory = MedianRouting) -> None:
        self.depth = depth
        self._fit_routing = routing

    def store(self, vectors: ArrayLike) -> None:
        """Fit the routing and build the tree. Raise TreeheapError if `vectors` or `depth` is invalid."""
        self.vectors = validate_vectors(vectors)
        self.routing = self._fit_routing(self.vectors, self.depth)
        self.paths = self.routing.paths
        rows = HeapLevel(self.paths, np.ones(len(self.paths), np.int64), self.vectors)
        self.levels = [_merge_nodes(rows, self.paths)]
        for _ in range(self.depth):
            children = self.levels[0]
            self.levels.insert(0, _merge_nodes(children, children.paths >> 1))

    def route(self, vectors: ArrayLike) -> np.ndarray:
        """Return the leaf path of each vector, stored or not. Raise TreeheapError for invalid `vectors`."""
        return self.routing.route(validate_vectors(vectors, dim=self.vectors.shape[1]))

    def recall(self, vectors: ArrayLike) -> Vectors:
        """Return the nearest stored vector in each query's leaf, or NaN if the leaf is empty."""
        queries = validate_vectors(vectors, dim=self.vectors.shape[1])
        rows_by_leaf = self.members()
        matches = np.full(len(queries), -1)
        for leaf, query_indices in _group_rows(self.routing.route(queries)).items():
            if leaf in rows_by_leaf:
                matches[query_indices] = self._find_nearest_rows(queries[query_indices], rows_by_leaf[leaf])
        return np.where(matches[:, None] < 0, np.nan, self.vectors[matches])

    def members(self) -> dict[int, list[int]]:
        """Return the stored row indices for each leaf path."""
        return _group_rows(self.paths)

    def format_path(self, path: int, depth: int | None = None) -> str:
        """Format a path as `depth` bits, such as "0110". The default depth is that of a leaf."""
        bit_count = self.depth if depth is None else depth
        return format(int(path), f"0{bit_count}b") if bit_count else ""

    def _find_nearest_rows(self, queries: Vectors, rows: list[int]) -> np.ndarray:
        """Return the nearest of `rows` for each query. An exact match skips the distance computation."""
        row_by_content = {self.vectors[row].tobytes(): row for row in rows}
        matches = np.array([row_by_content.get(query.tobytes(), -1) for query in queries])
        unseen_indices = np.flatnonzero(matches < 0)
        if len(unseen_indices):
            candidates = self.vectors[rows].astype(np.float64)
            for index in unseen_indices:
                matches[index] = rows[cdist([queries[index]], candidates).argmin()]
        return matches


def compute_common_prefix_lengths(first: np.ndarray, second: np.ndarray, depth: int) -> np.ndarray:
    """Return the number of leading bits that each pair of `depth`-bit paths has in common."""
    return depth - np.searchsorted(1 << np.arange(depth), first ^ second, side="right")


def _group_rows(paths: np.ndarray) -> dict[int, list[int]]:
    rows_by_path = defaultdict(list)
    for row, path in enumerate(paths.tolist()):
        rows_by_path[path].append(row)
    return rows_by_path


def _merge_nodes(children: HeapLevel, parent_paths: np.ndarray) -> HeapLevel:
    """Merge the `children` that have equal `parent_paths`, averaging their hashes by count."""
    child_count = len(parent_paths)
    if parent_paths.max() < 4 * child_count:  # for dense paths, counting is faster than sorting
        is_used = np.bincount(parent_paths) > 0
        unique_paths = np.flatnonzero(is_used)
        parent_indices = (is_used.cumsum() - 1).take(parent_paths)
    else:
        unique_paths, parent_indices = np.unique(parent_paths, return_inverse=True)
    parent_count = len(unique_paths)
    if parent_count == child_count and (unique_paths == parent_paths).all():
        return children._replace(paths=parent_paths)

    counts = np.bincount(parent_indices, children.counts).astype(np.int64)
    weights = (children.counts / counts.take(parent_indices)).astype(children.hashes.dtype)
    # The weighted sum is one sparse product, with `block_count` partial sums per parent.
    block_count = max(1, child_count // (parent_count * SUMMATION_BLOCK_SIZE))
    column_offsets = np.arange(child_count + 1)
    row_indices = parent_indices * block_count + column_offsets[:-1] * block_count // child_count
    averaging = sparse.csc_array(
        (weights, row_indices, column_offsets), (parent_count * block_count, child_count)
    )
    hashes = averaging @ children.hashes
    if block_count > 1:
        hashes = hashes.reshape(parent_count, block_count, -1).sum(1)
    return HeapLevel(unique_paths, counts, hashes)
