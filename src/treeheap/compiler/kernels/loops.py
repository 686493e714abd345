"""Generates the kernels that evaluate a formula over a loop nest."""

import math
from collections.abc import Sequence

import numpy as np
from llvmlite import ir

from treeheap.compiler.kernels.emitter import ELEMENT_TYPES, FLOAT, INT, WORD, Register
from treeheap.compiler.kernels.instructions import InstructionEmitter
from treeheap.compiler.signatures import (
    MIDDLE,
    OUTER,
    REDUCED,
    VECTOR,
    Formula,
    LoopKernel,
)

IDENTITIES = {"Add": 0.0, "Mul": 1.0, "Max": -math.inf}


class LoopEmitter(InstructionEmitter):
    """The last vector of an axis overlaps the one before it, so an axis needs at least `lanes` elements."""

    def __init__(self, name: str, kernel: LoopKernel) -> None:
        super().__init__(name, len(kernel.operands))
        self._kernel = kernel
        for operand, (dtype, access) in zip(self.operands, kernel.operands, strict=True):
            if access != "strided":
                operand.strides[VECTOR] = WORD(np.dtype(dtype).itemsize if access == "contiguous" else 0)
        self._last_start = self.sub(self.sizes[VECTOR], WORD(kernel.lanes))
        self.emit_loop(self.row_count, 1, lambda row: self._emit_axes(self.locate_row(row), OUTER))

    def _move(self, addresses: Sequence[Register], axis: int, index: Register) -> list[Register]:
        pairs = zip(addresses, self.operands, strict=True)
        return [self.advance(address, index, operand.strides[axis]) for address, operand in pairs]

    def _emit_axes(self, addresses: Sequence[Register], axis: int) -> None:
        if axis <= MIDDLE:
            self.emit_loop(
                self.sizes[axis],
                1,
                lambda index: self._emit_axes(self._move(addresses, axis, index), axis + 1),
            )
        elif self._kernel.reduced_axis == VECTOR:
            self.write(addresses[-1], self._reduce_vectors(addresses))
        else:
            self.emit_loop(
                self.sizes[VECTOR], self._kernel.lanes, lambda index: self._store(addresses, index)
            )

    def _clamp_start(self, index: Register) -> Register:
        return index if self._kernel.lanes == 1 else self.select_minimum(index, self._last_start)

    def _create_identity(self) -> Register:
        lanes = self._kernel.lanes
        return ir.VectorType(FLOAT, lanes)([IDENTITIES[str(self._kernel.reduction)]] * lanes)

    def _store(self, addresses: Sequence[Register], index: Register) -> None:
        formula, _, _, reduction, _ = self._kernel
        addresses = self._move(addresses, VECTOR, self._clamp_start(index))

        def accumulate(index: Register, total: Register) -> list[Register]:
            value = self._evaluate(formula, self._move(addresses, REDUCED, index))
            return [self.apply_operator(str(reduction), total, value)]

        if reduction:
            [result] = self.emit_loop(self.sizes[REDUCED], 1, accumulate, self._create_identity())
        else:
            result = self._evaluate(formula, addresses)
        self.write(addresses[-1], result)

    def _reduce_vectors(self, addresses: Sequence[Register]) -> Register:
        lanes, reduction, identity = self._kernel.lanes, str(self._kernel.reduction), self._create_identity()

        def accumulate(index: Register, total: Register) -> list[Register]:
            start = self._clamp_start(index)
            value = self._evaluate(self._kernel.formula, self._move(addresses, VECTOR, start))
            overlap = self.broadcast(self.trunc(self.sub(index, start), INT), lanes)
            is_new = self.icmp_signed(">=", overlap.type(list(range(lanes))), overlap)
            return [self.apply_operator(reduction, total, self.select(is_new, value, identity))]

        [total] = self.emit_loop(self.sizes[VECTOR], lanes, accumulate, identity)
        while lanes := lanes // 2:
            halves = (self.select_lanes(total, range(start, start + lanes)) for start in (0, lanes))
            total = self.apply_operator(reduction, *halves)
        return total

    def _evaluate(self, formula: Formula, addresses: Sequence[Register]) -> Register:
        match formula:
            case int():
                return self._load(formula, addresses[formula])
            case "Lookup", int(table), int(offsets):  # all lanes have the same offset
                return self._load(table, self.add(addresses[table], self.read(addresses[offsets], WORD)))
        operator, *arguments = formula
        return self.apply_operator(operator, *(self._evaluate(argument, addresses) for argument in arguments))

    def _load(self, operand: int, address: Register) -> Register:
        dtype, access = self._kernel.operands[operand]
        vector_type = ir.VectorType(ELEMENT_TYPES[dtype], self._kernel.lanes)
        if access == "contiguous":
            return self.read(address, vector_type)
        if access == "broadcast":
            return self.broadcast(self.read(address, vector_type.element), vector_type.count)
        vector = vector_type(ir.Undefined)
        for lane in range(vector_type.count):
            lane_address = self.advance(address, lane, self.operands[operand].strides[VECTOR])
            vector = self.insert_element(vector, self.read(lane_address, vector_type.element), INT(lane))
        return vector
