"""Indicators of degenerate generation. Good values do not show that the outputs are correct.

Each output is a sequence of symbols: token ids, words, or the characters of a string.
"""

from collections.abc import Hashable, Sequence
from itertools import pairwise
from operator import eq

Output = Sequence[Hashable]


def non_empty_fraction(outputs: Sequence[Output]) -> float:
    """Return the fraction of `outputs` that have at least one symbol."""
    return sum(len(output) > 0 for output in outputs) / max(len(outputs), 1)


def unique_fraction(outputs: Sequence[Output]) -> float:
    """Return the number of distinct `outputs` over their count. It is low if the model ignores its input."""
    return len(set(map(tuple, outputs))) / max(len(outputs), 1)


def adjacent_repeat_fraction(outputs: Sequence[Output]) -> float:
    """Return the fraction of adjacent symbol pairs in `outputs` whose two symbols are equal."""
    is_repeat = [left == right for output in outputs for left, right in pairwise(output)]
    return float(sum(is_repeat) / max(len(is_repeat), 1))


def has_loop(output: Output, repeat_count: int = 3, max_period: int = 32) -> bool:
    """Return whether a phrase of 1 to `max_period` symbols occurs `repeat_count` times in a row."""
    for period in range(1, min(max_period, len(output) // repeat_count) + 1):
        # Byte i is 1 if output[i] == output[i + period], so a loop is a long enough run of ones.
        matches = bytes(map(bool, map(eq, output, output[period:], strict=False)))
        if b"\1" * (period * (repeat_count - 1)) in matches:
            return True
    return False


def loop_fraction(outputs: Sequence[Output], repeat_count: int = 3, max_period: int = 32) -> float:
    """Return the fraction of `outputs` for which `has_loop` is true.

    Unlike `adjacent_repeat_fraction`, this detects repeated phrases of several symbols, as in `a b a b a b`.
    """
    return sum(has_loop(output, repeat_count, max_period) for output in outputs) / max(len(outputs), 1)
