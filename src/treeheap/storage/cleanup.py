"""Removal of temporary paths, including when a signal terminates the process."""

import os
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType

# By default these end the process without running `finally` blocks. Windows has no SIGHUP.
_TERMINATION_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
_owner_pids: dict[Path, int] = {}  # a forked child inherits this mapping, but must not remove the paths


@contextmanager
def remove_on_exit(path: Path) -> Iterator[Path]:
    """Remove the file or directory `path` when the block exits, or on SIGTERM or SIGHUP.

    A signal handler that the application installed is left in place.
    """
    is_main_thread = threading.current_thread() is threading.main_thread()
    handled_signals = [
        number
        for number in _TERMINATION_SIGNALS
        if is_main_thread and signal.getsignal(number) == signal.SIG_DFL
    ]
    _owner_pids[path] = os.getpid()
    for number in handled_signals:
        signal.signal(number, _handle_termination)
    try:
        yield path
    finally:
        _remove_path(path)
        _owner_pids.pop(path, None)
        for number in handled_signals:
            if signal.getsignal(number) is _handle_termination:
                signal.signal(number, signal.SIG_DFL)


def _handle_termination(signal_number: int, frame: FrameType | None) -> None:
    """Remove this process's temporary paths, then terminate with the signal's default action."""
    for path, pid in list(_owner_pids.items()):
        if pid == os.getpid():
            _remove_path(path)
    signal.signal(signal_number, signal.SIG_DFL)
    signal.raise_signal(signal_number)


def _remove_path(path: Path) -> None:
    with suppress(OSError):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()
