"""Runs a function in a child process that stops when its parent does.

`multiprocessing` re-imports the parent's main module, so a user's script would need a `__main__` guard.
This child is a new interpreter that reads a pickled call from its stdin, and treats the end of that pipe
as SIGTERM. The pipe also closes if the parent is killed.
"""

import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from treeheap.errors import TreeheapError


@contextmanager
def start_worker[*Arguments](
    function: Callable[[*Arguments], None], *arguments: *Arguments
) -> Iterator[subprocess.Popen[bytes]]:
    """Start `function(*arguments)` in a child process. On exit, ask it to stop and wait for it.

    Args:
        function: A module-level function of this package.
        *arguments: Picklable arguments.
    """
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    command = [sys.executable, "-P", "-m", __name__]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, env=environment)
    assert process.stdin
    try:
        with suppress(BrokenPipeError):  # the caller sees the exit status
            # Pickled twice, so that the child drains the pipe before it spends seconds on imports.
            pickle.dump(pickle.dumps((function, arguments)), process.stdin)
            process.stdin.flush()
        yield process
    finally:
        with suppress(BrokenPipeError):
            process.stdin.close()
        process.wait()


def _watch_parent() -> None:
    """Raise SIGTERM in this process when stdin reaches its end."""
    # On Windows, loading a DLL can block while a read from the standard input handle is pending.
    pipe = os.dup(sys.stdin.fileno())
    os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())

    def wait_for_end() -> None:
        os.read(pipe, 1)
        signal.raise_signal(signal.SIGTERM)

    threading.Thread(target=wait_for_end, daemon=True).start()


def _run_call() -> int:
    """Run the call on stdin, and return the exit status. The parent reports expected errors."""
    logging.disable()
    try:
        function, arguments = pickle.loads(pickle.load(sys.stdin.buffer))
        _watch_parent()
        function(*arguments)
    except TreeheapError, OSError, EOFError, KeyboardInterrupt:
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(_run_call())
