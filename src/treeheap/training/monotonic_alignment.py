"""Divides each target among the tokens of its source, in order, by Viterbi training.

A source token emits a chunk of target tokens, which may be empty. The model is a table by source token: the
probability of each first token of a chunk, or of none, and that of each later token.
"""

from typing import NamedTuple

import numpy as np

from treeheap.runtime.jit import compile_kernel

ITERATION_COUNT = 4
PSEUDOCOUNT = 0.01
EMPTY = 0  # stands for the first token of an empty chunk


class Sequences(NamedTuple):
    """Concatenated sequences of positive tokens. Sequence i is `tokens[bounds[i] : bounds[i + 1]]`."""

    tokens: np.ndarray
    bounds: np.ndarray


def align_monotonically(sources: Sequences, targets: Sequences) -> np.ndarray:
    """Return the bounds in `targets.tokens` of the chunk of each of `sources.tokens`. No source is empty."""
    positions = np.arange(len(sources.tokens) + 1)
    chunk_bounds = np.interp(positions, sources.bounds, targets.bounds).round().astype(np.int64)
    for _ in range(ITERATION_COUNT):
        first_log_probs, later_log_probs = _estimate_log_probs(sources.tokens, targets.tokens, chunk_bounds)
        _find_best_chunks(*sources, *targets, first_log_probs, later_log_probs, chunk_bounds)
    return chunk_bounds


def get_first_tokens(target_tokens: np.ndarray, chunk_bounds: np.ndarray) -> np.ndarray:
    """Return the first token of each chunk, or `EMPTY`."""
    return np.where(np.diff(chunk_bounds), np.append(target_tokens, EMPTY)[chunk_bounds[:-1]], EMPTY)


def _estimate_log_probs(
    source_tokens: np.ndarray, target_tokens: np.ndarray, chunk_bounds: np.ndarray
) -> np.ndarray:
    """Return the tables (source token, target token) of first tokens and of later ones."""
    counts = np.full((2, source_tokens.max(initial=0) + 1, target_tokens.max(initial=0) + 1), PSEUDOCOUNT)
    np.add.at(counts[0], (source_tokens, get_first_tokens(target_tokens, chunk_bounds)), 1)
    is_later = ~np.isin(np.arange(len(target_tokens)), chunk_bounds)
    emitting_tokens = source_tokens.repeat(np.diff(chunk_bounds))
    np.add.at(counts[1], (emitting_tokens[is_later], target_tokens[is_later]), 1)
    return np.log(counts / counts.sum((0, 2), keepdims=True))


@compile_kernel
def _find_best_chunks(
    source_tokens: np.ndarray,
    source_bounds: np.ndarray,
    target_tokens: np.ndarray,
    target_bounds: np.ndarray,
    first_log_probs: np.ndarray,
    later_log_probs: np.ndarray,
    chunk_bounds: np.ndarray,
) -> None:
    """Write the most probable division of each target to `chunk_bounds`."""
    for pair in range(len(source_bounds) - 1):
        source = source_tokens[source_bounds[pair] : source_bounds[pair + 1]]
        target = target_tokens[target_bounds[pair] : target_bounds[pair + 1]]
        # At (i, j): the best score of i source tokens emitting j target tokens, and its last chunk's start.
        scores = np.full((len(source) + 1, len(target) + 1), -np.inf)
        starts = np.zeros(scores.shape, np.int64)
        scores[0, 0] = 0
        for index, token in enumerate(source):
            for start in range(len(target) + 1):
                score = scores[index, start] + first_log_probs[token, EMPTY]
                for end in range(start, len(target) + 1):
                    if end == start + 1:
                        score = scores[index, start] + first_log_probs[token, target[start]]
                    elif end > start:
                        score += later_log_probs[token, target[end - 1]]
                    if score > scores[index + 1, end]:
                        scores[index + 1, end], starts[index + 1, end] = score, start
        end = len(target)
        for index in range(len(source), 0, -1):
            chunk_bounds[source_bounds[pair] + index] = target_bounds[pair] + end
            end = starts[index, end]
