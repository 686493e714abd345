"""Replaces the markers of a unit with the placeholder tokens that the model copies.

A placeholder has no space of its own: "the number 7 is" becomes "the number<number1> is", and
"a <b>dog</b>" becomes "a<tag1> dog</tag1>". So each is one token, and the words around it are tokenized as
usual. `restoration.py` puts the spaces back.
"""

import random
import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle

from treeheap.text.masking import (
    CLOSING_TAG,
    MARK,
    MARKER_PATTERN,
    MARKERS,
    NUMBER,
    OPENING_TAG,
    TERM,
    MaskedText,
    Span,
    pair_tags,
)
from treeheap.text.profile import StandIn, TextProfile
from treeheap.text.scripts import WORD, is_spaced_alphanumeric
from treeheap.text.symbols import MARK_SYMBOL, NUMBER_SYMBOLS, TAG_SYMBOL_PAIRS, TERM_SYMBOLS

_SPACE_BEFORE_PUNCTUATION = re.compile(r" (?=[.,)])")
_MARKER_RUN = re.compile(f"(?<! ) *[{MARKERS}][{MARKERS} ]*")


@dataclass(frozen=True, slots=True)
class Placeholder:
    """One span of a unit.

    Attributes:
        symbol: The placeholder token. Several spans share one if a unit has more spans than tokens.
        span: The span.
        position: The fraction of the unit's words that precede it.
        before: The character before it in the source; "" at the start.
        after: The character after it; "" at the end.
        required_text: What the model must write for it: `symbol`, a stand-in, or "" for nothing.
    """

    symbol: str
    span: Span
    position: float
    before: str
    after: str
    required_text: str

    @property
    def source(self) -> str:
        return self.span.source

    @property
    def target(self) -> str:
        return self.span.target


def assign_symbols(spans: Sequence[Span], rng: random.Random | None = None) -> list[str]:
    """Return a placeholder token for each of `spans`, numbered in order, or at random with `rng`.

    If a tag has no partner, or there are more pairs than tokens, all tags become marks and keep their order.
    """
    numbers, terms, tag_pairs = list(NUMBER_SYMBOLS), list(TERM_SYMBOLS), list(TAG_SYMBOL_PAIRS)
    if rng:
        for choices in (numbers, terms, tag_pairs):
            rng.shuffle(choices)
    word_symbols = {NUMBER: cycle(numbers), TERM: cycle(terms)}
    partners = pair_tags(spans)
    tag_count = sum(span.marker in (OPENING_TAG, CLOSING_TAG) for span in spans)
    are_tags_paired = tag_count == len(partners) <= 2 * len(tag_pairs)
    symbols = [MARK_SYMBOL] * len(spans)
    for index, span in enumerate(spans):
        if span.marker in word_symbols:
            symbols[index] = next(word_symbols[span.marker])
        elif span.marker == OPENING_TAG and are_tags_paired:
            symbols[index], symbols[partners[index]] = tuple(tag_pairs.pop(0))
    return symbols


def insert_symbols(text: str, symbols: Sequence[str]) -> str:
    """Return `text` with its markers replaced by `symbols`, and the spaces around them moved after them."""
    iterator = iter(symbols)

    def replace_run(match: re.Match[str]) -> str:
        run, following = match[0], text[match.end() : match.end() + 1]
        preceding = text[max(match.start() - 1, 0) : match.start()]
        if run.rstrip(OPENING_TAG + CLOSING_TAG + MARK)[-1:] == " ":
            needs_space = run[-1] == " " or following.isalnum() or run[-1] == OPENING_TAG
        elif NUMBER in run or TERM in run:
            needs_space = False
        else:  # the next word starts the text, or a mark is all that separates it from the previous word
            is_boundary = not preceding or MARK in run or CLOSING_TAG + OPENING_TAG in run
            needs_space = is_boundary and is_spaced_alphanumeric(following)
        replaced = "".join(next(iterator) for character in run if character != " ")
        return replaced + " " if needs_space and following else replaced

    return _MARKER_RUN.sub(replace_run, text)


def build_placeholders(masked: MaskedText, profile: TextProfile) -> tuple[str, tuple[Placeholder, ...]]:
    """Return the model's input for `masked`, and its placeholders."""
    if not masked.spans:
        return masked.text, ()
    text, symbols = masked.text, assign_symbols(masked.spans)
    if profile.has_placeholders:
        model_input, required_texts = insert_symbols(text, symbols), symbols
    else:
        stand_ins = _select_stand_ins(text, profile)
        selected = [stand_ins.get(symbol, StandIn("", "")) for symbol in symbols]
        replacements = [stand_in.source or " " for stand_in in selected]
        model_input = _SPACE_BEFORE_PUNCTUATION.sub(
            "", " ".join(masked.replace_markers(replacements).split())
        )
        required_texts = [stand_in.target for stand_in in selected]
    offsets = [match.start() for match in MARKER_PATTERN.finditer(text)]
    word_starts = [match.start() for match in WORD.finditer(text)]
    placeholders = tuple(
        Placeholder(
            symbol=symbol,
            span=span,
            position=bisect_left(word_starts, offset) / max(len(word_starts), 1),
            before=text[max(offset - 1, 0) : offset],
            after=text[offset + 1 : offset + 2],
            required_text=required_text,
        )
        for symbol, span, offset, required_text in zip(
            symbols, masked.spans, offsets, required_texts, strict=True
        )
    )
    return model_input, placeholders


def _select_stand_ins(text: str, profile: TextProfile) -> dict[str, StandIn]:
    """Map word-like symbols to stand-ins that `text` does not contain already."""
    text = text.lower()
    selected: dict[str, StandIn] = {}
    for symbols, stand_ins in (
        (NUMBER_SYMBOLS, profile.number_stand_ins),
        (TERM_SYMBOLS, profile.term_stand_ins),
    ):
        unused = (stand_in for stand_in in stand_ins if stand_in.source.lower() not in text)
        selected.update(zip(symbols, unused, strict=False))
    return selected
