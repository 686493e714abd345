"""Turns operations on values into instructions, by fusing expressions and choosing their loop nests."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import as_strided

from treeheap.compiler.program import Instruction
from treeheap.compiler.signatures import REDUCED, VECTOR, Access, Formula, LoopKernel
from treeheap.compiler.values import (
    Expression,
    Record,
    Shape,
    Stored,
    Tensor,
    UnsupportedGraphError,
    Value,
    create_temporary,
    get_view,
    transform_view,
)

DTYPE_NAMES = {np.dtype(name): name for name in ("float32", "int64", "uint8", "bool")}
LANE_COUNTS = (8, 4, 1)
REDUCTION_LANE_COUNTS = (32, 16, *LANE_COUNTS)  # several registers hide the latency of each addition

type _Axis = tuple[int, list[int]]  # a size, and the stride of each operand


class ProgramBuilder:
    """Collects `instructions`. Each reads only what earlier ones wrote."""

    def __init__(self, instructions: Sequence[Instruction] = ()) -> None:
        self.instructions = list(instructions)

    def apply(
        self, operator: str, *arguments: Value | float, dtype: np.dtype | type | None = None
    ) -> Expression:
        """Return an operator of `Emitter.apply_operator`, unevaluated. A number takes the others' type."""
        last_type = next(value.dtype for value in arguments[::-1] if not isinstance(value, int | float))
        values = [
            np.array(value, last_type) if isinstance(value, int | float) else value for value in arguments
        ]
        shapes = {value.shape for value in values} - {()}
        shape = shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)
        # A fused argument that is broadcast would be computed many times.
        values = [value if value.shape == shape else self.evaluate(value) for value in values]
        return Expression(operator, tuple(values), shape, np.dtype(dtype or last_type))

    def evaluate(self, value: Value) -> Stored:
        """Return `value`, computed into a temporary if it is an expression."""
        return self.copy(value) if isinstance(value, Expression) else value

    def copy(self, value: Value) -> Tensor:
        """Return `value` in a new, contiguous temporary."""
        result = create_temporary(value.shape, value.dtype)
        self.store(value, result)
        return result

    def reshape(self, value: Value, shape: Sequence[int]) -> Stored:
        """Return `value` in `shape`, copying it only if no view has that shape."""
        value = self.evaluate(value)
        if isinstance(value, np.ndarray):
            return value.reshape(shape)
        try:
            return Tensor(value.storage, value.view.reshape(shape, copy=False))
        except ValueError:
            return transform_view(self.copy(value), lambda view: view.reshape(shape))

    def store(self, value: Value, destination: Tensor) -> None:
        """Write `value`, which may be broadcast, to `destination`."""
        if value.dtype != destination.dtype:
            raise UnsupportedGraphError(
                f"a value of type {value.dtype} in a tensor of type {destination.dtype}"
            )
        self._add_loops(value, destination, destination.shape, None, None)

    def store_field(self, record: Record, value: Value) -> Tensor:
        """Write `value` to a new field of `record`, and return that field."""
        field = record.add_field(value.shape, value.dtype)
        self.store(value, field)
        return field

    def reduce(self, operator: str, value: Value, axis: int) -> Tensor:
        """Combine the floats along `axis` of `value` with "Add", "Mul" or "Max". That axis gets size 1."""
        axis = range(len(value.shape))[axis]
        if value.dtype != np.float32 or not value.shape[axis]:
            raise UnsupportedGraphError(f"a reduction of {value.shape[axis]} values of type {value.dtype}")
        result = create_temporary((*value.shape[:axis], 1, *value.shape[axis + 1 :]), value.dtype)
        self._add_loops(value, result, value.shape, operator, axis)
        return result

    def gather(self, table: Value, indices: Value, axis: int) -> Expression:
        """Return `take(table, indices, axis)`, unevaluated. An index that is out of range is clamped."""
        table = self.evaluate(table)
        axis = range(len(table.shape))[axis]
        count, stride = table.shape[axis], get_view(table).strides[axis]
        offsets: Stored
        if isinstance(indices, np.ndarray):
            offsets = np.asarray(np.arange(count)[indices] * stride)
        else:
            indices = self.evaluate(indices)
            is_negative = self.apply("Less", indices, 0, dtype=bool)
            indices = self.apply("Where", is_negative, self.apply("Add", indices, count), indices)
            indices = self.apply("Min", self.apply("Max", indices, 0), count - 1)
            offsets = self.copy(self.apply("Mul", indices, stride))
        before, after = table.shape[:axis], table.shape[axis + 1 :]
        first_entry = (*[slice(None)] * axis, 0, *[None] * len(offsets.shape), ...)
        arguments = (
            transform_view(table, lambda view: view[first_entry]),
            transform_view(offsets, lambda view: view[..., *[None] * len(after)]),
        )
        return Expression("Lookup", arguments, (*before, *offsets.shape, *after), table.dtype)

    def _add_loops(
        self, value: Value, output: Tensor, shape: Shape, reduction: str | None, reduced_index: int | None
    ) -> None:
        if not math.prod(shape):
            return
        operands: list[Stored] = []
        offset_indices: list[int] = []
        formula = _build_formula(value, operands, offset_indices)
        operands.append(output)
        views = list(map(get_view, operands))
        if any(view.dtype not in DTYPE_NAMES for view in views):
            raise UnsupportedGraphError(f"operands of types {[view.dtype for view in views]}")
        axes: list[_Axis] = list(zip(shape, _broadcast_strides(views, shape), strict=True))
        unit_axis = 1, [0] * len(views)
        reduced = unit_axis if reduced_index is None else axes.pop(reduced_index)
        axes = _merge_axes(axes)
        item_sizes = [view.itemsize for view in views]
        # A reduction is vectorized along the reduced axis only if that is contiguous, or the only one.
        reduces_vectors = reduction and (not axes or reduced[1][0] == item_sizes[0] != axes[-1][1][0])
        if reduces_vectors:
            vector, reduced = reduced, unit_axis
        else:
            vector = axes.pop() if axes else unit_axis
        accesses = list(map(_classify_access, vector[1], item_sizes, strict=True))
        lanes = next(
            count for count in (REDUCTION_LANE_COUNTS if reduction else LANE_COUNTS) if count <= vector[0]
        )
        is_scattered = accesses[-1] == "strided" or any(vector[1][index] for index in offset_indices)
        kernel = LoopKernel(
            formula,
            tuple((DTYPE_NAMES[view.dtype], access) for view, access in zip(views, accesses, strict=True)),
            1 if is_scattered else lanes,
            reduction,
            VECTOR if reduces_vectors else REDUCED,
        )
        self._add_instructions(kernel, operands, [*[unit_axis] * (2 - len(axes)), *axes, reduced, vector])

    def _add_instructions(
        self, kernel: LoopKernel, operands: Sequence[Stored], axes: Sequence[_Axis]
    ) -> None:
        """A kernel has four axes, so each index on the axes before those gets an instruction."""
        (size, strides), *inner_axes = axes
        if len(inner_axes) <= VECTOR:
            sizes, axis_strides = zip(*axes, strict=True)
            self.instructions.append(
                Instruction(kernel, sizes, operands, list(zip(*axis_strides, strict=True)))
            )
            return
        for index in range(size):
            moved = [_move(operand, index, stride) for operand, stride in zip(operands, strides, strict=True)]
            self._add_instructions(kernel, moved, inner_axes)


