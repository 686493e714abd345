"""Pairs with their word alignment, and the phrases that translate each other."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import regex

from treeheap.data.corpus import Pair
from treeheap.data.pre_tokenizer import PreTokenizer
from treeheap.data.tokenizer import Tokenizer
from treeheap.data.word_alignment import align_words
from treeheap.text.scripts import UNSPACED

MAX_ALIGNMENT_CELLS = 2_000_000  # bounds the time to a few seconds, and the memory to about 200 MB
_MAX_WORDS = 50
_FUNCTION_WORD_MASS = 0.5  # the most frequent words that make up this fraction of the text
_MAX_FUNCTION_WORDS = 60
_WORD_CHARACTER = rf"[[\p{{L}}\p{{M}}\p{{N}}\u200c\u200d]--[{UNSPACED}]]"
_WORD = regex.compile(rf"([{UNSPACED}]+)|{_WORD_CHARACTER}+(?:['’\-]{_WORD_CHARACTER}+)*|\S", regex.V1)


class Sentence(NamedTuple):
    """A text, its words in lower case, and the range of characters of each."""

    text: str
    words: list[str]
    ranges: list[tuple[int, int]]


class Phrase(NamedTuple):
    """The character ranges of a source phrase and its translation."""

    source_start: int
    source_end: int
    target_start: int
    target_end: int


@dataclass(frozen=True, slots=True)
class AlignedPair:
    """A pair, its links between word indices, and the words of each side that are not function words."""

    source: Sentence
    target: Sentence
    links: list[tuple[int, int]]
    source_function_words: frozenset[str]
    target_function_words: frozenset[str]

    def find_phrase(self, first: int, last: int) -> Phrase | None:
        """Return the phrase of the source words `first` to `last`, if the alignment shows it clearly.

        Both end words must be linked, no link may leave the phrase, and it may contain no punctuation.
        An unlinked content word next to it may belong to it, as half of a compound does, so that rejects it.
        """
        inside = [link for link in self.links if first <= link[0] <= last]
        if not inside or inside[0][0] != first or inside[-1][0] != last:
            return None
        target_first, target_last = min(link[1] for link in inside), max(link[1] for link in inside)
        if sum(target_first <= link[1] <= target_last for link in self.links) != len(inside):
            return None
        if target_last - target_first > last - first + 2:
            return None
        sides = (
            (self.source, first, last, self.source_function_words),
            (self.target, target_first, target_last, self.target_function_words),
        )
        for side, (sentence, start, end, function_words) in enumerate(sides):
            if not all(word[0].isalnum() for word in sentence.words[start : end + 1]):
                return None
            for index in (start - 1, end + 1):
                is_content = 0 <= index < len(sentence.words) and sentence.words[index] not in function_words
                is_word = is_content and sentence.words[index][0].isalnum()
                if is_word and all(link[side] != index for link in self.links):
                    return None
        source_ranges, target_ranges = self.source.ranges, self.target.ranges
        return Phrase(
            source_ranges[first][0],
            source_ranges[last][1],
            target_ranges[target_first][0],
            target_ranges[target_last][1],
        )


def align_pairs(pairs: Sequence[Pair], tokenizer: Tokenizer) -> list[AlignedPair]:
    """Align the first pairs of at most _MAX_WORDS words a side, up to MAX_ALIGNMENT_CELLS in total.

    In a script without spaces, the tokens of `tokenizer` serve as words.
    """
    sources, targets, cell_count = [], [], 0
    for source_text, target_text in pairs:
        source = _split_words(source_text, tokenizer.source.pre_tokenizer)
        target = _split_words(target_text, tokenizer.target.pre_tokenizer)
        if 0 < len(source.words) <= _MAX_WORDS and 0 < len(target.words) <= _MAX_WORDS:
            sources.append(source)
            targets.append(target)
            cell_count += len(source.words) * len(target.words)
            if cell_count >= MAX_ALIGNMENT_CELLS:
                break
    links = align_words([source.words for source in sources], [target.words for target in targets])
    function_words = _find_function_words(sources), _find_function_words(targets)
    return [AlignedPair(*row, *function_words) for row in zip(sources, targets, links, strict=True)]


def _split_words(text: str, pre_tokenizer: PreTokenizer) -> Sentence:
    ranges = list(_find_word_ranges(text, pre_tokenizer))
    return Sentence(text, [text[start:end].lower() for start, end in ranges], ranges)


def _find_word_ranges(text: str, pre_tokenizer: PreTokenizer) -> Iterator[tuple[int, int]]:
    for match in _WORD.finditer(text):
        if match[1] is None or pre_tokenizer.kind != "subword":
            yield match.span()
            continue
        start = match.start()
        for token in pre_tokenizer.split_text("." + match[0]):  # the period takes the leading space
            if length := len(token.lstrip(" .")):
                yield start, start + length
                start += length


def _find_function_words(sentences: Sequence[Sentence]) -> frozenset[str]:
    counts = Counter(chain.from_iterable(sentence.words for sentence in sentences))
    words, remaining = [], _FUNCTION_WORD_MASS * counts.total()
    for word, count in counts.most_common(_MAX_FUNCTION_WORDS):
        if remaining > 0:
            words.append(word)
        remaining -= count
    return frozenset(words)
