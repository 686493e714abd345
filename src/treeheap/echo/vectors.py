"""Input vectors for the echo test, from an array, a `.npy` file or a run. Each row is one token."""

from collections.abc import Iterator
from pathlib import Path
from tokenize import TokenError

import numpy as np
import safetensors.numpy
from jaxtyping import Float
from numpy.typing import ArrayLike

from treeheap.errors import InputError
from treeheap.runs.run import WEIGHTS, Run
from treeheap.storage.files import StrPath

Vectors = Float[np.ndarray, "tokens dim"]


def validate_vectors(values: ArrayLike, name: str = "`vectors`", dim: int | None = None) -> Vectors:
    """Convert `values` to a contiguous float32 or float64 matrix, copying only if necessary.

    Args:
        values: A matrix with one vector per row.
        name: What error messages call the matrix.
        dim: The required number of columns, or None for any.

    Raises:
        InputError: The dtype or shape is invalid, or a value or its square is not finite.
    """
    matrix = np.asarray(values)
    if matrix.dtype.kind not in "biuf":
        raise InputError(f"{name}: the dtype is {matrix.dtype}; expected real numbers")
    if matrix.ndim != 2 or not matrix.size or dim not in (None, matrix.shape[1]):
        raise InputError(
            f"{name}: the shape is {matrix.shape}; expected (tokens, {dim or 'dimensions'}), "
            "with one vector per row"
        )
    is_single_precision = matrix.dtype.kind == "f" and matrix.dtype.itemsize <= 4
    matrix = np.ascontiguousarray(matrix, np.float32 if is_single_precision else np.float64)
    _check_finite(matrix, name)
    return matrix


def _check_finite(matrix: Vectors, name: str) -> None:
    with np.errstate(all="ignore"):
        if np.isfinite(np.vdot(matrix, matrix)):  # one pass with no allocation; any NaN propagates
            return
        is_invalid = ~np.isfinite(matrix * matrix)
    if not is_invalid.any():  # only the sum overflowed
        return
    row, column = np.unravel_index(is_invalid.argmax(), is_invalid.shape)
    value = matrix[row, column]
    description = "NaN" if np.isnan(value) else f"{value:g}, which is too large,"
    raise InputError(
        f"{name}: row {row} has {description} in column {column} (both count from 0); "
        "remove or correct the row"
    )


def iterate_chunks(row_count: int, chunk_size: int = 8192) -> Iterator[slice]:
    """Yield row slices that are small enough to stay in the CPU cache."""
    for start in range(0, row_count, chunk_size):
        yield slice(start, start + chunk_size)


def read_vectors(path: StrPath) -> tuple[Vectors, list[str]]:
    """Read the matrix in a `.npy` file, or the token embeddings of a run.

    A run's special, byte-fallback and placeholder tokens are excluded: they are not text of the corpus,
    and would dominate the heap. For an ensemble, each row concatenates the embeddings of all members.

    Args:
        path: A `.npy` file or a run directory.

    Returns:
        The vectors, and the token text of each row. The list is empty for a `.npy` file.

    Raises:
        TreeheapError: The file is not a valid matrix of finite numbers, or the run cannot be opened.
    """
    if Path(path).is_dir():
        return _read_run_embeddings(path)
    try:
        matrix = np.lib.format.open_memmap(path, mode="r")  # unlike `np.load`, this can never unpickle
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; pass a .npy file or a run directory") from None
    except (ValueError, SyntaxError, TokenError) as error:
        raise InputError(
            f"{path} is not a complete .npy file with a numeric dtype ({error}); "
            "write it with numpy.save(FILE, array), or pass a run directory"
        ) from None
    return validate_vectors(matrix, str(path)), []


def _read_run_embeddings(path: StrPath) -> tuple[Vectors, list[str]]:
    run = Run.open(path)
    weights = safetensors.numpy.load(run.read(WEIGHTS))
    prefixes = map(run.get_weight_prefix, range(run.config.ensemble))
    embeddings = np.hstack([weights[f"{prefix}embedding.weight"] for prefix in prefixes])
    first_id = run.tokenizer.placeholder_ids.stop
    token_texts = run.tokenizer.source.get_tokens(range(first_id, len(embeddings)))
    return validate_vectors(embeddings[first_id:], str(path)), token_texts
