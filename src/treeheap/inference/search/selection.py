"""Selection of candidate tokens from an engine's log probabilities, on the device that holds them."""

from collections.abc import Sequence

import numpy as np

from treeheap.inference.engines.base import Array


def select_top_k(log_probs: Array, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the `k` highest values of each row and their column indices, both (rows, k), highest first.

    A NumPy `log_probs` is overwritten. From a tensor, only the results are copied to the host.
    """
    if not isinstance(log_probs, np.ndarray):
        values, indices = log_probs.topk(k)
        return values.cpu().numpy(), indices.cpu().numpy()
    if len(log_probs) == k == 1:
        indices = log_probs.argmax(1, keepdims=True)
        return log_probs.take(indices), indices
    # NumPy's argmax is vectorized: five passes take half the time of ONNX Runtime's TopK.
    rows = np.arange(len(log_probs))
    values, indices = np.empty((len(rows), k), log_probs.dtype), np.empty((len(rows), k), np.int64)
    for rank in range(k):
        indices[:, rank] = columns = log_probs.argmax(1)
        values[:, rank] = log_probs[rows, columns]
        log_probs[rows, columns] = -np.inf
    return values, indices


def gather_rows(array: Array, rows: np.ndarray) -> Array:
    """Return `array[rows]`. For NumPy, `take` has a third of the overhead of indexing."""
    return array.take(rows, 0) if isinstance(array, np.ndarray) else array[rows]


def copy_to_host(arrays: Sequence[Array]) -> np.ndarray:
    """Stack arrays or tensors into one NumPy array, with at most one transfer from the device."""
    if isinstance(arrays[0], np.ndarray):
        return np.array(arrays)
    import torch

    return torch.stack(list(arrays)).float().cpu().numpy()
