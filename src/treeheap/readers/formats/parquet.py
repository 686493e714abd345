"""Parquet tables, read in small batches."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING, BinaryIO

from treeheap.errors import InputError, LimitExceededError
from treeheap.readers.inputs import InputFile
from treeheap.readers.limits import MAX_LINE_LENGTH, LineTooLongError, check_field_count
from treeheap.readers.records import PREVIEW_LENGTH, RECORD_SAMPLE_SIZE, select_fields
from treeheap.readers.reporting import format_excerpt
from treeheap.readers.spec import AmbiguousColumnsError, ColumnSpec, SelectedRow, TableMetadata

if TYPE_CHECKING:
    from pyarrow import Array
    from pyarrow.parquet import FileMetaData, ParquetFile

MAX_ROW_GROUP_SIZE = 1 << 30  # uncompressed bytes
BATCH_SIZE = 128  # small, because dictionary encoding can repeat a long cell in every row


def read_parquet(file: InputFile, spec: ColumnSpec, metadata: TableMetadata) -> Iterator[SelectedRow]:
    """Yield the selected cells of each row, with its 1-based row number.

    Raises:
        InputError: The file is a pipe, is corrupt, or exceeds a limit.
    """
    import pyarrow as pa

    if file.is_interactive:
        raise InputError(f"{spec.name}: Parquet cannot be read from a pipe; save it to a file first")
    metadata.row_unit = "row"
    try:
        yield from _read_rows(file.stream, spec, metadata)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(
            f"{spec.name} is not a valid Parquet table of text ({str(error).strip()!r:.200}); "
            "download or export it again"
        ) from None


def _open_table(
    stream: BinaryIO, metadata: FileMetaData | None = None, read_dictionary: list[str] | None = None
) -> ParquetFile:
    from pyarrow.parquet import ParquetFile

    return ParquetFile(
        stream,
        metadata=metadata,
        read_dictionary=read_dictionary,
        buffer_size=1 << 16,
        pre_buffer=False,
        page_checksum_verification=True,
    )


def _read_rows(stream: BinaryIO, spec: ColumnSpec, metadata: TableMetadata) -> Iterator[SelectedRow]:
    table = _open_table(stream)
    check_field_count(len(table.schema), spec.name)
    fields = map(table.schema.column, range(len(table.schema)))
    names = [field.path for field in fields if not field.max_repetition_level]  # a list is not text
    sample = []
    if not spec.columns:
        _check_sizes(stream, table, names, spec.name)
        for batch in islice(_read_batches(table, names, 1), RECORD_SAMPLE_SIZE):
            sample.append({tuple(name.split(".")): _get_preview(column) for name, column in batch.items()})
    indices = select_fields([tuple(name.split(".")) for name in names], sample, spec, metadata)
    selected_names = [None if index is None else names[index] for index in indices]
    unique_names = [name for name in dict.fromkeys(selected_names) if name is not None]
    if spec.columns:
        _check_sizes(stream, table, unique_names, spec.name)
    row_count = 0
    for batch in _read_batches(table, unique_names, BATCH_SIZE):
        if not batch.keys() >= set(unique_names):
            raise AmbiguousColumnsError.from_cells(spec, list(batch))
        texts = {name: _convert_to_texts(batch[name], name, spec.name) for name in unique_names}
        batch_length = len(texts[unique_names[0]])
        columns = [[""] * batch_length if name is None else texts[name] for name in selected_names]
        yield from enumerate(zip(*columns, strict=True), row_count + 1)
        row_count += batch_length
    if row_count != table.metadata.num_rows:
        raise OSError(f"it holds {row_count:,} of its {table.metadata.num_rows:,} rows")


def _check_sizes(stream: BinaryIO, table: ParquetFile, names: list[str], table_name: str) -> None:
    """Reject oversized row groups and dictionary entries before they are decompressed and repeated."""
    import pyarrow as pa

    # Only whole row groups are measured: pyarrow aborts the process on the metadata of a corrupt column.
    dictionary_table = _open_table(stream, table.metadata, read_dictionary=names)
    for group_index in range(table.num_row_groups):
        size = table.metadata.row_group(group_index).total_byte_size
        if size > MAX_ROW_GROUP_SIZE:
            raise LimitExceededError(
                f"{table_name}: a row group exceeds the limit of {MAX_ROW_GROUP_SIZE >> 30} GiB; "
                "export it with smaller row groups"
            )
        if size <= MAX_LINE_LENGTH:
            continue
        for name in names:
            with suppress(pa.ArrowException, OSError):  # some encodings have no dictionary
                column = next(_read_batches(dictionary_table, [name], 1, [group_index]), {}).get(name)
                if column is not None and pa.types.is_dictionary(column.type):
                    _check_cell_lengths(column.dictionary, name, table_name)


def _read_batches(
    table: ParquetFile, names: list[str], batch_size: int, row_groups: list[int] | None = None
) -> Iterator[dict[str, Array]]:
    for batch in table.iter_batches(batch_size, row_groups, names, use_threads=False):
        leaves: dict[str, Array] = {}
        for name, column in zip(batch.schema.names, batch.columns, strict=True):
            leaves.update(_iterate_leaves(name, column))
        yield leaves


def _iterate_leaves(name: str, column: Array) -> Iterator[tuple[str, Array]]:
    if hasattr(column, "field"):  # a struct
        for field, child in zip(column.type, column.flatten(), strict=True):
            yield from _iterate_leaves(f"{name}.{field.name}", child)
    else:
        yield name, column


def _get_preview(column: Array) -> str:
    import pyarrow as pa

    try:
        return (column.cast("string")[0].as_py() or "")[:PREVIEW_LENGTH]
    except pa.ArrowException:  # not text, which is an error only if the column is selected
        return ""


def _convert_to_texts(column: Array, name: str, table_name: str) -> list[str]:
    if column.type != "string":
        column = column.cast("string")
    if column.nbytes > MAX_LINE_LENGTH:
        _check_cell_lengths(column, name, table_name)
    return [cell or "" for cell in column.to_pylist()]


def _check_cell_lengths(column: Array, name: str, table_name: str) -> None:
    import pyarrow.compute as pc

    compute_lengths = pc.binary_length if "binary" in str(column.type) else pc.utf8_length
    if (pc.max(compute_lengths(column)).as_py() or 0) > MAX_LINE_LENGTH:
        raise LineTooLongError.from_location(f"{table_name}, a cell of column {format_excerpt(name)}")
