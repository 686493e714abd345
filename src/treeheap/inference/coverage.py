"""Coverage: how much mass the decoder read at each source word while it wrote an output."""

from collections.abc import Sequence

import numpy as np

from treeheap.data.tokenizer import TextCodec
from treeheap.inference.batches import compute_padded_length
from treeheap.text.scripts import is_unspaced

MIN_WORD_LENGTH = 4  # shorter words are mostly function words, which a translation need not read


def compute_token_coverage(read_mass: np.ndarray, source_length: int) -> list[float]:
    """Return the mass at each source token, scaled to a mean of 1.

    Args:
        read_mass: A hypothesis's (heads, nodes) mass. A branch counts for the two leaves that it separates.
        source_length: The number of source ids, with EOS, which the result omits.
    """
    mass, width = np.add.reduce(read_mass).tolist(), compute_padded_length(source_length)
    coverage = mass[: source_length - 1]  # for one sentence, lists are faster than arrays
    if branches := mass[width:]:
        triples = zip(coverage, [0.0, *branches], branches, strict=False)
        coverage = [leaf + (left + right) / 2 for leaf, left, right in triples]
    scale = len(coverage) / max(sum(coverage), 1e-9)
    return [value * scale for value in coverage]


def compute_word_coverage(
    codec: TextCodec, source_ids: Sequence[int], token_coverage: Sequence[float]
) -> list[tuple[str, float]]:
    """Return each content word of a source, with the sum of its tokens' coverage."""
    words: list[tuple[str, float]] = []
    for token, coverage in zip(codec.get_tokens(source_ids), token_coverage, strict=False):
        if words and token[0].isalpha() and not is_unspaced(token[0]):
            words[-1] = words[-1][0] + token, words[-1][1] + coverage
        else:
            words.append((token.strip(), coverage))
    return [
        (word, coverage)
        for word, coverage in words
        if word.isalpha() and (len(word) >= MIN_WORD_LENGTH or (len(word) > 1 and is_unspaced(word[0])))
    ]


def find_unread_words(
    codec: TextCodec, source_ids: Sequence[int], read_mass: np.ndarray, min_coverage: float
) -> list[str]:
    """Return the content words of a source whose coverage is below `min_coverage`."""
    token_coverage = compute_token_coverage(read_mass, len(source_ids))
    if min(token_coverage, default=min_coverage) >= min_coverage:
        return []
    words = compute_word_coverage(codec, source_ids, token_coverage)
    return [word for word, coverage in words if coverage < min_coverage]
