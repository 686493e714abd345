"""Opens a path, a stream, or the only data file in a zip archive."""

import io
import lzma
import os
import re
import stat
import zlib
from collections.abc import Buffer, Iterator
from compression import zstd
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, BinaryIO

from treeheap.errors import InputError
from treeheap.readers.reporting import format_excerpt
from treeheap.storage.files import StrPath

CHUNK_SIZE = 1 << 16
ZIP_SIGNATURE = b"PK\x03\x04"
WORKBOOK_MEMBER = "xl/workbook.xml"
_OFFICE_MEMBERS = {"[Content_Types].xml", "mimetype"}
_METADATA_MEMBER = re.compile(
    r"(?i)(^|/)(__MACOSX/|\.[^/]*$"
    r"|(readme|licen[cs]e|copying|citation|_about|thumbs|desktop)(\.(txt|md|rst|html|pdf|cff|bib|db|ini))?$)"
)


@dataclass(frozen=True)
class InputFile:
    """An open binary input that has not been read yet."""

    name: str  # for messages; its suffixes identify the format
    stream: io.BufferedReader
    first_bytes: bytes  # peeked once, because a terminal reports the end of input only once
    is_interactive: bool  # a pipe or terminal, where further input may depend on the reply
    is_workbook: bool = False


@contextmanager
def open_input(source: StrPath | BinaryIO) -> Iterator[InputFile]:
    """Open a path, or wrap a stream without closing it. A zip archive yields its only data file.

    Raises:
        InputError: The path cannot be opened, or the archive is corrupt or has no single data file.
    """
    with _open_stream(source) as stream:
        is_interactive = not _is_regular_file(stream)
        file = InputFile(_get_name(source), stream, stream.peek(CHUNK_SIZE), is_interactive)
        if file.first_bytes.startswith(ZIP_SIGNATURE):
            with _open_zip_member(file) as member:
                yield member
        else:
            yield file


@contextmanager
def _open_stream(source: StrPath | BinaryIO) -> Iterator[io.BufferedReader]:
    if isinstance(source, io.BufferedReader):
        yield source
        return
    if not isinstance(source, str | os.PathLike):
        yield io.BufferedReader(_StreamAdapter(source), CHUNK_SIZE)
        return
    try:
        stream = Path(source).open("rb")  # noqa: SIM115
    except FileNotFoundError:
        raise InputError(f"{source}: no such file; check the name and the working directory") from None
    except OSError as error:
        reason = "is a directory; name a file in it" if Path(source).is_dir() else error.strerror
        raise InputError(f"{source}: {reason}") from None
    with stream:
        yield stream


def _get_name(source: StrPath | BinaryIO) -> str:
    if isinstance(source, str | os.PathLike):
        return os.fspath(source)
    name = getattr(source, "name", None)
    return name if isinstance(name, str) and name != "<stdin>" else "the input"


def _is_regular_file(stream: io.BufferedReader) -> bool:
    # `seekable()` alone is true for Windows pipes and macOS terminals.
    try:
        return stat.S_ISREG(os.fstat(stream.fileno()).st_mode)
    except OSError:  # an in-memory stream has no file descriptor
        return stream.seekable()


@contextmanager
def _open_zip_member(file: InputFile) -> Iterator[InputFile]:
    import zipfile

    if file.is_interactive:
        raise InputError(f"{file.name}: a zip archive or workbook cannot be read from a pipe; pass its path")
    try:
        with zipfile.ZipFile(file.stream) as archive:
            if WORKBOOK_MEMBER in archive.namelist():
                yield InputFile(file.name, file.stream, file.first_bytes, False, is_workbook=True)
                return
            member_name = _select_member(archive.namelist(), file.name)
            if archive.getinfo(member_name).flag_bits & 1:
                raise InputError(f"{file.name} is encrypted; extract it first")
            with archive.open(member_name) as member:
                stream: io.BufferedReader = io.BufferedReader(_StreamAdapter(member), CHUNK_SIZE)
                name = f"{file.name}/{ascii(PurePosixPath(member_name).name)[1:-1]}"
                first_bytes = stream.peek(CHUNK_SIZE)
                if first_bytes.startswith(ZIP_SIGNATURE):
                    raise InputError(f"{name} is a workbook or archive inside an archive; extract it first")
                yield InputFile(name, stream, first_bytes, False)
    except (
        zipfile.BadZipFile,
        zlib.error,
        lzma.LZMAError,
        zstd.ZstdError,
        EOFError,
        OSError,
        UnicodeDecodeError,
        NotImplementedError,
    ) as error:
        raise InputError(
            f"{file.name} is a truncated, corrupt or unsupported zip archive or workbook ({error}); "
            "download or save it again"
        ) from None


def _select_member(member_names: list[str], archive_name: str) -> str:
    if _OFFICE_MEMBERS.intersection(member_names):
        raise InputError(f"{archive_name} is an office document; save it as .xlsx, CSV UTF-8 or plain text")
    data_names = [
        name for name in member_names if not name.endswith("/") and not _METADATA_MEMBER.search(name)
    ]
    if len(data_names) != 1:
        listing = ", ".join(map(format_excerpt, data_names[:10])) or "none"
        raise InputError(
            f"{archive_name} must contain exactly one data file, but has {len(data_names):,} ({listing}); "
            "extract it and pass the files"
        )
    return data_names[0]


class _StreamAdapter(io.RawIOBase):
    """Lets `io.BufferedReader` wrap any binary stream without taking ownership of it."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._stream.seekable()

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._stream.seek(offset, whence)

    def fileno(self) -> int:
        return self._stream.fileno()

    def readinto(self, buffer: Buffer) -> int:
        view = memoryview(buffer)
        chunk = getattr(self._stream, "read1", self._stream.read)(len(view))
        view[: len(chunk)] = chunk
        return len(chunk)
