"""Making a user's text inert in a terminal, an XML document or a spreadsheet."""

import re
from collections.abc import Iterable

# A spreadsheet evaluates a cell that starts like a formula, and converts one like a number or date.
_INTERPRETED_CELL = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]|[\s(.$€£]*\d[\d\s.,:/%eE+)-]*\Z")
_CELL_DELIMITERS = re.compile(r'[\t\r\n",;]')  # an import dialog may also split at commas and semicolons


def escape_unprintable(text: str) -> str:
    """Replace each unprintable character of `text` with its Python escape sequence."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def format_spreadsheet_row(cells: Iterable[str | int]) -> str:
    """Return one TSV line. A string that a spreadsheet would interpret gets a leading apostrophe."""
    return "\t".join(_format_text_cell(cell) if isinstance(cell, str) else str(cell) for cell in cells) + "\n"


def _format_text_cell(text: str) -> str:
    if _INTERPRETED_CELL.match(text):
        text = f"'{text}"
    if _CELL_DELIMITERS.search(text):
        text = '"' + text.replace('"', '""') + '"'
    return text
