"""Replaces the placeholder tokens in a model's output with their spans. No span is ever lost."""

import math
import re
import unicodedata
from collections import defaultdict, deque
from collections.abc import Callable, Sequence

from treeheap.text.masking import CLOSING_TAG, MARK, NUMBER, OPENING_TAG, TERM, pair_tags
from treeheap.text.placeholders import Placeholder
from treeheap.text.scripts import WORD, is_spaced_alphanumeric, is_unspaced
from treeheap.text.spans import is_sequential_placeholder
from treeheap.text.symbols import SYMBOL_PATTERN, SYMBOLS

_ATTACHING_CLASSES = ("name", "derived_name", "capitalized_phrase", "glossary", "number", "formatted_number")


def restore_spans(
    output: str, placeholders: Sequence[Placeholder], convert_case: Callable[[str], str]
) -> str:
    """Return the final text of a unit.

    Args:
        output: What the model wrote. Surplus placeholders are removed, and missing ones inserted.
        placeholders: The unit's placeholders, in source order.
        convert_case: Applied to the text between the spans.

    Returns:
        `output` with each span exactly once, tags nested, and sequential format placeholders in order.
    """
    if not placeholders:
        return convert_case(SYMBOL_PATTERN.sub("", output))
    output = _insert_missing(_replace_stand_ins(output, placeholders), placeholders)
    queues: defaultdict[str, deque[int]] = defaultdict(deque)
    for index, placeholder in enumerate(placeholders):
        queues[placeholder.symbol].append(index)
    first_text, *parts = SYMBOL_PATTERN.split(output)
    texts, order = [first_text], []
    for symbol, text in zip(parts[::2], parts[1::2], strict=True):
        if queues[symbol]:
            order.append(queues[symbol].popleft())
            texts.append(text)
        else:
            texts[-1] += text
    ordered = [placeholders[index] for index in _repair_order(order, placeholders)]
    return _join_parts(list(map(convert_case, texts)), ordered)


def _replace_stand_ins(output: str, placeholders: Sequence[Placeholder]) -> str:
    for placeholder in placeholders:
        if placeholder.required_text not in ("", placeholder.symbol):
            pattern = f" ?(?<![0-9]){re.escape(placeholder.required_text)}[a-z0-9]*"
            output = re.sub(pattern, placeholder.symbol, output, count=1, flags=re.IGNORECASE)
    return output


def _insert_missing(output: str, placeholders: Sequence[Placeholder]) -> str:
    """Insert each absent symbol at the word boundary whose relative position is that of its span."""
    available_counts = {symbol: output.count(symbol) for symbol in SYMBOLS}
    missing = []
    for placeholder in placeholders:
        available_counts[placeholder.symbol] -= 1
        if available_counts[placeholder.symbol] < 0:
            missing.append(placeholder)
    if not missing:
        return output
    boundaries = [0, *(match.end() for match in WORD.finditer(output))]
    word_count = len(boundaries) - 1
    insertions: defaultdict[int, str] = defaultdict(str)
    previous_index, previous_marker = 0, ""
    for placeholder in missing:
        index = max(math.floor(placeholder.position * word_count + 0.5), previous_index)
        marker = placeholder.span.marker
        if marker == OPENING_TAG:
            index = max(min(index, word_count - 1), previous_index)
        elif marker == CLOSING_TAG and previous_marker == OPENING_TAG:  # enclose at least one word
            index = min(max(index, previous_index + 1), word_count)
        insertions[boundaries[index]] += placeholder.symbol
        previous_index, previous_marker = index, marker
    if 0 in insertions and is_spaced_alphanumeric(output[:1]):
        insertions[0] += " "
    characters = (insertions.get(offset, "") + character for offset, character in enumerate(output))
    return "".join(characters) + insertions.get(len(output), "")


def _repair_order(order: list[int], placeholders: Sequence[Placeholder]) -> list[int]:
    """Return `order` with the spans whose order matters back in source order."""
    spans = [placeholder.span for placeholder in placeholders]
    groups = [{index for index in order if is_sequential_placeholder(spans[index].source)}]
    tags = {index for index in order if spans[index].marker in (OPENING_TAG, CLOSING_TAG)}
    if len(pair_tags([spans[index] for index in order])) < len(tags):
        groups.append(tags)
    for group in groups:
        in_source_order = iter(sorted(group))
        order = [next(in_source_order) if index in group else index for index in order]
    return order


def _join_parts(texts: list[str], placeholders: list[Placeholder]) -> str:
    """Interleave `texts` with the spans, and decide where the spaces go."""
    parts = [texts[0]]
    visible = texts[0][-2:]  # the last two characters so far, without tags
    opening_tags = ""  # buffered until after the space that precedes the next word
    for placeholder, text in zip(placeholders, texts[1:], strict=True):
        span = placeholder.span
        if span.marker == OPENING_TAG:
            opening_tags += span.target
        elif span.marker == CLOSING_TAG:
            parts += [opening_tags, span.target]
            opening_tags = ""
        else:
            parts += [" " if _needs_space_before(visible, placeholder) else "", opening_tags, span.target]
            opening_tags, visible = "", span.marker
            text = _adjust_space_after(placeholder, text)
        if text.strip():
            word_start = len(text) - len(text.lstrip())
            parts += [text[:word_start] if visible else "", opening_tags, text[word_start:]]
            opening_tags = ""
        else:
            parts.append(text)
        visible = (visible + text)[-2:]
    return "".join([*parts, opening_tags]).strip()


def _needs_space_before(visible: str, placeholder: Placeholder) -> bool:
    previous = visible[-1:]
    if not previous or previous.isspace() or is_unspaced(previous):
        return False
    if placeholder.span.marker == MARK:
        if placeholder.span.span_class == "quote":
            return _is_opening_quote(placeholder)
        return placeholder.before in (" ", "") or is_unspaced(placeholder.before)
    if previous in (NUMBER, TERM, MARK):
        return placeholder.before not in (NUMBER, TERM, MARK)
    if previous.isalnum():
        return True
    if previous == placeholder.before:
        return False
    category = unicodedata.category(previous)
    starts_word = len(visible) == 1 or visible[0].isspace()
    if category == "Pd" or previous == "/":
        return starts_word
    if previous in "'’" and not starts_word:  # an elision, as in l'
        return False
    is_opening = category in ("Pi", "Pf", "Sc") or previous in "\"'#¿¡"
    return not (category == "Ps" or (is_opening and starts_word))


def _is_opening_quote(placeholder: Placeholder) -> bool:
    if placeholder.span.span_class != "quote":
        return False
    return placeholder.before == " " or (is_unspaced(placeholder.before) and placeholder.source in "“「『（(")


def _adjust_space_after(placeholder: Placeholder, text: str) -> str:
    span = placeholder.span
    if _is_opening_quote(placeholder) or (span.marker == MARK and is_spaced_alphanumeric(placeholder.after)):
        return text.lstrip(" ")
    if not is_spaced_alphanumeric(text[:1]) or placeholder.after.isalnum():
        # A space is needed where the source is unspaced and the target is not.
        return " " + text if is_unspaced(placeholder.after) and text[:1].isupper() else text
    # A name or number may take a suffix. That would corrupt any other span, as digits would a number.
    return text if span.span_class in _ATTACHING_CLASSES and text[0].isalpha() else " " + text
