"""Generates the LLVM IR of each kind of kernel. None accesses a byte outside its operands."""

from treeheap.compiler.kernels.drivers import emit_driver, emit_repeat
from treeheap.compiler.kernels.emitter import Emitter
from treeheap.compiler.kernels.loops import LoopEmitter
from treeheap.compiler.kernels.products import ColumnProductEmitter, ProductEmitter
from treeheap.compiler.signatures import (
    ColumnProductKernel,
    DriverKernel,
    Kernel,
    LoopKernel,
    ProductKernel,
    RepeatKernel,
)


def generate_kernel(kernel: Kernel, name: str) -> str:
    """Return a module that defines `kernel` as the function `name`."""
    match kernel:
        case LoopKernel():
            emitter: Emitter = LoopEmitter(name, kernel)
        case ProductKernel():
            emitter = ProductEmitter(name)
        case ColumnProductKernel():
            emitter = ColumnProductEmitter(name, kernel.depth)
        case DriverKernel():
            emitter = emit_driver(name)
        case RepeatKernel():
            emitter = emit_repeat(name)
    emitter.ret_void()
    return str(emitter.module)
