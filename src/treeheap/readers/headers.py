"""Header inference: which row of a table is its header, and which column a name selects."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from treeheap.errors import InputError
from treeheap.readers.content import NUMBER, Sample, get_column, is_running_text, is_weight, is_weight_column
from treeheap.readers.labels import (
    MAX_LABEL_LENGTH,
    Strength,
    is_ambiguous_code,
    is_unambiguous_language,
    parse_label,
)
from treeheap.readers.limits import MAX_COLUMN_COUNT
from treeheap.readers.reporting import format_column_list
from treeheap.readers.spec import Column, ColumnSpec, Row

MAX_TITLE_ROWS = 20  # rows that may precede a header
_LANGUAGE_SAMPLE_SIZE = 50  # cells that show whether a column holds language labels
# Labels that assign no role. A first row that consists of them is a header, with its columns in order.
_NEUTRAL_CORPUS_LABEL = re.compile(
    r"(?i)(column|col|field|sentence|text|v)[ _]?\d|(source|target|src|tgt)[ _]?lang(uage)?"
)
_NEUTRAL_FOREST_LABEL = re.compile(
    r"(?i)(column|col|field|v)[ _]?\d|(query|item|category|tag|label|group|class|topic|parent|child|member"
    r"|hypernym|hyponym|product|word|name|key|value)s?"
)


@dataclass(frozen=True)
class TableStart:
    """Where the data of a table starts."""

    title_row_count: int
    has_header: bool  # whether the row after the titles is a header


def find_named_columns(name: str, cells: Sequence[str]) -> list[int]:
    """Return the indices of the cells called `name`: exactly, else in any case, else as a nested field."""
    folded = name.casefold()
    return (
        [index for index, cell in enumerate(cells) if cell == name]
        or [index for index, cell in enumerate(cells) if cell.casefold() == folded]
        or [index for index, cell in enumerate(cells) if cell.casefold().endswith("." + folded)]
    )


def resolve_column(column: Column, cells: Sequence[str], table_name: str) -> int:
    """Return the index of a column in the row `cells`. Raise InputError unless exactly one matches."""
    if isinstance(column, str):
        indices = find_named_columns(column, cells)
    else:
        indices = [column - 1] if column <= len(cells) else []
    if len(indices) != 1:
        problem = "more than one column" if indices else "no column"
        raise InputError(
            f"{table_name} has {problem} {column!r}; its columns are {format_column_list(cells)}"
        )
    return indices[0]


def is_language_column(rows: Sample, index: int) -> bool:
    """Return whether the first cells of the column all name languages."""
    cells = get_column(rows[:_LANGUAGE_SAMPLE_SIZE], index)
    return bool(cells) and all(parse_label(cell).language for cell in cells)


def is_header(cells: Sequence[str], spec: ColumnSpec) -> bool:
    """Return whether `cells` has all the columns that `spec` names or, if it names none, known labels."""
    if spec.column_names:
        return all(find_named_columns(name, cells) for name in spec.column_names)
    if len(cells) > MAX_COLUMN_COUNT:
        return False
    return _has_role_labels(cells, spec) or _has_language_labels(cells, spec)


def find_table_start(sample: list[Row], spec: ColumnSpec) -> TableStart:
    """Find the title rows and the header in the first non-empty rows of a table.

    Raises:
        InputError: A named column is missing, or a row may be either a header or data.
    """
    candidates = [cells for _, cells in sample[: MAX_TITLE_ROWS + 1]]
    first_index = next((index for index, cells in enumerate(candidates) if sum(map(bool, cells)) > 1), 0)
    for index, cells in enumerate(candidates):
        if is_header(cells, spec) and (
            spec.column_names or _confirm_header(sample, index, first_index, spec)
        ):
            return TableStart(index, has_header=True)
    if spec.column_names:
        closest = max(candidates[first_index:], key=lambda cells: _count_named_columns(cells, spec))
        for name in spec.column_names:
            resolve_column(name, closest, spec.name)  # raises for the missing column
    if _is_header_without_roles([cells for _, cells in sample[first_index:]], spec):
        return TableStart(first_index, has_header=True)
    # If most rows have one cell, they are not titles, and the width check will reject them.
    has_titles = first_index <= max(2, len(sample) - first_index)
    return TableStart(first_index if has_titles else 0, has_header=False)


def _count_named_columns(cells: Sequence[str], spec: ColumnSpec) -> int:
    return sum(bool(find_named_columns(name, cells)) for name in spec.column_names)


def _has_role_labels(
    cells: Sequence[str], spec: ColumnSpec, min_strength: int = Strength.CONVENTIONAL
) -> bool:
    labels = [parse_label(cell) for cell in cells]
    explicit_roles = {label.role for label in labels if label.strength == Strength.EXPLICIT}
    if explicit_roles >= {"source", "target"} or len(explicit_roles & {"query", "item", "weight"}) > 1:
        return True
    if not spec.is_corpus:
        return False
    roles = [label.role if label.strength >= min_strength else None for label in labels]
    text_role_count = sum(role in ("source", "target") for role in roles)
    if "source" in roles and "target" in roles:
        return True
    if len(cells) > 2 and "features" in roles and (text_role_count or "features" in roles[2:]):
        return True
    if text_role_count > 1 and [cell.casefold() for cell in cells].count("lemma") == 1:  # `word,lemma`
        return True
    has_key = any(label.is_metadata and cell for cell, label in zip(cells, labels, strict=True))
    other_labels = [label for label in labels if not label.is_metadata]
    if has_key and text_role_count and all(label.strength > Strength.CONVENTIONAL for label in other_labels):
        return True  # `key,translation`
    other_cells = [cell for cell, label in zip(cells, labels, strict=True) if not label.role]
    return text_role_count > 0 and any(map(is_unambiguous_language, other_cells))


def _has_language_labels(cells: Sequence[str], spec: ColumnSpec) -> bool:
    """Two different languages make a header, whereas `German` beside `Deutsch` is a translation."""
    if not spec.is_corpus or any(len(cell) > MAX_LABEL_LENGTH or NUMBER.fullmatch(cell) for cell in cells):
        return False
    return len({(label.language, label.qualifier) for label in map(parse_label, cells) if label.language}) > 1


def _is_header_without_roles(rows: list[list[str]], spec: ColumnSpec) -> bool:
    """Return whether the first row has neutral labels or text above weights, and no cell recurs below it."""
    first_row, *body = rows
    cells = {index: cell for index, cell in enumerate(first_row) if cell}
    if len(cells) < len(spec.roles) or any(cell in get_column(body, index) for index, cell in cells.items()):
        return False
    if list(cells.values()) == [str(number) for number in range(len(cells))]:  # the default names in pandas
        return bool(body) and not is_weight_column(body, min(cells))
    neutral_label = _NEUTRAL_CORPUS_LABEL if spec.is_corpus else _NEUTRAL_FOREST_LABEL
    if all(map(neutral_label.fullmatch, cells.values())) and len(set(cells.values())) == len(cells):
        return True
    if not spec.optional_roles or any(map(is_weight, first_row)):
        return False
    return any(is_weight_column(body, index) for index in list(cells)[len(spec.roles) :])


def _confirm_header(sample: list[Row], index: int, first_index: int, spec: ColumnSpec) -> bool:
    """Decide whether the labels in row `index` are a header. `first_index` is the first multi-cell row."""
    cells = sample[index][1]
    other_rows = [row for _, row in sample if row != cells]
    if len(cells) > 2 and any(
        parse_label(cell).language
        and cell in get_column(other_rows, column)
        and is_language_column(other_rows, column)
        for column, cell in enumerate(cells)
    ):
        return False  # each row names its languages, as in `dog,Hund,en,de`
    has_ambiguous_code = any(is_ambiguous_code(cell) for cell in cells if parse_label(cell).language)
    is_unambiguous = _has_role_labels(cells, spec) or not has_ambiguous_code
    if index == first_index:
        return is_unambiguous or _confirm_code_header(sample[index:], spec)
    if index > first_index and is_unambiguous:
        return _confirm_header_after_notes(sample[first_index:], index - first_index, spec)
    return False


def _confirm_header_after_notes(rows: list[Row], index: int, spec: ColumnSpec) -> bool:
    """Decide on labels below other multi-cell rows, which may be notes or data."""
    line_number, cells = rows[index]
    first_line_number = rows[0][0]
    if index == 1 and line_number > first_line_number + 1:  # one row, followed by an empty row
        return True
    if all(_is_note(row, len(cells)) for _, row in rows[:index]):
        return True
    is_language_header = index == 1 and _has_language_labels(cells, spec)
    if is_language_header or _has_role_labels(cells, spec, Strength.DIRECTIONAL):
        raise InputError(
            f"{spec.name}, line {line_number} looks like a header, but line {first_line_number} above it "
            f"looks like data; move the header up, or name its cells with {spec.usage} to start there"
        )
    return False


def _is_note(cells: list[str], column_count: int) -> bool:
    return len(cells) != column_count or bool(re.search("^#|:$", cells[0])) or not any(cells[1:])


def _confirm_code_header(rows: list[Row], spec: ColumnSpec) -> bool:
    """Decide on a first row such as `it es`, which may be two language codes or two words."""
    line_number, cells = rows[0]
    indices = [index for index, cell in enumerate(cells) if parse_label(cell).language]
    ambiguous_codes = [cells[index] for index in indices if is_ambiguous_code(cells[index])]
    if len(indices) - len(ambiguous_codes) > 1:
        return True
    is_word_and_phonemes = len({code.isupper() for code in ambiguous_codes}) > 1
    has_attribution = any(re.search(r"\d.*\d", cell) for cell in cells)
    if is_word_and_phonemes or has_attribution:
        return False
    body_cells = [row[index] for _, row in rows[1:] for index in indices if index < len(row)]
    sentence_count = sum(" " in cell or len(cell) > 20 for cell in body_cells)
    if len(ambiguous_codes) < len(indices) or 2 * sentence_count >= max(len(body_cells), 1):
        return True
    if spec.columns or is_running_text(rows):
        return False
    first, second = indices[-2:]
    raise InputError(
        f"{spec.name}, line {line_number} may be a header of language codes or a pair of words; "
        f"pass `columns={cells[first]},{cells[second]}` for a header, "
        f"or `columns={first + 1},{second + 1}` for a pair"
    )
