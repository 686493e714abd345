"""Augmentation for tasks that copy: replace a copied token with another one, on both sides of a pair.

A small corpus has too few stems to teach that the stem is copied whatever its letters are. A token counts
as copied if it and both its neighbors occur together exactly once on each side.
"""

import numpy as np

from treeheap.data.tokenizer import EOS


def find_copied_tokens(source: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the row, source position and target position of each copied token of a padded batch."""
    is_equal = (source[:, :, None] == target[:, None, :]) & (source > EOS)[:, :, None]
    is_copied = is_equal[:, :-2, :-2] & is_equal[:, 1:-1, 1:-1] & is_equal[:, 2:, 2:]
    is_copied &= (is_copied.sum(1, keepdims=True) == 1) & (is_copied.sum(2, keepdims=True) == 1)
    rows, source_positions, target_positions = is_copied.nonzero()
    return rows, source_positions + 1, target_positions + 1


def substitute_copied_tokens(
    source: np.ndarray, target: np.ndarray, rate: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return a copy of a padded batch in which the fraction `rate` of the copied tokens is replaced.

    The replacements are drawn from the batch's copied tokens, so they follow the distribution of stems.
    """
    rows, source_positions, target_positions = find_copied_tokens(source, target)
    replacements = rng.permutation(source[rows, source_positions])
    selected = rng.random(len(rows)) < rate
    source, target = source.copy(), target.copy()
    source[rows[selected], source_positions[selected]] = replacements[selected]
    target[rows[selected], target_positions[selected]] = replacements[selected]
    return source, target
