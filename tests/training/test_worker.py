import signal
import time

from treeheap.storage.files import write_file
from treeheap.training.worker import start_worker


def test_worker_runs_the_call(tmp_path):
    with start_worker(write_file, tmp_path / "result", "done") as worker:
        assert worker.wait(timeout=60) == 0
    assert (tmp_path / "result").read_text() == "done"


def test_worker_terminates_when_the_pipe_to_its_parent_closes():
    with start_worker(time.sleep, 60) as worker:
        pass
    assert worker.returncode == -signal.SIGTERM
