"""Splits a PO message into segments, according to the format flags of its entry."""

import html
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from treeheap.documents.html import escape_html
from treeheap.documents.segments import Kind, Node, Segment, parse_tag, tokenize, wrap_nodes

_PRINTF = (
    r"%(?:[0-9]+\$|\([^()]*+\))?[-+#0']*+(?:[0-9]++|\*(?:[0-9]+\$)?)?"
    r"(?:\.(?:[0-9]++|\*(?:[0-9]+\$)?)?)?(?:(?:hh?|ll?|[Lzjt])?[A-Za-z@]|<PRI\w+>)"
)
_MARKUP = re.compile(
    r"(?::[a-z:-]{1,30}:)?``?+[^`'\n]++``?+_{0,2}"  # code, or a reStructuredText role or link
    r"|\[(?=[^\[\]]++\]\([^()\s]++\))|\]\([^()\s]++\)"  # both ends of a Markdown link
    r"|\x1b\[[0-9;]*+[A-Za-z]|[\x00-\x08\x0e-\x1b]"  # terminal control codes
    rf"|%%|{_PRINTF}|%L?[0-9]+"
    r"|\{\{[^{}]*+\}\}|[$%#]?\{[^{}\s]*+(?: ?[\w.,:]++){0,3}\}|\$[A-Za-z_][A-Za-z0-9_]*+"
    r"|</?[A-Za-z0-9][^<>]*+>|(?<![\w-])--?[A-Za-z][\w-]*+(?:=\w+)?"
)
# A space is a valid printf flag, but `50% off` is text unless the entry is flagged as a format string.
_FORMAT_STRING_MARKUP = re.compile(rf"{_MARKUP.pattern}|% {_PRINTF.removeprefix('%')}")
_POSITIONAL_PLACEHOLDER = re.compile(r"%[^$({]*[A-Za-z@>]|\{(?:[:!][^{}]*)?\}")
_ENTITY = re.compile(r"&#?\w+;")
_ICU_SELECTOR = re.compile(r"\{\s*\w+\s*,\s*(?:plural|select|selectordinal)\s*,")
_CREDITS = re.compile("translator[-_]credits|Your names|Your emails")  # in GNOME and KDE
_IDENTIFIER = re.compile(r"\b[a-z]{3,}+_[a-z]")  # `user_name`, as opposed to `E_xit`
_PERCENT_FORMATS = {"c", "objc", "python", "php", "perl", "awk", "ruby", "lua", "javascript", "go", "tcl"}
_BRACE_FORMATS = {"python-brace", "csharp", "rust", "c++"}
_ACCELERATOR = re.compile(r"(?<![\w&])[&_](?=[^\W_])|(?<=[^\W\d_])[&_](?=[a-z])")
_MAX_LABEL_WORDS = 5  # of a menu label, which may have an accelerator


@dataclass(frozen=True)
class _Syntax:
    """The characters that are special in one message."""

    has_percent_escapes: bool
    has_brace_escapes: bool
    is_html: bool

    def escape_text(self, text: str) -> str:
        if self.has_percent_escapes:
            text = text.replace("%", "%%")
        if self.has_brace_escapes:
            text = text.replace("{", "{{").replace("}", "}}")
        return escape_html(text) if self.is_html else text

    def unescape_text(self, raw: str) -> str:
        if self.has_brace_escapes:
            raw = raw.replace("{{", "{").replace("}}", "}")
        return html.unescape(raw) if self.is_html else raw

    def parse_markup(self, raw: str) -> Node:
        if raw == "%%":
            return Node(Kind.TEXT, raw, "%")
        if raw.startswith(("[", "]")):
            return Node(Kind.OPEN if raw == "[" else Kind.CLOSE, raw, name="a")
        if not raw[0].isprintable():
            return Node(Kind.MARK, raw, is_ordered=True)
        if raw.startswith("<") and (self.is_html or raw.lower().startswith("<br")):
            return parse_tag(raw)
        is_ordered = raw.startswith("<") or _POSITIONAL_PLACEHOLDER.fullmatch(raw) is not None
        return Node(Kind.OBJECT, raw, is_ordered=is_ordered)


def is_translatable(message: str) -> bool:
    """Return False for a request for the translator's name, and for an ICU plural or select message."""
    return not _CREDITS.fullmatch(message) and not _ICU_SELECTOR.search(message)


def list_placeholders(message: str) -> list[str]:
    """Return the placeholders and tags of `message`."""
    return _MARKUP.findall(message)


def find_message_segments(message: str, flags: Collection[str], line_number: int) -> Iterator[Segment]:
    """Yield the paragraphs and columns of `message`. `flags` are those of its entry, such as `c-format`."""
    formats = {flag.removesuffix("-format") for flag in flags}
    syntax = _Syntax(
        has_percent_escapes=bool(formats & _PERCENT_FORMATS) or "%%" in message,
        has_brace_escapes=bool(formats & _BRACE_FORMATS),
        is_html=bool(_ENTITY.search(message)) or "</" in message,
    )
    markup_pattern = _FORMAT_STRING_MARKUP if formats & _PERCENT_FORMATS else _MARKUP
    for start, end in _split_message(message):
        raw = message[start:end]
        accelerator = ""
        if raw == message and (match := _find_accelerator(message)):
            accelerator = message[match.start() : match.end() + 1]
            raw = message[: match.start()] + message[match.end() :]
        nodes = tokenize(raw, markup_pattern, syntax.parse_markup, syntax.unescape_text)
        render = partial(
            _render_nodes, line_count=raw.count("\n") + 1, syntax=syntax, accelerator=accelerator
        )
        yield Segment(nodes, start, end, line_number, render)


def _split_message(message: str) -> Iterator[tuple[int, int]]:
    """Yield the ranges between line breaks and column gaps. A sentence that is wrapped stays in one range."""
    start = 0
    for match in re.finditer(r"\s+", message):
        gap = match[0]
        before, after = message[match.start() - 1 : match.start()], message[match.end() : match.end() + 1]
        is_wrapped = gap in ("\n", " \n") and (after.islower() or before == ",") and before not in ".:!?"
        is_inside_text = (len(gap) == 1 and gap not in "\n\r\t\v\f") or (gap == "  " and before in ".!?")
        if not before or not after or not (is_wrapped or is_inside_text):
            if match.start() > start:
                yield start, match.start()
            start = match.end()
    if start < len(message):
        yield start, len(message)


def _find_accelerator(message: str) -> re.Match[str] | None:
    """Find the marker in a label such as `&Open` or `Save _As`."""
    if len(message.split()) > _MAX_LABEL_WORDS or not message.lstrip("&_")[:1].isupper():
        return None
    if message.count("&") + message.count("_") != 1:
        return None
    if any(pattern.search(message) for pattern in (_ENTITY, _MARKUP, _IDENTIFIER)):
        return None
    return _ACCELERATOR.search(message)


def _render_nodes(nodes: Sequence[Node], line_count: int, syntax: _Syntax, accelerator: str) -> str:
    text = wrap_nodes(
        nodes, line_count - sum(node.raw.count("\n") for node in nodes), "\n", syntax.escape_text
    )
    if not accelerator:
        return text
    marker, key = accelerator[0], accelerator[1]
    text = text.replace(marker, marker * 2)
    match = re.search(re.escape(key), text, re.IGNORECASE) or re.search(r"[^\W_]", text)
    index = match.start() if match else 0
    return text[:index] + marker + text[index:]
