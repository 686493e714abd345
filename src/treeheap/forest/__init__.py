"""The parameter forest: learned trees that store, answer and chain queries.

>>> forest = fit([("food", "rice", 0.5), ("food", "mango", 0.6), ("fruit", "mango", 0.6)])
>>> forest.query("food", "fruit")
{'mango': 0.6}
"""

from treeheap.forest.fitting.pipeline import Settings, fit
from treeheap.forest.model import Forest, Loss, load
from treeheap.forest.state import read_state
from treeheap.forest.table import Table

__all__ = ["Forest", "Loss", "Settings", "Table", "fit", "load", "read_state"]
