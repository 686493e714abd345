"""Tracks which lines wait for which requests, so that a line is finished while others are being decoded."""

from collections.abc import Iterable, Iterator

from treeheap.inference.batches import Source
from treeheap.inference.generator import SearchResult
from treeheap.inference.preprocessing import PreparedLine, Request
from treeheap.inference.search import Hypothesis


class RequestTable:
    """The distinct requests of one call's lines.

    Attributes:
        texts: The unit's text for each source, by its key.
        outputs: The hypotheses of each request that has been decoded.
    """

    def __init__(self, has_placeholder_tokens: bool) -> None:
        self._has_placeholder_tokens = has_placeholder_tokens
        self.texts: list[str] = []
        self.outputs: dict[Request, list[Hypothesis]] = {}
        self._requests: list[Request] = []  # by key
        self._line_indices: dict[Request, list[int]] = {}  # with an entry for each unit
        self._lines: list[PreparedLine] = []
        self._pending_counts: list[int] = []  # of each line's units

    def add_line(self, line: PreparedLine) -> list[Source]:
        """Return a source for each request of `line` that no earlier unit has."""
        sources, pending_count = [], 0
        for unit, request in zip(line.line.units, line.requests, strict=True):
            if request is None:
                continue
            if not (line_indices := self._line_indices.setdefault(request, [])):
                constraint = request.create_constraint(self._has_placeholder_tokens)
                sources.append(Source(len(self._requests), request.source_ids, constraint))
                self._requests.append(request)
                self.texts.append(unit.text)
            line_indices.append(len(self._lines))
            pending_count += 1
        self._lines.append(line)
        self._pending_counts.append(pending_count)
        return sources

    def iterate_complete_lines(self, results: Iterable[SearchResult]) -> Iterator[tuple[int, PreparedLine]]:
        """Store `results`, and yield each line and its index once `outputs` has all of its requests.

        Every line must have been added by the time that `results` yields or ends.
        """
        for source, hypotheses in results:
            request = self._requests[source.key]
            self.outputs[request] = hypotheses
            for index in self._line_indices[request]:
                self._pending_counts[index] -= 1
                if not self._pending_counts[index]:
                    yield index, self._lines[index]
        yield from ((index, line) for index, line in enumerate(self._lines) if not any(line.requests))
