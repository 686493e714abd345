"""The ONNX operators, in terms of a builder's operations. Those of constants are computed in NumPy.

Each function takes the builder, the node's inputs, and its attributes as keywords, so one without an
implementation raises a `TypeError`.
"""

from treeheap.compiler.operators import arithmetic, layout
from treeheap.compiler.operators.base import OPERATORS

__all__ = ["OPERATORS", "arithmetic", "layout"]
