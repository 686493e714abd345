import pytest

import treeheap
from treeheap.errors import MissingDependencyError
from treeheap.runs.run import Run


def test_tensorboard_gets_the_training_loss_several_times_per_epoch(tmp_path, pairs, tiny):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    settings = tiny | {"batch_tokens": 64, "epochs": 1, "export": False}
    treeheap.train(pairs[:300], tmp_path / "run", tensorboard=tmp_path / "logs", **settings)
    accumulator = events.EventAccumulator(str(tmp_path / "logs")).Reload()
    losses, point = accumulator.Scalars("train/nll"), Run.open(tmp_path / "run").progress.curves[-1]
    assert [event.step for event in losses[:3]] == [10, 20, 30]
    assert losses[0].value > losses[-1].value
    assert accumulator.Scalars("valid/nll")[-1].value == pytest.approx(point["valid_nll"])
    assert accumulator.Scalars("valid/exact")[-1].step == point["step"]


def test_missing_tensorboard_is_reported_before_training(tmp_path, pairs, monkeypatch):
    monkeypatch.setattr("treeheap.training.invocation.find_spec", lambda name: None)
    with pytest.raises(MissingDependencyError, match=r"pip install .*\[tensorboard\]"):
        treeheap.train(pairs, tmp_path / "run", tensorboard=tmp_path / "logs")
    assert not list(tmp_path.iterdir())
