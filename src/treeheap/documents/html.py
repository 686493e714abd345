"""HTML. Text is replaced in place, so all markup stays byte for byte."""

import html
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html.parser import HTMLParser
from itertools import groupby, pairwise

from treeheap.documents.segments import (
    Kind,
    LineIndex,
    Node,
    Segment,
    SegmentTranslator,
    join_nodes,
    replace_segments,
    tokenize,
)
from treeheap.documents.templates import (
    HTML_TEMPLATE_TAG,
    find_front_matter_end,
    mask_template_tags,
    parse_template_tag,
)


def _split_names(names: str) -> frozenset[str]:
    return frozenset(names.split())


_INLINE_CODE_ELEMENTS = _split_names("code kbd samp var tt svg math")
_CODE_ELEMENTS = _INLINE_CODE_ELEMENTS | _split_names(
    "pre script style textarea iframe xmp noembed noframes plaintext"
)
_INLINE_ELEMENTS = _INLINE_CODE_ELEMENTS | _split_names(
    "a abbr acronym b bdi bdo big br cite data del dfn em font i img input ins mark nobr q s small span "
    "strike strong sub sup time u wbr"
)
_PHRASING_ELEMENTS = _INLINE_ELEMENTS | _split_names(
    "script button label select textarea ruby picture video iframe"
)
_VOID_ELEMENTS = _split_names("area base br col embed hr img input link meta param source track wbr")
_VOID_KINDS = {"br": Kind.BREAK, "wbr": Kind.MARK, "img": Kind.MARK}
# The open elements that a start tag closes implicitly. Any block also closes a paragraph.
_IMPLIED_END_TAGS = {
    "li": {"li"},
    "dt": {"dt", "dd"},
    "dd": {"dt", "dd"},
    "td": {"td", "th"},
    "th": {"td", "th"},
    "tr": {"td", "th", "tr"},
    "option": {"option"},
    "body": {"head"},
}
# An icon font draws its element's text, such as `home`, as a symbol.
_EXCLUDED_CLASS = re.compile(r"notranslate|material-(icons|symbols)[\w-]*")
_XML_ENCODING = re.compile(r"""^(<\?xml\s[^<>]*?\bencoding=["'])(?!utf-?8)[\w-]+""", re.IGNORECASE)
_META_CHARSET = re.compile(r"""(<meta\s[^<>]*?\bcharset\s*=\s*["']?)(?!utf-?8)[\w-]+""", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class _Token:
    """Starts at `offset` and extends to the next token. `kind` is None if it ends the current segment."""

    offset: int
    kind: Kind | None
    name: str = ""


class _Tokenizer(HTMLParser):
    """Splits a document into tokens. An element that is not translated becomes a single token."""

    def __init__(self, line_index: LineIndex) -> None:
        super().__init__()
        self.tokens: list[_Token] = []
        self._line_index = line_index
        self._open_elements: list[str] = []
        self._open_counts: Counter[str] = Counter()
        self._excluded_depth: int | None = None  # the index in `_open_elements` of an untranslated element

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        is_inline = tag in _INLINE_ELEMENTS
        implied_end_tags = {"p", *_IMPLIED_END_TAGS.get(tag, ())} if _is_block(tag) else set()
        while self._open_elements and self._open_elements[-1] in implied_end_tags:
            self._close_element()
        if tag in _VOID_ELEMENTS:
            self._add_token(_VOID_KINDS.get(tag, Kind.OBJECT) if is_inline else None)
            return
        if self._excluded_depth is None and _is_excluded(tag, dict(attrs)):
            self._add_token(Kind.OBJECT if is_inline else None)
            self._excluded_depth = len(self._open_elements)
        else:
            self._add_token(Kind.OPEN if is_inline else None, tag)
        self._open_elements.append(tag)
        self._open_counts[tag] += 1

    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._add_token(_VOID_KINDS.get(tag, Kind.OBJECT) if tag in _INLINE_ELEMENTS else None)

    def handle_endtag(self, tag: str) -> None:
        is_excluded_end = (
            self._excluded_depth is not None and self._open_elements[self._excluded_depth] == tag
        )
        if self._open_counts[tag]:
            while self._close_element() != tag:
                pass
        if not is_excluded_end:
            self._add_token(Kind.CLOSE if tag in _INLINE_ELEMENTS else None, tag)

    def handle_data(self, data: str) -> None:
        if not self.tokens or self.tokens[-1].kind is not Kind.TEXT:
            self._add_token(Kind.TEXT)

    def handle_comment(self, data: str) -> None:
        self._add_token(Kind.MARK)

    def handle_pi(self, data: str) -> None:
        self._add_token(None)

    def handle_decl(self, decl: str) -> None:
        self._add_token(None)

    def unknown_decl(self, data: str) -> None:
        self._add_token(None)

    def _close_element(self) -> str:
        tag = self._open_elements.pop()
        self._open_counts[tag] -= 1
        if self._excluded_depth == len(self._open_elements):
            self._excluded_depth = None
        return tag

    def _add_token(self, kind: Kind | None, name: str = "") -> None:
        if self._excluded_depth is None:
            self.tokens.append(_Token(self._line_index.get_offset(*self.getpos()), kind, name))


def _is_block(tag: str) -> bool:
    return tag not in _PHRASING_ELEMENTS and "-" not in tag


def _is_excluded(tag: str, attributes: dict[str, str | None]) -> bool:
    if tag in _CODE_ELEMENTS:
        return True
    # On the root, these only turn off the browser's offer to translate the page.
    if tag in ("html", "body"):
        return False
    classes = (attributes.get("class") or "").split()
    return (attributes.get("translate") or "").lower() == "no" or any(map(_EXCLUDED_CLASS.fullmatch, classes))


def is_excluded_start_tag(raw: str) -> bool:
    """Return whether the start tag `raw` opens an inline element whose content is not translated."""
    return [token.kind for token in _split_tokens(raw)] == [Kind.OBJECT]


def _split_tokens(text: str) -> list[_Token]:
    masked_text = mask_template_tags(text, HTML_TEMPLATE_TAG)
    tokenizer = _Tokenizer(LineIndex(masked_text))
    tokenizer.feed(masked_text)
    tokenizer.close()
    return tokenizer.tokens


def translate_html(text: str, translate_all: SegmentTranslator) -> str:
    """Return the translation of an HTML document or fragment."""
    segments = list(find_html_segments(text, find_front_matter_end(text), len(text), LineIndex(text)))
    result = replace_segments(text, segments, translate_all(segments))
    if result.isascii():
        return result
    # The result is saved as UTF-8, whatever the source declared.
    return _XML_ENCODING.sub(r"\1utf-8", _META_CHARSET.sub(r"\1utf-8", result, count=1))


def find_html_segments(text: str, start: int, end: int, line_index: LineIndex) -> Iterator[Segment]:
    """Yield each run of text and inline elements in `text[start:end]`. `line_index` is that of `text`."""
    fragment = text[start:end]
    end_token = _Token(len(fragment), None)
    token_pairs = pairwise([*_split_tokens(fragment), end_token])
    for is_boundary, group in groupby(token_pairs, lambda pair: pair[0].kind is None):
        if is_boundary:
            continue
        pairs = list(group)
        nodes: list[Node] = []
        for token, next_token in pairs:
            raw = fragment[token.offset : next_token.offset]
            if token.kind is Kind.TEXT:
                nodes += tokenize(raw, HTML_TEMPLATE_TAG, parse_template_tag, html.unescape)
            elif token.kind:
                nodes.append(Node(token.kind, raw, name=token.name))
        segment_start, segment_end = start + pairs[0][0].offset, start + pairs[-1][1].offset
        if content := text[segment_start:segment_end].lstrip():
            line_number = line_index.get_line_number(segment_end - len(content))
            yield Segment(nodes, segment_start, segment_end, line_number, _render_nodes)


def escape_html(text: str) -> str:
    """Escape `text` as element content."""
    return html.escape(text, quote=False)


def _render_nodes(nodes: Sequence[Node]) -> str:
    return join_nodes(nodes, escape_html)
