"""Paired bootstrap tests on per-sentence statistics.

A system is a table (sentences, columns) of additive statistics, such as each sentence's summed NLL and its
token count. A score function maps the column sums to one number. Both systems are scored on the same
resampled sentences, and a difference is always the second system's score minus the first's.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from treeheap.errors import TreeheapError

Score = Callable[[np.ndarray], np.ndarray]  # from sums (..., columns) to scores (...)
DEFAULT_RESAMPLES = 1000
CONFIDENCE_LEVEL = 0.95
MAX_DRAWS_PER_CHUNK = 2**16  # sentence indices drawn at a time, which bounds the memory


@dataclass(frozen=True)
class Difference:
    """Two scores, `delta = b - a`, its 95% interval, and the two-sided p-value for `delta = 0`."""

    a: float
    b: float
    delta: float
    low: float
    high: float
    p: float


def divide_or_zero(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Divide elementwise, with a result of 0 where `denominator` is 0."""
    return numerator / np.where(denominator == 0, np.inf, denominator)


def ratio(sums: np.ndarray) -> np.ndarray:
    """Score `sums` with columns (total, count), as for NLL per token or the fraction of exact matches."""
    return divide_or_zero(sums[..., 0], sums[..., 1])


def paired_bootstrap(
    a: np.ndarray,
    b: np.ndarray,
    score: Score = ratio,
    *,
    rng: np.random.Generator,
    resamples: int = DEFAULT_RESAMPLES,
) -> Difference:
    """Compare two systems by resampling sentences.

    Args:
        a: The first system's table (sentences, columns).
        b: The second system's table, of the same shape.
        score: The function from column sums to a score.
        rng: The source of randomness.
        resamples: The number of bootstrap resamples.

    Returns:
        The difference, with an interval that reflects the variance across sentences only.

    Raises:
        TreeheapError: If the shapes differ, there are fewer than 2 sentences, or a value is not finite.
    """
    return paired_bootstraps({"": (a, b, score)}, rng=rng, resamples=resamples)[""]


def paired_bootstraps(
    tests: Mapping[str, tuple[np.ndarray, np.ndarray, Score]],
    *,
    rng: np.random.Generator,
    resamples: int = DEFAULT_RESAMPLES,
) -> dict[str, Difference]:
    """Run `paired_bootstrap` for each (a, b, score) in `tests`, on one shared set of resamples.

    Returns:
        The difference for each key of `tests`.
    """
    paired_tables = [_stack_paired_tables(a, b, "sentences, columns") for a, b, _ in tests.values()]
    all_sums, scale_factors = _resample_sums(paired_tables, rng, resamples)
    return {
        name: _summarize_resamples(score(sums), scale_factors, _count_changed_sentences(paired))
        for (name, (_, _, score)), paired, sums in zip(tests.items(), paired_tables, all_sums, strict=True)
    }


def seed_bootstrap(
    a: np.ndarray,
    b: np.ndarray,
    score: Score = ratio,
    *,
    rng: np.random.Generator,
    resamples: int = DEFAULT_RESAMPLES,
) -> Difference:
    """Compare two systems by their mean score over training seeds, resampling seeds and sentences.

    Three seeds drawn with replacement never leave the range of the three, which excludes the true value one
    time in four. The mean over seeds is therefore drawn from a Student's t distribution fitted to them.

    Args:
        a: The first system's table (seeds, sentences, columns).
        b: The second system's table, of the same shape. Seeds are paired by index.
        score: The function from column sums to a score.
        rng: The source of randomness.
        resamples: The number of bootstrap resamples.

    Returns:
        The difference, with an interval that reflects the variance across seeds and sentences.

    Raises:
        TreeheapError: If there are fewer than 2 seeds, or as `paired_bootstrap` does.
    """
    from scipy.special import stdtrit

    paired = _stack_paired_tables(a, b, "seeds, sentences, columns")
    seed_count = len(a)
    if seed_count < 2:
        raise TreeheapError(f"the variance across seeds needs at least 2 seeds, but there is {seed_count}")
    (sums,), scale_factors = _resample_sums([paired], rng, resamples)
    scores = score(sums)  # (1 + resamples, a or b, seeds)
    standard_error = np.std(scores[0, 1] - scores[0, 0], ddof=1) / np.sqrt(seed_count)
    # Evenly spaced quantiles, since random draws would represent the heavy tails poorly.
    quantiles = stdtrit(seed_count - 1, (np.arange(resamples) + 0.5) / resamples)
    seed_offsets = standard_error * rng.permutation(quantiles)
    return _summarize_resamples(
        scores.mean(-1), scale_factors, _count_changed_sentences(paired), seed_offsets
    )


