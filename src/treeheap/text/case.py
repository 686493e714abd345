"""Letter case: conversions that respect Turkish i, and truecasing from a list of known words."""

from collections import Counter
from collections.abc import Callable
from functools import cached_property
from typing import Literal

import regex

from treeheap.text.profile import TextProfile
from treeheap.text.scripts import CASED_WORD, WORD

# How a text is written: in capitals, with each word capitalized, or neither.
CaseStyle = Literal["upper", "title", "plain"]

_SPACED_WORD = regex.compile(rf"(?<![\w\-'’\"“(]){CASED_WORD.pattern}")  # title case may skip the others
_MIN_STEM_LENGTH = 4
_MAX_STEM_LENGTH = 24
_MAX_MINOR_WORD_LENGTH = 4
_MINOR_WORD_COUNT = 150


def convert_to_lower(text: str, has_dotless_i: bool) -> str:
    """Return `text` in lower case. İ never gains a combining dot."""
    if has_dotless_i:
        text = text.replace("I", "ı")
    return text.replace("İ", "i").lower()


def convert_to_upper(text: str, has_dotless_i: bool) -> str:
    """Return `text` in capitals. ß becomes ẞ, which unlike SS converts back."""
    if has_dotless_i:
        text = text.replace("i", "İ")
    return text.replace("ß", "ẞ").upper()


def capitalize_first(text: str, has_dotless_i: bool) -> str:
    """Return `text` with its first character in upper case and the others unchanged."""
    return convert_to_upper(text[:1], has_dotless_i) + text[1:]


def is_all_capitals(text: str) -> bool:
    """Return whether `text` has at least two capitals and no other letters; ß, which often stays, aside."""
    text = text.replace("ß", "")
    if not text.isupper():
        return False
    letters = [character for character in text if character.isalpha()]
    return len(letters) > 1 and all(map(str.isupper, letters))


class Truecaser:
    """Converts text to the case that the corpus would have written it in.

    Args:
        profile: Supplies the known words.
        normalize: Replaces unseen characters in a word before it is looked up.
    """

    def __init__(self, profile: TextProfile, normalize: Callable[[str], str]) -> None:
        self._profile, self._normalize = profile, normalize

    @cached_property
    def _words(self) -> list[str]:
        return self._profile.words.split()

    @cached_property
    def _ranks(self) -> dict[str, int]:
        keys = self._fold_case(self._profile.words).split()
        return {key: rank for rank, key in reversed(list(enumerate(keys)))}

    def _fold_case(self, text: str) -> str:
        return convert_to_lower(text, self._profile.has_dotless_i).casefold()

    def get_rank(self, word: str) -> int | None:
        """Return the frequency rank of `word` in any case, from 0; None if it is not a known word."""
        rank = self._ranks.get(self._fold_case(word))
        if rank is None and not word.isascii():
            return self._ranks.get(self._fold_case(self._normalize(word)))
        return rank

    def get_usual_form(self, word: str) -> str | None:
        """Return `word` as the corpus writes it inside a sentence; None if it is not a known word."""
        rank = self.get_rank(word)
        return None if rank is None else self._words[rank]

    def is_usually_lower(self, word: str) -> bool:
        """Return whether `word` is known, and is written in lower case inside a sentence."""
        return (self.get_usual_form(word) or "").islower()

    def is_derived(self, word: str) -> bool:
        """Return whether a known word is a prefix or suffix of `word`, as in an inflection or compound."""
        key = self._fold_case(word)
        lengths = range(max(_MIN_STEM_LENGTH, len(key) // 3), min(len(key), _MAX_STEM_LENGTH))
        return any(key[:length] in self._ranks or key[-length:] in self._ranks for length in lengths)

    def is_regular_form(self, word: str) -> bool:
        """Return whether `word` is a known word with a common ending, or consists of two known words."""
        key = self._fold_case(word)
        return any(
            key[:length] in self._ranks
            and (key[length:] in self._endings or (len(key) - length > 2 and key[length:] in self._ranks))
            for length in range(_MIN_STEM_LENGTH, min(len(key), _MAX_STEM_LENGTH))
        )

    @cached_property
    def _endings(self) -> frozenset[str]:
        """The suffixes that most often turn one known word into another, such as "s" and "ing"."""
        counts = Counter(
            key[-length:]
            for key in self._ranks
            for length in (1, 2, 3)
            if len(key) - length >= _MIN_STEM_LENGTH and key[:-length] in self._ranks
        )
        return frozenset(ending for ending, count in counts.items() if count >= 0.02 * counts.total())

    def detect_style(self, text: str) -> CaseStyle:
        """Return how the sentence `text` is written."""
        if text[1:].islower():
            return "plain"
        if is_all_capitals(text):
            return "plain" if self._profile.keeps_capitals else "upper"
        if self._profile.is_copy_task:  # the output would lose the capitals
            return "plain"
        words = _SPACED_WORD.findall(text)
        lower_words = [word for word in words if word.islower()]
        if 2 * len(lower_words) > len(words) or not all(map(self._is_minor_word, lower_words)):
            return "plain"
        capitalized = [word for word in words[1:] if word[0].isupper()]
        unexpected_count = sum(map(self.is_usually_lower, capitalized))
        if unexpected_count == 1:  # might be a surname that is also a common word
            is_title = not lower_words and all(self.get_rank(word) is not None for word in words)
        else:
            is_title = unexpected_count > len(lower_words) / 2
        return "title" if is_title else "plain"

    def _is_minor_word(self, word: str) -> bool:
        """Return whether title case may leave `word` in lower case, as it does "of" and "with"."""
        if len(word) == _MAX_MINOR_WORD_LENGTH:
            rank = self.get_rank(word)
            return rank is not None and rank < _MINOR_WORD_COUNT
        return len(word) < _MAX_MINOR_WORD_LENGTH

    def convert_sentence(self, text: str, style: CaseStyle) -> str:
        """Return the sentence `text`, which is written in `style`, in the case of the corpus."""
        profile = self._profile
        if profile.case != "mixed":
            return self.convert_to_corpus_case(text)
        if style == "plain" and (text[1:].islower() or profile.keeps_capitals or profile.is_copy_task):
            return text
        parts, end = [], 0
        for match in CASED_WORD.finditer(text):
            word = match[0]
            if style != "plain" or is_all_capitals(word):
                word = self.get_usual_form(word) or self._guess_form(word, style)
                if end == 0 and not WORD.search(text, 0, match.start()):
                    word = capitalize_first(word, profile.has_dotless_i)
            parts += [text[end : match.start()], word]
            end = match.end()
        return "".join(parts) + text[end:]

    def _guess_form(self, word: str, style: CaseStyle) -> str:
        if style == "plain":
            return word
        word = convert_to_lower(word, self._profile.has_dotless_i)
        if self._profile.capitalizes_nouns and len(word) > _MAX_MINOR_WORD_LENGTH:
            return capitalize_first(word, self._profile.has_dotless_i)
        return word

    def convert_to_corpus_case(self, text: str) -> str:
        """Convert `text` to the corpus's only case; return it unchanged if the corpus has both."""
        if self._profile.case == "lower":
            return convert_to_lower(text, self._profile.has_dotless_i)
        if self._profile.case == "upper":
            return convert_to_upper(text, self._profile.has_dotless_i)
        return text
