"""Excel workbooks."""

import datetime
import logging
import re
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

from treeheap.errors import InputError, LimitExceededError
from treeheap.readers.headers import MAX_TITLE_ROWS, is_header
from treeheap.readers.inputs import InputFile
from treeheap.readers.limits import MAX_LINE_LENGTH, LineTooLongError
from treeheap.readers.reporting import format_excerpt
from treeheap.readers.rows import SingleColumnError, select_cells
from treeheap.readers.spec import ColumnSpec, Row, SelectedRow, TableMetadata
from treeheap.readers.text import PADDING

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook

logger = logging.getLogger(__name__)

MAX_WORKBOOK_SIZE = 1 << 29  # uncompressed bytes
MAX_CELL_COUNT = 20_000_000  # from A1 to the last value, because a sheet is loaded as a dense grid
# The reference of a cell element that is not empty.
_CELL_REFERENCE = re.compile(rb"""[<:]c\s[^<>]*?\br=["']([A-Za-z]{1,7})([0-9]{1,10})["'][^<>]*(?<!/)>""")


def read_xlsx(file: InputFile, spec: ColumnSpec, metadata: TableMetadata) -> Iterator[SelectedRow]:
    """Yield the selected cells of the only visible sheet that holds a table, with their row numbers.

    Raises:
        InputError: The workbook is corrupt, exceeds a limit, or has several tables.
    """
    from python_calamine import CalamineError, CalamineWorkbook

    _check_size(file)
    metadata.row_unit = "row"
    file.stream.seek(0)
    try:
        with CalamineWorkbook.from_filelike(file.stream) as workbook:
            sheet = _select_sheet(workbook, spec)
    except CalamineError as error:
        raise InputError(f"{spec.name} is not a valid workbook ({error}); save it again") from None
    yield from select_cells(_read_rows(sheet, spec.name), spec, metadata)


def _check_size(file: InputFile) -> None:
    import zipfile

    with zipfile.ZipFile(file.stream) as archive:
        members = [member for member in archive.infolist() if member.filename.endswith(".xml")]
        if sum(member.file_size for member in members) > MAX_WORKBOOK_SIZE:
            raise LimitExceededError(
                f"{file.name}: uncompressed, it exceeds the limit of {MAX_WORKBOOK_SIZE >> 20} MiB; "
                "save the sheet as CSV UTF-8"
            )
        for member in members:
            with archive.open(member) as stream:
                cell_count = _count_grid_cells(iter(partial(stream.read, 1 << 20), b""))
            if cell_count > MAX_CELL_COUNT:
                raise LimitExceededError(
                    f"{file.name}: a sheet spans more than the limit of {MAX_CELL_COUNT:,} cells; "
                    "delete cells far from the table, or save the sheet as CSV UTF-8"
                )


def _count_grid_cells(chunks: Iterator[bytes]) -> int:
    row_count = column_count = 0
    overlap = b""
    for chunk in chunks:
        references = _CELL_REFERENCE.findall(overlap + chunk)
        overlap = chunk[-1000:]
        row_count = max(row_count, *(int(row) for _, row in references), 0)
        for letters in {letters.upper() for letters, _ in references}:
            column_number = 0
            for letter in letters:
                column_number = 26 * column_number + letter - ord("A") + 1
            column_count = max(column_count, column_number)
    return row_count * column_count


def _select_sheet(workbook: CalamineWorkbook, spec: ColumnSpec) -> CalamineSheet:
    """Select the sheet with several columns or, among several such sheets, the only one with a header."""
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    table_names, header_names = [], []
    for entry in workbook.sheets_metadata:
        if entry.typ != SheetTypeEnum.WorkSheet or entry.visible != SheetVisibleEnum.Visible:
            continue
        sheet = workbook.get_sheet_by_name(entry.name, load_merged_cells=False)
        if sheet.width >= len(spec.roles):
            table_names.append(entry.name)
            filled_rows = (cells for _, cells in _read_rows(sheet, spec.name) if any(cells))
            if any(is_header(cells, spec) for cells in islice(filled_rows, MAX_TITLE_ROWS + 1)):
                header_names.append(entry.name)
    if not table_names:
        raise SingleColumnError.from_spec(spec)
    names = header_names or table_names
    if len(names) > 1:
        listing = ", ".join(map(format_excerpt, names[:10]))
        raise InputError(
            f"{spec.name} has {len(names)} sheets with tables ({listing}); "
            "hide all but one, or save that sheet as its own file"
        )
    if len(workbook.sheet_names) > 1:
        logger.warning("%s: read only the sheet %s", spec.name, format_excerpt(names[0]))
    if sheet.name == names[0]:
        return sheet
    return workbook.get_sheet_by_name(names[0], load_merged_cells=False)


def _read_rows(sheet: CalamineSheet, name: str) -> Iterator[Row]:
    # Rows start at row 1, but at the first non-empty column.
    leading_cells = [""] * (sheet.start[1] if sheet.start else 0)
    for row_number, values in enumerate(sheet.iter_rows(), 1):
        cells = [_format_value(value) for value in values]
        if any(len(cell) > MAX_LINE_LENGTH for cell in cells):
            raise LineTooLongError.from_location(f"{name}, row {row_number}")
        yield row_number, leading_cells + cells


def _format_value(value: object) -> str:
    """Format a value as Excel's General format does, with dates in ISO 8601."""
    match value:
        case str():
            return value.strip(PADDING)
        case bool():
            return "TRUE" if value else "FALSE"
        case float():
            return f"{value:.15g}"
        case datetime.date() | datetime.time():
            return value.isoformat()
    return str(value)
