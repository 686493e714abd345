"""The representation that all formats share: a segment is a sequence of text and inline markup."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto

LINE_ENDING = re.compile(r"\r{0,2}\n|\r")  # CR CR LF is CRLF that was written in text mode on Windows


class Kind(Enum):
    """The kind of an inline node."""

    TEXT = auto()
    TRANSLATION = auto()  # new text, which the format must escape
    OPEN = auto()  # starts emphasis, a link or the like
    CLOSE = auto()
    OBJECT = auto()  # stands for a word: code, a placeholder
    MARK = auto()  # is not part of the sentence: an image, a comment, a timestamp
    BREAK = auto()  # a forced line break


@dataclass(frozen=True, slots=True)
class Node:
    """A run of text, or one item of inline markup."""

    kind: Kind
    raw: str  # as written in the document
    text: str = ""  # the unescaped text of a TEXT or TRANSLATION node
    name: str = ""  # equal in the OPEN and CLOSE nodes of one element; "a" for a link
    is_ordered: bool = False  # a positional placeholder, which must keep its order among the others


@dataclass(frozen=True, slots=True)
class Segment:
    """The nodes of one paragraph, cell, cue or message, which occupy `text[start:end]` of their document."""

    nodes: Sequence[Node]
    start: int
    end: int
    line_number: int
    render: Callable[[Sequence[Node]], str]  # serializes translated nodes


# Returns the new nodes of each segment: `segment.nodes` itself if unchanged, None if translation failed.
type SegmentTranslator = Callable[[Sequence[Segment]], list[Sequence[Node] | None]]


class LineIndex:
    """Converts between offsets into a text and 1-based line numbers."""

    def __init__(self, text: str) -> None:
        self._starts = [0, *(match.end() for match in re.finditer("\n", text))]

    def get_line_number(self, offset: int) -> int:
        """Return the number of the line that contains `offset`."""
        return bisect_right(self._starts, offset)

    def get_offset(self, line_number: int, column: int) -> int:
        """Return the offset of the 0-based `column` in a line."""
        return self._starts[line_number - 1] + column


def join_nodes(nodes: Iterable[Node], escape: Callable[[str], str]) -> str:
    """Serialize `nodes`, passing translated text through `escape`."""
    return "".join(escape(node.text) if node.kind is Kind.TRANSLATION else node.raw for node in nodes)


def tokenize(
    raw: str,
    markup_pattern: re.Pattern[str],
    parse_markup: Callable[[str], Node],
    unescape: Callable[[str], str] = str,
) -> list[Node]:
    """Split `raw` into a node for each match of `markup_pattern`, and TEXT nodes between them."""
    nodes = []
    position = 0
    for match in markup_pattern.finditer(raw):
        if text := raw[position : match.start()]:
            nodes.append(Node(Kind.TEXT, text, unescape(text)))
        nodes.append(parse_markup(match[0]))
        position = match.end()
    if text := raw[position:]:
        nodes.append(Node(Kind.TEXT, text, unescape(text)))
    return nodes


def parse_tag(raw: str) -> Node:
    """Return the node for an HTML-like tag such as `<i>`, `</font>` or `<br/>`."""
    match = re.match(r"<(/?)([A-Za-z][A-Za-z0-9:_-]*)", raw)
    if not match:
        return Node(Kind.MARK, raw)
    name = match[2].lower()
    if name == "br":
        return Node(Kind.BREAK, raw)
    if name == "img":
        return Node(Kind.MARK, raw)
    if raw.endswith("/>") or name == "input":
        return Node(Kind.OBJECT, raw)
    return Node(Kind.CLOSE if match[1] else Kind.OPEN, raw, name=name)


def replace_segments(
    text: str, segments: Sequence[Segment], translations: Sequence[Sequence[Node] | None]
) -> str:
    """Return `text` with each of its `segments` replaced, unless its translation failed or is equal."""
    parts = []
    position = 0
    for segment, nodes in zip(segments, translations, strict=True):
        if nodes is not None and nodes is not segment.nodes:
            parts += [text[position : segment.start], segment.render(nodes)]
            position = segment.end
    return "".join(parts) + text[position:]


def detect_newline(text: str) -> str:
    """Return the first line ending in `text`, or LF."""
    match = LINE_ENDING.search(text)
    return match[0] if match else "\n"


def wrap_nodes(nodes: Sequence[Node], line_count: int, newline: str, escape: Callable[[str], str]) -> str:
    """Serialize `nodes` into at most `line_count` lines of similar length, breaking at translated spaces."""
    length = sum(len(node.text) for node in nodes)
    parts: list[str] = []
    spaces: list[tuple[int, int]] = []  # the index into `parts`, and the visible offset
    offset = 0
    for node in nodes:
        if node.kind is not Kind.TRANSLATION:
            parts.append(node.raw)
            offset += len(node.text)
            continue
        for word in re.split("( )", node.text):
            if word == " " and 0 < offset < length - 1:
                spaces.append((len(parts), offset))
            parts.append(escape(word))
            offset += len(word)
    for line_index in range(1, line_count if spaces else 0):
        ideal_offset = length * line_index / line_count
        index = bisect_right(spaces, ideal_offset, key=lambda space: space[1])
        _, part_index = min(
            (abs(offset - ideal_offset), part) for part, offset in spaces[max(index - 1, 0) : index + 1]
        )
        parts[part_index] = newline
    return "".join(parts)
