"""Conversion between heads and integer arrays. Each serializer is followed by its inverse."""

import numpy as np

from treeheap.forest.arrays import (
    FloatArray,
    IntArray,
    argsort_descending,
    lengths_to_offsets,
    lengths_to_segment_ids,
    rank_descending,
)
from treeheap.forest.heads import MAX_GROUPS, MAX_TREES, CountHeads, Heads, Marks, Membership, SetHeads
from treeheap.forest.serialization.packing import IntegerReader, check_format, compute_bit_lengths
from treeheap.forest.table import MAX_NAMES, MAX_ROWS
from treeheap.forest.tree import Tree

_EXPONENT_BIAS = 120  # added to a weight's decimal exponent, to make it non-negative
_MAX_CODEBOOK_SIZE = 2**22
_PER_MEMBER_LEVELS = 2  # the weight mode of a head that stores one level for each member
_LEAF_MARK, _SEEN_NODE_MARK = 0, 1  # mark types; type 2 is the first mark on an inner node
_MARK_COUNT_CAP = 2
_TERNARY_DIGIT_VALUES = np.array([1, 3, 9])

Field = int | list[int] | IntArray


def serialize_heads(heads: Heads) -> list[IntArray]:
    """Return the integer arrays that represent `heads`, in file order."""
    fields: list[Field] = [
        int(isinstance(heads, CountHeads)),
        len(heads.tree_ids) - 1,
        len(heads.default_levels) - 1,
    ]
    fields += _serialize_count_heads(heads) if isinstance(heads, CountHeads) else _serialize_set_heads(heads)
    return [np.array(field, np.int64, ndmin=1) for field in fields]


def deserialize_heads(reader: IntegerReader) -> Heads:
    """Invert `serialize_heads`. Raise CorruptFileError if the integers do not describe valid heads."""
    is_smoothed = reader.read_integer(2)
    query_count = reader.read_integer(MAX_NAMES) + 1
    item_count = reader.read_integer(MAX_NAMES) + 1
    if is_smoothed:
        return _deserialize_count_heads(reader, query_count, item_count)
    return _deserialize_set_heads(reader, query_count, item_count)


def _serialize_count_heads(heads: CountHeads) -> list[Field]:
    head_ids = np.arange(heads.query_count + heads.group_count)
    mark_fields, file_order = _serialize_marks(heads.marks, head_ids, heads.default_levels)
    return [
        heads.quantization_step - 1,
        heads.group_count - 1,
        heads.default_levels - 1,
        heads.group_ids,
        heads.backoff_levels - 1,
        *mark_fields,
        heads.levels[file_order] - 1,
    ]


def _deserialize_count_heads(reader: IntegerReader, query_count: int, item_count: int) -> CountHeads:
    quantization_step = reader.read_integer(2**32) + 1
    group_count = reader.read_integer(MAX_GROUPS) + 1
    default_levels = reader.read_array(item_count) + 1
    group_ids = reader.read_array(query_count, group_count)
    backoff_levels = reader.read_array(query_count) + 1
    marks, file_indices = _deserialize_marks(reader, np.arange(query_count + group_count), default_levels)
    root_heads = marks.head_ids[marks.nodes == marks.tree.root]
    check_format(
        group_ids.max() == group_count - 1 and (root_heads >= query_count).sum() == group_count,
        "a group head is missing",
    )
    levels = reader.read_array(len(file_indices))[file_indices] + 1
    return CountHeads(marks, levels, default_levels, group_ids, backoff_levels, quantization_step)


def _serialize_set_heads(heads: SetHeads) -> list[Field]:
    fields = _serialize_codebook(heads.codebook)
    fields += [heads.default_levels, len(heads.marks_by_tree) - 1, heads.tree_ids]
    for tree_id, marks in enumerate(heads.marks_by_tree):
        mark_fields, _ = _serialize_marks(
            marks, np.flatnonzero(heads.tree_ids == tree_id), heads.default_levels
        )
        fields += mark_fields
    weight_modes = np.minimum(heads.level_counts, _PER_MEMBER_LEVELS)
    return [*fields, weight_modes, heads.levels]


