"""Vectorized counting of the n-grams that outputs have in common with their references.

Each n-gram occurrence is packed into one integer (sentence, symbols, text), so one sort groups equal n-grams.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import chain, count
from typing import NamedTuple

import numpy as np

Symbols = Sequence[str]  # a string of characters, or a list of words
BLOCK_SIZE = 128  # sentences counted together, so that their arrays stay in the CPU cache


class NgramMatches(NamedTuple):
    matches: np.ndarray  # (systems, sentences, order)
    output_lengths: np.ndarray  # (systems, sentences)
    reference_lengths: np.ndarray  # one for each reference of each sentence


def to_code_points(text: str) -> np.ndarray:
    """Return the Unicode code point of each character of `text`."""
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), dtype="<u4")


def count_ngram_matches(
    systems: Sequence[Sequence[str]],
    references: Sequence[Sequence[str]],
    split: Callable[[str], Symbols],
    order: int,
) -> NgramMatches:
    """Count clipped n-gram matches: an n-gram matches at most as often as it occurs in any one reference.

    Args:
        systems: Each system's output for each sentence.
        references: Each sentence's references.
        split: The function from a text to its symbols.
        order: The maximum n.
    """
    blocks = []
    for start in range(0, len(references), BLOCK_SIZE):
        block = slice(start, start + BLOCK_SIZE)
        texts = [split(output) for system in systems for output in system[block]]
        texts += map(split, chain.from_iterable(references[block]))
        blocks.append(_count_block_matches(texts, len(systems), list(map(len, references[block])), order))
    matches, output_lengths, reference_lengths = zip(*blocks, strict=True)
    return NgramMatches(np.hstack(matches), np.hstack(output_lengths), np.hstack(reference_lengths))


def _count_block_matches(
    texts: list[Symbols], system_count: int, reference_counts: list[int], order: int
) -> NgramMatches:
    """Count one block. `texts` holds each system's outputs, then `reference_counts[i]` texts per sentence."""
    sentence_count = len(reference_counts)
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    sentences = np.arange(sentence_count)
    text_sentences = np.concatenate([np.tile(sentences, system_count), sentences.repeat(reference_counts)])
    # A slot identifies a text within its sentence: the systems come first, then the references.
    output_slots = np.arange(system_count).repeat(sentence_count)
    text_slots = np.concatenate([output_slots, *(system_count + np.arange(n) for n in reference_counts)])
    slot_bits = int(text_slots.max()).bit_length()
    symbols = _encode_symbols(texts)
    base = int(symbols.max(initial=0)) + 1
    ngrams, slots, upper_bound = text_sentences.repeat(lengths), text_slots.repeat(lengths), sentence_count
    remaining_lengths = lengths.cumsum().repeat(lengths) - np.arange(len(symbols))  # to the end of the text

    matches = np.zeros((system_count, sentence_count, order), np.int64)
    for n in range(min(order, int(lengths.max()))):
        if (upper_bound * base) << slot_bits >= 2**63:  # ranks keep the order and avoid int64 overflow
            distinct, ngrams = np.unique(ngrams, return_inverse=True)
            upper_bound = len(distinct)
        ngrams, upper_bound = ngrams[: len(symbols) - n] * base + symbols[n:], upper_bound * base
        keys = (ngrams << slot_bits | slots[: len(ngrams)])[remaining_lengths[: len(ngrams)] > n]
        keys.sort()
        ranks = np.zeros(len(keys) + 1, np.int64)  # of each key's n-gram; the last entry is their count
        np.cumsum(np.append(np.diff(keys >> slot_bits) != 0, True), out=ranks[1:])
        counts = _count_occurrences(keys & ((1 << slot_bits) - 1), ranks, system_count, max(reference_counts))
        cumulative_matches = np.zeros((system_count, ranks[-1] + 1), np.int64)
        np.minimum(counts[:-1], counts[-1]).cumsum(1, out=cumulative_matches[:, 1:])
        sentence_ends = np.bincount(text_sentences, np.maximum(lengths - n, 0)).cumsum().astype(np.int64)
        matches[..., n] = np.diff(cumulative_matches[:, ranks[sentence_ends]], prepend=0)
    output_count = system_count * sentence_count
    output_lengths = lengths[:output_count].reshape(system_count, sentence_count)
    return NgramMatches(matches, output_lengths, lengths[output_count:])


def _count_occurrences(
    slots: np.ndarray, ranks: np.ndarray, system_count: int, max_references: int
) -> np.ndarray:
    """Return each n-gram's count per system and, in a last row, its maximum count in any one reference."""
    ranks, ngram_count = ranks[:-1], ranks[-1]
    cells = np.minimum(slots, system_count) * ngram_count + ranks
    if max_references == 1:
        return np.bincount(cells, minlength=(system_count + 1) * ngram_count).reshape(-1, ngram_count)
    starts = np.flatnonzero(np.diff(slots, prepend=-1) | np.diff(ranks, prepend=-1))
    counts = np.zeros((system_count + 1) * ngram_count, np.int64)
    np.maximum.at(counts, cells[starts], np.diff(starts, append=len(slots)))
    return counts.reshape(-1, ngram_count)


def _encode_symbols(texts: list[Symbols]) -> np.ndarray:
    """Concatenate `texts`, and map each distinct symbol to a small integer."""
    if isinstance(texts[0], str):
        code_points = to_code_points("".join(map(str, texts))).astype(np.int64)
        return np.cumsum(np.bincount(code_points) > 0)[code_points]
    symbol_ids: dict[str, int] = defaultdict(count().__next__)
    return np.fromiter(map(symbol_ids.__getitem__, chain.from_iterable(texts)), np.int64)
