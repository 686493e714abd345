"""Markdown: CommonMark with GitHub's extensions. Inline content is replaced in place."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise

from treeheap.documents.html import find_html_segments, is_excluded_start_tag
from treeheap.documents.markdown_events import Event, get_link_type, parse_events
from treeheap.documents.segments import (
    Kind,
    LineIndex,
    Node,
    Segment,
    SegmentTranslator,
    parse_tag,
    replace_segments,
    tokenize,
)
from treeheap.documents.templates import TEMPLATE_TAG, parse_template_tag

_INLINE_ELEMENTS = {"Emphasis": "em", "Strong": "strong", "Strikethrough": "s", "Link": "a"}
_INLINE_OBJECTS = ("Code", "InlineMath", "DisplayMath", "Image")
_SOFT_BREAK = "SoftBreak"
_LEAF_KINDS = {"HardBreak": Kind.BREAK, "FootnoteReference": Kind.MARK, "Image": Kind.MARK}

# These parse as text, but are not prose.
_PROTECTED_TEXT = re.compile(
    TEMPLATE_TAG.pattern
    + r"|\b(?:https?://|ftp://|www\.)[^\s<]*[^\s<.,;:!?)\"']"
    + r"|(?<!\w):[a-z0-9_+-]{2,40}:(?!\w)"  # an emoji shortcode
    + r"|\[\^[\w-]+\]|\[-?@[^\[\]]*+\]"  # an undefined footnote, or Pandoc's citation
)
_ATTRIBUTE_LIST = re.compile(r"\{ ?(?:[:.#]|[\w-]+=)[^{}]*+\}")  # `{: .note}` or `{ width=50% }`
_ROLE = re.compile(r"\{[a-z:-]++\}$")  # MyST's `{ref}` before a code span
# Lines of static-site extensions that parse as part of a paragraph.
_DIRECTIVE_LINE = re.compile(
    r":::|!!! |\?\?\?\+? |\[TOC\]$|\[!\w+\]|-+8<-+|\*\[[^\[\]]++\]:"
    rf"|(?:{TEMPLATE_TAG.pattern}|{_ATTRIBUTE_LIST.pattern})$"
)
# A paragraph of JavaScript in MDX.
_MODULE_STATEMENT = re.compile(
    r"""import (?:[\w*{][\w\s*{},]*?\sfrom )?['"]|export (?:const|default|function) """
)
_SPECIAL_CHARACTER = re.compile(
    r"[\\`*\[\]<|~]|(?<![^\W_])_|_(?![^\W_])|&(?=#?\w+;)|\$(?!\d)|\{(?=[#.{%])|!$|(?<= )#(?=#*$)"
)
_BLOCK_MARKER = re.compile(r"[#>+=:-]|[0-9]{1,9}(?=[.)](?: |$))")


def translate_markdown(text: str, translate_all: SegmentTranslator) -> str:
    """Return the translation of a Markdown document."""
    # The parser does not end all blocks at a lone CR. Replacing it leaves the offsets unchanged.
    segments = list(_find_segments(re.sub(r"\r(?!\n)", "\n", text)))
    return replace_segments(text, segments, translate_all(segments))


def _is_inline(event: Event) -> bool:
    leaves = ("Text", "InlineHtml", "FootnoteReference", "HardBreak", _SOFT_BREAK, *_INLINE_OBJECTS)
    return event.name in _INLINE_ELEMENTS or event.name in leaves


def _find_segments(text: str) -> Iterator[Segment]:
    line_index = LineIndex(text)
    quote_depth = 0
    for is_inline, group in groupby(parse_events(text), _is_inline):
        if is_inline:
            yield from _build_inline_segments(text, list(group), line_index)
            continue
        for event in group:
            if event.name == "BlockQuote":
                quote_depth += 1 if event.phase == "Start" else -1
            elif event.name == "HtmlBlock" and not quote_depth:  # in a quote, each line has a `>` prefix
                yield from find_html_segments(text, event.start, event.end, line_index)


def _find_node_starts(text: str, events: list[Event]) -> list[int]:
    """Return where the node of each event starts, and where the last one ends.

    The parser's ranges omit backslashes and line prefixes. The former join the text that follows them,
    and the latter the line break that precedes them.
    """
    starts = []
    position = 0
    for index, event in enumerate(events):
        start = event.start
        if event.phase == "End":
            start = position
            while events[index - 1].name.endswith("Break") and text[start] in "> \t":
                start += 1
        elif event.name == "Text" and start > position and text[start - 1] == "\\":
            start -= 1
        elif event.name.endswith("Break") and index:
            start = position
        starts.append(start)
        position = event.end
        if event.phase == "Start":
            position = event.start + 1
    return [*starts, position]


def _build_inline_segments(text: str, events: list[Event], line_index: LineIndex) -> Iterator[Segment]:
    starts = _find_node_starts(text, events)
    if _MODULE_STATEMENT.match(text, starts[0], starts[-1]):
        return
    nodes: list[Node] = []
    links: list[Event] = []
    for event, (start, end) in zip(events, pairwise(starts), strict=True):
        raw = text[start:end]
        if event.name == "Link" and event.phase == "Start":
            links.append(event)
        elif event.name == "Link":
            link = links.pop()
            if get_link_type(link.content) in ("Shortcut", "Collapsed"):  # its text was also its label
                raw = f"][{_get_link_label(text, link)}]"
        nodes.append(_convert_event(event, raw))
    for first, last in _split_at_directives(nodes):
        line_number = line_index.get_line_number(starts[first])
        segment_nodes = _attach_attributes(_protect_text(_merge_excluded_elements(nodes[first:last])))
        yield Segment(segment_nodes, starts[first], starts[last], line_number, _render_nodes)


def _get_link_label(text: str, link: Event) -> str:
    """Return the label of a shortcut or collapsed link. The parser's has masked template tags."""
    raw = text[link.start : link.end].removesuffix("[]")[1:-1]
    return raw if TEMPLATE_TAG.search(raw) else str(link.content["id"])


def _convert_event(event: Event, raw: str) -> Node:
    if event.phase:
        return Node(
            Kind.OPEN if event.phase == "Start" else Kind.CLOSE, raw, name=_INLINE_ELEMENTS[event.name]
        )
    if event.name == "Text":
        return Node(Kind.TEXT, raw, event.content)
    if event.name == _SOFT_BREAK:
        return Node(Kind.TEXT, raw, " ", _SOFT_BREAK)
    if event.name == "InlineHtml":
        return parse_tag(raw)
    return Node(_LEAF_KINDS.get(event.name, Kind.OBJECT), raw)


def _split_at_directives(nodes: list[Node]) -> Iterator[tuple[int, int]]:
    """Yield the ranges of `nodes` between directive lines, such as `:::note`."""
    breaks = [-1, *(index for index, node in enumerate(nodes) if node.name == _SOFT_BREAK), len(nodes)]

    def is_directive(line: tuple[int, int]) -> bool:
        return bool(_DIRECTIVE_LINE.match("".join(node.raw for node in nodes[line[0] + 1 : line[1]])))

    for is_skipped, group in groupby(pairwise(breaks), is_directive):
        lines = list(group)
        if not is_skipped:
            yield lines[0][0] + 1, lines[-1][1]


def _merge_excluded_elements(nodes: list[Node]) -> list[Node]:
    """Replace each HTML element that is not translated, such as `<kbd>Ctrl</kbd>`, with one object."""
    merged: list[Node] = []
    open_indices: list[int] = []  # of the excluded element, and of those with the same name inside it
    for node in nodes:
        merged.append(node)
        if not open_indices:
            if node.kind is Kind.OPEN and node.raw.startswith("<") and is_excluded_start_tag(node.raw):
                open_indices.append(len(merged) - 1)
        elif node.name == merged[open_indices[0]].name and node.kind is Kind.OPEN:
            open_indices.append(len(merged) - 1)
        elif node.name == merged[open_indices[0]].name:
            index = open_indices.pop()
            if not open_indices:
                merged[index:] = [Node(Kind.OBJECT, "".join(part.raw for part in merged[index:]))]
    return merged


def _attach_attributes(nodes: list[Node]) -> list[Node]:
    """Join an attribute list to the markup before it, and a role to the code after it."""
    result: list[Node] = []
    for node in nodes:
        previous = result[-1] if result else Node(Kind.TEXT, "")
        if _is_verbatim(node) and previous.kind in (Kind.CLOSE, Kind.OBJECT, Kind.MARK):
            if match := _ATTRIBUTE_LIST.match(node.raw):
                result[-1] = replace(previous, raw=previous.raw + match[0])
                node = Node(Kind.TEXT, node.raw[match.end() :], node.raw[match.end() :])
        elif _is_verbatim(previous) and node.raw.startswith("`") and (match := _ROLE.search(previous.raw)):
            result[-1] = Node(Kind.TEXT, previous.raw[: match.start()], previous.raw[: match.start()])
            node = replace(node, raw=match[0] + node.raw)
        result.append(node)
    return result


def _is_verbatim(node: Node) -> bool:
    return node.kind is Kind.TEXT and node.raw == node.text


def _protect_text(nodes: list[Node]) -> list[Node]:
    result: list[Node] = []
    for is_verbatim, group in groupby(nodes, _is_verbatim):
        if is_verbatim:  # the parser splits text at each character that could have been markup
            result += tokenize("".join(node.raw for node in group), _PROTECTED_TEXT, parse_template_tag)
        else:
            result += group
    return result


def _render_nodes(nodes: Sequence[Node]) -> str:
    parts: list[str] = []
    is_line_start = True
    for node in nodes:
        parts.append(_escape_text(node.text, is_line_start) if node.kind is Kind.TRANSLATION else node.raw)
        is_line_start = node.kind is Kind.BREAK or node.name == _SOFT_BREAK
    _repair_emphasis(nodes, parts)
    return "".join(parts)


def _escape_text(text: str, is_line_start: bool) -> str:
    text = _SPECIAL_CHARACTER.sub(r"\\\g<0>", text)
    if is_line_start and (match := _BLOCK_MARKER.match(text)):
        index = match.end() if match[0].isdigit() else 0
        return f"{text[:index]}\\{text[index:]}"
    return text


def _repair_emphasis(nodes: Sequence[Node], parts: list[str]) -> None:
    """Use HTML tags in `parts` for emphasis whose new neighbors would make its delimiters literal text."""
    stack = []
    for index, node in enumerate(nodes):
        if node.kind is Kind.OPEN and node.raw.startswith(("*", "_", "~")):
            stack.append(index)
        elif node.kind is Kind.CLOSE and node.raw.startswith(("*", "_", "~")) and stack:
            open_index = stack.pop()
            before = parts[open_index - 1][-1:] if open_index else ""
            after = parts[index + 1][:1] if index + 1 < len(parts) else ""
            delimiter = node.raw[0]
            is_open_valid = _is_flanking(delimiter, before, parts[open_index + 1][:1])
            if not is_open_valid or not _is_flanking(delimiter, after, parts[index - 1][-1:]):
                parts[open_index], parts[index] = f"<{node.name}>", f"</{node.name}>"


def _is_flanking(delimiter: str, outer_character: str, inner_character: str) -> bool:
    return not outer_character.isalnum() or (delimiter != "_" and inner_character.isalnum())
