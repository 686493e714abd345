"""Splits masked text into sentences, and long sentences into clauses, in linear time."""

import math
import re
import unicodedata
from collections.abc import Container

import regex
import sentencex

from treeheap.text.masking import CLOSING_TAG, MARK, NUMBER, OPENING_TAG, TERM, MaskedText, pair_tags

ELLIPSES = ("...", "…")
_TERMINATORS = r"\p{Sentence_Terminal}…\u037e"
_INNER_TERMINATOR = regex.compile(rf"[{_TERMINATORS};].")
_FINAL_TERMINATORS = regex.compile(rf"(?r)[{_TERMINATORS}]+\Z")
_OPENING_QUOTES, _CLOSING_QUOTES = '"“„«‘([（「『', '"”“»’)]）」』'
# sentencex never splits inside quotes or brackets, and a model would drop all but one of those sentences.
_SEGMENTER_TABLE = str.maketrans(
    dict.fromkeys(_OPENING_QUOTES + _CLOSING_QUOTES + MARK + OPENING_TAG + CLOSING_TAG + "\n\t", " ")
    | {NUMBER: "0", TERM: "0", "'": "ʼ", "’": "ʼ"}
)
_SENTENCE_TAIL = re.compile(rf"""(?:["”»’')\]）」』{CLOSING_TAG}{MARK}]|“(?!\w)| »(?!\w))*""")
_QUOTATION_CONTINUES = regex.compile(r"""["”“»’')\]]++,?\s++\p{Ll}""")  # as in: "Run!" he said.
_ELLIPSIS = re.compile(r"(?<=\w)(?:\.{3,}+|…)(?=\s+\w)")  # a model would stop there, as at a period
_QUOTE = re.compile(r"""["“”„«»「」『』()（）]""")
# A capitalized word after a period or after a word in lower case, followed by a word in lower case.
_POSSIBLE_START = regex.compile(r"(?:(?<= \p{Ll}{2,30})|(?<=\.)) ++(\p{Lu}\p{Ll}*+),?(?= \p{Ll})")
_CLAUSE_END = regex.compile(rf"[{_TERMINATORS},;:،؛][\"”»)]?(?=\s)|[，、；：。！？]|(?<=\s)[–—-](?=\s)")
_LIST_PREFIX = re.compile(
    rf"(?:[\s{MARK}{OPENING_TAG}{CLOSING_TAG}]|[-–—*•·▪>#]+\s|\.{{3,}}|…|\(?{NUMBER}[.)]\s|[{TERM}{NUMBER}]:\s|\[{NUMBER}\]\s)*+"
)
_EDGE_CHARACTERS = " \t\n" + MARK + OPENING_TAG + CLOSING_TAG
_MIN_UNPUNCTUATED_WORDS = 5


def find_sentence_starts(text: str, language: str | None, openers: Container[str]) -> list[int]:
    """Return the offset of each sentence of `text` but the first.

    Args:
        text: A line with its spans masked.
        language: A BCP 47 code that selects the abbreviations; English if None.
        openers: Words that are capitalized only at the start of a sentence, such as "The". They
            reveal the boundaries after an abbreviation, and where the period is missing.

    Returns:
        Ascending offsets. Closing quotes and tags stay with their sentence; spaces go with the next.
    """
    if text[1:].islower() and not _INNER_TERMINATOR.search(text):
        return []
    offsets, start = set(), 0
    plain = text.translate(_SEGMENTER_TABLE)
    for boundary in sentencex.get_sentence_boundaries((language or "en").split("-")[0].lower(), plain)[:-1]:
        end = boundary["start_index"] + len(plain[boundary["start_index"] : boundary["end_index"]].rstrip())
        tail = _SENTENCE_TAIL.match(text, end)
        if not _QUOTATION_CONTINUES.match(text, end):
            offsets.add(tail.end() if tail else end)
    offsets.update(match.end() for match in _ELLIPSIS.finditer(text))
    for match in _POSSIBLE_START.finditer(text):
        if match[1] in openers:
            is_punctuated = text[match.start() - 1] == "."
            preceding = re.split("[.!?]", text[max(start, match.start() - 80) : match.start()])[-1]
            if is_punctuated or _is_unpunctuated_boundary(preceding, text[match.end() : match.end() + 80]):
                start = match.start()
                offsets.add(start)
    return sorted(offset for offset in offsets if 0 < offset < len(text))


