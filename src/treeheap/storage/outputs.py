"""The overwrite policy for every output file.

An existing file is replaced only if it is empty, is recognized as an earlier output of the same kind, or
`force` is set. An input is never replaced. Call `check_outputs` before the work starts, and write with
`treeheap.storage.files`.
"""

import os
import stat
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from treeheap.errors import OutputError
from treeheap.storage.files import StrPath, find_descriptor, is_stream

HEADER_BYTES = 65_536
_STDIN_DESCRIPTOR, _STDOUT_DESCRIPTOR = 0, 1

type _FileId = tuple[int, int]  # device and inode


@dataclass(frozen=True)
class Output:
    """One output file of a command or function.

    Attributes:
        parameter: The name of the parameter that supplied `path`, for error messages.
        path: The destination, or None if the output was not requested.
        signature: Identifies an earlier output of this kind: either the prefix that it starts with, or a
            predicate on its first `HEADER_BYTES` bytes. None if the format has no signature, like plain text.
    """

    parameter: str
    path: StrPath | None
    signature: bytes | Callable[[bytes], object] | None = None


def check_outputs(*outputs: Output, inputs: Iterable[object] = (), force: bool = False) -> None:
    """Check that each output is writable and that writing it destroys no other data.

    Args:
        outputs: All output files of the operation.
        inputs: The files and directories that the operation reads. Values that are not paths are ignored,
            and standard input is always included. A directory protects every existing file below it,
            except an earlier output that its signature identifies.
        force: Whether to replace an existing file that is not recognized. Never applies to an input.

    Raises:
        OutputError: An output is not writable, is an input or another output, or is an unrecognized file.
    """
    input_paths = [Path(path) for path in inputs if isinstance(path, str | os.PathLike)]
    parameters_by_destination: dict[Path | _FileId, str] = {}
    for output in outputs:
        if output.path is None:
            continue
        path = Path(output.path)
        label = f"`{output.parameter}` {path}"
        if not is_stream(path):
            path = path.resolve()  # as `open_atomic` does, for which missing/../file is file
        _check_writable(path, label)
        _check_not_input(path, label, input_paths)
        if is_stream(path):
            continue
        destination = _get_file_id(path) or path
        if destination in parameters_by_destination:
            other_parameter = parameters_by_destination[destination]
            raise OutputError(
                f"`{other_parameter}` and `{output.parameter}` both name {output.path}; use two files"
            )
        parameters_by_destination[destination] = output.parameter
        if destination == _get_file_id(_STDOUT_DESCRIPTOR):
            raise OutputError(f"{label} is also standard output; use two files")
        if path.exists() and not _is_replaceable(path, output):
            _check_outside_directories(path, label, input_paths)
            if not force:
                raise OutputError(
                    f"{label} exists, and treeheap cannot recognize it as an earlier output of this kind; "
                    "choose another name, or pass `force=True` to replace it"
                )


def check_directory_writable(directory: Path, label: str) -> None:
    """Check that files can be created in `directory`, which need not exist yet. Creates nothing.

    Raises:
        OutputError: They cannot. The message starts with `label`.
    """
    directory = directory.resolve()
    ancestor = next(path for path in (directory, *directory.parents) if path.exists())
    if not ancestor.is_dir():
        raise OutputError(f"{label} cannot be written: {ancestor} is not a directory")
    try:
        tempfile.TemporaryFile(dir=ancestor).close()
    except OSError as error:
        raise OutputError(f"{label} cannot be written: {ancestor}: {error.strerror}") from None


def _check_writable(path: Path, label: str) -> None:
    if path.is_dir():
        raise OutputError(f"{label} is a directory; name a file")
    descriptor = find_descriptor(path)
    if descriptor is not None:
        try:
            os.write(descriptor, b"")
        except OSError:
            raise OutputError(f"{label} cannot be written: it is not open for writing") from None
        return
    try:
        path.stat()
    except FileNotFoundError, NotADirectoryError:
        pass
    except OSError as error:  # a name that is too long, a symlink loop or an unsearchable directory
        raise OutputError(f"{label} cannot be written: {error.strerror}") from None
    else:
        if not os.access(path, os.W_OK):
            raise OutputError(f"{label} cannot be written: it is read-only")
    if not is_stream(path):
        check_directory_writable(path.parent, label)


def _check_not_input(path: Path, label: str, input_paths: list[Path]) -> None:
    file_id = _get_file_id(path)
    if file_id is None:
        return
    if file_id == _get_file_id(_STDIN_DESCRIPTOR):
        raise OutputError(f"{label} would replace the input, which is read from stdin; name another file")
    for input_path in input_paths:
        if file_id == _get_file_id(input_path):
            raise OutputError(f"{label} would replace the input {input_path}; name another file")


def _check_outside_directories(path: Path, label: str, input_paths: list[Path]) -> None:
    for directory in input_paths:
        if directory.is_dir() and any(directory.samefile(parent) for parent in path.parents):
            raise OutputError(f"{label} would replace a file of the input {directory}; name another file")


def _is_replaceable(path: Path, output: Output) -> bool:
    if path.stat().st_size == 0:
        return True
    if output.signature is None or not os.access(path, os.R_OK):
        return False
    with path.open("rb") as file:
        header = file.read(HEADER_BYTES)
    if isinstance(output.signature, bytes):
        return header.startswith(output.signature)
    return bool(output.signature(header))


def _get_file_id(file: Path | int) -> _FileId | None:
    """Return the identity of a path or descriptor, or None unless it is a regular file."""
    try:
        status = os.stat(file)  # noqa: PTH116 (Path does not accept a descriptor)
    except OSError, ValueError:
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
