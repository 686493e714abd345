"""The operators that select and rearrange elements, mostly as views, and those that build indices."""

import itertools
import math

import numpy as np

from treeheap.compiler.builder import ProgramBuilder
from treeheap.compiler.operators.base import (
    INT,
    are_constant,
    get_constant,
    list_constant,
    register_operator,
    require,
    select_view,
)
from treeheap.compiler.values import Stored, Value, create_temporary, transform_view


def _slice_axis[T: Stored](value: T, axis: int, indices: slice) -> T:
    return transform_view(value, lambda view: view[*[slice(None)] * (axis % view.ndim), indices])


@register_operator("Gather")
def _gather(builder: ProgramBuilder, table: Value, indices: Value, *, axis: int = 0) -> Value:
    if are_constant(table, indices):
        return np.asarray(get_constant(table).take(get_constant(indices), axis))
    require(indices.dtype == INT, f"Gather with indices of type {indices.dtype}")
    return builder.gather(table, indices, axis)


@register_operator("Concat")
def _concatenate(builder: ProgramBuilder, *parts: Value, axis: int) -> Value:
    if are_constant(*parts):
        return np.concatenate(list(map(get_constant, parts)), axis)
    shape = list(parts[0].shape)
    ends = list(itertools.accumulate(part.shape[axis] for part in parts))
    shape[axis] = ends[-1]
    result = create_temporary(tuple(shape), parts[0].dtype)
    for part, end in zip(parts, ends, strict=True):
        builder.store(part, _slice_axis(result, axis, slice(end - part.shape[axis], end)))
    return result


@register_operator("Pad")
def _pad(
    builder: ProgramBuilder, x: Value, pads: Value, value: Value | None = None, *, mode: bytes = b"constant"
) -> Value:
    require(mode == b"constant", f"Pad in mode {mode!r}")
    counts, rank = list_constant(pads), len(x.shape)
    filler = np.zeros((), x.dtype) if value is None else get_constant(value)
    for axis, (before, after) in enumerate(zip(counts[:rank], counts[rank:], strict=True)):
        if before or after:
            if min(before, after) < 0:
                x = _slice_axis(
                    builder.evaluate(x), axis, slice(max(-before, 0), x.shape[axis] + min(after, 0))
                )
            head, tail = (
                np.full((*x.shape[:axis], max(count, 0), *x.shape[axis + 1 :]), filler)
                for count in (before, after)
            )
            x = _concatenate(builder, head, x, tail, axis=axis)  # type: ignore[assignment]
    return x


@register_operator("Split")
def _split(
    builder: ProgramBuilder, x: Value, sizes: Value | None = None, *, axis: int = 0, num_outputs: int = 1
) -> list[Value]:
    stored = builder.evaluate(x)
    lengths = (
        [math.ceil(x.shape[axis] / num_outputs)] * num_outputs if sizes is None else list_constant(sizes)
    )
    bounds = itertools.pairwise(itertools.accumulate(lengths, initial=0))
    return [_slice_axis(stored, axis, slice(start, stop)) for start, stop in bounds]


@register_operator("Slice")
def _slice(
    builder: ProgramBuilder, x: Value, starts: Value, ends: Value, axes: Value, steps: Value | None = None
) -> Value:
    stored = builder.evaluate(x)
    steps = np.ones(starts.shape, INT) if steps is None else steps
    for axis, *bounds in zip(*map(list_constant, (axes, starts, ends, steps)), strict=True):
        stored = _slice_axis(stored, axis, slice(*bounds))
    return stored


@register_operator("Reshape")
def _reshape(builder: ProgramBuilder, x: Value, shape: Value, *, allowzero: int = 0) -> Value:
    sizes = list_constant(shape)
    return builder.reshape(
        x, [size if size or allowzero else x.shape[axis] for axis, size in enumerate(sizes)]
    )


@register_operator("Squeeze")
def _squeeze(builder: ProgramBuilder, x: Value, axes: Value | None = None) -> Value:
    return select_view(
        builder, x, lambda view: view.squeeze(None if axes is None else tuple(list_constant(axes)))
    )


@register_operator("Unsqueeze")
def _unsqueeze(builder: ProgramBuilder, x: Value, axes: Value) -> Value:
    return select_view(builder, x, lambda view: np.expand_dims(view, tuple(list_constant(axes))))


@register_operator("Transpose")
def _transpose(builder: ProgramBuilder, x: Value, *, perm: list[int] | None = None) -> Value:
    return select_view(builder, x, lambda view: view.transpose(perm))


@register_operator("Expand")
def _expand(builder: ProgramBuilder, x: Value, shape: Value) -> Value:
    expanded_shape = np.broadcast_shapes(x.shape, tuple(list_constant(shape)))
    return select_view(builder, x, lambda view: np.broadcast_to(view, expanded_shape))


@register_operator("Shape")
def _get_shape(_: ProgramBuilder, x: Value, *, start: int = 0, end: int | None = None) -> Value:
    return np.array(x.shape[start:end], INT)


@register_operator("Identity")
def _forward(_: ProgramBuilder, x: Value) -> Value:
    return x


@register_operator("Range")
def _build_range(_: ProgramBuilder, start: Value, limit: Value, delta: Value) -> Value:
    return np.arange(*(get_constant(bound).item() for bound in (start, limit, delta)), dtype=start.dtype)


@register_operator("NonZero")
def _find_nonzero(_: ProgramBuilder, x: Value) -> Value:
    return np.array(get_constant(x).nonzero(), INT)


@register_operator("GatherND")
def _gather_points(_: ProgramBuilder, x: Value, indices: Value, *, batch_dims: int = 0) -> Value:
    require(not batch_dims, "GatherND with batch axes")
    return np.asarray(get_constant(x)[*np.moveaxis(get_constant(indices), -1, 0)])


@register_operator("CumSum")
def _accumulate(_: ProgramBuilder, x: Value, axis: Value, *, exclusive: int = 0, reverse: int = 0) -> Value:
    require(not (exclusive or reverse), "an exclusive or reversed CumSum")
    return get_constant(x).cumsum(get_constant(axis).item(), x.dtype)


@register_operator("Tile")
def _tile(_: ProgramBuilder, x: Value, repeats: Value) -> Value:
    return np.tile(get_constant(x), list_constant(repeats))
