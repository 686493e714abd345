"""Classifies a column by the content of its cells: numbers, identifiers, categories or tags."""

import re
from collections.abc import Callable, Sequence
from itertools import pairwise

from treeheap.readers.spec import Row

type Sample = Sequence[Sequence[str]]  # the first rows of a table

MIN_SENTENCE_BREAKS = 5
NUMBER = re.compile(r"[-+−]?[.,]?\d[\d.,'’ \xa0\u202f]*(?:[eE][-+]?\d+)?%?")
_FRACTION = re.compile(r"\d*[.,]\d+")
_AMOUNT = re.compile(rf"[$€£¥] ?{NUMBER.pattern}|{NUMBER.pattern}(?:[$€£¥]|(?<=\s)[A-Za-z]{{1,3}})")
_MISSING_VALUES = {"na", "n/a", "#n/a", "nan", "null", "none", "-", "–"}
_MAX_IDENTIFIER_LENGTH = 64
_IDENTIFIER = re.compile(
    r"(?=.*\d)[!-~]+(?<![.!?])"  # s001
    r"|[\d\s:./TZ+-]+"  # a date
    r"|(?a:[A-Za-z]{2,}+(?:[._][A-Za-z]{2,}+)++)"  # menu.open
)
# UniMorph (N;DAT;SG, V.PTCP;PST) and Universal Dependencies (Case=Nom|Number=Sing).
_UNIMORPH_TAGS = re.compile(r"[A-Z][A-Z.]*(?:; ?[A-Z0-9][\w./+(){},:-]*)+;?", re.ASCII)
_UD_TAGS = re.compile(r"[A-Z][\w\[\]]*=[\w,]+(?:\|[A-Z][\w\[\]]*=[\w,]+)*", re.ASCII)
_POSSIBLE_TAGS = re.compile(
    r"[A-Z][A-Z0-9.]*(?: [A-Z0-9.]+)*|\+?[A-Za-z][\w.=/]*(?:[;|,+:][\w.=/]+)+", re.ASCII
)


def get_column(rows: Sample, index: int) -> list[str]:
    """Return the non-empty cells of the column `index`."""
    return [row[index] for row in rows if index < len(row) and row[index]]


def is_weight(cell: str) -> bool:
    """Return whether `cell` is a number in any locale, or `?`, which marks an unknown weight."""
    return cell == "?" or bool(NUMBER.fullmatch(cell))


def is_weight_column(rows: Sample, index: int) -> bool:
    """Return whether most values of the column are numbers, with or without a unit or a currency.

    Such a column is selected even if some cells are invalid weights, so that they are reported, not lost.
    """
    cells = [cell for cell in get_column(rows, index) if cell.casefold() not in _MISSING_VALUES]
    return _is_majority(cells, lambda cell: is_weight(cell) or _AMOUNT.fullmatch(cell))


def is_fraction_column(rows: Sample, index: int) -> bool:
    """Return whether the column holds numbers, of which some have a decimal separator."""
    return is_weight_column(rows, index) and any(map(_FRACTION.fullmatch, get_column(rows, index)))


def is_identifier_column(rows: Sample, index: int) -> bool:
    """Return whether most cells of the column are numbers, dates, URLs or keys such as `s001`."""
    return _is_majority(get_column(rows, index), _is_identifier)


def is_row_number_column(rows: Sample, index: int) -> bool:
    """Return whether the column holds at least three consecutive integers, and at most one other cell."""
    numbers = [int(cell) for cell in get_column(rows, index) if re.fullmatch("[0-9]{1,18}", cell)]
    is_consecutive = all(current == previous + 1 for previous, current in pairwise(numbers))
    return len(numbers) >= max(3, len(rows) - 1) and is_consecutive


def is_category_column(rows: Sample, index: int) -> bool:
    """Return whether the column only repeats up to three words, such as `eng` or `train`."""
    values = {row[index] for row in rows}
    is_repetitive = len(values) <= 3 and 3 * len(values) <= len(rows)
    return is_repetitive and all(re.fullmatch(r"[\w-]*", value) for value in values)


def is_tag_column(rows: Sample, index: int) -> bool:
    """Return whether most cells of the column are UniMorph or Universal Dependencies tags."""
    cells = [cell for cell in get_column(rows, index) if cell != "_"]
    return _is_majority(cells, lambda cell: _UNIMORPH_TAGS.fullmatch(cell) or _UD_TAGS.fullmatch(cell))


def is_possible_tag_column(rows: Sample, index: int) -> bool:
    """Return whether most cells of the column may be tags in some notation, such as `NOUN` or `n,dat,sg`."""
    return is_tag_column(rows, index) or _is_majority(get_column(rows, index), _POSSIBLE_TAGS.fullmatch)


def is_running_text(rows: Sequence[Row]) -> bool:
    """Return whether the non-empty `rows` hold one token each, with empty lines between sentences."""
    break_count = sum(current[0] > previous[0] + 1 for previous, current in pairwise(rows))
    phrase_count = sum(" " in cells[0] for _, cells in rows)
    return MIN_SENTENCE_BREAKS <= break_count <= len(rows) // 2 and phrase_count <= len(rows) // 20


def _is_identifier(cell: str) -> bool:
    if cell.startswith(("http://", "https://")):
        return " " not in cell
    return len(cell) <= _MAX_IDENTIFIER_LENGTH and bool(_IDENTIFIER.fullmatch(cell))


def _is_majority(cells: Sequence[str], predicate: Callable[[str], object]) -> bool:
    return 2 * sum(bool(predicate(cell)) for cell in cells) > len(cells)
