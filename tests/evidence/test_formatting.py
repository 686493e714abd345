import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from treeheap.evidence.formatting import escape_unprintable, format_spreadsheet_row


def parse_rows(text):
    return list(csv.reader(io.StringIO(text, newline=""), dialect="excel-tab"))


@pytest.mark.parametrize(
    "text", ["=1+1", "+a", "-ing", "@name", " =A1", "＝1", "\tx", "007", "1/2", "1e5", "(3)"]
)
def test_format_spreadsheet_row_marks_formulas_and_numbers_as_text(text):
    assert parse_rows(format_spreadsheet_row([7, text])) == [["7", f"'{text}"]]


def test_format_spreadsheet_row_quotes_only_cells_with_a_delimiter():
    assert format_spreadsheet_row(["k æ t", "a,=1", "'em", "2 dogs"]) == 'k æ t\t"a,=1"\t\'em\t2 dogs\n'


@given(st.lists(st.text('a1=-"\t\r\n,; é'), min_size=2, max_size=4))
def test_format_spreadsheet_row_round_trips_through_a_csv_reader(cells):
    [row] = parse_rows(format_spreadsheet_row(cells))
    assert [cell.removeprefix("'") for cell in row] == cells


def test_escape_unprintable_escapes_terminal_control_codes():
    assert escape_unprintable("é \x1b[2J") == "é \\x1b[2J"