def _is_unpunctuated_boundary(preceding: str, following: str) -> bool:
    """Require enough words on both sides, so that "the letter A on it" stays in one unit."""
    following = re.split("[.!?]", following, maxsplit=1)[0]
    return min(len(preceding.split()), len(following.split()) + 1) >= _MIN_UNPUNCTUATED_WORDS


def merge_short_parts(offsets: list[int], length: int, max_length: int) -> list[int]:
    """Keep only those `offsets` that are needed for parts of at most `max_length`, in a text of `length`."""
    kept, start = [], 0
    for offset, next_offset in zip(offsets, [*offsets[1:], length], strict=False):
        if next_offset - start > max_length:
            kept.append(start := offset)
    return kept


def find_clause_starts(text: str, max_length: int) -> list[int]:
    """Return offsets that split `text` into parts of similar length and at most `max_length` characters.

    A part ends at clause punctuation if possible, else at a space, else between two characters.
    """
    offsets, start = [], 0
    while (remaining := len(text) - start) > max_length:
        ideal = start + remaining // math.ceil(remaining / max_length)
        low, high = start + max(max_length // 5, 1), min(start + max_length, len(text) - max_length // 10 - 1)
        candidates = [match.end() for match in _CLAUSE_END.finditer(text, low - 1, high + 1)]
        candidates = [offset for offset in candidates if offset <= high]
        window = range(low, max(high, low) + 1)
        candidates = candidates or [offset for offset in window if text[offset].isspace()]
        candidates = candidates or [o for o in window if unicodedata.category(text[o])[0] != "M"]
        start = min(candidates or window, key=lambda offset: abs(offset - ideal))
        offsets.append(start)
    return offsets


def find_content_range(masked: MaskedText, is_continued: bool, keeps_ellipsis: bool) -> tuple[int, int]:
    """Return the range of `masked` that the model must see.

    Outside it are spaces, bullets, a speaker's name, emoji, tags whose partner is outside too,
    quotation marks or brackets around it or without a partner in it, the final comma if `is_continued`,
    and a final ellipsis unless `keeps_ellipsis`.
    """
    text = masked.text
    prefix = _LIST_PREFIX.match(text)
    start = prefix.end() if prefix else 0
    end = max(start, len(text.rstrip(_EDGE_CHARACTERS + (",;:，、；：–—" if is_continued else ""))))
    if not keeps_ellipsis and text.endswith(ELLIPSES, start, end):
        end = start + len(text[start:end].rstrip(".… "))
    is_opened = text[start:end].startswith(tuple(_OPENING_QUOTES))
    is_closed = text[start:end].endswith(tuple(_CLOSING_QUOTES))
    if is_opened or is_closed:
        inner_start, inner_end = start + is_opened, max(end - is_closed, start + is_opened)
        inner = text[inner_start:inner_end]
        if not _QUOTE.search(inner) and not any(bracket in inner for bracket in "[]‘"):
            start = inner_end - len(inner.lstrip())
            end = start + len(inner.strip())
    if masked.spans:
        offsets = [offset for offset, character in enumerate(text) if NUMBER <= character <= CLOSING_TAG]
        pairs = [(offsets[index], offsets[partner]) for index, partner in pair_tags(masked.spans).items()]
        straddling = [outer for inner, outer in pairs if start <= inner < end]
        start, end = min([start, *straddling]), max([end, *(offset + 1 for offset in straddling)])
    return start, end


def find_unpaired_quote(text: str) -> int | None:
    """Return the offset of the only double quotation mark or parenthesis in `text`, or None."""
    first = _QUOTE.search(text)
    return first.start() if first and not _QUOTE.search(text, first.end()) else None


def strip_final_punctuation(text: str) -> str:
    """Return `text` without the punctuation that ends a sentence."""
    match = _FINAL_TERMINATORS.search(text)
    return text[: match.start()].rstrip() if match else text
