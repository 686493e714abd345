"""TSV in both dialects: plain, where a quote is text, and quoted, as spreadsheets and CSV writers save it.

The dialect matters only from the first cell that starts with a quote, so it is determined there.
"""

import logging
import re
from collections.abc import Iterator
from enum import Enum, auto
from itertools import chain

from treeheap.readers.content import is_weight
from treeheap.readers.formats import csv
from treeheap.readers.headers import is_header
from treeheap.readers.spec import ColumnSpec, Row, take_sample
from treeheap.readers.text import PADDING

logger = logging.getLogger(__name__)

_CELL = re.compile(r'( *+"(?:[^"]++|"")*+"|(?! *+")[^\t\n]*+)([\t\n])')
_UNCLOSED_CELL = re.compile(r' *+"(?:[^"]++|"")*+')


class Dialect(Enum):
    """The meaning of quotes in a TSV file."""

    PLAIN = auto()
    QUOTED = auto()
    ESCAPED = auto()  # quoted, with a backslash before each quote in a cell, as R writes it
    UNDETERMINED = auto()  # valid in both dialects; read as plain


def split_rows(lines: Iterator[str], first_line_number: int, spec: ColumnSpec) -> Iterator[Row]:
    """Yield each row with the number of its first line."""
    line_number = first_line_number
    dialect = Dialect.UNDETERMINED
    has_unquoted_comma = False
    ambiguous_line_number = 0
    for line in lines:
        if '"' not in line or dialect is Dialect.PLAIN or not (line.startswith('"') or '\t"' in line):
            has_unquoted_comma = has_unquoted_comma or "," in line
            yield line_number, [cell.strip(PADDING) for cell in line.split("\t")]
            line_number += 1
            continue
        block = take_sample(chain([line], lines), len)
        dialect = _infer_dialect(block, line_number == first_line_number, has_unquoted_comma, spec)
        if dialect in (Dialect.QUOTED, Dialect.ESCAPED):
            logger.info("%s: removed the CSV quoting of cells, from line %d on", spec.name, line_number)
            lines = chain(block, lines)
            if dialect is Dialect.ESCAPED:
                lines = map(_double_escaped_quotes, lines)
            yield from csv.split_rows(lines, line_number, "\t", spec.name)
            return
        ambiguous_line_number = ambiguous_line_number or line_number
        has_unquoted_comma = has_unquoted_comma or any("," in block_line for block_line in block)
        for block_line in block:
            yield line_number, [cell.strip(PADDING) for cell in block_line.split("\t")]
            line_number += 1
    if dialect is Dialect.UNDETERMINED and ambiguous_line_number:
        logger.info(
            "%s: kept quotes around cells as text (the first on line %d); name the file .csv to remove them",
            spec.name,
            ambiguous_line_number,
        )


def _infer_dialect(
    block: list[str], is_file_start: bool, has_unquoted_comma: bool, spec: ColumnSpec
) -> Dialect:
    """Infer the dialect from the lines `block`, the first of which has a cell that starts with a quote."""
    rows = _parse_quoted_rows(block)
    if not rows:
        rows = _parse_quoted_rows(list(map(_double_escaped_quotes, block)))
        is_all_quoted = all(
            cell.startswith('"') or cell in ("", "NA") or is_weight(cell) for cell in chain(*rows)
        )
        return Dialect.ESCAPED if len(rows) > 1 and is_all_quoted else Dialect.PLAIN
    cells = [cell for row in rows for cell in row if cell]
    contents = [cell[1:-1] for cell in cells if cell.startswith('"')]
    unquoted_cells = [cell for cell in cells if not cell.startswith('"')]

    if any("\t" in content or "\n" in content for content in contents):
        # Either a cell contains a delimiter, or two unrelated quotes enclose several cells.
        plain_widths = {line.count("\t") for line in block if line.strip()}
        quoted_widths = {len(row) for row in rows if any(row)}
        if len(plain_widths) > 1 or (len(rows) == 1 and plain_widths != {len(spec.roles) - 1}):
            is_rectangular = len(quoted_widths - {1}) == 1
            return Dialect.QUOTED if is_rectangular else Dialect.PLAIN
        if not any('""' in content for content in contents) or quoted_widths == {1}:
            return Dialect.PLAIN
    if any('""' in content or "\r" in content for content in contents):
        return Dialect.QUOTED
    if all(map(is_weight, unquoted_cells)):  # the writer quotes all text
        has_header = is_header([cell.strip('"') for cell in rows[0]], spec)
        if has_header or len(rows) > (1 if is_file_start else 2):
            return Dialect.QUOTED
    # Excel also quotes every cell that contains a comma.
    has_unquoted_comma = has_unquoted_comma or any("," in cell for cell in unquoted_cells)
    if not has_unquoted_comma and contents and all("," in content for content in contents):
        is_quoted_speech = all(content.endswith((".", "!", "?", ",")) for content in contents)
        if len(contents) > 2 or not is_quoted_speech:
            return Dialect.QUOTED
    return Dialect.UNDETERMINED


def _double_escaped_quotes(line: str) -> str:
    return line.replace('\\"', '""')


def _parse_quoted_rows(block: list[str]) -> list[list[str]]:
    """Split `block` by the CSV rules, keeping the quotes. Return no rows if it violates them."""
    text = "\n".join(block) + "\n"
    rows: list[list[str]] = []
    row: list[str] = []
    position = 0
    while match := _CELL.match(text, position):
        row.append(match[1].strip(PADDING))
        position = match.end()
        if match[2] == "\n":
            rows.append(row)
            row = []
    # The block may end inside a multi-line cell.
    is_valid = position == len(text) or _UNCLOSED_CELL.fullmatch(text, position)
    return rows if is_valid else []
