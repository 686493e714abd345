"""numba compilation. numba is slow to import, so commands with a cold-start budget must not import this."""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic


def compile_kernel[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """Return `function` compiled on its first call, and cached on disk if a cache directory is writable.

    Args:
        function: A function that numba can compile in nopython mode.
        options: Further keyword arguments of `numba.njit`.
    """
    try:
        return cast(Function, njit(cache=True, error_model="numpy", **options)(function))
    except RuntimeError:  # neither the package directory nor the home directory is writable
        return cast(Function, njit(error_model="numpy", **options)(function))


@intrinsic
def prefetch_element(typing_context: Any, matrix: Any, row: Any, column: Any) -> Any:
    """In a kernel, start loading `matrix[row, column]` into the cache. It never faults."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array = context.make_array(matrix)(context, builder, arguments[0])
        pointer = cgutils.get_item_pointer(context, builder, matrix, array, arguments[1:])
        flags = [cgutils.int32_t(flag) for flag in (0, 3, 1)]  # read, keep in every cache level, data
        operands = [builder.bitcast(pointer, cgutils.voidptr_t), *flags]
        function_type = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
        builder.call(
            cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0"), operands
        )

    return types.none(matrix, types.intp, types.intp), generate_code
