"""Output directories: one writer at a time, and no unrelated content."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from treeheap.errors import DirectoryBusyError, OutputError
from treeheap.storage.files import create_directory

LOCK_FILE_NAME = ".treeheap.lock"
_IGNORED_FILE_NAMES = (LOCK_FILE_NAME, ".DS_Store", "Thumbs.db", "desktop.ini")


def require_unused_directory(
    directory: Path, description: str, is_temporary_file: Callable[[str], object]
) -> None:
    """Check that `directory` is absent, empty or contains only the files of an interrupted save.

    Args:
        directory: The output directory.
        description: What will be stored there, such as "a run".
        is_temporary_file: Returns a true value for a file name that an interrupted save can leave.

    Raises:
        OutputError: `directory` is a file or contains other files.
    """
    if not directory.exists():
        return
    if not directory.is_dir():
        raise OutputError(f"{directory} is a file; {description} needs a new or empty directory")
    for path in directory.iterdir():
        if path.name not in _IGNORED_FILE_NAMES and not is_temporary_file(path.name):
            raise OutputError(
                f"{directory} contains {path.name} and is not {description}; name a new or empty directory"
            )


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Create `directory` and hold an exclusive lock on it, which the OS releases if the process dies.

    Raises:
        DirectoryBusyError: Another process holds the lock.
    """
    import filelock  # slow to import, and not needed to load a run

    create_directory(directory)
    try:
        lock = filelock.FileLock(directory / LOCK_FILE_NAME).acquire(blocking=False)
    except filelock.Timeout:
        raise DirectoryBusyError(directory) from None
    with lock:
        yield
