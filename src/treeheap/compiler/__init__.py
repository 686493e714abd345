"""Runs the exported graphs of a small model as native code, which LLVM generates.

ONNX Runtime spends over a microsecond on each operator, and most of a small decoder's operators need a few
nanoseconds. So a graph is lowered, for one row of one width, to a list of calls to fused kernels. Kernels
take their sizes as arguments, so all widths and models share them.

    graph --lowering--> builder --> program, whose instructions call the kernels of the library

Nothing here knows the network, and a graph with any other operator runs in ONNX Runtime.
"""

INT8_PRODUCT = "MatMulIntegerToFloat"  # an operator of ONNX Runtime, in the domain com.microsoft
