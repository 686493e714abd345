"""Finds the names that a model has not learned, from capitalization and the list of known words."""

from collections.abc import Iterator
from dataclasses import dataclass

import regex

from treeheap.text.case import CaseStyle, Truecaser
from treeheap.text.masking import NUMBER, TERM, SpanMatch
from treeheap.text.profile import TextProfile
from treeheap.text.scripts import CASED_WORD

_NAME_JOINER = regex.compile(r" +|[-'’&]| +(?:(?:van|von|de|der|den|del|della|di|da|du|la|le|bin|al) +){1,2}")
_MAX_ABBREVIATION_LENGTH = 3  # "Dr." and "J." continue a name
_COMMON_WORD_COUNT = 1000  # any rarer word counts as a name if it is capitalized inside a sentence
_FREQUENT_WORD_COUNT = 300  # a sentence's first word is not part of a name if it is one of these


@dataclass(frozen=True, slots=True)
class _Word:
    start: int
    end: int
    is_initial: bool  # a sentence or quotation starts with it, so its capital is uninformative
    span_class: str  # the class of name that it is evidence for; "part" if it can only extend one


class NameFinder:
    """Finds runs of capitalized words, of three classes.

    A "name" has a word that is unknown. In a "derived_name", each unknown word starts or ends with a known
    word, as Johnson does, but also a German compound. A "capitalized_phrase" has two or more known words
    that are usually in lower case.
    """

    def __init__(self, profile: TextProfile, truecaser: Truecaser) -> None:
        self._profile, self._truecaser = profile, truecaser

    def find_names(self, text: str, style: CaseStyle) -> Iterator[SpanMatch]:
        """Yield the names of the protected classes in the sentence `text`, which is written in `style`."""
        if style != "plain" and not self._profile.has_all_words:
            return
        run: list[_Word] = []
        for word in self._find_candidates(text, style):
            if run and not self._are_joined(text, run[-1], word):
                yield from self._classify_run(text, run, style)
                run = []
            run.append(word)
        if run:
            yield from self._classify_run(text, run, style)

    def _find_candidates(self, text: str, style: CaseStyle) -> Iterator[_Word]:
        is_latin = self._profile.is_latin
        only_first = is_latin and text[1:].islower()
        previous_end = 0
        for match in CASED_WORD.finditer(text):
            gap_start, previous_end = previous_end, match.end()
            if not is_latin and match[0].isascii() and self._truecaser.get_rank(match[0]) is None:
                yield _Word(match.start(), match.end(), False, "name")
            elif not match[0].islower():
                gap = text[gap_start : match.start()]
                is_initial = gap_start == 0 or any(character in gap for character in '.!?:"“„«')
                if gap_start == 0 and any(c.isalpha() or c in (NUMBER, TERM) for c in gap):
                    is_initial = False
                if len(match[0]) == 1 and text.startswith(".", match.end()):  # "J. K." starts no sentence
                    is_initial = False
                if span_class := self._classify_word(match[0], is_initial, style):
                    yield _Word(match.start(), match.end(), is_initial, span_class)
            if only_first:
                return

    def _classify_word(self, word: str, is_initial: bool, style: CaseStyle) -> str | None:
        truecaser = self._truecaser
        rank = truecaser.get_rank(word)
        if len(word) == 1:  # an initial, or the O of O'Brien
            return "part" if style == "plain" and not (is_initial and rank is not None) else None
        if rank is None:
            return "derived_name" if truecaser.is_derived(word) else "name"
        if style != "plain" or word.isupper():
            return None
        if not truecaser.is_usually_lower(word):  # a rare title or first name joins the name next to it
            return "part" if rank >= _COMMON_WORD_COUNT and not self._profile.capitalizes_nouns else None
        if rank >= _COMMON_WORD_COUNT and not is_initial and self._profile.has_all_words:
            return "derived_name"
        # Ranks are unreliable without `has_all_words`.
        is_frequent = rank < _FREQUENT_WORD_COUNT or not self._profile.has_all_words
        return None if is_initial and is_frequent else "capitalized_phrase"

    def _are_joined(self, text: str, left: _Word, right: _Word) -> bool:
        gap = text[left.end : right.start]
        if gap in (".", ". "):
            return left.end - left.start <= _MAX_ABBREVIATION_LENGTH
        return _NAME_JOINER.fullmatch(gap) is not None

    def _classify_run(self, text: str, run: list[_Word], style: CaseStyle) -> Iterator[SpanMatch]:
        classes = [word.span_class for word in run]
        start, end = run[0].start, run[-1].end
        is_label = text[end : end + 1] == ":"  # a speaker
        is_capital_uninformative = style != "plain" or (len(run) == 1 and run[0].is_initial and not is_label)
        if "name" in classes:
            span_class = "name"
            if is_capital_uninformative and not self._profile.has_all_words:
                return
        elif "derived_name" in classes:
            span_class = "derived_name"
            may_be_name = style == "plain" and self._profile.has_all_words
            if is_capital_uninformative and (
                not may_be_name or self._truecaser.is_regular_form(text[start:end])
            ):
                return
        elif classes.count("capitalized_phrase") > 1:
            span_class = "capitalized_phrase"
        else:
            return
        if span_class in self._profile.protected_classes:
            yield SpanMatch(start, end, TERM, span_class)
