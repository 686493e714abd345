"""Formatting and counting for the readers' errors and warnings."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

logger = logging.getLogger(__name__)

MAX_EXCERPT_LENGTH = 40
MAX_LISTED_COLUMNS = 40


@dataclass
class LineCounter:
    """Counts the lines that meet one condition, so that a single warning covers them all."""

    template: str  # "{}" stands for the count and the noun
    noun: str
    count: int = 0
    first_line_number: int = 0

    def add_line(self, line_number: int) -> None:
        """Count the line `line_number`."""
        self.count += 1
        self.first_line_number = self.first_line_number or line_number

    def log_warning(self, name: str, unit: str = "line") -> None:
        """Log the count for the file `name`, unless it is 0. `unit` is what the line numbers count."""
        if not self.count:
            return
        location = f"{unit} {self.first_line_number}"
        if self.count > 1:
            location = f"the first on {location}"
        logger.warning(
            "%s: %s (%s)", name, self.template.format(format_count(self.count, self.noun)), location
        )


def format_count(count: int, noun: str) -> str:
    """Return "1 line" or "1,200 lines"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def format_excerpt(text: str) -> str:
    """Return the start of `text` in quotes, with control characters escaped."""
    if len(text) > MAX_EXCERPT_LENGTH:
        text = text[: MAX_EXCERPT_LENGTH - 3] + "..."
    return repr(text)


def format_column_list(cells: Sequence[str]) -> str:
    """Return the cells with their 1-based column numbers, as in "1 'en', 2 'de'"."""
    entries = [
        f"{number} {format_excerpt(cell)}" for number, cell in enumerate(cells[:MAX_LISTED_COLUMNS], 1)
    ]
    if len(cells) > MAX_LISTED_COLUMNS:
        entries.append("...")
    return ", ".join(entries)
