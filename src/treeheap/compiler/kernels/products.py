"""Generates the kernels of int8 matrix products."""

from functools import reduce
from itertools import batched

from llvmlite import ir

from treeheap.compiler.kernels.emitter import BYTE, FLOAT, INT, SHORT, WORD, Emitter, Register
from treeheap.compiler.kernels.instructions import InstructionEmitter
from treeheap.compiler.signatures import (
    PANEL_COLUMNS,
    PANEL_FOOTER_ROWS,
    REGISTER_BYTES,
    REGISTER_LANES,
)

BYTES = ir.VectorType(BYTE, REGISTER_BYTES)
INTS, FLOATS = ir.VectorType(INT, REGISTER_LANES), ir.VectorType(FLOAT, REGISTER_LANES)
TILE_VECTORS = 4  # inputs that share each load of weights
# Each stage adds two shuffles of each pair of vectors. Eight vectors become one that has their totals.
SUM_SHUFFLES = (
    ([0, 8, 1, 9, 4, 12, 5, 13], [2, 10, 3, 11, 6, 14, 7, 15]),
    ([0, 1, 8, 9, 4, 5, 12, 13], [2, 3, 10, 11, 6, 7, 14, 15]),
    ([0, 1, 2, 3, 8, 9, 10, 11], [4, 5, 6, 7, 12, 13, 14, 15]),
)


class ProductEmitter(InstructionEmitter):
    """The inputs and the outputs of a block's rows must each be contiguous."""

    def __init__(self, name: str) -> None:
        super().__init__(name, 3)
        vector_count, self._panel_count, self._depth, _ = self.sizes
        self._output_stride = self.mul(self._panel_count, WORD(4 * PANEL_COLUMNS))
        self._multiply(self.mul(self.row_count, vector_count))

    def _multiply(self, vector_count: Register) -> None:
        inputs, panels, outputs = self.locate_row(WORD(0))
        panel_bytes = self.mul(self.add(self._depth, WORD(4 * PANEL_FOOTER_ROWS)), WORD(PANEL_COLUMNS))
        remainder = self.urem(vector_count, WORD(TILE_VECTORS))
        tiled_count = self.sub(vector_count, remainder)

        def multiply_panel(index: Register) -> None:
            panel, columns = (
                self.advance(panels, index, panel_bytes),
                self.advance(outputs, index, 4 * PANEL_COLUMNS),
            )

            def multiply_tile(first: Register, size: int) -> None:
                vectors = [self.add(first, WORD(offset)) for offset in range(size)]
                self._multiply_tile(
                    [self.advance(inputs, vector, self._depth) for vector in vectors],
                    panel,
                    [self.advance(columns, vector, self._output_stride) for vector in vectors],
                )

            with self.if_then(self.icmp_signed(">", tiled_count, WORD(0))):
                self.emit_loop(tiled_count, TILE_VECTORS, lambda first: multiply_tile(first, TILE_VECTORS))
            for size in range(1, TILE_VECTORS):
                with self.if_then(self.icmp_signed("==", remainder, WORD(size))):
                    multiply_tile(tiled_count, size)

        self.emit_loop(self._panel_count, 1, multiply_panel)

    def _multiply_tile(self, inputs: list[Register], panel: Register, outputs: list[Register]) -> None:
        column_offsets = range(0, 4 * PANEL_COLUMNS, REGISTER_BYTES)
        cells = [(vector, offset) for vector in range(len(inputs)) for offset in column_offsets]

        def accumulate(index: Register, *sums: Register) -> list[Register]:
            row = self.advance(panel, index, PANEL_COLUMNS)
            weights = {offset: self.read(self.add(row, WORD(offset)), BYTES) for offset in column_offsets}
            quads = [
                self.broadcast(self.read(self.add(start, index), INT), REGISTER_LANES) for start in inputs
            ]
            return [
                self.add(total, _sum_products(self, self.bitcast(quads[vector], BYTES), weights[offset]))
                for total, (vector, offset) in zip(sums, cells, strict=True)
            ]

        sums = self.emit_loop(self._depth, 4, accumulate, *[INTS([0] * REGISTER_LANES)] * len(cells))
        footer = self.advance(panel, self._depth, PANEL_COLUMNS)
        for total, (vector, offset) in zip(sums, cells, strict=True):
            zero_offsets, scales, biases = (
                self.read(self.add(footer, WORD(4 * PANEL_COLUMNS * row + offset)), row_type)
                for row, row_type in enumerate((INTS, FLOATS, FLOATS))
            )
            product = self.fmul(self.sitofp(self.sub(total, zero_offsets), FLOATS), scales)
            self.write(self.add(outputs[vector], WORD(offset)), self.fadd(product, biases))


class ColumnProductEmitter(InstructionEmitter):
    """The column count must be a multiple of `REGISTER_LANES`."""

    def __init__(self, name: str, depth: int) -> None:
        super().__init__(name, 4)
        self._starts = list(map(WORD, range(0, depth, REGISTER_BYTES)))
        self.emit_loop(self.row_count, 1, lambda row: self._multiply(*self.locate_row(row)))

    def _multiply(self, vector: Register, table: Register, offsets: Register, outputs: Register) -> None:
        parts = [self.read(self.add(vector, start), BYTES) for start in self._starts]

        def multiply_column(index: Register) -> Register:
            column = self.add(table, self.read_word(offsets, index))
            products = (
                _sum_products(self, part, self.read(self.add(column, start), BYTES))
                for part, start in zip(parts, self._starts, strict=True)
            )
            return reduce(self.add, products)

        def multiply_group(first: Register) -> None:
            sums = [multiply_column(self.add(first, WORD(lane))) for lane in range(REGISTER_LANES)]
            for lane_lists in SUM_SHUFFLES:
                masks = [INTS(lanes) for lanes in lane_lists]
                sums = [
                    self.add(*(self.shuffle_vector(*pair, mask) for mask in masks))
                    for pair in batched(sums, 2, strict=True)
                ]
            self.write(self.advance(outputs, first, 4), self.sitofp(sums[0], FLOATS))

        self.emit_loop(self.sizes[0], REGISTER_LANES, multiply_group)


def _sum_products(emitter: Emitter, unsigned: Register, signed: Register) -> Register:
    """Return the sum of each four products of bytes. The sum of two must fit in 16 bits."""
    shorts = ir.VectorType(SHORT, 2 * REGISTER_LANES)
    pairs = emitter.call_intrinsic("llvm.x86.avx2.pmadd.ub.sw", shorts, unsigned, signed)
    return emitter.call_intrinsic("llvm.x86.avx2.pmadd.wd", INTS, pairs, shorts([1] * shorts.count))
