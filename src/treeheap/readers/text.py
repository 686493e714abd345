"""Text from a file or a pipe. The encoding is never guessed.

LF ends a line, with any CRs before it: a CSV writer in text mode on Windows writes CR CR LF. A lone CR ends a
line only in a file without LF, such as Excel's "CSV (Macintosh)".
"""

import codecs
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import BinaryIO

import webencodings

from treeheap.errors import ConfigError, InputError, LimitExceededError
from treeheap.readers.compression import read_chunks
from treeheap.readers.inputs import InputFile, open_input
from treeheap.readers.limits import MAX_BUFFERED_CHARACTERS, MAX_LINE_LENGTH, LineTooLongError
from treeheap.storage.files import StrPath

BYTE_ORDER_MARK = "\ufeff"
PADDING = " \t\xa0\ufeff"  # stripped from both ends of a cell or a corpus line
ENCODING_HINT = ", or pass `encoding`"
# UTF-16 has NULs around each line ending, and a crash leaves runs of them. A single NUL is accepted as text.
_BINARY_NULS = re.compile(r"^\x00.|^.\x00$|\x00\x00|\x00.\x00$")


def read_lines(source: StrPath | BinaryIO, encoding: str | None = None) -> Iterator[str]:
    """Yield the lines of a file without their line endings.

    Args:
        source: A path or a binary stream, optionally compressed.
        encoding: The encoding of a file that has no byte-order mark. The default is UTF-8.

    Raises:
        InputError: The file is missing, is not text in that encoding, or has a line over the limit.
    """
    for group in read_line_groups(source, encoding):
        yield from group


def read_line_groups(
    source: StrPath | BinaryIO, encoding: str | None = None, max_lines: int = 2048
) -> Iterator[list[str]]:
    """Yield the lines of `read_lines` in lists of at most `max_lines`.

    A regular file yields full lists. A pipe or terminal yields the available lines without waiting for more.
    """
    with open_input(source) as file:
        pending: list[str] = []
        pending_size = 0
        for lines in _split_lines(decode_chunks(read_chunks(file), encoding, file.name), file.name):
            pending += lines
            pending_size += sum(map(len, lines))
            ready_count = len(pending)
            if not file.is_interactive and pending_size <= MAX_BUFFERED_CHARACTERS:
                ready_count -= ready_count % max_lines
            if ready_count:
                for start in range(0, ready_count, max_lines):
                    yield pending[start : start + max_lines]
                pending = pending[ready_count:]
                pending_size = sum(map(len, pending))
        if pending:
            yield pending


def read_bytes(file: InputFile, max_size: int) -> bytes:
    """Return the decompressed content of `file`. Raise LimitExceededError past `max_size` bytes."""
    content = bytearray()
    for chunk in read_chunks(file):
        content += chunk
        if len(content) > max_size:
            raise LimitExceededError(
                f"{file.name} is larger than the limit of {max_size >> 20} MiB; split it"
            )
    return bytes(content)


def decode_chunks(chunks: Iterable[bytes], encoding: str | None, name: str) -> Iterator[str]:
    """Yield the text of each chunk. A byte-order mark overrides `encoding`, and is removed.

    Raises:
        InputError: `encoding` is unknown, or the file `name` has invalid bytes.
    """
    decoder = webencodings.IncrementalDecoder(_lookup_encoding(encoding or "utf-8"), errors="strict")
    line_number = 1
    for chunk in chain(chunks, [b""]):
        # The decoder buffers three bytes to look for a byte-order mark, but a typed line may be shorter.
        is_short_line = decoder.encoding is None and len(chunk) < 3 and chunk.endswith(b"\n")
        try:
            text = decoder.decode(chunk, final=is_short_line or not chunk)
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):
                valid_text, _ = decoder.encoding.codec_info.decode(error.object[: error.start], "replace")
                line_number += valid_text.count("\n")
            raise InputError(
                f"{name}, line {line_number}: not valid {decoder.encoding.name} text; "
                f"save the file as UTF-8{ENCODING_HINT}"
            ) from None
        line_number += text.count("\n")
        yield text


def decode_bytes(content: bytes, encoding: str | None, name: str) -> str:
    """Return the text of the whole file `name`, as `decode_chunks` does."""
    return "".join(decode_chunks([content] if content else [], encoding, name))


def split_lines(texts: Iterable[str], name: str) -> Iterator[str]:
    """Yield the lines of the decoded chunks `texts` of the file `name`, as `read_lines` does."""
    return chain.from_iterable(_split_lines(texts, name))


def check_no_binary_nuls(lines: Iterable[str], first_line_number: int, name: str) -> None:
    """Raise InputError if a line has the NUL characters of UTF-16 text or of a corrupt file."""
    for line_number, line in enumerate(lines, first_line_number):
        if _BINARY_NULS.search(line):
            raise InputError(
                f"{name}, line {line_number}: NUL bytes, as in a corrupt file or in UTF-16 without a "
                f"byte-order mark (utf-16le); save the file as UTF-8{ENCODING_HINT}"
            )


def _lookup_encoding(name: str) -> webencodings.Encoding:
    try:
        if encoding := webencodings.lookup(name):
            return encoding
        "a".encode(name)  # rejects binary codecs such as zip
        return webencodings.Encoding(name, codecs.lookup(name))
    except LookupError, ValueError:
        raise ConfigError(
            f"unknown `encoding` {name!r}; common values are utf-16le, windows-1252, gbk, big5 and shift_jis"
        ) from None


def _split_lines(texts: Iterable[str], name: str) -> Iterator[list[str]]:
    """Yield the lines that each chunk completes."""
    line_count = 0
    partial_line = ""
    has_cr_endings = False
    for chunk in chain(texts, [None]):  # None marks the end of the file
        text = partial_line + (chunk or "")
        if line_count == 0 and "\n" not in text and (chunk is None or len(text) > MAX_LINE_LENGTH + 1):
            has_cr_endings = "\r" in text
        if has_cr_endings:
            text = text.replace("\r", "\n")
        *lines, partial_line = text.split("\n")
        if chunk is None and partial_line:
            lines.append(partial_line)
        lines = _clean_lines(lines, text, line_count + 1, name)
        line_count += len(lines)
        if len(partial_line) > MAX_LINE_LENGTH + 1:
            raise LineTooLongError.from_location(f"{name}, line {line_count + 1}")
        yield lines


def _clean_lines(lines: list[str], text: str, first_line_number: int, name: str) -> list[str]:
    """Strip and validate `lines`. Each step is skipped unless `text`, which contains them, needs it."""
    if "\r" in text:
        lines = [line.rstrip("\r") for line in lines]
    if BYTE_ORDER_MARK in text:  # concatenated files keep their byte-order marks
        lines = [line.lstrip(BYTE_ORDER_MARK) for line in lines]
    if len(text) > MAX_LINE_LENGTH:
        for line_number, line in enumerate(lines, first_line_number):
            if len(line) > MAX_LINE_LENGTH:
                raise LineTooLongError.from_location(f"{name}, line {line_number}")
    if "\0" in text:
        check_no_binary_nuls(lines, first_line_number, name)
    return lines
