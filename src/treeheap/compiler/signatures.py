"""What identifies a kernel, and the layout of the instructions that call one."""

from typing import Literal, NamedTuple

type Formula = int | tuple[str, *tuple[Formula, ...]]  # an operand's index, or an operator and its arguments
type Access = Literal["contiguous", "broadcast", "strided"]  # along the vector axis

# An instruction is int64 words: the kernel's address, the word count, a size for each axis, and the operands.
# Each operand is a space, an offset, a row stride and a stride for each axis, in bytes. The output is last.
AXIS_COUNT = 4
OUTER, MIDDLE, REDUCED, VECTOR = range(AXIS_COUNT)
HEADER_WORDS, OPERAND_WORDS = 2 + AXIS_COUNT, 3 + AXIS_COUNT
# A space is an array. The first spaces each have a column in the table of row indices; the rest share one.
CONSTANT_SPACE, SCRATCH_SPACE, FIRST_RECORD_SPACE = range(3)
INDEX_COLUMNS = 4
# A kernel's parameters are its instruction, the address of each space, that table and the row count.
PARAMETER_COUNT = 4
DRIVER_PARAMETER_COUNT, REPEAT_PARAMETER_COUNT = PARAMETER_COUNT + 2, PARAMETER_COUNT + 5

REGISTER_BYTES = 32  # in AVX2
REGISTER_LANES = REGISTER_BYTES // 4

# An int8 matrix is stored in panels of this many columns. A panel is rows of 4 bytes per column: one for each
# four weights, and then the int32 zero-point offsets, the float scales and the float biases.
PANEL_COLUMNS, PANEL_FOOTER_ROWS = 16, 3


class LoopKernel(NamedTuple):
    """Evaluates `formula` over a loop nest, `lanes` elements at a time.

    Attributes:
        operands: The dtype name and the access of each input, and then of the output.
        reduction: The operator that combines the values along `reduced_axis`, if any.
    """

    formula: Formula
    operands: tuple[tuple[str, Access], ...]
    lanes: int
    reduction: str | None = None
    reduced_axis: int = REDUCED


class ProductKernel(NamedTuple):
    """Multiplies uint8 inputs by int8 panels. Its sizes are a row's vectors, the panels and the depth."""


class ColumnProductKernel(NamedTuple):
    """Multiplies one uint8 vector by the int8 columns that a row selects. Its first size is their count.

    Its operands are the vector, a table of columns, the int64 byte offsets in that, and the float sums.
    """

    depth: int  # a multiple of `REGISTER_BYTES`


class DriverKernel(NamedTuple):
    """Runs a list of instructions on each block of rows."""


class RepeatKernel(NamedTuple):
    """Calls the driver several times, each time on the rows whose counter is positive."""


type Kernel = LoopKernel | ProductKernel | ColumnProductKernel | DriverKernel | RepeatKernel
