"""SubRip (SRT) and WebVTT subtitles. Cue text is replaced in place.

Subtitle libraries convert to a common model, which loses cue identifiers, settings, notes and styling.
"""

import html
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from treeheap.documents.cues import CueText, translate_cues
from treeheap.documents.html import escape_html
from treeheap.documents.segments import (
    LINE_ENDING,
    Kind,
    Node,
    Segment,
    SegmentTranslator,
    detect_newline,
    parse_tag,
    replace_segments,
    tokenize,
    wrap_nodes,
)
from treeheap.errors import InputError

_LINE = re.compile(rf"([^\r\n]*)(?:{LINE_ENDING.pattern}|$)")
# Word processors and input methods add spaces, and replace the punctuation and the arrow.
_TIMESTAMP = r"[0-9]{1,9}(?:[:：] ?[0-9]{1,9}){1,2}(?:[.,:，] ?[0-9]{1,9})?"
_ARROW = r"[-–—]{1,3} ?(?:>|&gt;)|→"
_TIMING = re.compile(rf"[\s\ufeff]*({_TIMESTAMP})\s*(?:{_ARROW})\s*({_TIMESTAMP})?")
# Two timestamps in a line that is not a valid timing. Translating it would destroy the cue.
_MALFORMED_TIMING = re.compile(r"[\W0-9]*?:-?[0-9]{1,2}[.,]-?[0-9]{3}\W++[0-9]++:")
_TAG = r"</?[A-Za-z][^<>]*+>|<[0-9][0-9:.]*+>|\{(?:\\|[A-Za-z]:)[^{}]*+\}|\\N"
_MARKUP = re.compile(_TAG)
# Editors close a style at the end of each line, and open it again on the next.
_REOPENED_STYLE = re.compile(r"(<([a-z]++)[^<>]*+>)([^<>]*+)</\2>( *+[\r\n]++)\1")
# Automatic captions time each word, as in `<00:00:01.200><c> dog</c>`, which a translation cannot match.
_TIMED_WORD = re.compile(r"<[0-9][0-9:.]*+><c>([^<>]*+)</c>")
# A dash, a name in capitals or a voice tag starts the words of another speaker.
_SPEAKER_PREFIX = re.compile(
    rf"\s*+(?:{_TAG})*+(?:[-–—](?![0-9-])|>>|&gt;&gt;|(?=[A-Z][A-Z .'0-9]{{1,30}}:(?: |$)))\s*|\s*+(?=<v[ .])"
)
_SOUND_DESCRIPTION = re.compile(r"\[[^\[\]]*+\]|\([^()a-z]*+\)")  # `[door slams]` or `(SIGHS)`


@dataclass(frozen=True, slots=True)
class _Line:
    text: str
    start: int
    number: int


def translate_subtitles(text: str, translate_all: SegmentTranslator, name: str, is_webvtt: bool) -> str:
    """Return the translation of a subtitle file.

    Raises:
        InputError: The file has text but no timings, or a timing line is malformed.
    """
    lines = [_Line(match[1], match.start(), number) for number, match in enumerate(_LINE.finditer(text), 1)]
    has_signature = is_webvtt and text.lstrip().startswith("WEBVTT")
    if text.strip() and not has_signature and not any(_TIMING.match(line.text) for line in lines):
        raise InputError(f"{name} has no timing line such as 00:00:01,000 --> 00:00:02,000; check `format`")
    for line in lines:
        if _MALFORMED_TIMING.match(line.text) and not _TIMING.match(line.text):
            raise InputError(
                f"{name}, line {line.number}: malformed timing; write it as 00:00:01,000 --> 00:00:02,000"
            )
    newline = detect_newline(text)
    cues = [
        CueText(
            _build_segment(text, group, newline, is_webvtt),
            start_seconds=_parse_timestamp(timing[1]),
            end_seconds=_parse_timestamp(timing[2] or timing[1]),
            starts_turn=bool(_SPEAKER_PREFIX.match(group[0].text)),
        )
        for timing, group in _group_lines(lines, is_webvtt)
    ]
    return replace_segments(text, [cue.segment for cue in cues], translate_cues(cues, translate_all))


def _parse_timestamp(timestamp: str) -> float:
    """Return the seconds in `[hours:]minutes:seconds[.fraction]`."""
    clock, _, fraction = re.sub("[,，]", ".", timestamp.replace(" ", "")).partition(".")
    fields = reversed(re.split("[:：]", clock)[:3])
    return sum(int(field) * 60.0**index for index, field in enumerate(fields)) + float(f"0.{fraction}")


def _group_lines(lines: list[_Line], is_webvtt: bool) -> Iterator[tuple[re.Match[str], list[_Line]]]:
    """Yield the timing and the text lines of each speaker in each cue."""
    group: list[_Line] = []
    timing = None  # None outside a cue
    for line, next_line in zip(lines, [*lines[1:], lines[-1]], strict=True):
        new_timing = _TIMING.match(line.text)
        is_counter = not is_webvtt and line.text.strip().isdigit() and _TIMING.match(next_line.text)
        is_text = timing and line.text.strip() and not new_timing and not is_counter
        if timing and group and (not is_text or _is_separate(group[-1].text, line.text)):
            yield timing, group
            group = []
        if is_text:
            group.append(line)
        # SRT has only cues, so text after a stray blank line belongs to the previous one.
        is_blank = not line.text or (not line.text.strip() and not _TIMING.match(lines[line.number - 2].text))
        timing = new_timing or (None if is_webvtt and is_blank else timing)
    if timing and group:
        yield timing, group


def _is_separate(previous_line: str, line: str) -> bool:
    """Return whether `line` is another speaker's, or either line only describes a sound."""
    has_sound = any(_SOUND_DESCRIPTION.fullmatch(text.strip()) for text in (previous_line, line))
    return has_sound or bool(_SPEAKER_PREFIX.match(line))


def _build_segment(text: str, lines: list[_Line], newline: str, is_webvtt: bool) -> Segment:
    start, end = lines[0].start, lines[-1].start + len(lines[-1].text)
    prefix = _SPEAKER_PREFIX.match(lines[0].text)
    prefix_text = prefix[0] if prefix else ""
    nodes = [
        node if node.kind is not Kind.TEXT else Node(Kind.MARK, node.raw)
        for node in _tokenize(prefix_text, False)
    ]
    raw = _TIMED_WORD.sub(r"\1", text[start + len(prefix_text) : end])
    nodes += _tokenize(_REOPENED_STYLE.sub(r"\1\3\4", raw), is_webvtt)
    render = partial(_render_nodes, line_count=len(lines), newline=newline, is_webvtt=is_webvtt)
    return Segment(nodes, start, end, lines[0].number, render)


def _tokenize(raw: str, is_webvtt: bool) -> list[Node]:
    return tokenize(raw, _MARKUP, _parse_markup, html.unescape if is_webvtt else str)


def _parse_markup(raw: str) -> Node:
    return Node(Kind.BREAK, raw) if raw == r"\N" else parse_tag(raw)


def _render_nodes(nodes: Sequence[Node], line_count: int, newline: str, is_webvtt: bool) -> str:
    remaining_count = line_count - sum(node.raw.count(newline) for node in nodes)
    return wrap_nodes(nodes, remaining_count, newline, escape_html if is_webvtt else _escape_srt)


def _escape_srt(text: str) -> str:
    """SRT has no escapes, so text that would be read as a tag or a timing gets look-alike characters."""
    text = re.sub(r"<(?=[/A-Za-z])", "‹", text).replace("{\\", "{＼")
    return re.sub(r"(?<!-)-++>", "→", text)
