"""Selects, from the log probabilities of a step, the extensions that beam search considers."""

import itertools
import math

import numpy as np

from treeheap.inference.engines.base import Array
from treeheap.inference.search.selection import select_top_k

ROUNDING_SLACK = 1e-3  # nats; keeps a float32 threshold from excluding a contender
MIN_TOTAL = -1e30  # a finite bound for a source that has only padding
MAX_CANDIDATES_PER_ROW = 20  # on average; a flatter distribution is faster with top-k selection

type Candidate = tuple[float, int, int]  # the negated total, the parent's row, and a token id
type _Selection = tuple[np.ndarray, np.ndarray, np.ndarray]  # ascending rows, token ids and log probabilities


def select_candidates(
    log_probs: Array, totals: np.ndarray, counts: list[int], beam_size: int, margin: float | None
) -> list[list[Candidate]]:
    """Return a superset of each source's best extensions.

    Args:
        log_probs: The (rows, tokens) result of a step, which may be overwritten.
        totals: The log probability of each row's prefix; -inf for padding.
        counts: The number of adjacent rows of each source.
        beam_size: The number of extensions that a source needs.
        margin: If set, extensions that are more than this many nats behind the best one may be omitted.
    """
    bounds, selection = np.array([0, *itertools.accumulate(counts)]), None
    if margin is not None and isinstance(log_probs, np.ndarray):
        selection = _select_contenders(log_probs, totals, bounds[:-1], counts, margin)
    if selection is None or len(selection[0]) > len(counts) * beam_size * MAX_CANDIDATES_PER_ROW:
        selection = _select_top_extensions(log_probs, totals, beam_size)
    rows, token_ids, scores = selection
    costs = -(totals.take(rows) + scores)
    candidates = list(zip(costs.tolist(), rows.tolist(), token_ids.tolist(), strict=True))
    return [candidates[start:stop] for start, stop in itertools.pairwise(rows.searchsorted(bounds).tolist())]


def _select_contenders(
    log_probs: np.ndarray, totals: np.ndarray, first_rows: np.ndarray, counts: list[int], margin: float
) -> _Selection:
    """Find a superset of the next contenders in little more than one pass over `log_probs`."""
    # The best extension of a source's first prefix is a lower bound on its best candidate.
    min_totals = totals.take(first_rows) + log_probs.take(first_rows, 0).max(1) - (margin + ROUNDING_SLACK)
    thresholds = min_totals.clip(min=MIN_TOTAL).repeat(counts) - totals
    [indices] = (log_probs >= thresholds.astype(log_probs.dtype)[:, None]).ravel().nonzero()
    rows, token_ids = np.divmod(indices, log_probs.shape[1])
    return rows, token_ids, log_probs.take(indices)


def _select_top_extensions(log_probs: Array, totals: np.ndarray, beam_size: int) -> _Selection:
    """Return the `beam_size` best extensions of each prefix."""
    scores, token_ids = select_top_k(log_probs, min(beam_size, log_probs.shape[1]))
    is_possible = totals[:, None] + scores > -math.inf
    return is_possible.nonzero()[0], token_ids[is_possible], scores[is_possible]
