"""Compares an output with the stored entries of the most similar words.

If "walker" is stored and the output for "walkers" starts differently, that output is probably wrong, however
probable the network finds it.
"""

from bisect import bisect_left
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property

from treeheap.text.lexicon import Lexicon

CONFIDENCE_FEATURE_COUNT = 6
RANKING_FEATURE_COUNT = 6
NEIGHBOR_COUNT = 4  # on each side of a word's position in sorted order


class _AffixIndex:
    """The entries in sorted order: forward (`step` 1) to compare prefixes, or reversed (-1) for suffixes."""

    def __init__(self, targets_by_source: Mapping[str, list[str]], step: int, separator: str) -> None:
        from rapidfuzz.distance import Prefix  # a run without a reranker need not import it

        self._count_common_prefix = Prefix.similarity
        self._targets_by_source, self._step, self._separator = targets_by_source, step, separator
        self._source_keys = sorted([source[::step] for source in targets_by_source])

    @cached_property
    def _target_keys(self) -> list[str]:
        step, separator = self._step, self._separator
        return sorted(
            [text[::step] + separator for texts in self._targets_by_source.values() for text in texts]
        )

    def get_key(self, target: str) -> str:
        """Return `target` in this index's direction, with a separator after each symbol."""
        return target[:: self._step] + self._separator

    def count_symbols(self, key: str) -> int:
        return key.count(self._separator) if self._separator else len(key)

    def count_shared_symbols(self, key: str, other_keys: Sequence[str]) -> list[int]:
        """Return the symbol count of the prefix that `key` shares with each of `other_keys`, or else [0]."""
        lengths = [self._count_common_prefix(key, other) for other in other_keys] or [0]
        return [key.count(self._separator, 0, length) for length in lengths] if self._separator else lengths

    def find_similar_entries(self, word: str) -> tuple[int, list[str]]:
        """Return the longest affix that another source shares with `word`, and those sources' target keys."""
        key, keys = word[:: self._step], self._source_keys
        position = bisect_left(keys, key)
        end = position + 1 if keys[position : position + 1] == [key] else position
        neighbors = keys[max(position - NEIGHBOR_COUNT, 0) : position] + keys[end : end + NEIGHBOR_COUNT]
        lengths = [self._count_common_prefix(key, neighbor) for neighbor in neighbors]
        max_length = max(lengths, default=0)
        return max_length, [
            self.get_key(target)
            for neighbor, length in zip(neighbors, lengths, strict=True)
            if length == max_length
            for target in self._targets_by_source[neighbor[:: self._step]]
        ]

    def find_adjacent_targets(self, key: str) -> list[str]:
        """Return the target keys before and at the sorted position of `key`. One shares the longest affix."""
        position = bisect_left(self._target_keys, key)
        return self._target_keys[max(position - 1, 0) : position + 1]


class AnalogyIndex:
    """Finds the stored words and targets that share the longest prefix, and the longest suffix, with others.

    Args:
        lexicon: The stored entries. They are indexed on first use.
        target_kind: The kind of the target's tokenizer. With "symbols", outputs are compared by their
            space-separated symbols instead of by character.
        excluded_sources: Sources whose entries are ignored.
    """

    def __init__(self, lexicon: Lexicon, target_kind: str, excluded_sources: Collection[str] = ()) -> None:
        self._lexicon, self._excluded_sources = lexicon, excluded_sources
        self._separator = " " if target_kind == "symbols" else ""

    @cached_property
    def _affix_indices(self) -> list[_AffixIndex]:
        targets_by_source = self._lexicon.to_targets()
        for source in self._excluded_sources:
            targets_by_source.pop(source, None)
        return [_AffixIndex(targets_by_source, step, self._separator) for step in (1, -1)]

    def compute_confidence_features(self, word: str, output: str) -> list[float]:
        """Return three fractions for the prefix, then three for the suffix. The entry of `word` is ignored.

        They are the fraction of `word` that a stored word shares, the fraction of `output` that the entries
        of that word share, and the amount by which the first exceeds the second.
        """
        features = []
        for index in self._affix_indices:
            key = index.get_key(output)
            word_length, similar_keys = index.find_similar_entries(word)
            output_length = max(index.count_shared_symbols(key, similar_keys))
            word_fraction = word_length / max(len(word), 1)
            output_fraction = output_length / max(index.count_symbols(key), 1)
            features += [word_fraction, output_fraction, max(word_fraction - output_fraction, 0.0)]
        return features

    def compute_ranking_features(self, word: str, outputs: Sequence[str]) -> list[list[float]]:
        """Return the features of each of `outputs`.

        They are: whether it copies `word`; whether it is a stored target; and for the prefix, then the
        suffix, the mean symbol count that it shares with the entries of the most similar words, and the
        highest that it shares with any stored target.
        """
        rows = [[float(output == word.partition("\t")[0]), 0.0] for output in outputs]
        for index in self._affix_indices:
            _, similar_keys = index.find_similar_entries(word)
            for row, key in zip(rows, map(index.get_key, outputs), strict=True):
                adjacent_keys = index.find_adjacent_targets(key)
                row[1] = float(key in adjacent_keys)
                counts = index.count_shared_symbols(key, similar_keys)
                row += sum(counts) / len(counts), max(index.count_shared_symbols(key, adjacent_keys))
        return rows
