"""Decodes the instruction that calls a kernel."""

from typing import NamedTuple

from treeheap.compiler.kernels.emitter import WORD, Emitter, Register
from treeheap.compiler.signatures import (
    AXIS_COUNT,
    HEADER_WORDS,
    INDEX_COLUMNS,
    OPERAND_WORDS,
    PARAMETER_COUNT,
)


class _Operand(NamedTuple):
    index_address: Register  # of the first row's index in its space
    address: Register  # at index 0
    row_stride: Register
    strides: list[Register]


class InstructionEmitter(Emitter):
    """Starts a kernel by decoding its instruction."""

    def __init__(self, name: str, operand_count: int) -> None:
        super().__init__(name, PARAMETER_COUNT)
        instruction, spaces, indices, self.row_count = self.function.args
        word_count = HEADER_WORDS + operand_count * OPERAND_WORDS
        words = [self.read_word(instruction, index) for index in range(word_count)]
        self.sizes = words[HEADER_WORDS - AXIS_COUNT : HEADER_WORDS]
        self.operands = []
        for start in range(HEADER_WORDS, word_count, OPERAND_WORDS):
            space, offset, row_stride, *strides = words[start : start + OPERAND_WORDS]
            address = self.add(self.read_word(spaces, space), offset)
            self.operands.append(
                _Operand(
                    self.advance(indices, self.select_minimum(space, WORD(INDEX_COLUMNS - 1)), 8),
                    address,
                    row_stride,
                    strides,
                )
            )

    def locate_row(self, row: Register) -> list[Register]:
        """Return the address of each operand in `row`."""
        word = self.mul(row, WORD(INDEX_COLUMNS))
        return [
            self.advance(operand.address, self.read_word(operand.index_address, word), operand.row_stride)
            for operand in self.operands
        ]
