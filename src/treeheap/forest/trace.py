"""Training traces in JSON Lines: a header line, then one record for each split or step."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from treeheap.storage.files import StrPath, open_atomic
from treeheap.storage.outputs import Output

TRACE_VERSION = 1
_FORMAT_NAME = "treeheap forest trace"
_SIGNATURE = f'{{"format": "{_FORMAT_NAME}", "version": '.encode()

TraceWriter = Callable[[Mapping[str, object]], None]


def describe_trace_output(path: StrPath | None) -> Output:
    """Return the description of a trace file for `check_outputs`."""
    return Output("trace", path, _SIGNATURE)


@contextmanager
def open_trace(path: StrPath | None) -> Iterator[TraceWriter | None]:
    """Yield a function that appends a record to the trace at `path`, or None if `path` is None."""
    if path is None:
        yield None
        return
    with open_atomic(path) as file:

        def write_record(record: Mapping[str, object]) -> None:
            file.write(json.dumps(record).encode() + b"\n")

        write_record({"format": _FORMAT_NAME, "version": TRACE_VERSION})
        yield write_record
