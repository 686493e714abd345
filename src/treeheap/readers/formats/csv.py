"""CSV with commas, semicolons or tabs."""

import csv
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from treeheap.errors import InputError
from treeheap.readers.headers import MAX_TITLE_ROWS, is_header
from treeheap.readers.limits import MAX_LINE_LENGTH
from treeheap.readers.spec import ColumnSpec, Row
from treeheap.readers.text import PADDING

logger = logging.getLogger(__name__)

# A delimiter that is neither followed by a space nor a decimal comma is rarely punctuation.
_DELIMITER_PATTERNS = {
    "\t": re.compile("\t"),
    ";": re.compile(";(?! )"),
    ",": re.compile(r"(?<!\d),(?! )|,(?![ \d])"),
}
_QUOTED_CELL = re.compile(r'(?<![^,;\t\n]) *+"(?:[^"]++|"")*+" *+(?![^,;\t\n])')
_TAG_CELL = re.compile(r"(?<![^,\t\n])[A-Z][A-Z.]*+(?:;[A-Z0-9][A-Z0-9./+]*+)++(?![^,\t\n])")
# `csv` would end the row at a lone CR. A surrogate replaces it, because decoded text never contains one.
_CR_PLACEHOLDER = "\ud800"
# A delimiter scores up to 1 for a constant count in each line, and up to 1 for not resembling punctuation.
_MIN_SCORE_MARGIN = 0.25
_CONCLUSIVE_SCORE = 1.5


def parse_delimiter_declaration(line: str) -> str | None:
    """Return the delimiter that a first line such as `sep=;` declares, as in Excel."""
    match = re.fullmatch(r'"?sep=([^\w"\r])"?[,;\t]*', line, re.IGNORECASE)
    return match[1] if match else None


def find_header_delimiter(sample: list[str], spec: ColumnSpec) -> str | None:
    """Return the delimiter under which one of the first lines of `sample` is a header."""
    lines = [line for line in sample if line.strip(PADDING + ",;")]
    for line in lines[: MAX_TITLE_ROWS + 1]:
        for delimiter in (*_DELIMITER_PATTERNS, "|"):
            cells = [cell.strip(PADDING + '"') for cell in line.split(delimiter)]
            if len(cells) > 1 and is_header(cells, spec):
                return delimiter
    return None


def infer_delimiter(sample: list[str], spec: ColumnSpec) -> str:
    """Return the delimiter that splits `sample` most evenly and least resembles punctuation.

    `csv.Sniffer` is not used, because it selects the comma in `Well, yes.;Nun ja.`

    Raises:
        InputError: Commas and semicolons fit equally well.
    """
    scores = _score_delimiters(sample)
    best, *others = sorted(scores, key=scores.__getitem__, reverse=True) or [","]
    ties = [other for other in others if scores[best] - scores[other] < _MIN_SCORE_MARGIN]
    is_conclusive = not ties and scores.get(best, 0) > _CONCLUSIVE_SCORE
    if delimiter := find_header_delimiter(sample[:1] if is_conclusive else sample, spec):
        return delimiter
    if "\t" in (best, *ties):
        return "\t"
    if ties:
        raise InputError(
            f"{spec.name}: cannot tell whether commas or semicolons separate the columns; "
            "add a first line that says sep=, or sep=;"
        )
    return best


def _score_delimiters(sample: list[str]) -> dict[str, float]:
    text = _QUOTED_CELL.sub("q", "\n".join(sample))
    lines = [line for line in text.split("\n") if line.strip()]
    # The semicolons of `walk,walked,V;PST` separate tags.
    lines = [_TAG_CELL.sub("t", line) if line.count(",") > 1 or "\t" in line else line for line in lines]
    scores = {}
    for delimiter, pattern in _DELIMITER_PATTERNS.items():
        if line_counts := Counter(line.count(delimiter) for line in lines if delimiter in line):
            match_count = sum(bool(pattern.search(line)) for line in lines)
            scores[delimiter] = (max(line_counts.values()) + match_count) / len(lines)
    return scores


def split_rows(lines: Iterable[str], first_line_number: int, delimiter: str, name: str) -> Iterator[Row]:
    """Yield each row with the number of its first line.

    Raises:
        InputError: A quote is not closed at the end of its cell.
    """
    line_number = first_line_number
    row_length = 0
    has_cr = has_multiline_cell = False

    def feed_lines() -> Iterator[str]:
        nonlocal row_length, has_cr
        for line in lines:
            starts_in_quotes = row_length > 0
            row_length += len(line) + 1
            if row_length > MAX_LINE_LENGTH + 1:
                raise csv.Error(f"is still open after {MAX_LINE_LENGTH:,} characters, the limit for a row")
            if "\r" in line:
                line, has_cr = line.replace("\r", _CR_PLACEHOLDER), True
            if '" ' in line and delimiter != " ":
                line = _strip_spaces_after_quotes(line, delimiter, starts_in_quotes)
            yield line + "\n"

    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_LENGTH + 1))
    reader = csv.reader(feed_lines(), delimiter=delimiter, strict=True, skipinitialspace=delimiter != " ")
    try:
        for cells in reader:
            next_line_number = first_line_number + reader.line_num
            if not has_multiline_cell and next_line_number > line_number + 1:
                has_multiline_cell = True  # valid CSV, but two stray quotes have the same effect
                logger.warning(
                    "%s: some quoted cells span several lines (the first on line %d)", name, line_number
                )
            if has_cr:
                cells = [cell.replace(_CR_PLACEHOLDER, "\r") for cell in cells]
            yield line_number, [cell.strip(PADDING) for cell in cells]
            line_number, row_length, has_cr = next_line_number, 0, False
    except csv.Error as error:
        problem = str(error) if row_length > MAX_LINE_LENGTH + 1 else "is not closed at the end of its cell"
        raise InputError(
            f"{name}, line {line_number}: a quote {problem}; "
            'enclose the whole cell in quotes and write "" for each quote in it'
        ) from None


def _strip_spaces_after_quotes(line: str, delimiter: str, starts_in_quotes: bool) -> str:
    """Remove the spaces between a closing quote and the end of its cell, which `csv` rejects."""
    escaped = re.escape(delimiter)
    if not re.search(rf'" ++(?:{escaped}|$)', line):
        return line
    prefix = '"' if starts_in_quotes else ""
    cell_pattern = rf'( *+"(?:[^"]++|"")*+"?|[^{escaped}]*+)(?: ++(?={escaped}|$))?({escaped}?)'
    return re.sub(cell_pattern, r"\1\2", prefix + line).removeprefix(prefix)
