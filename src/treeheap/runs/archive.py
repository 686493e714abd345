"""Reads the files of a run from a zip archive, without extracting it."""

import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from treeheap.errors import CorruptFileError, InputError, LimitExceededError

# Weights and graphs barely compress, so a much higher ratio is not a run.
MAX_COMPRESSION_RATIO = 20
MIN_SIZE_LIMIT = 256 * 2**20  # bytes; the ratio is not checked below this size


@contextmanager
def open_archive_directory(path: Path, manifest_name: str) -> Iterator[zipfile.Path]:
    """Open the zip file `path`, and yield its one directory that contains `manifest_name`.

    Raises:
        InputError: `path` is not a zip file, or does not contain exactly one run.
        LimitExceededError: The run's files expand beyond `MAX_COMPRESSION_RATIO`.
        CorruptFileError: The archive is damaged or encrypted.
    """
    try:
        archive = zipfile.ZipFile(path)
    except zipfile.BadZipFile, NotImplementedError, UnicodeError:
        raise InputError(
            f"{path} is neither a run directory nor a complete zip file; name a run, or copy it again"
        ) from None
    with archive:
        for member in archive.infolist():  # some Windows tools write backslashes
            member.filename = member.filename.replace("\\", "/")
            archive.NameToInfo[member.filename] = member
        directory = _find_run_directory(archive, path, manifest_name)
        size_limit = max(MIN_SIZE_LIMIT, MAX_COMPRESSION_RATIO * path.stat().st_size)
        if any(member.file_size > size_limit for member in archive.infolist()):
            raise LimitExceededError(
                f"{path} has a file that expands beyond the limit of {size_limit:,} bytes; extract it first"
            )
        try:
            yield zipfile.Path(archive, directory)
        except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, OSError) as error:
            raise CorruptFileError(f"cannot read {path}: {error}; copy it again, or extract it") from None


def _find_run_directory(archive: zipfile.ZipFile, path: Path, manifest_name: str) -> str:
    """Return the prefix of the outermost manifest. Those of unfinished ensemble members are deeper."""
    manifests = [name for name in archive.namelist() if PurePosixPath(name).name == manifest_name]
    min_depth = min((name.count("/") for name in manifests), default=0)
    outermost = [name for name in manifests if name.count("/") == min_depth]
    if len(outermost) != 1:
        raise InputError(f"{path} contains {len(outermost)} runs; zip exactly one run directory")
    return outermost[0].removesuffix(manifest_name)
