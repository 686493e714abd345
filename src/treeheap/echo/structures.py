"""The echo test: store vectors in a structure, query it with them, and compare the outputs."""

from dataclasses import dataclass
from typing import Protocol, TypedDict

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from treeheap.echo.vectors import Vectors, validate_vectors
from treeheap.errors import TreeheapError
from treeheap.heap.nmse import nmse

TOLERANCE = 0.01  # relative to the norm of the per-dimension standard deviations
UNSEEN_COUNT = 100  # queries that were never stored
PERTURBATION_SCALE = 0.1  # noise added to a stored vector, in standard deviations of each dimension


class Structure(Protocol):
    """The interface that `echo_test` requires."""

    def store(self, vectors: Vectors) -> None:
        """Store all the vectors."""

    def recall(self, vectors: Vectors) -> Vectors:
        """Return one output row per query row, filled with NaN where the lookup fails."""


class EchoSummary(TypedDict):
    """An `EchoResult` with each mask reduced to a fraction."""

    tokens: int
    exact: float
    identical: float
    nmse: float
    unseen_answered: float


@dataclass(frozen=True)
class EchoResult:
    """The per-vector results of `echo_test`.

    Attributes:
        exact: Whether each output is within the tolerance, and no nearer to another stored vector.
        identical: Whether each output equals its query in every element.
        unseen_answered: Whether each unseen query returned a finite output.
        nmse: 0 for perfect outputs, and 1 for always returning the mean. A failed lookup counts as the mean.
    """

    exact: np.ndarray
    identical: np.ndarray
    unseen_answered: np.ndarray
    nmse: float

    def summary(self) -> EchoSummary:
        """Return the number of tokens, the NMSE and the mean of each mask."""
        return {
            "tokens": len(self.exact),
            "exact": float(self.exact.mean()),
            "identical": float(self.identical.mean()),
            "nmse": self.nmse,
            "unseen_answered": float(self.unseen_answered.mean()),
        }


def echo_test(
    structure: Structure, vectors: ArrayLike, seed: int = 0, tolerance: float = TOLERANCE
) -> EchoResult:
    """Store `vectors`, query them in shuffled order, and then query vectors that were never stored.

    Args:
        structure: The structure to test.
        vectors: A matrix with one vector per row.
        seed: Seeds the query order and the unseen queries.
        tolerance: The largest error that counts as exact, relative to the spread of `vectors`.

    Returns:
        The result for each query.

    Raises:
        TreeheapError: `vectors` is invalid, or `structure.recall` returns the wrong shape.
    """
    stored = validate_vectors(vectors)
    rng = np.random.default_rng(seed)
    structure.store(stored.copy())  # a copy, so that the structure cannot modify the reference
    order = rng.permutation(len(stored))
    outputs = _query_structure(structure, stored[order])[order.argsort()]
    identical = (outputs == stored).all(1)
    if identical.all():
        exact, error = identical.copy(), 0.0
    else:
        exact, error = _score_outputs(outputs, stored, identical, tolerance)
    _, unseen = perturb_vectors(stored, rng)
    unseen_answered = np.isfinite(_query_structure(structure, unseen)).all(1)
    return EchoResult(exact, identical, unseen_answered, error)


def perturb_vectors(vectors: Vectors, rng: np.random.Generator) -> tuple[np.ndarray, Vectors]:
    """Sample `UNSEEN_COUNT` rows, and return their indices and their values plus Gaussian noise."""
    rows = rng.choice(len(vectors), UNSEEN_COUNT, replace=len(vectors) < UNSEEN_COUNT)
    noise = rng.normal(0, PERTURBATION_SCALE * _compute_scales(vectors), (UNSEEN_COUNT, vectors.shape[1]))
    return rows, (vectors[rows] + noise).astype(vectors.dtype)


def _query_structure(structure: Structure, queries: Vectors) -> Vectors:
    outputs = np.asarray(structure.recall(queries))
    if outputs.shape != queries.shape:
        raise TreeheapError(
            f"{type(structure).__name__}.recall returned shape {outputs.shape} for {queries.shape}; "
            "return one row per query, filled with NaN where the lookup fails"
        )
    return outputs


def _score_outputs(
    outputs: Vectors, stored: Vectors, identical: np.ndarray, tolerance: float
) -> tuple[np.ndarray, float]:
    """Return the `exact` mask and the NMSE."""
    is_finite = np.isfinite(outputs).all(1)
    center = stored.mean(0, dtype=np.float64)
    spread = np.linalg.norm(_compute_scales(stored))
    outputs = np.where(is_finite[:, None], outputs, center)
    distances = np.linalg.norm(outputs - stored, axis=1)
    is_close = is_finite & ~identical & (distances <= tolerance * spread)
    exact = identical.copy()
    if is_close.any():
        nearest_distances, _ = KDTree(np.unique(stored, axis=0)).query(outputs[is_close])
        exact[is_close] = nearest_distances >= distances[is_close] * (1 - 1e-9)
    return exact, float(nmse((outputs - center) / spread, (stored - center) / spread))


def _compute_scales(vectors: Vectors) -> np.ndarray:
    """Return each dimension's standard deviation, or the largest magnitude if all rows are equal."""
    deviations = vectors.std(0, dtype=np.float64)
    if np.ptp(vectors, axis=0).any():
        return deviations
    return deviations + (np.abs(vectors[0]).max() or 1)
