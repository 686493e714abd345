"""Metrics of predicted distributions, and of the effect of an intervention.

Logarithms are natural. Functions on an `Array` accept NumPy arrays or PyTorch tensors and return the same
type, so a tensor stays on its device and keeps its gradient. Remove padding before calling them.
"""

import math
import sys
from collections.abc import Iterable, Sequence
from types import ModuleType
from typing import Any

import numpy as np

type Array = Any  # a NumPy array or a PyTorch tensor; naming the tensor type would import torch


def get_array_module(array: Array) -> ModuleType:
    """Return `torch` if `array` is a tensor, otherwise `numpy`."""
    torch = sys.modules.get("torch")
    return torch if torch and isinstance(array, torch.Tensor) else np


def target_log_probs(log_probs: Array, targets: Array) -> Array:
    """Select each target token's log probability.

    Args:
        log_probs: Log probabilities, of shape (..., vocabulary).
        targets: Token ids, of shape (...).

    Returns:
        An array of shape (...).
    """
    xp = get_array_module(log_probs)
    take_along_axis = np.take_along_axis if xp is np else xp.take_along_dim
    return take_along_axis(log_probs, targets[..., None], -1)[..., 0]


def nll(log_probs: Array, targets: Array) -> Array:
    """Return the mean negative log-likelihood of `targets` (...) under `log_probs` (..., vocabulary)."""
    return -target_log_probs(log_probs, targets).mean()


def perplexity(mean_nll: float) -> float:
    """Return exp(`mean_nll`), or infinity on overflow. The value depends on the tokenizer."""
    return math.inf if mean_nll > math.log(sys.float_info.max) else math.exp(mean_nll)


def bits_per_byte(total_nll: float, texts: Iterable[str]) -> float:
    """Convert `total_nll`, summed over `texts`, to bits per UTF-8 byte, which compares across tokenizers."""
    return total_nll / (math.log(2) * sum(len(text.encode()) for text in texts))


def top_k_hits(scores: Array, targets: Array, k: int = 1) -> Array:
    """Test whether each target token is among the `k` highest scores.

    A tie counts as a miss, so a model that gives all tokens the same score has no hits.

    Args:
        scores: Logits or log probabilities, of shape (..., vocabulary).
        targets: Token ids, of shape (...).
        k: The number of ranks that count as a hit.

    Returns:
        A boolean array of shape (...).
    """
    lower_score_count = (scores < target_log_probs(scores, targets)[..., None]).sum(-1)
    return lower_score_count >= scores.shape[-1] - k


def top_k_accuracy(scores: Array, targets: Array, k: int = 1) -> float:
    """Return the fraction of true entries in `top_k_hits(scores, targets, k)`."""
    return compute_true_fraction(top_k_hits(scores, targets, k))


def compute_true_fraction(flags: Array) -> float:
    """Return the fraction of true entries in the boolean array `flags`."""
    return int(flags.sum()) / math.prod(flags.shape)


def entropy(log_p: Array) -> Array:
    """Return -Σ p·log p over the last axis of the log probabilities `log_p`."""
    return -_compute_expectation(get_array_module(log_p).exp(log_p), log_p)


def kl_divergence(log_p: Array, log_q: Array, p: Array | None = None) -> Array:
    """Compute KL(p‖q) = Σ p·(log p - log q) over the last axis.

    Args:
        log_p: Log probabilities of the reference distributions.
        log_q: Log probabilities of the distributions to compare.
        p: exp(`log_p`), if already computed. Passing it saves most of the work.

    Returns:
        One value per distribution; exactly 0 for equal inputs.
    """
    if p is None:
        p = get_array_module(log_p).exp(log_p)
    with np.errstate(invalid="ignore"):
        return _compute_expectation(p, log_p - log_q)


def _compute_expectation(p: Array, values: Array) -> Array:
    """Return Σ p·values over the last axis. An entry with p = 0 adds 0, even if its value is not finite."""
    xp = get_array_module(p)
    with np.errstate(invalid="ignore"):
        total = xp.linalg.vecdot(p, values)
    if xp.isnan(total).any():
        return xp.linalg.vecdot(p, xp.where(p == 0, 0, values))
    return total


def recovery_fraction(clean: float, damaged: float, repaired: float, min_damage: float = 0.0) -> float | None:
    """Compute the fraction of the damage that repair undoes.

    Args:
        clean: The NLL or MSE without damage.
        damaged: The same metric after damage.
        repaired: The same metric after repair.
        min_damage: The threshold on `damaged - clean` up to which the fraction would be noise.

    Returns:
        (damaged - repaired) / (damaged - clean), which may be negative or above 1; None if the damage is at
        most `min_damage`.
    """
    damage = damaged - clean
    return (damaged - repaired) / damage if damage > min_damage else None


def spearman(x: Sequence[float] | np.ndarray, y: Sequence[float] | np.ndarray) -> float | None:
    """Return Spearman's rank correlation of `x` and `y`, or None if either is constant."""
    if len(set(x)) < 2 or len(set(y)) < 2:
        return None
    return float(np.corrcoef(_compute_ranks(x), _compute_ranks(y))[0, 1])


def _compute_ranks(values: Sequence[float] | np.ndarray) -> np.ndarray:
    """Return ranks from 1, averaged over ties, as `scipy.stats` would after a slow import. NaN stays NaN."""
    _, indices, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.where(np.isnan(values), np.nan, (counts.cumsum() - (counts - 1) / 2)[indices])
