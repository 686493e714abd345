"""Extra training pairs that teach a sentence-level model placeholders and inputs of other lengths."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle, islice, pairwise
from typing import NamedTuple

from treeheap.data.corpus import Pair
from treeheap.data.phrases import AlignedPair, Phrase, align_pairs
from treeheap.data.tokenizer import Tokenizer
from treeheap.text.case import capitalize_first
from treeheap.text.masking import CLOSING_TAG, MARK, MARKERS, NUMBER, OPENING_TAG, TERM, Span
from treeheap.text.pipeline import TextPipeline
from treeheap.text.placeholders import assign_symbols, insert_symbols
from treeheap.text.profile import TextProfile
from treeheap.text.symbols import NUMBER_SYMBOLS, SYMBOL_PATTERN, TAG_SYMBOL_PAIRS, TERM_SYMBOLS

# Each as a fraction of the training pairs.
PLACEHOLDER_FRACTION = 0.12
WORD_FRACTION = 0.1
FRAGMENT_FRACTION = 0.08
JOINED_FRACTION = 0.1
UNMASKED_FRACTION = 0.05
# A small corpus needs this many placeholder pairs too, up to half of its size.
MIN_PLACEHOLDER_PAIRS = 2000
MAX_PAIRS_PER_KIND = 200_000

# (marker, operation) -> weight
_EDIT_WEIGHTS = {
    (TERM, "replace"): 8,
    (TERM, "insert"): 4,
    (NUMBER, "replace"): 2,
    (NUMBER, "insert"): 3,
    (MARK, "insert"): 2,
    (OPENING_TAG, "enclose"): 5,
}
_EDIT_COUNT_WEIGHTS = {1: 5, 2: 5, 3: 3, 4: 2, 6: 1}
_PHRASE_LENGTHS = {"replace": (1, 1, 1, 2, 2, 3), "insert": (1,), "enclose": (1, 1, 2, 2, 3, 4, 6)}
_CAPITALIZED_FRACTION = 0.3  # of words and fragments, as in headings


class _Edit(NamedTuple):
    marker: str
    operation: str
    phrase: Phrase


def augment_pairs(
    pairs: Sequence[Pair], pair_count: int, tokenizer: Tokenizer, profile: TextProfile
) -> list[Pair]:
    """Derive extra training pairs. The result depends on the arguments alone.

    Args:
        pairs: A sample of the training pairs, as `TextPipeline.prepare_pair` returns them.
        pair_count: The number of training pairs, which scales the number of extra ones.
        tokenizer: Splits scripts without spaces into words.
        profile: Says whether the model has placeholder tokens, and how to capitalize.

    Returns:
        Pairs in which aligned phrases are replaced, preceded or enclosed by placeholders; pairs with real
        placeholders, renumbered; aligned words and phrases alone; and for a copy task, two pairs joined.
    """
    rng = random.Random(0)
    pairs = rng.sample(pairs, len(pairs))
    masked_pairs = [pair for pair in pairs if SYMBOL_PATTERN.search(pair[0])]
    aligned_pairs = align_pairs([pair for pair in pairs if not _has_reserved_character(pair)], tokenizer)
    aligned_pairs = [pair for pair in aligned_pairs if pair.links]

    def scale(fraction: float) -> int:
        if profile.is_copy_task:  # copying is most of what such a model learns anyway
            fraction /= 4
        return min(round(fraction * pair_count), MAX_PAIRS_PER_KIND)

    extra_pairs = list(_extract_words(aligned_pairs, scale(WORD_FRACTION)))
    extra_pairs += islice(_extract_fragments(aligned_pairs, rng), scale(FRAGMENT_FRACTION))
    if profile.case == "mixed":
        extra_pairs += [
            (
                capitalize_first(source, profile.has_dotless_i),
                capitalize_first(target, profile.target_has_dotless_i),
            )
            for source, target in extra_pairs
            if source[0].islower() and rng.random() < _CAPITALIZED_FRACTION
        ]
    if profile.has_placeholders:
        count = max(scale(PLACEHOLDER_FRACTION), min(MIN_PLACEHOLDER_PAIRS, scale(0.5)))
        extra_pairs += [_renumber_symbols(pair, rng) for pair in masked_pairs[: count // 5]]
        edited = (_add_placeholders(pair, rng) for pair in islice(cycle(aligned_pairs), 3 * count))
        extra_pairs += islice(filter(None, edited), count)
    if profile.is_copy_task:
        count = min(round(JOINED_FRACTION * pair_count), MAX_PAIRS_PER_KIND)
        extra_pairs += islice(_join_pairs(pairs), count)
    return extra_pairs


def list_unmasked_pairs(
    prepared_by_pair: Mapping[Pair, Pair], pipeline: TextPipeline, pair_count: int
) -> list[Pair]:
    """Return some masked pairs without masks. `raw` shows the network digits, so it must learn them too."""
    masked = (pair for pair, (source, _) in prepared_by_pair.items() if SYMBOL_PATTERN.search(source))
    return [
        (pipeline.prepare_source(source), pipeline.prepare_target(target))
        for source, target in islice(masked, round(UNMASKED_FRACTION * pair_count))
    ]


def _join_pairs(pairs: Sequence[Pair]) -> Iterator[Pair]:
    """Yield two pairs as one, no longer than the longest, so that a period alone does not end an output."""
    max_length = max(len(source) for source, _ in pairs)
    short_pairs = [
        pair for pair in pairs if 2 * len(pair[0]) < max_length and not _has_reserved_character(pair)
    ]
    for first, second in pairwise(short_pairs):
        yield f"{first[0]} {second[0]}", f"{first[1]} {second[1]}"


def _has_reserved_character(pair: Pair) -> bool:
    return any(SYMBOL_PATTERN.search(text) or any(marker in text for marker in MARKERS) for text in pair)


def _slice_phrase(pair: AlignedPair, phrase: Phrase) -> Pair | None:
    """Return the texts of `phrase`, unless only one is capitalized for starting its sentence."""
    source = pair.source.text[phrase.source_start : phrase.source_end]
    target = pair.target.text[phrase.target_start : phrase.target_end]
    if phrase.source_start == 0 < phrase.target_start and source[0].isupper() and target[0].islower():
        return None
    if phrase.target_start == 0 < phrase.source_start and target[0].isupper() and source[0].islower():
        return None
    return source, target


def _extract_words(pairs: Sequence[AlignedPair], max_count: int) -> Iterator[Pair]:
    """Yield the most frequent source words, each with the word that it is linked to most often."""
    translations: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for pair in pairs:
        for source_index, target_index in pair.links:
            phrase = Phrase(*pair.source.ranges[source_index], *pair.target.ranges[target_index])
            if (texts := _slice_phrase(pair, phrase)) and texts[0][0].isalpha() and texts[1][0].isalpha():
                translations[texts[0]][texts[1]] += 1
    ranked = sorted(translations.items(), key=lambda item: -item[1].total())
    for source, counts in ranked[:max_count]:
        target, count = counts.most_common(1)[0]
        if count >= 2:
            yield source, target


def _extract_fragments(pairs: Sequence[AlignedPair], rng: random.Random) -> Iterator[Pair]:
    """Yield distinct phrases of 2 to 6 words that end in a content word."""
    sources = set()
    for pair in islice(cycle(pairs), 2 * len(pairs)):
        phrase = _draw_phrase(pair, rng.choice((2, 2, 2, 3, 3, 4, 5, 6)), rng, ends_in_content=True)
        if phrase and (texts := _slice_phrase(pair, phrase)) and texts[0] not in sources:
            sources.add(texts[0])
            yield texts


def _draw_phrase(pair: AlignedPair, length: int, rng: random.Random, ends_in_content: bool) -> Phrase | None:
    words = pair.source.words
    if length >= len(words):
        return None
    for _ in range(4):
        first = max(rng.randint(-1, len(words) - length), 0)  # twice as often at the start, for subjects
        last = first + length - 1
        is_allowed = not ends_in_content or words[last] not in pair.source_function_words or first == 0
        if is_allowed and (phrase := pair.find_phrase(first, last)):
            return phrase
    return None


def _add_placeholders(pair: AlignedPair, rng: random.Random) -> Pair | None:
    edit_count = rng.choices(list(_EDIT_COUNT_WEIGHTS), list(_EDIT_COUNT_WEIGHTS.values()))[0]
    edits: list[_Edit] = []
    for marker, operation in rng.choices(list(_EDIT_WEIGHTS), list(_EDIT_WEIGHTS.values()), k=edit_count):
        length = 1 if marker == NUMBER else rng.choice(_PHRASE_LENGTHS[operation])
        phrase = _draw_phrase(pair, length, rng, ends_in_content=operation == "replace")
        if phrase is None:
            continue
        edit = _Edit(marker, operation, phrase)
        if all(_are_compatible(edit, other) for other in edits):
            edits.append(edit)
    if not edits:
        return None
    are_before = [rng.random() < (0.8 if edit.marker == NUMBER else 0.3) for edit in edits]
    source, source_spans = _apply_edits(pair.source.text, edits, are_before, side=0)
    target, target_spans = _apply_edits(pair.target.text, edits, are_before, side=1)
    # Numbering in order matches translation; random numbering makes the model read the token.
    symbols = dict(
        zip(source_spans, assign_symbols(source_spans, rng if rng.random() < 0.6 else None), strict=True)
    )
    return (
        insert_symbols(source, [symbols[span] for span in source_spans]),
        insert_symbols(target, [symbols[span] for span in target_spans]),
    )


def _get_range(edit: _Edit, side: int) -> tuple[int, int]:
    return edit.phrase[2 * side], edit.phrase[2 * side + 1]


def _are_compatible(first: _Edit, second: _Edit) -> bool:
    """Return whether the edits are disjoint on both sides, or one is a tag pair that encloses the other."""
    ranges = [(_get_range(first, side), _get_range(second, side)) for side in (0, 1)]
    if all(one[1] <= other[0] or other[1] <= one[0] for one, other in ranges):
        return True
    if first.operation == "enclose" and all(
        one[0] <= other[0] and other[1] <= one[1] for one, other in ranges
    ):
        return True
    return second.operation == "enclose" and all(
        other[0] <= one[0] and one[1] <= other[1] for one, other in ranges
    )


def _apply_edits(text: str, edits: list[_Edit], are_before: list[bool], side: int) -> tuple[str, list[Span]]:
    """Return `text` with the markers of `edits`, and a span for each marker that identifies its edit."""
    events = []  # (start, order at that offset, end, replacement, span)
    for index, (edit, is_before) in enumerate(zip(edits, are_before, strict=True)):
        start, end = _get_range(edit, side)
        span = Span(edit.marker, "", f"<t{index}>", "")
        if edit.operation == "enclose":
            events.append((start, (2, -end, index), start, OPENING_TAG, span))
            events.append((end, (1, -start, -index), end, CLOSING_TAG, span._replace(marker=CLOSING_TAG)))
        elif edit.operation == "replace":
            events.append((start, (3, 0, 0), end, edit.marker, span))
        elif is_before:
            space = " " if text[start - 1 : start] == " " or text[end : end + 1] == " " else ""
            events.append((start, (3, 0, 0), start, edit.marker + space, span))
        else:
            events.append((end, (0, 0, 0), end, edit.marker, span))
    parts, spans, offset = [], [], 0
    for start, _, end, replacement, span in sorted(events):
        parts += [text[offset:start], replacement]
        spans.append(span)
        offset = end
    return "".join(parts) + text[offset:], spans


def _renumber_symbols(pair: Pair, rng: random.Random) -> Pair:
    groups = (NUMBER_SYMBOLS, TERM_SYMBOLS, TAG_SYMBOL_PAIRS)
    shuffled = ("".join(rng.sample(group, len(group))) for group in groups)
    table = str.maketrans("".join(map("".join, groups)), "".join(shuffled))
    return pair[0].translate(table), pair[1].translate(table)
