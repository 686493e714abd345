"""Dynamic batching: worker threads translate the lines of concurrent requests together.

A worker never waits for a batch to fill, so a single client sees no added delay. Lines are queued by
padded width, because only lines of one width can share a batch: while a worker decodes one width, the
queues of the others grow.
"""

import heapq
import itertools
import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import NamedTuple

from treeheap.inference.options import DecodingOptions
from treeheap.inference.results import LineResult
from treeheap.inference.translator import Translator

# A line is scheduled as if it arrived this much later for each earlier line of its request, so that a long
# document does not block short requests.
_DELAY_SECONDS_PER_LINE = 0.01


class _QueueKey(NamedTuple):
    translator: Translator
    options: DecodingOptions
    width: int


@dataclass(eq=False)
class _Job:
    """The lines of one `submit` call."""

    texts: Sequence[str]
    results: dict[int, LineResult] = field(default_factory=dict)
    future: Future[list[LineResult]] = field(default_factory=Future)


class _QueuedLine(NamedTuple):
    due_time: float
    sequence_number: int  # unique, so that comparisons never reach `job`
    job: _Job
    line_index: int


def _compute_priority(key: _QueueKey, queue: list[_QueuedLine], now: float) -> tuple[float, float]:
    """Rank a queue by the total time that its next batch is overdue, then by its earliest due time.

    This favors full batches, which cost less per line, and starves no queue, since every total grows.
    """
    overdue_seconds = sum(max(now - line.due_time, 0) for line in queue[: key.options.batch_size])
    return overdue_seconds, -queue[0].due_time


class Batcher:
    """A thread-safe queue of lines with its worker threads. The caller bounds the amount of queued work."""

    def __init__(self, worker_count: int) -> None:
        self._queues: dict[_QueueKey, list[_QueuedLine]] = defaultdict(list)  # each is a non-empty min-heap
        self._sequence_numbers = itertools.count()
        self._condition = threading.Condition()
        self._is_closed = False
        self._workers = [
            threading.Thread(target=self._run_worker, name="treeheap-batcher", daemon=True)
            for _ in range(worker_count)
        ]
        for worker in self._workers:
            worker.start()

    def submit(
        self, translator: Translator, texts: Sequence[str], options: DecodingOptions
    ) -> Future[list[LineResult]]:
        """Queue `texts`, and return a future of what `translator.translate_lines` returns for them."""
        job, arrival_time = _Job(texts), time.monotonic()
        job.future.set_running_or_notify_cancel()  # queued lines cannot be cancelled
        if not texts:
            job.future.set_result([])
        keys = [_QueueKey(translator, options, translator.get_batch_width(text, options)) for text in texts]
        with self._condition:
            for index, key in enumerate(keys):
                due_time = arrival_time + index * _DELAY_SECONDS_PER_LINE
                line = _QueuedLine(due_time, next(self._sequence_numbers), job, index)
                heapq.heappush(self._queues[key], line)
            self._condition.notify(len(keys))
        return job.future

    def close(self) -> None:
        """Finish the queued lines, then stop the workers."""
        with self._condition:
            self._is_closed = True
            self._condition.notify_all()
        for worker in self._workers:
            worker.join()

    def _run_worker(self) -> None:
        while batch := self._take_batch():
            self._translate_batch(*batch)

    def _take_batch(self) -> tuple[_QueueKey, list[_QueuedLine]] | None:
        """Wait for lines, and take a batch from the queue of highest priority. Return None once closed."""
        with self._condition:
            self._condition.wait_for(lambda: self._queues or self._is_closed)
            if not self._queues:
                return None
            now = time.monotonic()
            key, queue = max(
                self._queues.items(), key=lambda entry: _compute_priority(entry[0], entry[1], now)
            )
            lines = [heapq.heappop(queue) for _ in range(min(len(queue), key.options.batch_size))]
            if not queue:
                del self._queues[key]
            return key, lines

    def _translate_batch(self, key: _QueueKey, lines: list[_QueuedLine]) -> None:
        try:
            texts = [line.job.texts[line.line_index] for line in lines]
            results = key.translator.translate_lines(texts, key.options)
        except Exception as error:
            jobs = dict.fromkeys(line.job for line in lines)
            if len(jobs) == 1:
                self._fail_job(lines[0].job, error)
                return
            for job in jobs:  # retry separately, so that only the faulty request fails
                self._translate_batch(key, [line for line in lines if line.job is job])
            return
        with self._condition:
            for line, result in zip(lines, results, strict=True):
                job = line.job
                job.results[line.line_index] = result
                if len(job.results) == len(job.texts):
                    job.future.set_result([job.results[index] for index in range(len(job.texts))])

    def _fail_job(self, job: _Job, error: Exception) -> None:
        """Report `error`, and drop the job's other lines, which the caller no longer counts as queued."""
        with self._condition:
            for key, queue in list(self._queues.items()):
                queue[:] = [line for line in queue if line.job is not job]
                heapq.heapify(queue)
                if not queue:
                    del self._queues[key]
            if not job.future.done():
                job.future.set_exception(error)
