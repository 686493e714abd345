"""A list of kernel calls for one row, with its temporaries allocated, which runs on any number of rows."""

import ctypes
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from treeheap.compiler.library import get_kernel_address
from treeheap.compiler.signatures import (
    CONSTANT_SPACE,
    DRIVER_PARAMETER_COUNT,
    FIRST_RECORD_SPACE,
    HEADER_WORDS,
    INDEX_COLUMNS,
    OPERAND_WORDS,
    REPEAT_PARAMETER_COUNT,
    SCRATCH_SPACE,
    DriverKernel,
    Kernel,
    RepeatKernel,
)
from treeheap.compiler.values import (
    ALIGNMENT,
    Record,
    Storage,
    Stored,
    Tensor,
    UnsupportedGraphError,
    align_size,
    get_address,
)

# Each instruction runs on a block of rows before the next one does, so that the rows share its weights.
BLOCK_SIZES = (16, 8, 4, 1)
MAX_BLOCK_BYTES = 1 << 18  # of temporaries, which should stay in the L2 cache


class Instruction(NamedTuple):
    """One call of `kernel`. `signatures` documents the fields."""

    kernel: Kernel
    sizes: Sequence[int]
    operands: Sequence[Stored]
    strides: Sequence[Sequence[int]]  # of each operand


class Slots(NamedTuple):
    """An array of `Program.repeat`, whose iteration i uses `array[(start + i) % len(array)]`."""

    array: np.ndarray
    start: int = 0


class Program:
    """Runs `instructions` on arrays whose rows have the layouts of `records`. It is thread-safe."""

    def __init__(self, instructions: Sequence[Instruction], records: Sequence[Record]) -> None:
        if not instructions:
            raise UnsupportedGraphError("a graph that computes nothing")
        self._row_sizes = [record.size for record in records]
        offsets, row_bytes = _allocate_temporaries(instructions)
        self._block_rows = next((size for size in BLOCK_SIZES if size * row_bytes <= MAX_BLOCK_BYTES), 1)
        self._scratch_bytes = row_bytes * self._block_rows + ALIGNMENT
        self._constants = []  # the instructions hold their addresses
        words = []
        for kernel, sizes, operands, strides in instructions:
            words += [get_kernel_address(kernel), HEADER_WORDS + len(operands) * OPERAND_WORDS, *sizes]
            for operand, operand_strides in zip(operands, strides, strict=True):
                if isinstance(operand, np.ndarray):
                    self._constants.append(operand)
                    words += [CONSTANT_SPACE, get_address(operand), 0, *operand_strides]
                    continue
                storage = operand.storage
                offset = get_address(operand.view) - storage.template_address
                if record := storage.record:
                    words += [
                        FIRST_RECORD_SPACE + records.index(record),
                        storage.offset + offset,
                        record.size,
                    ]
                else:  # the rows of one temporary are adjacent
                    words += [SCRATCH_SPACE, offsets[storage] * self._block_rows + offset, storage.size]
                words += operand_strides
        self._words = (ctypes.c_int64 * len(words))(*words)
        self._address_list_type = ctypes.c_int64 * (FIRST_RECORD_SPACE + len(records))
        self._driver = _get_function(DriverKernel(), DRIVER_PARAMETER_COUNT)
        self._driver_sizes = ctypes.sizeof(self._words), self._block_rows

    def run(self, arrays: Sequence[np.ndarray], first_rows: np.ndarray | None = None) -> None:
        """Compute each row of the last of `arrays`, without holding the GIL.

        Args:
            arrays: A contiguous, writable array for each record.
            first_rows: The row of the first array that each row uses. By default, row i uses row i.
        """
        row_count = len(arrays[-1])
        scratch = np.empty(self._scratch_bytes, np.uint8)
        indices = self._build_indices(row_count, first_rows)
        spaces = self._address_list_type(*self._list_spaces(scratch, arrays, first_rows))
        self._driver(self._words, spaces, _get_buffer_address(indices), row_count, *self._driver_sizes)

    def repeat(self, arrays: Sequence[Slots], first_rows: np.ndarray, iteration_count: int) -> None:
        """Run `iteration_count` times in one call, each time on the rows whose counter is positive.

        The last of `arrays` has one slot, with the int64 counters. `run` documents the other arguments.
        """
        scratch = np.empty(self._scratch_bytes, np.uint8)
        indices = self._build_indices(len(first_rows), first_rows)
        spaces = np.array(self._list_spaces(scratch, [slots.array[0] for slots in arrays], first_rows))
        spaces = spaces[None].repeat(iteration_count, 0)
        for column, (array, start) in enumerate(arrays, FIRST_RECORD_SPACE):
            if len(array) > 1:
                spaces[:, column] += np.arange(start, start + iteration_count) % len(array) * array.strides[0]
        _get_function(RepeatKernel(), REPEAT_PARAMETER_COUNT)(
            self._words,
            _get_buffer_address(spaces),
            _get_buffer_address(indices),
            len(first_rows),
            *self._driver_sizes,
            get_kernel_address(DriverKernel()),
            spaces.shape[1],
            iteration_count,
        )

    def _build_indices(self, row_count: int, first_rows: np.ndarray | None) -> np.ndarray:
        """Return the table of row indices. Without `first_rows`, other calls share it."""
        indices = _build_index_table(1 << row_count.bit_length(), self._block_rows)
        if first_rows is not None:
            indices = indices[:row_count].copy()
            indices[:, FIRST_RECORD_SPACE] = first_rows
        return indices

    def _list_spaces(
        self, scratch: np.ndarray, arrays: Sequence[np.ndarray], first_rows: np.ndarray | None
    ) -> list[int]:
        """Return the address of each space, after checking the sizes of `arrays`."""
        row_counts = [len(arrays[-1])] * len(arrays)
        if first_rows is not None:
            row_counts[0] = len(arrays[0])
        for array, count, size in zip(arrays, row_counts, self._row_sizes, strict=True):
            assert array.nbytes == count * size
        return [0, align_size(_get_buffer_address(scratch)), *map(_get_buffer_address, arrays)]


