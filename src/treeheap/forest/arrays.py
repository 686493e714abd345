"""Operations on ragged arrays, which are stored as one flat array of consecutive segments."""

import numpy as np
from numpy.typing import NDArray

IntArray = NDArray[np.int64]
FloatArray = NDArray[np.float64]
BoolArray = NDArray[np.bool_]


def lengths_to_offsets(lengths: IntArray) -> IntArray:
    """Return the start offset of each segment, followed by the total length."""
    return np.concatenate(([0], np.cumsum(lengths)))


def segment_ids_to_offsets(segment_ids: IntArray, segment_count: int) -> IntArray:
    """Return the offsets of at least `segment_count` segments, given each element's segment id."""
    return lengths_to_offsets(np.bincount(segment_ids, minlength=segment_count))


def lengths_to_segment_ids(lengths: IntArray) -> IntArray:
    """Return the segment id of each element."""
    return np.repeat(np.arange(len(lengths)), lengths)


def concatenate_ranges(starts: IntArray, stops: IntArray) -> IntArray:
    """Return the concatenation of `range(start, stop)` over all pairs of `starts` and `stops`."""
    offsets = lengths_to_offsets(stops - starts)
    return np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], stops - starts)


def sum_segments(
    segment_ids: IntArray, values: FloatArray | BoolArray | IntArray, segment_count: int
) -> FloatArray:
    """Return the sum of `values` in each of at least `segment_count` segments."""
    return np.bincount(segment_ids, values, segment_count).astype(float, copy=False)


def argsort_descending(values: IntArray | FloatArray) -> IntArray:
    """Return the indices that sort `values` in descending order. The sort is stable."""
    return np.argsort(-values, kind="stable")


def rank_descending(values: IntArray) -> IntArray:
    """Return the rank of each value, where the largest has rank 0. Ties keep their order."""
    return np.argsort(argsort_descending(values))
