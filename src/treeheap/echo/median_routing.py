"""Median routing: at depth k, a vector goes left if its dimension k is below the median of its subtree.

Only non-empty nodes exist, so memory is proportional to the number of vectors and not to 2^depth. A level
lists all left children before all right children, so one stable partition keeps each node's rows contiguous.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from treeheap.echo.limits import check_range
from treeheap.echo.vectors import Vectors, iterate_chunks

MAX_DEPTH = 62  # a path must fit in an int64


class _Splits(NamedTuple):
    """The splits of one level."""

    thresholds: np.ndarray
    child_indices: np.ndarray  # entry 2 * node + is_right is the child's index in the next level


class MedianRouting:
    """Axis-aligned splits fitted to `vectors`. Raises TreeheapError if `depth` is out of range."""

    def __init__(self, vectors: Vectors, depth: int) -> None:
        check_range("`depth`", depth, 1, MAX_DEPTH)
        columns = np.empty((min(depth, vectors.shape[1]), len(vectors)), vectors.dtype)
        for rows in iterate_chunks(len(vectors), 1024):
            columns[:, rows] = _copy_leading_columns(vectors[rows], depth)

        order = np.arange(len(vectors))
        node_sizes = np.array([len(vectors)])
        node_paths = np.zeros(1, np.int64)
        self._levels: list[_Splits] = []
        for level in range(depth):
            keys = columns[level % len(columns)].take(order)
            thresholds, left_sizes = _find_medians(keys, node_sizes)
            is_right = keys >= thresholds.repeat(node_sizes)
            order = np.concatenate((order.compress(~is_right), order.compress(is_right)))
            child_sizes = np.concatenate((left_sizes, node_sizes - left_sizes))
            is_used = child_sizes > 0
            child_indices = (is_used.cumsum() - 1).reshape(2, -1).T.ravel()
            self._levels.append(_Splits(thresholds, child_indices))
            node_sizes = child_sizes[is_used]
            node_paths = np.concatenate((2 * node_paths, 2 * node_paths + 1))[is_used]

        self._leaf_paths = node_paths
        self.paths = np.empty_like(order)
        self.paths[order] = node_paths.repeat(node_sizes)

    def route(self, vectors: Vectors) -> np.ndarray:
        """Return the path of each vector."""
        paths = np.empty(len(vectors), np.int64)
        for rows in iterate_chunks(len(vectors)):
            columns = _copy_leading_columns(vectors[rows], len(self._levels))
            nodes = np.zeros(columns.shape[1], np.int64)
            for level, splits in enumerate(self._levels):
                is_right = columns[level % len(columns)] >= splits.thresholds.take(nodes)
                nodes = splits.child_indices.take(2 * nodes + is_right)
            paths[rows] = self._leaf_paths.take(nodes)
        return paths


def _copy_leading_columns(vectors: Vectors, column_count: int) -> np.ndarray:
    """Return the columns as rows. The copy avoids the cache conflicts of strided reads from wide rows."""
    return vectors[:, :column_count].copy().T


def _find_medians(keys: np.ndarray, node_sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each node's threshold, and the number of its keys below the threshold.

    Keys equal to the median all go to the side that gives the more balanced split. A node whose keys
    are all equal sends everything right, so that no vector is ever routed to an empty leaf.
    """
    thresholds = np.empty(len(node_sizes), keys.dtype)
    left_sizes = np.empty_like(node_sizes)
    starts = node_sizes.cumsum() - node_sizes
    min_size = node_sizes.min()
    # Nodes of equal size are sorted together. Without ties, there are at most two sizes.
    for size in np.flatnonzero(np.bincount(node_sizes - min_size)) + min_size:
        nodes = np.flatnonzero(node_sizes == size)
        sorted_keys = sliding_window_view(keys, size)[starts[nodes]]
        sorted_keys.sort()
        split_indices = _select_split_indices(sorted_keys)
        rows = np.arange(len(nodes))
        lower = sorted_keys[rows, split_indices - 1]
        upper = sorted_keys[rows, split_indices]
        midpoints = (lower + upper) / 2
        midpoints = np.where(midpoints > lower, midpoints, upper)  # adjacent floats have no midpoint
        thresholds[nodes] = np.where(split_indices == 0, -np.inf, midpoints)
        left_sizes[nodes] = split_indices
    return thresholds, left_sizes


def _select_split_indices(sorted_keys: np.ndarray) -> np.ndarray:
    """Return, for each row, the index nearest the middle that does not separate equal keys."""
    row_count, size = sorted_keys.shape
    middle = size // 2
    split_indices = np.full(row_count, middle)
    tied_rows = np.flatnonzero(sorted_keys[:, middle - 1] == sorted_keys[:, middle])
    medians = sorted_keys[tied_rows, middle, None]
    tie_starts = (sorted_keys[tied_rows] < medians).sum(1)
    tie_ends = (sorted_keys[tied_rows] <= medians).sum(1)
    split_indices[tied_rows] = np.where(tie_starts + tie_ends >= size, tie_starts, tie_ends)
    return split_indices