def _get_buffer_address(array: np.ndarray) -> int:
    """It takes a third of the time of `get_address`, and rejects an array that is empty or not contiguous."""
    return ctypes.addressof(ctypes.c_char.from_buffer(array))


@cache
def _get_function(kernel: Kernel, parameter_count: int) -> Callable[..., None]:
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * parameter_count)(get_kernel_address(kernel))


@cache
def _build_index_table(row_count: int, block_rows: int) -> np.ndarray:
    table = np.arange(row_count, dtype=np.int64)[:, None].repeat(INDEX_COLUMNS, 1)
    table[:, SCRATCH_SPACE] %= block_rows
    return table


def _allocate_temporaries(instructions: Sequence[Instruction]) -> tuple[dict[Storage, int], int]:
    """Return each temporary's offset in a row, and the row's size. Dead temporaries are overwritten."""
    uses = [
        (index, operand.storage)
        for index, instruction in enumerate(instructions)
        for operand in instruction.operands
        if isinstance(operand, Tensor) and not operand.storage.record
    ]
    last_uses = {storage: index for index, storage in uses}
    offsets: dict[Storage, int] = {}
    live: list[Storage] = []  # by offset
    row_bytes = 0
    for index, storage in uses:
        if storage in offsets:
            continue
        live = [other for other in live if last_uses[other] >= index]
        start = position = 0
        while position < len(live) and start + storage.size > offsets[live[position]]:
            start = align_size(offsets[live[position]] + live[position].size)
            position += 1
        offsets[storage] = start
        live.insert(position, storage)
        row_bytes = max(row_bytes, align_size(start + storage.size))
    return offsets, row_bytes
