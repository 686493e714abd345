"""Decides which classes of span to protect, from how often a corpus copies them."""

from collections import defaultdict
from collections.abc import Sequence

from treeheap.text.normalization import compose_text
from treeheap.text.profile import TextProfile
from treeheap.text.scripts import has_letter
from treeheap.text.sentences import SentenceProcessor, find_span
from treeheap.text.spans import LETTERLESS, NAME_CLASSES, SPAN_CLASSES
from treeheap.text.tasks import Task

# A class is rewritten if under this fraction of its spans is copied, and it has as many spans as a model
# needs to learn the rewriting: (span count, copy rate). With fewer spans, none at all may be copied.
_REWRITING_THRESHOLDS = {
    "number": (10, 0.25),
    "name": (500, 0.15),
    "derived_name": (10, 0.4),
    "capitalized_phrase": (10, 0.5),
}
_DEFAULT_REWRITING_THRESHOLD = (200, 0.25)
_MIN_NEVER_COPIED_COUNT = 20
_COPY_TASK_MIN_COPY_RATE = 0.9  # such a model copies by itself, and learns the exceptions


def learn_protected_classes(
    profile: TextProfile, sources: Sequence[str], targets: Sequence[str], task: Task
) -> tuple[str, ...]:
    """Return the span classes that the corpus does not show to be rewritten."""
    processor = SentenceProcessor(profile)
    are_copied: defaultdict[str, list[bool]] = defaultdict(list)
    for source, target in zip(sources, targets, strict=True):
        for span in processor.mask_sentence(source)[0].spans:
            are_copied[span.span_class].append(find_span(span, compose_text(target)) >= 0)

    def is_protected(span_class: str, default: bool) -> bool:
        outcomes = are_copied[span_class]
        min_count, min_rate = _REWRITING_THRESHOLDS.get(span_class, _DEFAULT_REWRITING_THRESHOLD)
        if task.is_copy_task:
            min_count, min_rate = _MIN_NEVER_COPIED_COUNT, _COPY_TASK_MIN_COPY_RATE
        if len(outcomes) >= min_count:
            return sum(outcomes) >= min_rate * len(outcomes)
        return default and (any(outcomes) or len(outcomes) < _MIN_NEVER_COPIED_COUNT)

    has_numbers = is_protected("number", True)
    has_names = not task.is_copy_task and is_protected("name", not task.is_target_phonetic)
    defaults = {"code": has_numbers, "formatted_number": has_numbers, "capitalized_phrase": False}
    return tuple(
        span_class
        for span_class in SPAN_CLASSES
        if is_protected(span_class, defaults.get(span_class, True))
        and (span_class not in NAME_CLASSES or has_names)
        and (span_class != LETTERLESS or copies_letterless(sources, targets))
    )


def copies_letterless(sources: Sequence[str], targets: Sequence[str]) -> bool:
    """Return False if the corpus rewrites sources without letters or digits, such as "&" or "?"."""
    outcomes = [
        not has_letter(target)
        for source, target in zip(sources, targets, strict=True)
        if not any(map(str.isalnum, source))
    ]
    return len(outcomes) < 5 or 2 * sum(outcomes) >= len(outcomes)