def _stack_paired_tables(a: np.ndarray, b: np.ndarray, axes: str) -> np.ndarray:
    """Stack `a` and `b - a` as (sentences, 2, ..., columns), so that equal systems tie despite rounding."""
    a, b = np.asarray(a, np.float64), np.asarray(b, np.float64)
    if a.shape != b.shape or a.ndim != len(axes.split()):
        raise TreeheapError(f"a paired test needs tables of one shape ({axes}), not {a.shape} and {b.shape}")
    if a.shape[-2] < 2:
        raise TreeheapError(f"a paired test needs at least 2 sentences, not {a.shape[-2]}")
    if not (np.isfinite(a).all() and np.isfinite(b).all()):
        raise TreeheapError("a paired test needs finite numbers, but a sentence's result is NaN or infinite")
    return np.moveaxis(np.stack([a, b - a]), -2, 0)


def _count_changed_sentences(paired: np.ndarray) -> int:
    return int(paired[:, 1].any(-1).sum())


def _resample_sums(
    paired_tables: list[np.ndarray], rng: np.random.Generator, resamples: int
) -> tuple[list[np.ndarray], np.ndarray]:
    """Sum each of `paired_tables` over resampled sentences.

    Returns:
        For each table, the sums (1 + resamples, a or b, ..., columns), with the observed sums first; and a
        scale factor per resample that accounts for the unknown variance, as a t-test does. It tends to 1.
    """
    if resamples < 1:
        raise TreeheapError(f"`resamples` must be at least 1, not {resamples}")
    table = np.hstack([paired.reshape(len(paired), -1) for paired in paired_tables])
    sentence_count = len(table)
    sums = [table.sum(0, keepdims=True)]
    chunk_size = max(MAX_DRAWS_PER_CHUNK // sentence_count, 8)
    for start in range(0, resamples, chunk_size):
        row_count = min(chunk_size, resamples - start)
        indices = rng.integers(sentence_count, size=(row_count, sentence_count))
        indices += sentence_count * np.arange(row_count)[:, None]  # one range of bins per resample
        draw_counts = np.bincount(indices.ravel(), minlength=indices.size).reshape(indices.shape)
        sums.append(draw_counts.astype(np.float64) @ table)
    boundaries = np.cumsum([paired[0].size for paired in paired_tables[:-1]], dtype=int)
    sums_by_table = [
        part.reshape(-1, *paired.shape[1:]).cumsum(1)  # from (a, b - a) to (a, b)
        for part, paired in zip(np.hsplit(np.vstack(sums), boundaries), paired_tables, strict=True)
    ]
    return sums_by_table, np.sqrt(sentence_count / rng.chisquare(sentence_count - 1, resamples))


def _summarize_resamples(
    scores: np.ndarray, scale_factors: np.ndarray, changed_count: int, offsets: np.ndarray | float = 0.0
) -> Difference:
    """Summarize `scores` (1 + resamples, a or b) of two systems that differ in `changed_count` sentences."""
    a, b = scores[0].tolist()
    delta = b - a
    resampled = scores[1:, 1] - scores[1:, 0]
    scaled = np.where(resampled == 0, 0, delta + (resampled - delta) * scale_factors)  # ties stay at 0
    deltas = np.sort(scaled + offsets)
    tail_count = max(int((len(deltas) + 1) * (1 - CONFIDENCE_LEVEL) / 2), 1)
    minority_count = int(min(np.count_nonzero(deltas <= 0), np.count_nonzero(deltas >= 0)))
    bootstrap_p = 2 * (minority_count + 1) / (len(deltas) + 1)
    sign_test_p = 2.0 ** (1 - changed_count)  # the minimum: every changed sentence favors one system
    p = min(max(bootstrap_p, sign_test_p), 1.0)
    return Difference(a, b, delta, float(deltas[tail_count - 1]), float(deltas[-tail_count]), p)
