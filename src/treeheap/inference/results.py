"""The results of translating a line, and the logging of their warnings."""

import logging
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple, Self

from treeheap.inference.search import Hypothesis
from treeheap.text.units import Unit

logger = logging.getLogger(__name__)

MAX_LOGGED_PER_KIND = 3  # further warnings of the same kind appear only in the summary
MAX_SUMMARY_LINE_NUMBERS = 10

# Each kind of warning, with the description that the summary gives it.
WARNING_KINDS = {
    "too_long": "not translated, because the source exceeds the length limit",
    "truncated": "output truncated at the length limit",
    "long_source": "much longer than any training source",
    "unread_words": "source words that the model did not read",
    "unknown_characters": "characters that training never saw",
    "copied_line": "copied, because they have only unknown names",
    "unknown_tags": "tags that training never saw",
    "missing_features": "no tags, although the run was trained with them",
    "omitted_word": "words that are omitted from the lexicon",
}


class LineWarning(NamedTuple):
    """A reason not to trust the translation of a line."""

    kind: str  # a key of WARNING_KINDS
    message: str  # without the line number


class _TranslationFields(NamedTuple):
    text: str
    score: float
    log_probability: float
    ids: list[int]
    complete: bool


class Translation(_TranslationFields):
    """One translation: a tuple of five fields that, like `os.stat_result`, has further attributes.

    Attributes:
        text: One line.
        score: What translations are ranked by: the log probability per token or, for a word-level run
            without features, the log probability.
        log_probability: The sum over all tokens.
        ids: The output token ids of all units, without EOS.
        complete: False if the output was truncated at the length limit.
        confidence: From 0 to 1; see `treeheap.inference.confidence`. None where it was not estimated.
        warnings: The warnings of the line.
    """

    confidence: float | None = None
    warnings: tuple[LineWarning, ...] = ()

    def __new__(
        cls,
        text: str,
        score: float,
        log_probability: float,
        ids: list[int],
        complete: bool,
        *,
        confidence: float | None = None,
        warnings: tuple[LineWarning, ...] = (),
    ) -> Self:
        translation = tuple.__new__(cls, (text, score, log_probability, ids, complete))
        translation.confidence, translation.warnings = confidence, warnings
        return translation


class UnitResult(NamedTuple):
    """The translations of one sentence, clause or word of a line."""

    unit: Unit
    translations: list[Translation]  # best first
    hypothesis: Hypothesis | None  # the best one, or None if the network was not used


@dataclass(frozen=True)
class LineResult:
    """Everything that is known about one translated line.

    Attributes:
        translations: The distinct translations of the whole line, best first. There is always at least one.
        warnings: The reasons not to trust the best translation, at most one of each kind.
        source: The input line.
        units: The parts that the line was split into.
    """

    translations: list[Translation]
    warnings: tuple[LineWarning, ...] = ()
    source: str = ""
    units: tuple[UnitResult, ...] = field(default=(), compare=False, repr=False)

    @property
    def text(self) -> str:
        """The text of the best translation."""
        return self.translations[0].text

    @property
    def confidence(self) -> float | None:
        """The confidence of the best translation."""
        return self.translations[0].confidence


class WarningLog:
    """Logs the first warnings of each kind with their line numbers, and summarizes the rest once."""

    def __init__(self) -> None:
        self.counts: dict[str, int] = defaultdict(int)
        self._unlogged_line_numbers: dict[str, list[int]] = defaultdict(list)

    def add(self, line_number: int, warnings: Iterable[LineWarning]) -> None:
        """Record the warnings of one line."""
        for kind, message in warnings:
            self.counts[kind] += 1
            if self.counts[kind] <= MAX_LOGGED_PER_KIND:
                logger.warning("line %d: %s", line_number, message)
            elif len(self._unlogged_line_numbers[kind]) < MAX_SUMMARY_LINE_NUMBERS:
                self._unlogged_line_numbers[kind].append(line_number)

    def summarize(self) -> None:
        """Log one message for each kind that has unlogged warnings."""
        for kind, line_numbers in self._unlogged_line_numbers.items():
            unlogged_count = self.counts[kind] - MAX_LOGGED_PER_KIND
            listing = ", ".join(map(str, line_numbers))
            if unlogged_count == 1:
                logger.warning("line %s: %s", listing, WARNING_KINDS[kind])
                continue
            if unlogged_count > len(line_numbers):
                listing += ", ..."
            logger.warning("%s more lines (%s): %s", f"{unlogged_count:,}", listing, WARNING_KINDS[kind])
        self._unlogged_line_numbers.clear()


def log_warnings(results: Iterable[LineResult], line_numbers: Iterable[int] | None = None) -> None:
    """Log the warnings of `results` under `line_numbers`, which default to 1, 2, 3 and so on."""
    warning_log = WarningLog()
    for result, line_number in zip(results, count(1) if line_numbers is None else line_numbers, strict=False):
        warning_log.add(line_number, result.warnings)
    warning_log.summarize()
