import io
import zipfile

import pytest

from treeheap.data.corpus import read_corpus
from treeheap.errors import InputError, LimitExceededError

NAMESPACE = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
RELATIONSHIPS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
TABLE = {"A1": "dog", "B1": "Hund"}


def format_sheet(cells):
    rows = {}
    for reference, value in cells.items():
        content = f't="inlineStr"><is><t>{value}</t></is>' if isinstance(value, str) else f"><v>{value}</v>"
        rows.setdefault(reference.lstrip("ABCDXF"), []).append(f'<c r="{reference}" {content}</c>')
    data = "".join(f'<row r="{number}">{"".join(row)}</row>' for number, row in rows.items())
    return f"<worksheet {NAMESPACE}><sheetData>{data}</sheetData></worksheet>"


def build_workbook(*sheets, hidden_index=None):
    buffer = io.BytesIO()
    entries = relationships = ""
    with zipfile.ZipFile(buffer, "w") as archive:
        for index, cells in enumerate(sheets):
            state = "hidden" if index == hidden_index else "visible"
            entries += f'<sheet name="S{index}" sheetId="{index + 1}" state="{state}" r:id="r{index}"/>'
            target = f"worksheets/{index}.xml"
            relationships += (
                f'<Relationship Id="r{index}" Type="{RELATIONSHIPS}/worksheet" Target="{target}"/>'
            )
            archive.writestr(f"xl/{target}", format_sheet(cells))
        workbook = f'<workbook {NAMESPACE} xmlns:r="{RELATIONSHIPS}"><sheets>{entries}</sheets></workbook>'
        archive.writestr("xl/workbook.xml", workbook)
        archive.writestr("xl/_rels/workbook.xml.rels", f"<Relationships>{relationships}</Relationships>")
        root = f'<Relationship Id="r" Type="{RELATIONSHIPS}/officeDocument" Target="xl/workbook.xml"/>'
        archive.writestr("_rels/.rels", f"<Relationships>{root}</Relationships>")
    return buffer.getvalue()


def test_xlsx_yields_text_with_the_sheets_row_and_column_numbers(write_file):
    cells = {"B2": "Title", "B4": "English", "C4": "German", "B5": "007", "C5": 7, "B6": "half", "C6": 0.5}
    path = write_file("a.xlsx", build_workbook(cells))
    reader = read_corpus(path)
    assert [(reader.line_number, pair) for pair in reader] == [(5, ("007", "7")), (6, ("half", "0.5"))]
    assert reader.format_location(5).endswith("row 5")
    assert next(read_corpus(path, columns="3,2")) == ("7", "007")


@pytest.mark.parametrize(
    "content",
    [
        build_workbook({}, {"A1": "Notes"}, TABLE),
        build_workbook({"A1": "a", "B1": "b"}, TABLE, hidden_index=0),
        build_workbook({"A1": "source", "B1": "target", "A2": "dog", "B2": "Hund"}, {"A1": "By", "B1": "me"}),
    ],
    ids=["single-column", "hidden", "no-header"],
)
def test_xlsx_selects_the_sheet_with_the_table(content, read_pairs, caplog):
    assert read_pairs("a.xlsx", content) == [("dog", "Hund")]
    assert "read only the sheet" in caplog.text


def test_xlsx_with_two_tables_is_rejected(read_pairs):
    with pytest.raises(InputError, match=r"2 sheets with tables \('S0', 'S1'\)"):
        read_pairs("a.xlsx", build_workbook(TABLE, TABLE))


def test_xlsx_with_a_distant_cell_is_rejected_before_loading(read_pairs):
    with pytest.raises(LimitExceededError, match="20,000,000 cells"):
        read_pairs("a.xlsx", build_workbook({**TABLE, "XFD2000": "x"}))
