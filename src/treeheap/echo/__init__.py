"""Echo tests, which measure whether a structure or a model can reproduce its input."""

from treeheap.echo.hash_map import HashMap
from treeheap.echo.heap import VectorHeap
from treeheap.echo.structures import EchoResult, Structure, echo_test
from treeheap.echo.vectors import read_vectors

__all__ = ["EchoResult", "HashMap", "Structure", "VectorHeap", "echo_test", "read_vectors"]
