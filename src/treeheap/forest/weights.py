"""Parsing of weights, with a decimal point or comma and optional digit grouping.

`1.200` and `1,200` mean 1.2 or 1200, depending on the decimal separator. `WeightColumn` infers one separator
for a whole column from its unambiguous values, and raises an error if there are none to decide by.
"""

import logging
import math
import re
from array import array
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from treeheap.errors import ConfigError, InputError
from treeheap.forest.arrays import FloatArray

logger = logging.getLogger(__name__)

MIN_WEIGHT, MAX_WEIGHT = 1e-100, 1e100
UNKNOWN_WEIGHT = "?"
POINT, COMMA = ".", ","

_MAX_SHOWN_LENGTH = 40
_PLAIN_NUMBER = re.compile(r"[+-]?(?P<significand>\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?")
_AMBIGUOUS_NUMBER = re.compile(r"\+?(?!0)\d{1,3}(?P<separator>[.,])\d{3}")
_COMMA_NUMBER = re.compile(r"[+-]?\d*,\d+(?:[eE][+-]?\d+)?")
# Groups have three digits, except that Indian notation has two in all groups but the last.
_GROUPED_NUMBER = re.compile(
    r"(?P<integer>[+-]?(?!0)\d{1,3}(?P<grouping>[.,'’ \xa0\u2009\u202f])(?:\d{2,3}(?P=grouping))*\d{3})"
    r"(?:(?!(?P=grouping))(?P<separator>[.,])(?P<fraction>\d+))?"
)
_FULLWIDTH_PUNCTUATION = str.maketrans("．，％", ".,%")
_OTHER_SEPARATOR = {POINT: COMMA, COMMA: POINT}


class _Cell(NamedTuple):
    row_number: int
    text: str


def parse_weight(value: object, location: str, original_text: str | None = None) -> float:
    """Return a number, or its text with a decimal point and no grouping, as a weight. Empty text is 1.

    Args:
        value: The number or text.
        location: The prefix of an error message.
        original_text: The text to show in an error message, if it differs from `value`.

    Raises:
        InputError: `value` is not a number, is negative or is out of range.
    """
    text = str(value).strip() or "1"
    shown = (original_text or text)[:_MAX_SHOWN_LENGTH]
    match = _PLAIN_NUMBER.fullmatch(text)
    if not match:
        raise InputError(f"{location}: the weight {shown!r} is not a number such as 3 or 0.25")
    weight = float(text)
    if weight < 0:
        raise InputError(f"{location}: the weight {shown} is negative; weights must be at least 0")
    is_zero = float(match["significand"]) == 0  # 1e-999 underflows to 0.0, but is not zero
    if not is_zero and not MIN_WEIGHT <= weight <= MAX_WEIGHT:
        raise InputError(
            f"{location}: the weight {shown} is not from {MIN_WEIGHT} to {MAX_WEIGHT}; rescale it"
        )
    return weight


