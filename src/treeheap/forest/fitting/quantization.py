"""Quantizing the weights of exact heads, and counting the resulting errors."""

import math

import numpy as np

from treeheap.forest.arrays import (
    FloatArray,
    IntArray,
    lengths_to_offsets,
    lengths_to_segment_ids,
    sum_segments,
)
from treeheap.forest.heads import Membership, SetHeads
from treeheap.forest.table import Table

MAX_SIGNIFICANT_DIGITS = 9
_SENTINEL_KEY = 2**62  # greater than any cell key, so that a binary search always returns a valid index


def quantize_weights(table: Table, membership: Membership, tolerance: float) -> SetHeads:
    """Return heads whose members have the weights of `table`, within a factor of 1 + `tolerance`."""
    query_count = len(table.queries)
    codebook, cell_levels = _build_codebook(table.weights[table.is_known], tolerance)
    default_levels = _find_modes(table.item_ids[table.is_known], cell_levels, len(table.items), len(codebook))

    query_ids, item_ids, cell_indices = _locate_members(table, membership)
    is_in_table = cell_indices >= 0
    # A member without a known cell, which is a prediction or a lossy mark, has its item's default level.
    member_levels = default_levels[item_ids]
    member_levels[is_in_table] = cell_levels[cell_indices[is_in_table]]
    query_modes = _find_modes(query_ids[is_in_table], member_levels[is_in_table], query_count, len(codebook))

    differs_from_default = member_levels != default_levels[item_ids]
    differs_from_mode = is_in_table & (member_levels != query_modes[query_ids])
    uses_defaults = sum_segments(query_ids, differs_from_default, query_count) == 0
    is_uniform = sum_segments(query_ids, differs_from_mode, query_count) == 0
    level_counts = np.where(uses_defaults, 0, np.where(is_uniform, 1, membership.member_counts))
    levels = np.where(is_uniform[query_ids], query_modes[query_ids], member_levels)
    member_indices = np.arange(len(query_ids)) - lengths_to_offsets(membership.member_counts)[query_ids]
    stored_levels = levels[member_indices < level_counts[query_ids]]
    return SetHeads(membership, codebook, default_levels, level_counts, stored_levels)


def count_wrong_cells(table: Table, heads: SetHeads, tolerance: float) -> int:
    """Count the known cells that `heads` omits or adds, or whose relative error exceeds `tolerance`."""
    query_ids, item_ids, cell_indices = _locate_members(table, heads.membership)
    is_in_table = cell_indices >= 0
    added_keys = _compute_keys(table, query_ids, item_ids)[~is_in_table]
    unknown_keys = _compute_keys(table, table.query_ids, table.item_ids)[~table.is_known]
    false_member_count = np.count_nonzero(~np.isin(added_keys, unknown_keys))
    expected_weights = table.weights[table.is_known]
    ratios = heads.compute_member_weights()[is_in_table] / expected_weights[cell_indices[is_in_table]]
    correct_count = np.count_nonzero(abs(ratios - 1) <= tolerance)
    return int(false_member_count + len(expected_weights) - correct_count)


def _compute_keys(table: Table, query_ids: IntArray, item_ids: IntArray) -> IntArray:
    """Return the row-major index of each cell."""
    return query_ids * len(table.items) + item_ids


def _locate_members(table: Table, membership: Membership) -> tuple[IntArray, IntArray, IntArray]:
    """Return each member's query id, item id, and index among the table's known cells (-1 if absent)."""
    table_keys = np.append(
        _compute_keys(table, table.query_ids, table.item_ids)[table.is_known], _SENTINEL_KEY
    )
    query_ids, item_ids = lengths_to_segment_ids(membership.member_counts), membership.list_members()
    member_keys = _compute_keys(table, query_ids, item_ids)
    cell_indices = np.searchsorted(table_keys, member_keys)
    return query_ids, item_ids, np.where(table_keys[cell_indices] == member_keys, cell_indices, -1)


def _build_codebook(weights: FloatArray, tolerance: float) -> tuple[FloatArray, IntArray]:
    """Return a small codebook of short decimals that approximates `weights`, and each weight's level."""
    values, value_indices = np.unique(weights, return_inverse=True)
    max_ratio = 1 + 0.99 * tolerance  # the 1% margin absorbs rounding errors
    codebook: list[float] = []
    levels = np.empty(len(values), np.int64)
    start = 0
    while start < len(values):
        stop = int(np.searchsorted(values, values[start] * max_ratio**2, "right"))
        levels[start:stop] = len(codebook)
        codebook.append(_find_shortest_decimal(values[start], values[stop - 1], max_ratio))
        start = stop
    return np.array(codebook or [1.0]), levels[value_indices]


def _find_shortest_decimal(low: float, high: float, max_ratio: float) -> float:
    """Round the geometric mean of `low` and `high` as far as possible while within `max_ratio` of both."""
    geometric_mean = math.sqrt(low * high)
    for decimal_count in range(MAX_SIGNIFICANT_DIGITS):
        rounded = float(f"{geometric_mean:.{decimal_count}e}")
        if max(low, high / max_ratio) <= rounded <= min(high, low * max_ratio):
            break
    return rounded


def _find_modes(segment_ids: IntArray, levels: IntArray, segment_count: int, level_count: int) -> IntArray:
    """Return the most frequent level of each segment. An empty segment gets the overall mode."""
    keys, frequencies = np.unique(segment_ids * level_count + levels, return_counts=True)
    # A score encodes (frequency, level), so its maximum identifies the mode.
    scores = np.full(segment_count, np.bincount(levels, minlength=1).argmax())
    np.maximum.at(scores, keys // level_count, frequencies * level_count + keys % level_count)
    return scores % level_count
