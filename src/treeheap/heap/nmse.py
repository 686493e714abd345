"""Normalized mean squared error, for NumPy arrays and tensors alike."""

from typing import Any


def nmse(predicted: Any, true: Any, epsilon: float = 1e-12) -> Any:
    """Return the squared error divided by the energy of `true`, so predicting zeros gives 1 at any scale."""
    return ((predicted - true) ** 2).sum() / ((true**2).sum() + epsilon)