class WeightColumn:
    """Collects the weights of one table. Call `append_cell` for each row, and then `resolve_weights`."""

    def __init__(self, source: str, row_unit: str, decimal: str | None = None) -> None:
        """Start an empty column.

        Args:
            source: The table's name, for messages.
            row_unit: What the row numbers count, such as "line".
            decimal: The decimal separator, "." or ",", or None to infer it.
        """
        if decimal not in (None, POINT, COMMA):
            raise ConfigError(f"`decimal` must be '.' or ',', not {decimal!r}")
        self.empty_count = 0
        self._location_prefix = f"{source}, {row_unit}"
        self._row_unit = row_unit
        self._decimal = decimal
        self._weights = array("d")
        self._has_plain_integer = False
        self._evidence: _Cell | None = None  # the first cell that determined `_decimal`
        # Ambiguous values are stored as fractions, and listed here by the separator that they contain.
        self._ambiguous_indices = {POINT: array("q"), COMMA: array("q")}
        self._ambiguous_examples: dict[str, _Cell] = {}

    def append_cell(self, value: object, row_number: int) -> None:
        """Append a weight. None and "?" are unknown, and empty text is 1. Raise InputError if invalid."""
        if not isinstance(value, str):
            weight = math.nan if value is None else parse_weight(value, self._format_location(row_number))
        elif (text := value.strip()) == UNKNOWN_WEIGHT:
            weight = math.nan
        elif text:
            weight = self._parse_text(_Cell(row_number, text))
        else:
            weight = 1.0
            self.empty_count += 1
        self._weights.append(weight)

    def resolve_weights(self, delimiter: str | None) -> FloatArray:
        """Return all weights, with NaN for unknown ones.

        Args:
            delimiter: The table's column delimiter, or None for a format whose numbers always have a decimal
                point, such as JSON.

        Raises:
            InputError: A weight is ambiguous, and no other weight determines the decimal separator.
        """
        weights = np.array(self._weights)
        if not self._ambiguous_examples:
            return weights
        # In a typed format, 1.234 is a fraction, so it conflicts with a text cell that has a decimal comma.
        if delimiter is None and self._evidence and POINT in self._ambiguous_examples:
            self._record_separator(POINT, self._ambiguous_examples[POINT])
        decimal = self._decimal or self._infer_separator(delimiter)
        grouped_indices = np.asarray(self._ambiguous_indices[_OTHER_SEPARATOR[decimal]])
        weights[grouped_indices] = np.rint(1000 * weights[grouped_indices])
        return weights

    def _parse_text(self, cell: _Cell) -> float:
        text = cell.text if cell.text.isascii() else cell.text.translate(_FULLWIDTH_PUNCTUATION)
        is_percentage = text.endswith("%") and len(text) > 1
        if is_percentage:
            text = text[:-1].rstrip()
        separator = None
        if text.isdecimal():
            self._has_plain_integer = True
        elif not is_percentage and (match := _AMBIGUOUS_NUMBER.fullmatch(text)):
            self._record_ambiguous_cell(match["separator"], cell)
            text = text.replace(COMMA, POINT)
        elif _PLAIN_NUMBER.fullmatch(text):
            separator = POINT if POINT in text else None
        elif _COMMA_NUMBER.fullmatch(text):
            text, separator = text.replace(COMMA, POINT), COMMA
        elif match := _GROUPED_NUMBER.fullmatch(text):
            text = match["integer"].replace(match["grouping"], "") + POINT + (match["fraction"] or "")
            separator = match["separator"] or _OTHER_SEPARATOR.get(match["grouping"])
        location = self._format_location(cell.row_number)
        weight = parse_weight(text, location, cell.text)
        if is_percentage:  # decimal division, so that 7% is exactly the same float as 0.07
            weight = parse_weight(Decimal(repr(weight)) / 100, location, cell.text)
        if separator:
            self._record_separator(separator, cell)
        return weight

    def _record_ambiguous_cell(self, separator: str, cell: _Cell) -> None:
        """Keep the first example, but prefer one with a trailing zero, which suggests digit grouping."""
        self._ambiguous_indices[separator].append(len(self._weights))
        example = self._ambiguous_examples.get(separator)
        if example is None or (cell.text.endswith("0") and not example.text.endswith("0")):
            self._ambiguous_examples[separator] = cell

    def _record_separator(self, separator: str, cell: _Cell) -> None:
        if self._decimal is None:
            self._decimal, self._evidence = separator, cell
        if separator == self._decimal:
            return
        conflict = f"`decimal` is {self._decimal!r}"
        if self._evidence:
            text = self._evidence.text[:_MAX_SHOWN_LENGTH]
            conflict = f"{text} on {self._row_unit} {self._evidence.row_number} implies {self._decimal!r}"
        raise InputError(
            f"{self._format_location(cell.row_number)}: the weight {cell.text[:_MAX_SHOWN_LENGTH]} implies "
            f"the decimal separator {separator!r}, but {conflict}; use one separator for all weights"
        )

    def _infer_separator(self, delimiter: str | None) -> str:
        """Return the decimal separator of a column whose only separators are in ambiguous values."""
        if COMMA in self._ambiguous_examples:
            raise InputError(self._format_ambiguity(self._ambiguous_examples[COMMA]))
        example = self._ambiguous_examples[POINT]
        if delimiter == ";":  # the delimiter of locales with a decimal comma
            raise InputError(self._format_ambiguity(example))
        if delimiter == "\t" and self._has_plain_integer:
            # A program that writes 950 without decimals would write 1.2, not 1.200.
            if example.text.endswith("0"):
                raise InputError(self._format_ambiguity(example))
            logger.warning(
                "%s: read the point in %s as a decimal point; if it groups thousands, pass `decimal=,`",
                self._format_location(example.row_number),
                example.text,
            )
        return POINT

    def _format_ambiguity(self, cell: _Cell) -> str:
        integer = int(re.sub(r"\D", "", cell.text))
        return (
            f"{self._format_location(cell.row_number)}: the weight {cell.text} may mean {integer} or "
            f"{integer / 1000:g}; name the decimal separator with `decimal` ('.' or ',')"
        )

    def _format_location(self, row_number: int) -> str:
        return f"{self._location_prefix} {row_number}"
