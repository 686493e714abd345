import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from treeheap.runtime.torch_threads import map_in_threads


def test_calls_run_in_parallel_on_one_thread_each_and_restore_the_default():
    torch.set_num_threads(3)
    barrier = threading.Barrier(3, timeout=30)

    def get_thread_count(item):
        barrier.wait()
        return item, torch.get_num_threads()

    with map_in_threads(get_thread_count, range(6)) as results:
        assert list(results) == [(item, 1) for item in range(6)]
    with ThreadPoolExecutor(1) as pool:
        assert torch.get_num_threads() == pool.submit(torch.get_num_threads).result() == 3


def test_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError), map_in_threads(lambda item: 1 / item, [1, 0, 2]) as results:
        list(results)
