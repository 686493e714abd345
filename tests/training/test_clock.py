from types import SimpleNamespace

import pytest

from treeheap.training.clock import ActiveClock


@pytest.mark.parametrize(
    ("wall_gap", "cpu_gap", "expected"),
    [(0.2, 0.0, 0.2), (0.2, 0.8, 0.2), (30, 30, 30), (3600, 0.1, 0.1)],
    ids=["waiting", "several threads", "native call", "suspended"],
)
def test_clock_counts_wall_time_except_while_suspended(monkeypatch, wall_gap, cpu_gap, expected):
    fake_time = SimpleNamespace(
        monotonic=iter([5, 5 + wall_gap]).__next__, process_time=iter([1, 1 + cpu_gap]).__next__
    )
    monkeypatch.setattr("treeheap.training.clock.time", fake_time)
    assert ActiveClock().get_seconds() == pytest.approx(expected)
