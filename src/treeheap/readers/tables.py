"""Reads the requested columns of a table in any format. Skipped rows are logged; ambiguity is an error."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

from treeheap.errors import InputError
from treeheap.readers.compression import get_format_suffix, read_chunks
from treeheap.readers.formats import csv, json, lexicon, parquet, po, tmx, tsv, xliff, xlsx
from treeheap.readers.inputs import InputFile, open_input
from treeheap.readers.limits import MAX_LINE_LENGTH
from treeheap.readers.rows import SingleColumnError, select_cells
from treeheap.readers.spec import (
    Column,
    Columns,
    ColumnSpec,
    Row,
    SelectedRow,
    TableMetadata,
    parse_column,
    parse_columns,
    take_sample,
)
from treeheap.readers.text import decode_chunks, split_lines
from treeheap.storage.files import StrPath

_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_BILINGUAL_READERS = {
    ".po": po.read_po,
    ".tmx": tmx.read_tmx,
    ".xlf": xliff.read_xliff,
    ".xliff": xliff.read_xliff,
    ".sdlxliff": xliff.read_xliff,
    ".mqxliff": xliff.read_xliff,
    ".mxliff": xliff.read_xliff,
}
TABLE_SUFFIXES = (".tsv", ".csv", ".parquet", ".xlsx", *_JSON_SUFFIXES, *_BILINGUAL_READERS)


class TableReader:
    """An iterator of (line number, selected cells). `metadata` is complete once it has yielded a row."""

    def __init__(self, path: StrPath, spec: ColumnSpec, encoding: str | None) -> None:
        self.metadata = TableMetadata()
        self._rows = _read_file(path, spec, encoding, self.metadata)

    def __iter__(self) -> Iterator[SelectedRow]:
        return self._rows

    def __next__(self) -> SelectedRow:
        return next(self._rows)


def read_table(
    path: StrPath,
    roles: Sequence[str],
    *,
    optional: Sequence[str] = (),
    columns: Columns = None,
    features: Column | None = None,
    infer_features: bool = False,
    encoding: str | None = None,
) -> TableReader:
    """Read a table lazily and in one pass, so that a text format may come from a pipe.

    Args:
        path: The table. Its suffix selects the format.
        roles: The required columns, such as ("source", "target").
        optional: At most one numeric column that may be absent, in which case its cells are "".
        columns: Names or 1-based numbers, in the order of the roles. By default they are inferred.
        features: A column of tags, whose cell is appended to each row.
        infer_features: Whether to use a column of standard tags if `features` and `columns` are not given.
        encoding: The encoding of a text file that has no byte-order mark. The default is UTF-8.

    Returns:
        An iterator of each row's line number and its cells for `roles`, `optional` and the features.

    Raises:
        ConfigError: An argument is invalid.
        InputError: During iteration: the table is malformed or ambiguous.
    """
    feature_column = None if features is None else parse_column(features)
    spec = ColumnSpec(
        str(path), tuple(roles), tuple(optional), parse_columns(columns), feature_column, infer_features
    )
    return TableReader(path, spec, encoding)


def _read_file(
    path: StrPath, spec: ColumnSpec, encoding: str | None, metadata: TableMetadata
) -> Iterator[SelectedRow]:
    with open_input(path) as file:
        spec = replace(spec, name=file.name)
        suffix = get_format_suffix(file.name)
        if file.is_workbook:
            yield from xlsx.read_xlsx(file, spec, metadata)
        elif suffix == ".parquet":
            yield from parquet.read_parquet(file, spec, metadata)
        elif suffix in _BILINGUAL_READERS and spec.is_corpus:
            yield from _BILINGUAL_READERS[suffix](file, spec, encoding, metadata)
        else:
            yield from _read_text_table(file, spec, encoding, metadata)


def _read_text_table(
    file: InputFile, spec: ColumnSpec, encoding: str | None, metadata: TableMetadata
) -> Iterator[SelectedRow]:
    suffix = get_format_suffix(file.name)
    prefix, texts = _peek_text(decode_chunks(read_chunks(file), encoding, file.name))
    starts_with_object = re.match(r'\s*(\[\s*)?\{\s*"[^\t\n]*(\n|$)', prefix)
    if suffix in _JSON_SUFFIXES or (suffix not in TABLE_SUFFIXES and starts_with_object):
        return json.read_json(prefix, texts, spec, metadata)
    if prefix.startswith("<?xml "):
        raise InputError(
            f"{file.name} is XML, not a table; name it .tmx or .xlf if it is a TMX or XLIFF corpus"
        )
    rows = _split_rows(split_lines(texts, file.name), suffix, spec, metadata)
    return select_cells(rows, spec, metadata)


def _peek_text(texts: Iterator[str]) -> tuple[str, Iterator[str]]:
    """Return enough text to identify the format, and an iterator that starts at the beginning again."""
    prefix = ""
    for text in texts:
        prefix += text
        if len(prefix.strip()) > 1000 or len(prefix) > MAX_LINE_LENGTH:
            break
    return prefix, chain([prefix], texts)


def _split_rows(
    lines: Iterator[str], suffix: str, spec: ColumnSpec, metadata: TableMetadata
) -> Iterator[Row]:
    """Split delimited text or a lexicon into rows."""
    empty_line_count = 0
    for first_line in lines:
        if first_line.strip():
            break
        empty_line_count += 1
    else:
        return iter(())
    empty_rows: Iterator[Row] = ((index + 1, []) for index in range(empty_line_count))
    first_line_number = empty_line_count + 1
    if delimiter := csv.parse_delimiter_declaration(first_line):
        first_line_number += 1
    else:
        sample = take_sample(chain([first_line], lines), len)
        lines = chain(sample, lines)
        if lexicon.is_lexicon(sample, spec):
            return chain(empty_rows, lexicon.split_rows(lines, first_line_number, sample, spec.name))
        delimiter = _infer_delimiter(sample, suffix, spec)
    metadata.delimiter = delimiter
    if delimiter == "\t" and suffix != ".csv":
        return chain(empty_rows, tsv.split_rows(lines, first_line_number, spec))
    return chain(empty_rows, csv.split_rows(lines, first_line_number, delimiter, spec.name))


def _infer_delimiter(sample: list[str], suffix: str, spec: ColumnSpec) -> str:
    if suffix == ".csv":
        return csv.infer_delimiter(sample, spec)
    if any("\t" in line for line in sample):
        return "\t"
    # Sentences contain commas, so without the suffix only a header shows that the file is CSV.
    if delimiter := csv.find_header_delimiter(sample, spec):
        return delimiter
    raise SingleColumnError.from_spec(spec)
