"""Translates segments, presenting their inline markup to the translator as numbered tags.

`A <a href="x">red <b>dog</b></a> saw <code>y</code>.` is sent as `A <g1>red <g2>dog</g2></g1> saw <x3/>.`
The tags may come back in another order. If one is lost, repeated or nested differently, the text between
the tags is translated in fragments instead, so the document's markup is always complete.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from treeheap.documents.segments import Kind, Node, Segment

type TranslateFunction = Callable[[list[str], list[int]], Sequence[str]]

_TAG = re.compile(r"(</?g[0-9]+>|<x[0-9]+/>|<w?br [0-9]+/>)")
_ATTACHED_TAG = re.compile(rf"(?<=\S){_TAG.pattern}")
_DETACHED_TAG = re.compile(r" (<g[0-9]+>|<wbr [0-9]+/>(?=[ .,;:!?]|$))")
_TAG_TEMPLATES = {Kind.OBJECT: "<x{}/>", Kind.BREAK: "<br {}/>"}
_WHITESPACE = re.compile(r"[ \t-\r\x1c-\x1f\x85\u2028\u2029]+")  # a no-break space is text
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0e-\x1b\x7f]")
_LETTER = re.compile(r"[^\W\d_]")
_SPACE_AFTER_OPENING_TAGS = re.compile(r"((?:<g[0-9]+>)++) ?")
_SPACE_BEFORE_CLOSING_TAGS = re.compile(r" ((?:</g[0-9]+>)++)")


@dataclass
class _Unit:
    """The range `nodes[start:end]` of a segment that is translated as one text."""

    start: int
    end: int
    line_number: int
    source: str = ""
    markup: dict[str, Node] = field(default_factory=dict)  # by tag


def translate_segments(
    segments: Sequence[Segment], translate: TranslateFunction
) -> list[Sequence[Node] | None]:
    """Translate `segments` in one batch, as `SegmentTranslator` specifies."""
    units = [_build_units(segment) for segment in segments]
    translations = _translate_unique([unit for group in units for unit in group], translate)
    fallback_units = []
    for segment, group in zip(segments, units, strict=True):
        valid_units = []
        for unit in group:
            if not translations[unit.source] or _has_valid_tags(unit, translations[unit.source]):
                valid_units.append(unit)
            else:
                fragments = list(_split_at_markup(segment, unit))
                valid_units += fragments
                fallback_units += [fragment for fragment in fragments if fragment.source not in translations]
        group[:] = valid_units
    translations |= _translate_unique(fallback_units, translate)
    return [
        _rebuild_nodes(segment, group, translations) for segment, group in zip(segments, units, strict=True)
    ]


def _translate_unique(units: Sequence[_Unit], translate: TranslateFunction) -> dict[str, str]:
    line_numbers: dict[str, int] = {}
    for unit in units:
        line_numbers.setdefault(unit.source, unit.line_number)
    if not line_numbers:
        return {}
    outputs = translate(list(line_numbers), list(line_numbers.values()))
    return {
        source: output if output == source else collapse_whitespace(_CONTROL_CHARACTERS.sub("", output))
        for source, output in zip(line_numbers, outputs, strict=True)
    }


def collapse_whitespace(text: str) -> str:
    """Return `text` on one line, with single spaces."""
    return _WHITESPACE.sub(" ", text).strip()


def _has_letters(node: Node) -> bool:
    return node.kind is Kind.TEXT and _LETTER.search(node.text) is not None


def _match_elements(nodes: Sequence[Node]) -> dict[int, int]:
    """Map the index of each properly nested OPEN node to that of its CLOSE node."""
    closing_indices = {}
    stack: list[int] = []
    depths_by_name: dict[str, list[int]] = {}
    for index, node in enumerate(nodes):
        if node.kind is Kind.OPEN:
            depths_by_name.setdefault(node.name, []).append(len(stack))
            stack.append(index)
        elif node.kind is Kind.CLOSE and depths_by_name.get(node.name):
            depth = depths_by_name[node.name][-1]
            closing_indices[stack[depth]] = index
            while len(stack) > depth:
                depths_by_name[nodes[stack.pop()].name].pop()
    return closing_indices


def _build_units(segment: Segment) -> list[_Unit]:
    """Split off the markup that the translator need not see: enclosing elements, and links in a menu."""
    nodes = segment.nodes
    closing_indices = _match_elements(nodes)
    letter_counts = [0]
    for node in nodes:
        letter_counts.append(letter_counts[-1] + _has_letters(node))
    units = []
    pending_ranges = [(0, len(nodes))]
    while pending_ranges:
        start, end = pending_ranges.pop()
        children = []  # the range of each top-level node or element
        while start < end:
            children.append((start, closing_indices.get(start, start) + 1))
            start = children[-1][1]
        text_ranges = [(start, end) for start, end in children if letter_counts[end] > letter_counts[start]]
        elements = [(start, end) for start, end in text_ranges if nodes[start].kind is Kind.OPEN]
        is_single_or_menu = len(elements) <= 1 or all(nodes[start].name == "a" for start, _ in elements)
        if elements == text_ranges and is_single_or_menu:
            pending_ranges += [(start + 1, end - 1) for start, end in reversed(elements)]
            continue
        visible = [child for child in children if _is_visible(nodes, *child)]
        units.append(_encode_unit(segment, visible[0][0], visible[-1][1], closing_indices))
    return units


def _is_visible(nodes: Sequence[Node], start: int, end: int) -> bool:
    return any(node.kind is Kind.OBJECT or node.text.strip() for node in nodes[start:end])


def _encode_unit(segment: Segment, start: int, end: int, closing_indices: dict[int, int]) -> _Unit:
    unit = _Unit(start, end, segment.line_number)
    closing_tags: dict[int, str] = {}
    parts = []
    tag_count = 0
    for index in range(start, end):
        node = segment.nodes[index]
        if node.kind is Kind.TEXT and not _TAG.search(node.text):
            parts.append(node.text)
            continue
        if node.kind is Kind.TEXT:  # text that looks like one of the tags is kept as an object
            node = Node(Kind.OBJECT, node.raw)
        if index in closing_tags:
            tag = closing_tags[index]
        else:
            tag_count += 1
            tag = _TAG_TEMPLATES.get(node.kind, "<wbr {}/>").format(tag_count)
            if index in closing_indices:
                tag = f"<g{tag_count}>"
                closing_tags[closing_indices[index]] = f"</g{tag_count}>"
        unit.markup[tag] = node
        parts.append(f" {tag} " if node.kind is Kind.BREAK else tag)
    unit.source = collapse_whitespace("".join(parts))
    return unit


def _split_at_markup(segment: Segment, unit: _Unit) -> Iterator[_Unit]:
    def is_plain_text(index: int) -> bool:
        return segment.nodes[index].kind is Kind.TEXT and not _TAG.search(segment.nodes[index].text)

    for is_text, group in groupby(range(unit.start, unit.end), is_plain_text):
        indices = list(group)
        if is_text and any(_has_letters(segment.nodes[index]) for index in indices):
            yield _encode_unit(segment, indices[0], indices[-1] + 1, {})


def _has_valid_tags(unit: _Unit, translation: str) -> bool:
    if not unit.markup:
        return True
    tags = _TAG.findall(translation)
    if sorted(tags) != sorted(unit.markup):
        return False
    if _describe_nesting(translation) != _describe_nesting(unit.source):
        return False
    return _list_ordered_markup(unit, tags) == _list_ordered_markup(unit, list(unit.markup))


def _describe_nesting(text: str) -> dict[str, str | bool] | None:
    """Return the parent of each element and whether it has content, or None if the nesting is invalid."""
    description: dict[str, str | bool] = {}
    stack = [""]
    previous = ""
    for part in filter(str.strip, _TAG.split(text)):
        if part.startswith("</g") and _TAG.fullmatch(part):
            if stack.pop() != part.replace("/", ""):
                return None
            description[part] = previous != part.replace("/", "")
        elif part.startswith("<g") and _TAG.fullmatch(part):
            description[part] = stack[-1]
            stack.append(part)
        previous = part
    return description


def _list_ordered_markup(unit: _Unit, tags: list[str]) -> list[str]:
    """Return the markup whose order matters: positional placeholders, and tags without a partner."""
    return [
        unit.markup[tag].raw
        for tag in tags
        if unit.markup[tag].is_ordered or (tag.startswith("<wbr") and unit.markup[tag].kind is not Kind.MARK)
    ]


def _rebuild_nodes(
    segment: Segment, units: list[_Unit], translations: dict[str, str]
) -> Sequence[Node] | None:
    if not all(translations[unit.source] for unit in units):
        return None
    changed_units = [unit for unit in units if translations[unit.source] != unit.source]
    if not changed_units:
        return segment.nodes
    nodes: list[Node] = []
    position = 0
    for unit in changed_units:
        nodes += segment.nodes[position : unit.start]
        first, last = segment.nodes[unit.start], segment.nodes[unit.end - 1]
        leading = first.text.removesuffix(first.text.lstrip())
        trailing = last.text.removeprefix(last.text.rstrip())
        nodes.append(Node(Kind.TEXT, leading, leading))
        nodes += _decode_translation(unit, translations[unit.source])
        nodes.append(Node(Kind.TEXT, trailing, trailing))
        position = unit.end
    return [node for node in (*nodes, *segment.nodes[position:]) if node.raw or node.text]


def _decode_translation(unit: _Unit, translation: str) -> list[Node]:
    # Markdown emphasis must not start or end with a space, so such a space moves out of the element.
    translation = _SPACE_AFTER_OPENING_TAGS.sub(
        lambda match: match[0][len(match[1]) :] + match[1], translation
    )
    translation = _SPACE_BEFORE_CLOSING_TAGS.sub(r"\1 ", translation)
    translation = re.sub(r" ?(<br [0-9]+/>) ?", r"\1", collapse_whitespace(translation))
    parts = filter(None, _TAG.split(_attach_suffixes(unit, translation)))
    return [unit.markup.get(part) or Node(Kind.TRANSLATION, "", part) for part in parts]


def _attach_suffixes(unit: _Unit, translation: str) -> str:
    """Remove the space before a footnote mark or a superscript that follows a word directly in the source."""
    suffix_tags = {
        tag
        for tag in _ATTACHED_TAG.findall(unit.source)
        if tag in unit.markup
        and (unit.markup[tag].kind is Kind.MARK or unit.markup[tag].name in ("sup", "sub"))
    }
    return _DETACHED_TAG.sub(lambda match: match[1] if match[1] in suffix_tags else match[0], translation)
