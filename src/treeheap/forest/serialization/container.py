"""The outer layout of a forest file: header, names, packed integers and checksum."""

import hashlib
import struct
from pathlib import Path
from typing import NamedTuple

from treeheap.errors import CorruptFileError, InputError, LimitExceededError, UnsupportedVersionError
from treeheap.forest.heads import Heads
from treeheap.forest.serialization.heads import deserialize_heads, serialize_heads
from treeheap.forest.serialization.packing import (
    MAX_INTEGERS,
    IntegerReader,
    check_format,
    compress_stream,
    decompress_stream,
    pack_integers,
)
from treeheap.forest.table import MAX_NAME_BYTES
from treeheap.storage.files import StrPath
from treeheap.storage.versions import check_format_version

MAGIC = b"THFOREST"
FORMAT_VERSION = 1
HEADER = struct.Struct("<8s3I")  # magic, version, size of the name section, size of the integer section
CHECKSUM_BYTES = 16
MAX_FILE_BYTES = 2**30
_READ_BLOCK_BYTES = 2**20
_REMEDY = "restore it from a copy, or fit it again"


class Sections(NamedTuple):
    names: bytes
    integers: bytes


class ForestContent(NamedTuple):
    queries: list[str]
    items: list[str]
    heads: Heads


def serialize_names(queries: list[str], items: list[str]) -> bytes:
    """Return the name section."""
    return compress_stream("\0".join(queries + items).encode())


def serialize_forest(name_section: bytes, heads: Heads) -> bytes:
    """Return a complete file. Raise LimitExceededError if `heads` needs more than `MAX_INTEGERS` integers."""
    arrays = serialize_heads(heads)
    if sum(map(len, arrays)) > MAX_INTEGERS:
        raise LimitExceededError(f"the forest needs more than {MAX_INTEGERS:,} integers; split the table")
    return join_sections(name_section, b"".join(map(pack_integers, arrays)))


def deserialize_forest(data: bytes, source: str) -> ForestContent:
    """Parse and validate a complete file. `source` names it in error messages.

    Raises:
        CorruptFileError: `data` is truncated, damaged or not a forest.
        UnsupportedVersionError: `data` has a newer format version.
    """
    sections = split_sections(data, source)
    try:
        reader = IntegerReader(sections.integers)
        heads = deserialize_heads(reader)
        check_format(not reader.remaining_data, "it has trailing bytes")
        query_count = len(heads.tree_ids)
        name_count = query_count + len(heads.default_levels)
        name_bytes, _ = decompress_stream(sections.names, 2 * MAX_NAME_BYTES)
        names = name_bytes.decode().split("\0", name_count)
        check_format(len(names) == name_count, "the number of names does not match the heads")
        queries, items = names[:query_count], names[query_count:]
        check_format(len(set(queries)) + len(set(items)) == name_count, "it has a duplicate name")
    except (CorruptFileError, UnicodeDecodeError) as error:
        raise CorruptFileError(f"{source} is not a valid forest ({error}); fit it again") from None
    return ForestContent(queries, items, heads)


def join_sections(name_section: bytes, integer_section: bytes) -> bytes:
    """Add the header and the checksum to the two sections."""
    header = HEADER.pack(MAGIC, FORMAT_VERSION, len(name_section), len(integer_section))
    body = header + name_section + integer_section
    return body + _compute_checksum(body)


def split_sections(data: bytes, source: str) -> Sections:
    """Verify the magic number, version, length and checksum of `data`, and return its sections."""
    if not MAGIC.startswith(data[: len(MAGIC)]):
        raise CorruptFileError(f"{source} is not a forest file, or its header is damaged; {_REMEDY}")
    if len(data) < HEADER.size:
        raise CorruptFileError(f"{source} is truncated after {len(data)} bytes; {_REMEDY}")
    _, version, name_size, integer_size = HEADER.unpack_from(data)
    has_valid_checksum = _compute_checksum(data[:-CHECKSUM_BYTES]) == data[-CHECKSUM_BYTES:]
    try:
        check_format_version(version, FORMAT_VERSION, source)
    except UnsupportedVersionError as error:
        if not has_valid_checksum:
            raise UnsupportedVersionError(f"{error}. Its checksum differs, so it may be damaged") from None
        raise
    expected_size = HEADER.size + name_size + integer_size + CHECKSUM_BYTES
    if len(data) < expected_size:
        raise CorruptFileError(
            f"{source} is truncated or damaged: it has {len(data):,} of {expected_size:,} bytes; {_REMEDY}"
        )
    if not has_valid_checksum or len(data) > expected_size:
        raise CorruptFileError(f"{source} is damaged: its checksum does not match; {_REMEDY}")
    name_stop = HEADER.size + name_size
    return Sections(data[HEADER.size : name_stop], data[name_stop:-CHECKSUM_BYTES])


def get_name_section_size(data: bytes) -> int:
    _, _, name_size, _ = HEADER.unpack_from(data)
    return int(name_size)


def read_forest_file(path: StrPath) -> bytes:
    """Return the file's bytes, or only its first bytes if they are not the magic number.

    Raises:
        InputError: The file does not exist, is unreadable or exceeds `MAX_FILE_BYTES`.
    """
    try:
        with Path(path).open("rb") as file:
            data = bytearray(file.read(len(MAGIC)))
            while data.startswith(MAGIC) and (block := file.read(_READ_BLOCK_BYTES)):
                data += block
                if len(data) > MAX_FILE_BYTES:
                    raise LimitExceededError(f"{path} exceeds the forest limit of {MAX_FILE_BYTES:,} bytes")
    except FileNotFoundError:
        raise InputError(
            f"{path}: no such file; check the path, or create the forest with 'treeheap forest fit'"
        ) from None
    except OSError as error:
        reason = "is a directory, not a forest file" if Path(path).is_dir() else error.strerror
        raise InputError(f"{path}: {reason}") from None
    return bytes(data)


def _compute_checksum(body: bytes) -> bytes:
    return hashlib.sha256(body).digest()[:CHECKSUM_BYTES]
