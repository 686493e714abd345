"""Int8 matrix products, and the layouts in which their kernels read the weights."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from treeheap.compiler.builder import ProgramBuilder
from treeheap.compiler.program import Instruction
from treeheap.compiler.signatures import (
    AXIS_COUNT,
    PANEL_COLUMNS,
    PANEL_FOOTER_ROWS,
    REGISTER_BYTES,
    REGISTER_LANES,
    ColumnProductKernel,
    Kernel,
    ProductKernel,
)
from treeheap.compiler.values import (
    Record,
    Shape,
    Stored,
    Tensor,
    UnsupportedGraphError,
    Value,
    copy_aligned,
    create_temporary,
    transform_view,
)

MAX_EXACT_DEPTH = 2**24 // (255 * 128)  # a float represents every sum of this many products


class ColumnSelection(NamedTuple):
    """Some columns of an `Int8Weights`, which differ between rows."""

    offsets: Tensor  # in bytes
    zero_offsets: Tensor
    scales: Tensor
    biases: Tensor


class Int8Weights:
    """The constant inputs of a `MatMulIntegerToFloat`, in its order.

    Attributes:
        panels: The weights in the layout of `signatures`, as the bit patterns of floats.
    """

    def __init__(
        self,
        weights: np.ndarray,
        input_scale: np.ndarray,
        weight_scales: np.ndarray,
        input_zero_point: np.ndarray,
        weight_zero_point: np.ndarray | None = None,
        bias: np.ndarray | None = None,
    ) -> None:
        if weights.dtype != np.int8 or weights.ndim != 2 or len(weights) % 4 or weight_zero_point is not None:
            raise UnsupportedGraphError(f"a product with {weights.dtype} weights of shape {weights.shape}")
        depth, self.column_count = weights.shape
        columns = np.zeros(
            (math.ceil(self.column_count / PANEL_COLUMNS) * PANEL_COLUMNS, depth // 4 + PANEL_FOOTER_ROWS),
            np.float32,
        )
        used = columns[: self.column_count]
        used.view(np.int8)[:, :depth] = weights.T
        used.view(np.int32)[:, -3] = int(input_zero_point) * weights.sum(0, np.int32)
        used[:, -2], used[:, -1] = input_scale * weight_scales, 0 if bias is None else bias
        self.panels = copy_aligned(columns.reshape(-1, PANEL_COLUMNS, columns.shape[-1]).mT)
        self._weights, self._footers = weights, used[:, -PANEL_FOOTER_ROWS:].T.copy()
        self._footers[0] = self._footers[0].view(np.int32)

    def multiply(self, builder: ProgramBuilder, inputs: Value) -> Tensor:
        """Return the product of uint8 `inputs` and every column."""
        self._check_inputs(inputs)
        if not (isinstance(inputs, Tensor) and _is_whole_temporary(inputs)):
            inputs = builder.copy(inputs)
        *leading_shape, depth = inputs.shape
        result = create_temporary((*leading_shape, len(self.panels) * PANEL_COLUMNS), np.float32)
        sizes = math.prod(leading_shape), len(self.panels), depth
        _add_instruction(builder, ProductKernel(), sizes, inputs, self.panels, result)
        return transform_view(result, lambda view: view[..., : self.column_count])

    def select_columns(self, builder: ProgramBuilder, column_ids: Tensor, record: Record) -> ColumnSelection:
        """Store in `record` what `multiply_columns` needs for `column_ids`. It copies none of the weights."""
        if column_ids.shape[0] % REGISTER_LANES or len(self._weights) > MAX_EXACT_DEPTH:
            raise UnsupportedGraphError(f"{column_ids.shape[0]} columns of depth {len(self._weights)}")
        offsets = np.arange(self.column_count) * self._column_table.strides[0]
        return ColumnSelection(
            *(
                builder.store_field(record, builder.gather(table, column_ids, 0))
                for table in (offsets, *self._footers)
            )
        )

    def multiply_columns(self, builder: ProgramBuilder, inputs: Value, selection: ColumnSelection) -> Value:
        """Return the columns `selection` of the product, for `inputs` that are one vector."""
        self._check_inputs(inputs)
        *leading_shape, depth = inputs.shape
        if math.prod(leading_shape) != 1:
            raise UnsupportedGraphError(f"selected columns for inputs of shape {inputs.shape}")
        table, [count] = self._column_table, selection.offsets.shape
        padded = create_temporary((*leading_shape, table.shape[1]), np.uint8)
        builder.store(inputs, transform_view(padded, lambda view: view[..., :depth]))
        sums = create_temporary((*leading_shape, count), np.float32)
        kernel = ColumnProductKernel(table.shape[1])
        _add_instruction(builder, kernel, (count,), padded, table, selection.offsets, sums)
        product = builder.apply("Mul", builder.apply("Sub", sums, selection.zero_offsets), selection.scales)
        return builder.apply("Add", product, selection.biases)

    @cached_property
    def _column_table(self) -> np.ndarray:
        """Each column is contiguous, and padded with zeros."""
        return copy_aligned(np.pad(self._weights.T, ((0, 0), (0, -len(self._weights) % REGISTER_BYTES))))

    def _check_inputs(self, inputs: Value) -> None:
        if (
            inputs.dtype != np.uint8
            or inputs.shape[-1] != len(self._weights)
            or 0 in (*inputs.shape, self.column_count)
        ):
            raise UnsupportedGraphError(f"a product with {inputs.dtype} inputs of shape {inputs.shape}")


def _add_instruction(builder: ProgramBuilder, kernel: Kernel, sizes: Shape, *operands: Stored) -> None:
    """The kernel assumes contiguous operands, so it has no strides."""
    zeros = [0] * AXIS_COUNT
    builder.instructions.append(
        Instruction(kernel, [*sizes, *zeros][:AXIS_COUNT], operands, [zeros] * len(operands))
    )


def _is_whole_temporary(tensor: Tensor) -> bool:
    storage, view = tensor
    return not storage.record and view.flags.c_contiguous and view.nbytes == storage.size
