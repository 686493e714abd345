"""The article's experiment: do two independently trained trees compose on states that neither has seen?

Exact heads compose by construction, so they are no evidence of learning. Here each of the heads `food` and
`fruit` is trained by gradient descent on its own query loss, quantized to a fixed byte budget, and only then
composed with the other. This is the only part of the forest package that imports PyTorch.
"""

from treeheap.forest.experiment.measurement import Settings, measure

__all__ = ["Settings", "measure"]
