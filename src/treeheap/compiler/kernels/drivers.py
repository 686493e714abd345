"""Generates the LLVM IR of the functions that Python calls, which call the other kernels."""

from llvmlite import ir

from treeheap.compiler.kernels.emitter import WORD, Emitter, Register
from treeheap.compiler.signatures import (
    DRIVER_PARAMETER_COUNT,
    FIRST_RECORD_SPACE,
    INDEX_COLUMNS,
    REPEAT_PARAMETER_COUNT,
)


def emit_driver(name: str) -> Emitter:
    """Its last two parameters are the byte count of the instructions, and the rows of a block."""
    emitter = Emitter(name, DRIVER_PARAMETER_COUNT)
    instructions, spaces, indices, row_count, byte_count, block_rows = emitter.function.args

    def run_block(first_row: Register) -> None:
        count = emitter.select_minimum(emitter.sub(row_count, first_row), block_rows)
        block_indices = emitter.advance(indices, first_row, 8 * INDEX_COLUMNS)
        entry, loop, end = emitter.block, emitter.append_basic_block(), emitter.append_basic_block()
        emitter.branch(loop)
        emitter.position_at_end(loop)
        instruction = emitter.phi(WORD)
        _call_address(emitter, emitter.read_word(instruction, 0), instruction, spaces, block_indices, count)
        following = emitter.advance(instruction, emitter.read_word(instruction, 1), 8)
        instruction.add_incoming(instructions, entry)
        instruction.add_incoming(following, loop)
        emitter.cbranch(
            emitter.icmp_unsigned("<", following, emitter.add(instructions, byte_count)), loop, end
        )
        emitter.position_at_end(end)

    emitter.emit_loop(row_count, block_rows, run_block)
    return emitter


def emit_repeat(name: str) -> Emitter:
    """It has the driver's parameters, with the spaces of each iteration, and overwrites the row indices.

    Further parameters are the driver's address, the space count and the iteration count. The last space has
    the counters.
    """
    emitter = Emitter(name, REPEAT_PARAMETER_COUNT)
    instructions, space_table, indices, row_count, *sizes, driver, space_count, iteration_count = (
        emitter.function.args
    )
    counters = emitter.read_word(space_table, emitter.sub(space_count, WORD(1)))
    record_indices_type = ir.VectorType(WORD, INDEX_COLUMNS - FIRST_RECORD_SPACE)

    def locate_record_indices(position: Register) -> Register:
        return emitter.advance(emitter.advance(indices, position, 8 * INDEX_COLUMNS), FIRST_RECORD_SPACE, 8)

    def keep_if_active(position: Register, kept_count: Register) -> list[Register]:
        record_indices = emitter.read(locate_record_indices(position), record_indices_type)
        emitter.write(locate_record_indices(kept_count), record_indices)
        row = emitter.extract_element(record_indices, WORD(record_indices_type.count - 1))
        is_active = emitter.icmp_signed(">", emitter.read_word(counters, row), WORD(0))
        return [emitter.add(kept_count, emitter.zext(is_active, WORD))]

    def run_iteration(iteration: Register, count: Register) -> list[Register]:
        [count] = emitter.emit_loop(count, 1, keep_if_active, WORD(0))
        with emitter.if_then(emitter.icmp_signed("==", count, WORD(0))):
            emitter.ret_void()
        spaces = emitter.advance(space_table, emitter.mul(iteration, space_count), 8)
        _call_address(emitter, driver, instructions, spaces, indices, count, *sizes)
        return [count]

    emitter.emit_loop(iteration_count, 1, run_iteration, row_count)
    return emitter


def _call_address(emitter: Emitter, address: Register, *arguments: Register) -> None:
    signature = ir.FunctionType(ir.VoidType(), [WORD] * len(arguments))
    emitter.call(emitter.inttoptr(address, signature.as_pointer()), arguments)