def _deserialize_set_heads(reader: IntegerReader, query_count: int, item_count: int) -> SetHeads:
    codebook = _deserialize_codebook(reader)
    default_levels = reader.read_array(item_count, len(codebook))
    tree_count = reader.read_integer(MAX_TREES) + 1
    tree_ids = reader.read_array(query_count, tree_count)
    marks_by_tree = []
    for tree_id in range(tree_count):
        marks, _ = _deserialize_marks(reader, np.flatnonzero(tree_ids == tree_id), default_levels)
        marks_by_tree.append(marks)
    membership = Membership(marks_by_tree, tree_ids)
    check_format(membership.member_counts.sum() <= 2 * MAX_ROWS, "its sets exceed the size limit of a table")
    weight_modes = reader.read_array(query_count, _PER_MEMBER_LEVELS + 1)
    level_counts = np.where(weight_modes == _PER_MEMBER_LEVELS, membership.member_counts, weight_modes)
    levels = reader.read_array(int(level_counts.sum()), len(codebook))
    return SetHeads(membership, codebook, default_levels, level_counts, levels)


def _serialize_codebook(codebook: FloatArray) -> list[Field]:
    """Store each weight exactly, as an integer significand and a decimal exponent."""
    significands, exponents = [], []
    for weight in codebook:
        mantissa, exponent = np.format_float_scientific(weight, trim="-").split("e")
        digits = mantissa.replace(".", "")
        significands.append(int(digits) - 1)
        exponents.append(int(exponent) - len(digits) + 1 + _EXPONENT_BIAS)
    return [len(codebook) - 1, significands, exponents]


def _deserialize_codebook(reader: IntegerReader) -> FloatArray:
    size = reader.read_integer(_MAX_CODEBOOK_SIZE) + 1
    significands = reader.read_array(size) + 1
    exponents = reader.read_array(size, 2 * _EXPONENT_BIAS) - _EXPONENT_BIAS
    pairs = zip(significands.tolist(), exponents.tolist(), strict=True)
    return np.array([float(f"{significand}e{exponent}") for significand, exponent in pairs])


def _serialize_marks(
    marks: Marks, head_ids: IntArray, default_levels: IntArray
) -> tuple[list[Field], IntArray]:
    """Return the fields of a pruned tree and its marks, and the permutation of the marks into file order.

    `head_ids` lists the heads that use this tree. Inner nodes are numbered by first occurrence, so the first
    mark on an inner node needs no node id.
    """
    tree = marks.tree
    inner_count = len(tree.inner_nodes)
    fields: list[Field] = [inner_count - 1]
    fields += _serialize_parents(tree.parents[: tree.item_count] - tree.root, inner_count)
    fields += _serialize_parents(tree.parents[tree.root + 1 :] - tree.root, inner_count)

    head_indices = np.searchsorted(head_ids, marks.head_ids)
    # Items with high default levels get most marks, so ranking the leaves by level shortens the gaps.
    node_keys = np.concatenate((rank_descending(default_levels), np.arange(inner_count)))[marks.nodes]
    max_previous_nodes = np.maximum.accumulate(np.concatenate(([tree.root], marks.nodes)))[:-1]
    mark_types = (marks.nodes >= tree.root).astype(int) + (marks.nodes > max_previous_nodes)
    file_order = np.lexsort((node_keys, head_indices, mark_types))

    # Most heads have one mark, so the counts of the three types are capped and share one base-3 integer.
    count_keys = mark_types * len(head_ids) + head_indices
    mark_counts = np.bincount(count_keys, minlength=3 * len(head_ids)).reshape(3, -1)
    fields.append(_TERNARY_DIGIT_VALUES @ np.minimum(mark_counts, _MARK_COUNT_CAP))
    fields += [counts[counts >= _MARK_COUNT_CAP] - _MARK_COUNT_CAP for counts in mark_counts]
    for mark_type in (_LEAF_MARK, _SEEN_NODE_MARK):
        indices = file_order[mark_types[file_order] == mark_type]
        fields.append(_serialize_gaps(head_indices[indices], node_keys[indices]))
    return fields, file_order


