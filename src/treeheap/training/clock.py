"""A clock that does not advance while the process is suspended, by Ctrl-Z or by system sleep."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

TICK_SECONDS = 0.2
MIN_PAUSE_SECONDS = 1.0


class ActiveClock:
    """Measures wall time, excluding pauses. It must be read every `TICK_SECONDS`, as `run_clock` does.

    A pause is a long gap between two readings in which the process used no CPU time. A gap that is caused
    by a native call holding the GIL does use CPU time, and is counted.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._seconds = 0.0
        self._wall_time, self._cpu_time = time.monotonic(), time.process_time()

    def get_seconds(self) -> float:
        """Return the active time since the clock was created."""
        with self._lock:
            wall_time, cpu_time = time.monotonic(), time.process_time()
            wall_gap, cpu_gap = wall_time - self._wall_time, cpu_time - self._cpu_time
            self._wall_time, self._cpu_time = wall_time, cpu_time
            is_pause = wall_gap - cpu_gap > MIN_PAUSE_SECONDS
            self._seconds += cpu_gap if is_pause else wall_gap
            return self._seconds


@contextmanager
def run_clock() -> Iterator[ActiveClock]:
    """Yield a new clock, and read it from a background thread until the block exits."""
    clock, stopped = ActiveClock(), threading.Event()

    def read_periodically() -> None:
        while not stopped.wait(TICK_SECONDS):
            clock.get_seconds()

    thread = threading.Thread(target=read_periodically, name="treeheap-clock", daemon=True)
    thread.start()
    try:
        yield clock
    finally:
        stopped.set()
        thread.join()
