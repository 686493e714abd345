"""Runs independent PyTorch computations in parallel. A small operator gains little from several threads."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import torch

MAX_WORKERS = 8  # they contend for the GIL between operators


@contextmanager
def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Iterator[Result]]:
    """Yield the results of `function` in order, with PyTorch's CPU threads divided among its calls.

    On exit, calls that have not started are cancelled.
    """
    thread_count = torch.get_num_threads()
    worker_count = min(thread_count, MAX_WORKERS)
    pool = ThreadPoolExecutor(
        worker_count, "treeheap-torch", _set_thread_count, (thread_count // worker_count,)
    )
    try:
        yield pool.map(function, items)
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(thread_count)  # a worker also changed the default of new threads


def _set_thread_count(count: int) -> None:
    torch.get_num_threads()  # a thread's first call applies the default, which would override `count`
    torch.set_num_threads(count)