def _move(operand: Stored, index: int, stride: int) -> Stored:
    return transform_view(operand, lambda view: as_strided(view, (index + 1,), (stride,))[index:])


def _build_formula(value: Value, operands: list[Stored], offset_indices: list[int]) -> Formula:
    """Append the stored values in `value` to `operands`, and list those that are offsets."""
    if not isinstance(value, Expression):
        for index, operand in enumerate(operands):
            if operand is value:
                return index
        operands.append(value)
        return len(operands) - 1
    arguments = [_build_formula(argument, operands, offset_indices) for argument in value.arguments]
    if value.operator == "Lookup":
        offset_indices.append(arguments[1])  # type: ignore[arg-type]
    return value.operator, *arguments


def _broadcast_strides(views: Sequence[np.ndarray], shape: Shape) -> list[list[int]]:
    """Return the stride of each of `views` along each axis of `shape`."""
    strides = [[0] * len(views) for _ in shape]
    for index, view in enumerate(views):
        if view.ndim > len(shape):
            raise UnsupportedGraphError(f"an operand of shape {view.shape} for a result of shape {shape}")
        for axis, size, stride in zip(range(-view.ndim, 0), view.shape, view.strides, strict=True):
            if size != 1:
                if size != shape[axis]:
                    raise UnsupportedGraphError(
                        f"an operand of shape {view.shape} for a result of shape {shape}"
                    )
                strides[axis][index] = stride
    return strides


def _merge_axes(axes: Sequence[_Axis]) -> list[_Axis]:
    """Drop the axes of size 1, and merge the neighbors that every operand traverses as one."""
    merged: list[_Axis] = []
    for size, strides in axes:
        if size == 1:
            continue
        if merged and merged[-1][1] == [size * stride for stride in strides]:
            merged[-1] = merged[-1][0] * size, strides
        else:
            merged.append((size, strides))
    return merged


def _classify_access(stride: int, item_size: int) -> Access:
    if stride == item_size:
        return "contiguous"
    return "strided" if stride else "broadcast"
