"""Parses Markdown into events with character offsets, including the syntax that site generators add."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from treeheap.documents.templates import TEMPLATE_TAG, find_front_matter_end, mask_template_tags

# The metadata block extensions stay off: they also match the text between two thematic breaks.
_EXTENSIONS = (
    "TABLES",
    "FOOTNOTES",
    "STRIKETHROUGH",
    "TASKLISTS",
    "HEADING_ATTRIBUTES",
    "MATH",
    "GFM",
    "WIKILINKS",
    "DEFINITION_LIST",
)
_OPAQUE_ELEMENTS = ("Image", "CodeBlock", "HtmlBlock")
_OPAQUE_LINK_TYPES = ("Autolink", "Email", "WikiLink")
# The first line of an MkDocs admonition or tab, whose body is indented by four spaces but is not code.
_INDENTED_BLOCK_START = re.compile(r"""^( *+)(?:!!!|\?\?\?\+?|===(?= +")) [^\r\n]+""", re.MULTILINE)
# The parser starts a definition at a leading colon, even in `:::note` and `:tada:`. `:-|` is table syntax.
_LEADING_COLON = re.compile(r"^([ \t>]*+):(?![ \t]|-+:? *\|)", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Event:
    """A parser event, with character offsets. An opaque element is a single event."""

    name: str  # "Text", "Link", …
    phase: str  # "Start", "End", or "" for a leaf
    content: Any  # the parser's payload
    start: int
    end: int


def parse_events(source: str) -> Iterator[Event]:
    """Yield the events of the document `source`. A template tag is part of a "Text" event."""
    import pyromark

    text = _mask_extensions(source)
    options = pyromark.Options(sum(pyromark.Options[f"ENABLE_{name}"] for name in _EXTENSIONS))
    raw_events: list[Any] = list(pyromark.events_with_range(text, options=options))
    offsets = _map_byte_offsets(
        text, {offset for _, span in raw_events for offset in (span["start"], span["end"])}
    )
    opaque_depth = 0
    for raw_event, span in raw_events:
        name, content = _unpack_variant(raw_event)
        phase = ""
        if name in ("Start", "End"):
            phase = name
            name, content = _unpack_variant(content)
        if opaque_depth:
            opaque_depth += {"Start": 1, "End": -1}.get(phase, 0)
            continue
        is_opaque_link = name == "Link" and phase == "Start" and get_link_type(content) in _OPAQUE_LINK_TYPES
        if is_opaque_link or (phase == "Start" and name in _OPAQUE_ELEMENTS):
            name, phase, opaque_depth = "Code" if is_opaque_link else name, "", 1
        start, end = offsets[span["start"]], offsets[span["end"]]
        if name in ("Link", "Image") and text[end - 1 : end + 2] == "][]":
            end += 2  # the range of a collapsed reference omits its empty label
        if name == "Text" and content == text[start:end]:
            content = source[start:end]
        yield Event(name, phase, content, start, end)


def _mask_extensions(text: str) -> str:
    """Replace the syntax that the parser would misread, without changing any offset."""
    front_matter_end = find_front_matter_end(text)
    text = "\n" * front_matter_end + mask_template_tags(text[front_matter_end:], TEMPLATE_TAG)
    text = _LEADING_COLON.sub(r"\1;", text)
    # A list item with an empty heading has the same indentation, and no text.
    return _INDENTED_BLOCK_START.sub(lambda match: f"{match[1]}-   #".ljust(len(match[0])), text)


def _unpack_variant(value: Any) -> tuple[str, Any]:
    """Split the parser's encoding of an enum variant, "Name" or {"Name": payload}."""
    return (value, None) if isinstance(value, str) else next(iter(value.items()))


def get_link_type(content: Any) -> str:
    """Return the type, such as "Inline" or "Shortcut", in the `content` of a link's start event."""
    return _unpack_variant(content["link_type"])[0]


def _map_byte_offsets(text: str, byte_offsets: set[int]) -> dict[int, int]:
    encoded = text.encode()
    offsets = {0: 0}
    for previous, current in pairwise(sorted(byte_offsets | {0})):
        offsets[current] = offsets[previous] + len(encoded[previous:current].decode())
    return offsets
