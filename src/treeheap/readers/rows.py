"""Extracts the selected cells from rows of equal width, skipping titles, the header and empty rows."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from operator import itemgetter

from treeheap.errors import InputError, LimitExceededError
from treeheap.readers.columns import format_selection, select_columns
from treeheap.readers.content import is_row_number_column, is_running_text, is_weight
from treeheap.readers.headers import find_table_start
from treeheap.readers.labels import Strength, is_unambiguous_language, parse_label
from treeheap.readers.limits import MAX_COLUMN_COUNT
from treeheap.readers.reporting import LineCounter, format_count, format_excerpt
from treeheap.readers.spec import ColumnIndices, ColumnSpec, Row, SelectedRow, TableMetadata, take_sample

logger = logging.getLogger(__name__)

# Published corpora of running text have a few malformed tokens. Unlike a sentence, a token is never split
# over two lines, so skipping one cannot misalign its neighbors. More than this rate is an error.
LINES_PER_MALFORMED_TOKEN = 1000
_LONE_CR_HINT = "some lines end in a lone CR; save it with LF or CRLF line endings"


class SingleColumnError(InputError):
    """A table has only one column."""

    @classmethod
    def from_spec(cls, spec: ColumnSpec) -> SingleColumnError:
        """Build the error for the table that `spec` names."""
        message = (
            f"{spec.name} has only one column, but {' and '.join(spec.roles)} need one each; "
            "separate them with tabs, or with commas or semicolons in a file named .csv"
        )
        if spec.is_corpus:
            message += (
                "; if it is a space-separated lexicon, name it .dict"
                "; if it holds one side of a corpus, pass the other file too"
            )
        return cls(message)


def select_cells(rows: Iterator[Row], spec: ColumnSpec, metadata: TableMetadata) -> Iterator[SelectedRow]:
    """Yield the cells that `spec` requests from each data row, and log what is skipped.

    Raises:
        InputError: The header or the columns are ambiguous, or a row has the wrong number of cells.
    """
    unit = metadata.row_unit
    empty_rows = LineCounter("skipped {}", "empty row")
    sample = take_sample(_skip_empty_rows(rows, empty_rows), lambda row: sum(map(len, row[1])) + len(row[1]))
    if not sample:
        return
    _check_sample(sample, spec, unit)
    start = find_table_start(sample, spec)
    titles, body = sample[: start.title_row_count], sample[start.title_row_count :]
    first_row = body[0]
    header = body.pop(0)[1] if start.has_header else None
    body_cells = [cells for _, cells in body]
    if (
        header
        and {len(cells) for cells in body_cells} == {len(header) + 1}
        and is_row_number_column(body_cells, 0)
    ):
        header.insert(0, "")  # R's `write.table` has no label above its row numbers
    reference_rows = [header] if header else _select_reference_rows(body_cells, spec)
    indices = select_columns(header, body_cells if header else reference_rows, spec, metadata)
    if header is None and metadata.delimiter == "," and not spec.columns:
        _check_decimal_commas(body, indices, spec)
    _log_layout(titles, first_row, body_cells, indices, spec, metadata)

    # A row of another width may differ only in trailing empty cells, or lack an optional last column.
    width = len(reference_rows[0])
    required_width = 1 + max(index or 0 for index in indices[: len(spec.roles)])
    filled_width = max(required_width, Counter(map(_get_filled_width, reference_rows)).most_common(1)[0][0])
    is_last_optional = filled_width - 1 in indices[len(spec.roles) : len(spec.all_roles)]
    min_width = max(required_width, filled_width - 1 if is_last_optional else filled_width)
    repeated_headers = LineCounter("skipped {} of the header", "repeat")
    malformed_rows = LineCounter("skipped {} with the wrong number of columns", "token")
    allows_malformed_rows = spec.is_corpus and is_running_text(body)
    get_cells = itemgetter(*(width if index is None else index for index in indices))
    for line_number, cells in chain(body, rows):
        if not any(cells):
            empty_rows.add_line(line_number)
            continue
        if len(cells) != width:
            if len(cells) < min_width or any(cells[filled_width:]):
                if allows_malformed_rows and malformed_rows.count <= line_number // LINES_PER_MALFORMED_TOKEN:
                    malformed_rows.add_line(line_number)
                    continue
                hint = "look for a missing or stray delimiter or line break"
                if metadata.delimiter and any(map(_contains_cr, (cells, reference_rows[0]))):
                    hint = _LONE_CR_HINT
                raise InputError(
                    f"{spec.name}, {unit} {line_number} has {format_count(len(cells), 'column')} where the "
                    f"table has {width}; {hint}"
                )
            cells = (cells + [""] * width)[:width]
        if cells == header:
            repeated_headers.add_line(line_number)
            continue
        cells.append("")  # the value of an absent optional column
        yield line_number, get_cells(cells)
    repeated_headers.log_warning(spec.name, unit)
    malformed_rows.log_warning(spec.name, unit)
    empty_rows.log_warning(spec.name, unit)


def _skip_empty_rows(rows: Iterable[Row], empty_rows: LineCounter) -> Iterator[Row]:
    for row in rows:
        if any(row[1]):
            yield row
        else:
            empty_rows.add_line(row[0])


def _get_filled_width(cells: Sequence[str]) -> int:
    """Return the number of cells up to the last non-empty one."""
    return next((width for width in range(len(cells), 0, -1) if cells[width - 1]), 0)


def _contains_cr(cells: Sequence[str]) -> bool:
    return any("\r" in cell for cell in cells)


def _check_sample(sample: list[Row], spec: ColumnSpec, unit: str) -> None:
    first_cells = sample[0][1]
    if len(sample) == 1 and len(first_cells) > len(spec.roles) and _contains_cr(first_cells):
        raise InputError(f"{spec.name}: {_LONE_CR_HINT}")
    for line_number, cells in sample:
        if len(cells) > MAX_COLUMN_COUNT:
            raise LimitExceededError(
                f"{spec.name}, {unit} {line_number} has more columns than the limit of {MAX_COLUMN_COUNT:,}"
            )


def _select_reference_rows(rows: list[list[str]], spec: ColumnSpec) -> list[list[str]]:
    """Return the rows that define the width of a table without a header: those of the most common width."""
    role_count = len(spec.roles)
    width_counts = Counter(len(row) for row in rows if len(row) >= role_count)
    if not width_counts:
        raise SingleColumnError.from_spec(spec)
    width = width_counts.most_common(1)[0][0]
    weighted_rows = [row for row in rows if len(row) == role_count + 1 and is_weight(row[-1])]
    if spec.optional_roles and width == role_count and weighted_rows:  # only some rows have a weight
        return weighted_rows
    return [row for row in rows if len(row) == width]


def _check_decimal_commas(rows: list[Row], indices: ColumnIndices, spec: ColumnSpec) -> None:
    """Reject a weight that is followed by a cell of digits, as in `food,rice,0,5`."""
    weight_index = indices[len(spec.roles)] if spec.optional_roles else None
    if weight_index is None:
        return
    for line_number, cells in rows:
        parts = cells[weight_index : weight_index + 2]
        if len(parts) == 2 and is_weight(parts[0]) and parts[1][:1].isdigit() and is_weight(parts[1]):
            raise InputError(
                f"{spec.name}, line {line_number}: {format_excerpt(','.join(parts))} may be one weight, "
                f"split by an unquoted comma; quote it, or select the columns with {spec.usage}"
            )


def _log_layout(
    titles: list[Row],
    first_row: Row,
    body_cells: list[list[str]],
    indices: ColumnIndices,
    spec: ColumnSpec,
    metadata: TableMetadata,
) -> None:
    unit = metadata.row_unit
    for line_number, cells in titles:
        title = format_excerpt(" ".join(cells).strip())
        logger.warning("%s: skipped %s %d as a title: %s", spec.name, unit, line_number, title)
    line_number, cells = first_row
    selection = format_selection(indices, cells if metadata.has_header else None, spec)
    if metadata.has_header:
        logger.warning("%s: skipped %s %d as a header; %s", spec.name, unit, line_number, selection)
        return
    has_role_label = any(parse_label(cell).strength > Strength.CONVENTIONAL for cell in cells)
    if has_role_label or (spec.is_corpus and any(map(is_unambiguous_language, cells))):
        logger.warning(
            "%s: %s %d is read as data; if it is a header, name its cells with `columns`",
            spec.name,
            unit,
            line_number,
        )
    has_unused_cells = any(
        cell and index not in indices for row in body_cells for index, cell in enumerate(row)
    )
    has_empty_columns = indices[: len(spec.roles)] != list(range(len(spec.roles)))
    if (has_unused_cells or has_empty_columns) and not spec.columns:
        logger.info("%s: %s; the other columns are ignored", spec.name, selection)
