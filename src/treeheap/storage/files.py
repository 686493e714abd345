"""Atomic, durable file writes."""

import errno
import json
import os
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from treeheap.errors import OutputError
from treeheap.storage.cleanup import remove_on_exit

StrPath = str | os.PathLike[str]
TEMPORARY_SUFFIX = ".partial"
REPLACE_TIMEOUT_SECONDS = 10.0
_RETRY_INTERVAL_SECONDS = 0.05
_MAX_TEMPORARY_STEM_BYTES = 200  # file systems limit a name to 255 bytes
_MAX_SYMLINK_DEPTH = 40
# File systems that cannot sync a directory, or do not implement F_FULLFSYNC, report one of these.
_UNSUPPORTED_SYNC_ERRORS = (errno.EINVAL, errno.ENOTSUP, errno.ENOTTY, errno.EBADF)


@contextmanager
def open_atomic(path: StrPath) -> Iterator[BinaryIO]:
    """Open a temporary file that replaces `path` when the block exits without an exception.

    The data and the rename are both on disk on return. A replaced file keeps its permissions, and missing
    parent directories are created. A pipe, a device or an open descriptor such as /dev/stdout is written
    directly, so a shell's `>>` still appends.

    Raises:
        OSError: The write failed. Its `filename` is `path`, and the previous content is intact.
        OutputError: On Windows, another process kept `path` open for `REPLACE_TIMEOUT_SECONDS`.
    """
    if is_stream(path):
        with _open_stream(path) as stream:
            yield stream
        return
    destination = Path(path).resolve()
    stem = os.fsencode(destination.name)[:_MAX_TEMPORARY_STEM_BYTES].decode(errors="ignore")
    temporary_path = destination.with_name(f".{stem}.{os.getpid()}{TEMPORARY_SUFFIX}")
    try:
        create_directory(destination.parent)
        with remove_on_exit(temporary_path):
            with _create_replacement(temporary_path, destination) as file:
                yield file
                file.flush()
                _sync_descriptor(file.fileno())
            _replace_file(temporary_path, destination)
        sync_directory(destination.parent)
    except OSError as error:
        if error.filename in (None, temporary_path, str(temporary_path)):
            error.filename = os.fspath(path)
        raise


def write_file(path: StrPath, content: bytes | str) -> None:
    """Write bytes, or text as UTF-8, through `open_atomic`."""
    with open_atomic(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def write_json(path: StrPath, value: object) -> None:
    """Write `value` as standard JSON (no NaN or Infinity) through `open_atomic`."""
    write_file(path, json.dumps(value, ensure_ascii=False, indent=1, allow_nan=False) + "\n")


def remove_stale_file(path: Path) -> None:
    """Delete a file that is no longer referenced, unless a reader on Windows still has it open."""
    try:
        path.unlink(missing_ok=True)
    except PermissionError:
        if sys.platform != "win32":
            raise


def create_directory(directory: Path) -> None:
    """Create `directory` and its missing parents, and sync each new directory entry."""
    missing = [path for path in (directory, *directory.parents) if not path.exists()]
    directory.mkdir(parents=True, exist_ok=True)
    for path in missing:
        sync_directory(path.parent)


def sync_directory(directory: Path) -> None:
    """Make the renames in `directory` durable, where the platform supports it."""
    try:
        descriptor = os.open(directory, os.O_RDONLY)
    except PermissionError:  # Windows cannot open a directory, and a POSIX directory may be write-only
        return
    try:
        _sync_descriptor(descriptor)
    except OSError as error:
        if error.errno not in _UNSUPPORTED_SYNC_ERRORS:
            raise
    finally:
        os.close(descriptor)


def find_descriptor(path: StrPath) -> int | None:
    """Return the file descriptor that `path` names (1 for /dev/stdout), or None for any other path."""
    descriptor_directories = (Path("/dev/fd"), Path(f"/proc/{os.getpid()}/fd"))
    current = Path(path)
    for _ in range(_MAX_SYMLINK_DEPTH):
        parent = current.parent.resolve()
        if parent in descriptor_directories and current.name.isdecimal():
            return int(current.name)
        if not current.is_symlink():
            break
        current = parent / current.readlink()
    return None


def is_stream(path: StrPath) -> bool:
    """Return whether `path` is an open descriptor, a pipe or a device, none of which may be replaced."""
    if find_descriptor(path) is not None:
        return True
    return Path(path).exists() and not Path(path).is_file()


def _open_stream(path: StrPath) -> BinaryIO:
    descriptor = find_descriptor(path)
    if descriptor is None:
        return Path(path).open("wb")
    # Reopening the path would truncate a redirected file. A duplicate shares its offset and append mode.
    sys.stdout.flush()
    return os.fdopen(os.dup(descriptor), "wb")


@contextmanager
def _create_replacement(temporary_path: Path, destination: Path) -> Iterator[BinaryIO]:
    """Create `temporary_path` with the owner and permissions of `destination`, if that exists."""
    previous = destination.stat() if destination.exists() else None
    # Permissions are checked only on open, so a private file's replacement must be private from the start.
    initial_mode = 0o600 if previous else 0o666
    temporary_path.unlink(missing_ok=True)  # left by a killed process that had the same pid
    with open(temporary_path, "xb", opener=lambda name, flags: os.open(name, flags, initial_mode)) as file:
        if previous and sys.platform != "win32":
            _copy_permissions(previous, file.fileno())
        yield file


def _copy_permissions(previous: os.stat_result, descriptor: int) -> None:
    mode = stat.S_IMODE(previous.st_mode)
    with suppress(OSError):  # only root may change the owner
        os.fchown(descriptor, previous.st_uid, -1)
    try:
        os.fchown(descriptor, -1, previous.st_gid)
    except OSError:
        mode &= ~stat.S_IRWXG  # the permissions were granted to another group
    with suppress(OSError):  # FAT and some network file systems have no modes
        os.fchmod(descriptor, mode)


def _sync_descriptor(descriptor: int) -> None:
    if sys.platform == "darwin":  # on macOS, fsync does not flush the drive's cache
        import fcntl

        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
        except OSError as error:
            if error.errno not in _UNSUPPORTED_SYNC_ERRORS:
                raise
    os.fsync(descriptor)


def _replace_file(source: Path, destination: Path) -> None:
    """Rename `source` to `destination`. Windows rejects that while a reader has `destination` open."""
    deadline = time.monotonic() + REPLACE_TIMEOUT_SECONDS
    while True:
        try:
            source.replace(destination)
            return
        except PermissionError:
            if sys.platform != "win32":
                raise
        if time.monotonic() >= deadline:
            raise OutputError(f"cannot replace {destination}: it is read-only or open in another program")
        time.sleep(_RETRY_INTERVAL_SECONDS)
