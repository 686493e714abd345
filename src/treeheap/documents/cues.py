"""Translates a sentence that spans several subtitle cues as a whole, and divides the result among them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

from treeheap.documents.segments import Kind, Node, Segment, SegmentTranslator
from treeheap.documents.translation import collapse_whitespace

MAX_CUES_PER_SENTENCE = 4
MAX_GAP_SECONDS = 1.5  # between two cues of one sentence
_SENTENCE_END = re.compile(r"[.!?…。！？؟।][\"'”’»」)]*$")
_CLAUSE_PUNCTUATION = ",;:，、；：،"
_UNSPACED_LETTER = "[\u3040-\u30ff\u3400-\u9fff]"  # Chinese and Japanese
_BOUNDARY = re.compile(f" |(?<={_UNSPACED_LETTER}|[，、。！？；：])(?={_UNSPACED_LETTER})")
_CLAUSE_BONUS = 0.2  # the fraction of the sentence by which a boundary may move to reach punctuation


@dataclass(frozen=True, slots=True)
class CueText:
    """The words of one speaker in one cue."""

    segment: Segment
    start_seconds: float
    end_seconds: float
    starts_turn: bool  # it has a speaker's dash, name or voice tag

    @property
    def text_range(self) -> slice:
        """The nodes from the first one with text to the last."""
        indices = [index for index, node in enumerate(self.segment.nodes) if node.text.strip()]
        return slice(indices[0], indices[-1] + 1) if indices else slice(0, 0)

    @property
    def plain_text(self) -> str:
        """The text on one line, or "" if markup interrupts it."""
        nodes = self.segment.nodes[self.text_range]
        if any(node.kind is not Kind.TEXT for node in nodes):
            return ""
        return collapse_whitespace("".join(node.text for node in nodes))


def translate_cues(cues: Sequence[CueText], translate_all: SegmentTranslator) -> list[Sequence[Node] | None]:
    """Return the new nodes of each cue's segment, as `SegmentTranslator` specifies."""
    groups = list(_group_sentences(cues))
    segments = [group[0].segment if len(group) == 1 else _join_segments(group) for group in groups]
    results: list[Sequence[Node] | None] = []
    for group, segment, nodes in zip(groups, segments, translate_all(segments), strict=True):
        if len(group) == 1 or nodes is None:
            results += [nodes] * len(group)
        elif nodes is segment.nodes:
            results += [cue.segment.nodes for cue in group]
        else:
            parts = _split_translation(
                "".join(node.text for node in nodes), [cue.plain_text for cue in group]
            )
            results += map(_replace_text, group, parts, strict=True)
    return results


def _group_sentences(cues: Sequence[CueText]) -> Iterator[Sequence[CueText]]:
    """Group consecutive cues that end in a full sentence. Unpunctuated captions and lyrics stay separate."""
    start = 0
    for end in range(1, len(cues) + 1):
        if end < len(cues) and _is_continuation(cues[end - 1], cues[end]):
            continue
        group = cues[start:end]
        if len(group) <= MAX_CUES_PER_SENTENCE and _SENTENCE_END.search(group[-1].plain_text[-10:]):
            yield group
        else:
            yield from ([cue] for cue in group)
        start = end


def _is_continuation(previous: CueText, cue: CueText) -> bool:
    if cue.starts_turn or not -0.1 <= cue.start_seconds - previous.end_seconds <= MAX_GAP_SECONDS:
        return False
    previous_text, text = previous.plain_text, cue.plain_text
    if not previous_text or not text[:1].isalnum():
        return False
    if previous_text[-1] in ",，、،":
        return True
    # A capital may start a name, or a new sentence after a caption such as `PARIS, 1920`.
    return previous_text[-1].isalnum() and (text[0].islower() or previous_text.split()[-1].islower())


def _join_segments(group: Sequence[CueText]) -> Segment:
    text = " ".join(cue.plain_text for cue in group)
    return replace(group[0].segment, nodes=[Node(Kind.TEXT, text, text)])


def _split_translation(translation: str, sources: Sequence[str]) -> list[str]:
    """Split `translation` in proportion to `sources`, or repeat it if it has fewer words than that."""
    boundaries = [match.start() for match in _BOUNDARY.finditer(translation)]
    if len(boundaries) < len(sources) - 1:
        return [translation] * len(sources)
    *source_ends, source_length = accumulate(len(source) + 1 for source in sources)
    offsets = [0]
    for index, source_end in enumerate(source_ends):
        reserved_count = len(source_ends) - index - 1  # for the later cues
        costs = {
            offset: abs(offset / len(translation) - source_end / source_length)
            for offset in boundaries[: len(boundaries) - reserved_count]
            if offset > offsets[-1]
        }
        if sources[index][-1] in _CLAUSE_PUNCTUATION:
            for offset in costs:
                costs[offset] -= _CLAUSE_BONUS * (translation[offset - 1] in _CLAUSE_PUNCTUATION)
        offsets.append(min(costs, key=costs.__getitem__))
    return [translation[start:end].strip() for start, end in pairwise([*offsets, len(translation)])]


def _replace_text(cue: CueText, text: str) -> list[Node]:
    nodes = list(cue.segment.nodes)
    nodes[cue.text_range] = [Node(Kind.TRANSLATION, "", text)]
    return nodes
