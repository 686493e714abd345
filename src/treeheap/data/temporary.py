"""An anonymous temporary file whose write errors name its directory."""

import tempfile
from collections.abc import Buffer
from contextlib import suppress

from treeheap.errors import OutputError


class TemporaryFile:
    """Raises OutputError if the temporary directory is full or unusable. Read from `file` after `flush`."""

    def __init__(self) -> None:
        try:
            self.file = tempfile.TemporaryFile()  # noqa: SIM115
        except OSError as error:
            raise _build_error(error) from None

    def write(self, data: Buffer) -> None:
        try:
            self.file.write(data)
        except OSError as error:
            self.close()
            raise _build_error(error) from None

    def flush(self) -> None:
        try:
            self.file.flush()
        except OSError as error:
            self.close()
            raise _build_error(error) from None

    def close(self) -> None:
        with suppress(OSError):  # closing retries the write that failed
            self.file.close()


def _build_error(error: OSError) -> OutputError:
    location = f"the temporary directory {tempfile.tempdir}" if tempfile.tempdir else "a temporary directory"
    return OutputError(
        f"cannot write the corpus to {location}: {error.strerror or error}; "
        "free some space there, or set TMPDIR to a directory with room for the corpus"
    )
