"""The patterns of protected spans. Each runs in linear time: it starts only where its run of text starts."""

import re
from collections.abc import Collection, Iterator
from functools import cache

import regex

from treeheap.text.masking import CLOSING_TAG, MARK, NUMBER, OPENING_TAG, TERM, SpanMatch
from treeheap.text.scripts import CJK_PUNCTUATION, UNSPACED

_URL_CHARACTER = rf"""[^\s<>"“”«»()\[\]\ufdd0-\ufdef{CJK_PUNCTUATION}{UNSPACED}]"""
# Balanced brackets and a path segment in an unspaced script belong to a URL; final punctuation does not.
_URL_TAIL = (
    rf"(?:{_URL_CHARACTER}|\({_URL_CHARACTER}*+\)|\[{_URL_CHARACTER}*+\]|(?<=[/=#])[{UNSPACED}]++)+"
    r"(?<![.,;:!?'’…])"
)
_ADDRESS_CHARACTER = r"[\p{Latin}\p{Cyrillic}\p{Greek}0-9_%+'\-]"
_DOMAIN_LABEL = r"[\p{Latin}\p{Cyrillic}\p{Greek}0-9\-]++"
_PRINTF = r"%(?:\d+\$|\([\w.]+\))?[-+#0]?(?:\d+|\*)?(?:\.(?:\d+|\*))?(?:hh?|ll?|z)?[sdifFeEgGxXoucpr@]"

# These come before glossary terms, in this order.
_MARKUP_PATTERNS = {
    "url": (
        rf"(?<![A-Za-z0-9])(?:[A-Za-z][A-Za-z0-9+]{{1,15}}://|(?i:www)\.|mailto:){_URL_TAIL}"
        rf"|(?<!{_ADDRESS_CHARACTER}\.?)(?!'){_ADDRESS_CHARACTER}++(?:\.{_ADDRESS_CHARACTER}++)*+"
        rf"@{_DOMAIN_LABEL}(?:\.{_DOMAIN_LABEL})+"
    ),
    "tag": (
        r"""</?(?:[A-Za-z][\w:.\-]*+(?:\s(?:"[^"<]*+"|'[^'<]*+'|[^<>])*+)?|\d++)/?>"""
        r"|<!--[^<>]*-->|\[/?(?:[bius]|url|color|size|code|quote)(?:=[^\s\[\]]*+)?\]|\{\\[^{}]*+\}"
    ),
    "placeholder": (
        rf"(?<!\d){_PRINTF}|%%|(?<!\d)%\d\b|%[A-Z_]++%"
        r"|\{\{[^{}]*+\}\}|\{%[^{}]*%\}|[$#%]?\{[^{}\s]*+(?:, ?\w++){0,2}\}|\$[A-Za-z_][A-Za-z0-9_]*+"
    ),
    "entity": r"&(?:[A-Za-z][A-Za-z0-9]{1,30}|#\d{1,7}|#[xX][0-9A-Fa-f]{1,6});",
    "identifier": (
        r"`[^`\s][^`]{0,200}+`"
        rf"|(?<![^\s(\"'])(?:~?/|\.\.?/|[A-Za-z]:\\)[A-Za-z0-9_.]{_URL_TAIL}"  # a path
        r"|(?<![\p{Latin}0-9_@#])[@#][A-Za-z_][\p{Latin}0-9_]*+"  # a user name or hashtag
        r"|(?<![\p{Latin}0-9_\-]\.?)(?:[A-Za-z0-9_\-]{2,}+\.)+(?<=[A-Za-z][\w\-]{0,60}\.)"
        rf"[a-z][a-z0-9]{{1,4}}+(?!\p{{Latin}})(?:/{_URL_TAIL}|/)?"  # a file or domain name
        r"|(?<![\p{Latin}0-9_])(?:--[a-z][a-z0-9\-]++|[A-Za-z0-9]*+_++[A-Za-z0-9][A-Za-z0-9_]*+)"
    ),
    "emoji": (
        r"(?:[0-9#*]\ufe0f?\u20e3|[\p{Extended_Pictographic}\U0001f1e6-\U0001f1ff]"
        r"[\ufe0e\ufe0f\u200d\U0001f3fb-\U0001f3ff\U000e0020-\U000e007f]*+)++"
        r"|(?<!\S)(?:[:;]-?[()DP]|<3)(?!\S)"
    ),
}
_DIGIT_GROUPS = r"\d++(?:[.,:/'’\-–]\d++|(?<!\d{4}) \d{3}(?!\d))"
_NUMBER_PATTERNS = {
    # Letters and digits, such as A4 or 10km. The suffix of an English ordinal or decade is translated.
    "code": (
        r"(?<![\p{Latin}\d])(?!\d++(?:st|nd|rd|th|s)\b)(?:[A-Z]{1,5}-(?=\d)|\d++[.,](?=\d++[A-Za-z]))?"
        r"(?:[A-Za-z]++\d|\d++[A-Za-z]|(?<=[A-Z]-)\d)[A-Za-z\d]*+"
        r"(?:[.:\-](?=[A-Za-z]*+\d)[A-Za-z\d]++)*+(?!\p{Latin})"
    ),
    # Decimals, times, dates, ranges, versions, amounts and signed numbers.
    "formatted_number": (
        rf"(?:[\p{{Sc}}#№]|(?<![^\s(])[+\-−±.])(?:{_DIGIT_GROUPS}*+)[%‰°]?"
        rf"|(?<!\d)(?:{_DIGIT_GROUPS}++[%‰°\p{{Sc}}]?|\d++[%‰°\p{{Sc}}])"
    ),
    "number": r"\d++",
}
NAME_CLASSES = ("name", "derived_name", "capitalized_phrase")  # see names.py
LETTERLESS = "letterless"  # a whole line without letters
SPAN_CLASSES = (*_MARKUP_PATTERNS, *_NUMBER_PATTERNS, *NAME_CLASSES, LETTERLESS)