def _deserialize_marks(
    reader: IntegerReader, head_ids: IntArray, default_levels: IntArray
) -> tuple[Marks, IntArray]:
    """Return the marks sorted by head and node, and the index of each in file order."""
    item_count = len(default_levels)
    inner_count = reader.read_integer(2 * item_count) + 1
    leaf_parents = _deserialize_parents(reader, item_count, inner_count)
    inner_parents = _deserialize_parents(reader, inner_count - 1, inner_count)
    tree = Tree(np.concatenate((leaf_parents, [0], inner_parents)) + item_count, item_count)
    check_format(tree.sizes.all(), "a node has no items")

    mark_counts = reader.read_array(len(head_ids), 3**3) // _TERNARY_DIGIT_VALUES[:, None] % 3
    for counts in mark_counts:
        is_capped = counts == _MARK_COUNT_CAP
        counts[is_capped] += reader.read_array(int(is_capped.sum()), 2 * item_count)
    leaf_counts, seen_counts, new_counts = mark_counts
    leaf_heads, leaf_ranks = _deserialize_gaps(reader, leaf_counts, item_count)
    seen_heads, seen_nodes = _deserialize_gaps(reader, seen_counts, inner_count)
    check_format(
        new_counts.sum() == inner_count - 1
        and (seen_nodes <= lengths_to_offsets(new_counts)[seen_heads]).all(),
        "a node is referenced before its definition",
    )
    head_indices = np.concatenate((leaf_heads, seen_heads, lengths_to_segment_ids(new_counts)))
    leaves = argsort_descending(default_levels)[leaf_ranks]
    nodes = np.concatenate((leaves, seen_nodes + item_count, np.arange(1, inner_count) + item_count))
    file_indices = np.lexsort((nodes, head_indices))
    return Marks(tree, head_ids[head_indices[file_indices]], nodes[file_indices]), file_indices


def _serialize_gaps(segment_ids: IntArray, values: IntArray) -> IntArray:
    """Delta-encode segments of strictly increasing values."""
    is_segment_start = np.diff(segment_ids, prepend=-1) != 0
    return np.where(is_segment_start, values, np.diff(values, prepend=0) - 1)


def _deserialize_gaps(
    reader: IntegerReader, lengths: IntArray, upper_bound: int
) -> tuple[IntArray, IntArray]:
    """Return the segment id and the value of each element."""
    prefix_sums = lengths_to_offsets(reader.read_array(int(lengths.sum()), upper_bound) + 1)
    segment_ids = lengths_to_segment_ids(lengths)
    values = prefix_sums[1:] - prefix_sums[lengths_to_offsets(lengths)[segment_ids]] - 1
    check_format(values.max(initial=0) < upper_bound, "a mark refers to a nonexistent node")
    return segment_ids, values


def _serialize_parents(parents: IntArray, inner_count: int) -> list[Field]:
    """Rank the inner nodes by approximate child count, so that frequent parents get small integers."""
    # The frequency classes are coarse because finer ones cost more bytes than they save.
    frequency_classes = compute_bit_lengths(np.bincount(parents, minlength=inner_count) // 6)
    return [frequency_classes, rank_descending(frequency_classes)[parents]]


def _deserialize_parents(reader: IntegerReader, node_count: int, inner_count: int) -> IntArray:
    nodes_by_rank = argsort_descending(reader.read_array(inner_count))
    return nodes_by_rank[reader.read_array(node_count, inner_count)]
