"""Metrics of hidden states: distance, representation collapse and retrieval.

Retrieval metrics take a square similarity matrix whose diagonal holds the matching pairs:

    retrieval_at_1(cosine_similarities(queries, keys))

Functions on an `Array` accept NumPy arrays or PyTorch tensors; on tensors they can serve as training losses.
"""

from collections.abc import Sequence
from importlib import import_module
from itertools import chain

import numpy as np

from treeheap.errors import TreeheapError
from treeheap.evidence.metrics import Array, compute_true_fraction, get_array_module
from treeheap.heap.nmse import nmse as nmse

TokenSequences = Sequence[Sequence[int]]  # the token ids of each sentence


def mse(predicted: Array, true: Array) -> Array:
    """Return the mean squared difference between `predicted` and `true` over all entries."""
    return ((predicted - true) ** 2).mean()


def normalize_vectors(vectors: Array) -> Array:
    """Scale `vectors` (..., dim) to unit length. A zero vector stays zero."""
    squared_norms = (vectors**2).sum(-1)[..., None]
    is_zero = squared_norms == 0  # adding it makes the divisor 1 and keeps the gradient finite
    return vectors / (squared_norms + is_zero) ** 0.5


def cosine_similarities(queries: Array, keys: Array) -> Array:
    """Return the matrix of cosines between `queries` (queries, dim) and `keys` (keys, dim)."""
    return normalize_vectors(queries) @ normalize_vectors(keys).T


def mean_cosine(vectors: Array) -> Array:
    """Return the mean cosine over all pairs of rows of `vectors` (rows, dim), in linear time.

    A value near 1 indicates representation collapse.

    Raises:
        TreeheapError: If there are fewer than 2 rows.
    """
    row_count = len(vectors)
    if row_count < 2:
        raise TreeheapError(f"a mean cosine needs at least 2 vectors, not {row_count}")
    unit_vectors = normalize_vectors(vectors)
    off_diagonal_sum = (unit_vectors.sum(0) ** 2).sum() - (unit_vectors**2).sum()
    return off_diagonal_sum / (row_count * (row_count - 1))


def info_nce(similarities: Array, temperature: float = 0.1) -> Array:
    """Return the mean NLL of each query's matching key under softmax(`similarities` / `temperature`).

    Chance level is the logarithm of the number of keys.
    """
    logits = similarities / temperature
    xp = get_array_module(logits)
    logsumexp = import_module("scipy.special").logsumexp if xp is np else xp.logsumexp
    return (logsumexp(logits, -1) - logits.diagonal()).mean()


def margins(similarities: Array) -> Array:
    """Return, for each row of `similarities`, the diagonal entry minus the largest other entry."""
    xp = get_array_module(similarities)
    is_diagonal = xp.eye(*similarities.shape, dtype=xp.bool, device=similarities.device)
    return similarities.diagonal() - xp.amax(xp.where(is_diagonal, -np.inf, similarities), -1)


def retrieval_at_1(similarities: Array) -> float:
    """Return the fraction of positive `margins`. A tie is a miss, so remove duplicate sentences first."""
    return compute_true_fraction(margins(similarities) > 0)


def bag_of_words(sentences: TokenSequences, vocab_size: int) -> np.ndarray:
    """Return baseline vectors (sentences, `vocab_size`): the count of each token in each sentence."""
    counts = np.zeros((len(sentences), vocab_size), np.float32)
    rows = np.arange(len(sentences)).repeat(list(map(len, sentences)))
    np.add.at(counts, (rows, np.fromiter(chain.from_iterable(sentences), np.int64)), 1)
    return counts


def flat_embedding(sentences: TokenSequences, embedding: np.ndarray) -> np.ndarray:
    """Return baseline vectors (sentences, dim): the mean of each sentence's rows of `embedding`."""
    return np.stack([embedding[list(ids)].sum(0) / max(len(ids), 1) for ids in sentences])


def random_hash(sentences: TokenSequences, vocab_size: int, dim: int, *, seed: int) -> np.ndarray:
    """Return baseline vectors (sentences, `dim`): `flat_embedding` over a table of random signs.

    Queries and keys need the same `seed`.
    """
    signs = np.random.default_rng(seed).choice(np.array([-1, 1], np.float32), (vocab_size, dim))
    return flat_embedding(sentences, signs)
