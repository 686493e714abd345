"""JSON Lines, and a JSON array of records. Both are read one record at a time."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from treeheap.errors import InputError
from treeheap.readers.limits import (
    MAX_FIELD_COUNT,
    MAX_LINE_LENGTH,
    MAX_NESTING_DEPTH,
    LineTooLongError,
    check_field_count,
    exceeds_max_depth,
)
from treeheap.readers.records import RECORD_SAMPLE_SIZE, FieldPath, select_fields
from treeheap.readers.reporting import format_excerpt
from treeheap.readers.rows import select_cells
from treeheap.readers.spec import AmbiguousColumnsError, ColumnSpec, Row, SelectedRow, TableMetadata
from treeheap.readers.text import PADDING, check_no_binary_nuls, split_lines

type JsonValue = str | bool | list[JsonValue] | dict[str, JsonValue] | None  # numbers stay strings
type Record = tuple[int, JsonValue]  # the line number, and the value that starts there

SURROGATE = re.compile("[\ud800-\udfff]")
_WHITESPACE = re.compile(r"\s*")
_ARRAY_OF_RECORDS = re.compile(r"\s*\[\s*[\[\]{]")


def read_json(
    prefix: str, texts: Iterator[str], spec: ColumnSpec, metadata: TableMetadata
) -> Iterator[SelectedRow]:
    """Yield the selected cells of each record.

    Args:
        prefix: The start of the text, which distinguishes an array of records from JSON Lines.
        texts: The whole text, in chunks.
        spec: The caller's request.
        metadata: Receives the selection.

    Raises:
        InputError: A record is malformed, exceeds a limit, or lacks a selected field.
    """
    if "\0" in prefix:
        check_no_binary_nuls(prefix.split("\n"), 1, spec.name)
    if _ARRAY_OF_RECORDS.match(prefix):
        records = _ArrayParser(texts, spec.name).parse_records()
    else:
        records = _parse_lines(split_lines(texts, spec.name), spec.name)
    sample = list(islice(records, RECORD_SAMPLE_SIZE))
    if sample and isinstance(sample[0][1], dict):
        yield from _select_from_objects(sample, records, spec, metadata)
    else:
        rows = (_convert_to_row(record, spec.name) for record in chain(sample, records))
        yield from select_cells(rows, spec, metadata)


def _build_object(pairs: list[tuple[str, JsonValue]]) -> dict[str, JsonValue]:
    record = dict(pairs)
    if len(record) < len(pairs):
        raise ValueError("a field appears twice")
    return record


def _parse_constant(name: str) -> str | None:
    return None if name == "NaN" else name  # data frames write a missing cell as NaN


_DECODER = json.JSONDecoder(
    object_pairs_hook=_build_object, parse_int=str, parse_float=str, parse_constant=_parse_constant
)


def _check_record(record: JsonValue, text: str) -> None:
    if not isinstance(record, dict | list):
        raise ValueError("a single value")
    if text.count("{") + text.count("[") > MAX_NESTING_DEPTH and exceeds_max_depth(record):
        raise RecursionError


def _format_parse_error(error: ValueError | RecursionError, name: str, line_number: int) -> str:
    if isinstance(error, RecursionError):
        return f"{name}, line {line_number}: nested past the limit of {MAX_NESTING_DEPTH} levels"
    problem = error.msg if isinstance(error, json.JSONDecodeError) else error
    return (
        f"{name}, line {line_number}: not a JSON record ({problem}); "
        "the file must hold one whole object on each line, or one array of objects"
    )


def _parse_lines(lines: Iterable[str], name: str) -> Iterator[Record]:
    for line_number, line in enumerate(lines, 1):
        if not line or line.isspace():
            continue
        try:
            record = _DECODER.decode(line.strip(PADDING))
            _check_record(record, line)
        except (ValueError, RecursionError) as error:
            raise InputError(_format_parse_error(error, name, line_number)) from None
        yield line_number, record


class _ArrayParser:
    """Parses the elements of a top-level array, buffering no more text than the longest record needs."""

    def __init__(self, texts: Iterator[str], name: str) -> None:
        self._texts = texts
        self._name = name
        self._buffer = ""
        self._position = 0
        self._line_number = 1

    def parse_records(self) -> Iterator[Record]:
        try:
            self._consume_symbol("[")
            while self._peek_symbol() != "]":
                yield self._parse_record()
                if self._peek_symbol() != "]":
                    self._consume_symbol(",")
            self._consume_symbol("]")
            if self._peek_symbol():
                raise ValueError("text follows the array")
        except InputError:
            raise
        except (ValueError, RecursionError) as error:
            raise InputError(_format_parse_error(error, self._name, self._line_number)) from None

    def _parse_record(self) -> Record:
        while True:
            try:
                record, end = _DECODER.raw_decode(self._buffer, self._position)
                break
            except json.JSONDecodeError as error:
                if len(self._buffer) - self._position <= MAX_LINE_LENGTH and self._extend_buffer():
                    continue
                # A record that is merely incomplete fails in an open string or at the end of the buffer.
                is_incomplete = error.msg.startswith("Unterminated") or error.pos > len(self._buffer) - 10
                if is_incomplete and len(self._buffer) - self._position > MAX_LINE_LENGTH:
                    raise LineTooLongError.from_location(f"{self._name}, line {self._line_number}") from None
                self._advance_to(error.pos)
                raise
        line_number = self._line_number
        _check_record(record, self._buffer[self._position : end])
        self._advance_to(end)
        return line_number, record

    def _peek_symbol(self) -> str:
        """Skip whitespace and return the next character, or "" at the end of the file."""
        while True:
            whitespace = _WHITESPACE.match(self._buffer, self._position)
            assert whitespace
            self._advance_to(whitespace.end())
            if self._position < len(self._buffer) or not self._extend_buffer():
                return self._buffer[self._position : self._position + 1]

    def _consume_symbol(self, symbol: str) -> None:
        if self._peek_symbol() != symbol:
            raise ValueError(f"expected {symbol!r}")
        self._position += 1

    def _advance_to(self, position: int) -> None:
        self._line_number += self._buffer.count("\n", self._position, position)
        self._position = position

    def _extend_buffer(self) -> bool:
        text = next(self._texts, None)
        if text is None:
            return False
        self._buffer = self._buffer[self._position :] + text
        self._position = 0
        return True


def _convert_to_row(record: Record, name: str) -> Row:
    line_number, value = record
    cells = value if isinstance(value, list) else [value]
    return line_number, [_convert_to_text(cell, name, line_number) for cell in cells]


def _convert_to_text(value: JsonValue, name: str, line_number: int) -> str:
    if isinstance(value, str):
        if not value.isascii() and SURROGATE.search(value):
            raise InputError(
                f"{name}, line {line_number}: {format_excerpt(value)} contains an unpaired surrogate; "
                "fix or remove it"
            )
        return value
    if isinstance(value, dict | list):
        raise InputError(
            f"{name}, line {line_number}: found a list or an object where text is required; "
            "write one record for each row, and select fields that hold text with `columns`"
        )
    return "" if value is None else json.dumps(value)


def _select_from_objects(
    sample: list[Record], remaining: Iterator[Record], spec: ColumnSpec, metadata: TableMetadata
) -> Iterator[SelectedRow]:
    """Select fields by name, so that their order may differ between records."""
    try:
        paths = _select_paths(sample, spec, metadata)
    except AmbiguousColumnsError as error:
        if len(sample) > 1:
            raise
        raise AmbiguousColumnsError(
            f"{error}; if its only object holds the whole table, write one object on each line instead"
        ) from None
    for line_number, record in chain(sample, remaining):
        cells: list[str] = []
        for path in paths:
            try:
                value = _get_field(record, path)
            except KeyError:
                if len(cells) < len(spec.roles):
                    raise InputError(
                        f"{spec.name}, line {line_number} has no field {format_excerpt('.'.join(path))}; "
                        f"add it (null is accepted), or select other fields with {spec.usage}"
                    ) from None
                value = None
            if metadata.has_features and len(cells) == len(spec.all_roles):
                value = _join_tags(value)
            cells.append(_convert_to_text(value, spec.name, line_number))
        yield line_number, tuple(cells)


def _select_paths(sample: list[Record], spec: ColumnSpec, metadata: TableMetadata) -> list[FieldPath]:
    all_paths: dict[FieldPath, None] = {}
    previews = []
    for _, record in sample:
        leaves = (
            dict(islice(_iterate_leaves(record, ()), MAX_FIELD_COUNT + 1)) if isinstance(record, dict) else {}
        )
        all_paths |= dict.fromkeys(leaves)
        check_field_count(len(all_paths), spec.name)
        previews.append({path: str(_join_tags(value)) for path, value in leaves.items() if value is not None})
    parent_paths = {path[:end] for path in all_paths for end in range(len(path))}  # null in some records
    paths = [path for path in all_paths if path not in parent_paths]
    selected = []
    for role, index in zip(
        (*spec.all_roles, "features"), select_fields(paths, previews, spec, metadata), strict=False
    ):
        if index is not None:
            selected.append(paths[index])
        else:  # an optional field may first appear after the sample
            selected.append(() if (role,) in paths else (role,))
    return selected


def _get_field(record: JsonValue, path: FieldPath) -> JsonValue:
    """Return the value at `path`; None if `path` is empty or passes through null."""
    value = record if path else None
    for key in path:
        if value is None:
            break
        if not isinstance(value, dict):
            raise KeyError(key)
        value = value[key]
    return value


def _join_tags(value: JsonValue) -> JsonValue:
    """Convert ["N", "PL"] to "N;PL", and return any other value unchanged."""
    if isinstance(value, list) and all(isinstance(tag, str) for tag in value):
        return ";".join(map(str, value))
    return value


def _iterate_leaves(record: dict[str, JsonValue], parent: FieldPath) -> Iterator[tuple[FieldPath, JsonValue]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _iterate_leaves(value, (*parent, key))
        else:
            yield (*parent, key), value