# Most sentences have none of these, and skip the patterns, which are then never compiled.
_MARKUP_HINT = re.compile(r"""[^\w\s,.!?'"()\-]|_|\.\w|--|ℹ""")
_DIGIT = re.compile(r"\d")
_VOID_TAG = re.compile(r"<!--|\{\\|<(?:br|hr|wbr)\b", re.IGNORECASE)
_OBJECT_TAG = re.compile(r"<(?:img|input)\b|.*/>", re.IGNORECASE | re.DOTALL)
_SEQUENTIAL_PLACEHOLDER = re.compile(r"%[^$(%]*[A-Za-z@]|\{(?:[:!][^{}]*)?\}")


def find_markup(text: str, classes: Collection[str]) -> Iterator[SpanMatch]:
    """Yield the URLs, tags, format placeholders, identifiers and emoji of `classes`, and noncharacters."""
    if not _MARKUP_HINT.search(text):
        return
    for match in _compile_markup(tuple(classes)).finditer(text):
        span_class = str(match.lastgroup)
        if span_class == "tag":
            marker = _classify_tag(match[0], text[match.end() : match.end() + 1])
        else:
            marker = MARK if span_class in ("emoji", "unknown") else TERM
        yield SpanMatch(match.start(), match.end(), marker, span_class)


def find_numbers(text: str, classes: Collection[str]) -> Iterator[SpanMatch]:
    """Yield the numbers and alphanumeric codes of `classes`."""
    if not _DIGIT.search(text):
        return
    for match in _compile_numbers(tuple(classes)).finditer(text):
        span_class = str(match.lastgroup)
        yield SpanMatch(match.start(), match.end(), TERM if span_class == "code" else NUMBER, span_class)


def is_sequential_placeholder(text: str) -> bool:
    """Return whether `text` is a format placeholder that takes the next argument, such as %s or {}."""
    return _SEQUENTIAL_PLACEHOLDER.fullmatch(text) is not None


@cache
def _compile_markup(classes: tuple[str, ...]) -> regex.Pattern[str]:
    groups = [f"(?P<{name}>{pattern})" for name, pattern in _MARKUP_PATTERNS.items() if name in classes]
    return regex.compile("|".join([*groups, r"(?P<unknown>[\ufdd0-\ufdef]+)"]))


@cache
def _compile_numbers(classes: tuple[str, ...]) -> regex.Pattern[str]:
    groups = [f"(?P<{name}>{pattern})" for name, pattern in _NUMBER_PATTERNS.items() if name in classes]
    return regex.compile("|".join(groups) or "(?!)")


def _classify_tag(tag: str, next_character: str) -> str:
    if _VOID_TAG.match(tag):
        return MARK
    if _OBJECT_TAG.match(tag):  # stands for a word, unless it is attached to one
        return MARK if next_character.isascii() and next_character.isalpha() else TERM
    return CLOSING_TAG if tag[1] == "/" else OPENING_TAG
