"""Text in which each protected span is replaced by one marker character."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

# The markers are Unicode noncharacters. One that occurs in the input is masked itself.
NUMBER, TERM, MARK, OPENING_TAG, CLOSING_TAG = MARKERS = "\ufdeb\ufdec\ufded\ufdee\ufdef"
MARKER_PATTERN = re.compile(f"[{MARKERS}]")


class Span(NamedTuple):
    """Text that bypasses the model.

    Attributes:
        marker: Its role. A NUMBER or TERM acts as a word; a MARK (an emoji, a line break tag) does not.
        span_class: What recognized it: one of `spans.SPAN_CLASSES`, "glossary", "quote" or "unknown".
        source: Its text in the input.
        target: Its text in the output, which differs only for a glossary term.
    """

    marker: str
    span_class: str
    source: str
    target: str


class SpanMatch(NamedTuple):
    """The range of a span that is still to be masked. `target` is None if the span is copied."""

    start: int
    end: int
    marker: str
    span_class: str
    target: str | None = None


@dataclass(frozen=True, slots=True)
class MaskedText:
    """`text` has one marker for each of `spans`, in order."""

    text: str
    spans: tuple[Span, ...] = ()

    def mask_matches(self, matches: Iterable[SpanMatch]) -> MaskedText:
        """Mask `matches`, which are ordered and disjoint, and contain none of the existing spans."""
        parts: list[str] = []
        spans: list[Span] = []
        end = span_index = 0
        for match in matches:
            gap, source = self.text[end : match.start], self.text[match.start : match.end]
            next_index = span_index + self._count_markers(gap)
            spans += self.spans[span_index:next_index]
            target = source if match.target is None else match.target
            spans.append(Span(match.marker, match.span_class, source, target))
            parts += [gap, match.marker]
            end, span_index = match.end, next_index
        if not parts:
            return self
        return MaskedText("".join(parts) + self.text[end:], (*spans, *self.spans[span_index:]))

    def split_at(self, offsets: Sequence[int]) -> list[MaskedText]:
        """Return the len(`offsets`) + 1 parts between the ascending `offsets`."""
        if not offsets:
            return [self]
        parts, span_index = [], 0
        for start, end in pairwise([0, *offsets, len(self.text)]):
            text = self.text[start:end]
            next_index = span_index + self._count_markers(text)
            parts.append(MaskedText(text, self.spans[span_index:next_index]))
            span_index = next_index
        return parts

    def expand_source(self) -> str:
        """Return the text as it was before masking."""
        return self.replace_markers(span.source for span in self.spans)

    def expand_target(self) -> str:
        """Return the text with each span as it appears in the output."""
        return self.replace_markers(span.target for span in self.spans)

    def replace_markers(self, replacements: Iterable[str]) -> str:
        """Return the text with each marker replaced by the next of `replacements`."""
        if not self.spans:
            return self.text
        iterator = iter(replacements)
        return MARKER_PATTERN.sub(lambda _: next(iterator), self.text)

    def _count_markers(self, text: str) -> int:
        return len(MARKER_PATTERN.findall(text)) if self.spans else 0


def pair_tags(spans: Sequence[Span]) -> dict[int, int]:
    """Map the index of each properly nested opening or closing tag in `spans` to that of its partner."""
    partners: dict[int, int] = {}
    stack: list[int] = []
    for index, span in enumerate(spans):
        if span.marker == OPENING_TAG:
            stack.append(index)
        elif span.marker == CLOSING_TAG:
            if stack and _get_tag_name(spans[stack[-1]]) == _get_tag_name(span):
                partners[index] = stack.pop()
                partners[partners[index]] = index
            else:
                stack.clear()
    return partners


def _get_tag_name(span: Span) -> str:
    return re.split(r"[\s>\]=]", span.source.lstrip("<[/"), maxsplit=1)[0].lower()
