import signal
import subprocess
import sys
from contextlib import contextmanager
from itertools import count
from types import SimpleNamespace

import pytest
import safetensors.torch
import torch

import treeheap
from treeheap.runs.run import MEMBERS_DIRECTORY, WEIGHTS, Run, UntrainedRunError
from treeheap.training.clock import ActiveClock
from treeheap.training.trainer import Trainer


@pytest.fixture(scope="module")
def arguments(pairs, tiny):
    return {
        "corpus": pairs[:200],
        **tiny,
        "epochs": 3,
        "ensemble": 3,
        "export": False,
        "device": "cpu",
        "threads": 1,
    }


@pytest.fixture(scope="module")
def reference_run(tmp_path_factory, arguments):
    directory = tmp_path_factory.mktemp("ensemble")
    treeheap.train(out=directory, **arguments)
    return Run.open(directory)


def load_member_weights(run, index):
    prefix, weights = f"members.{index}.", safetensors.torch.load(run.read(WEIGHTS))
    return {name.removeprefix(prefix): tensor for name, tensor in weights.items() if name.startswith(prefix)}


def test_members_differ_and_the_first_equals_the_single_model(tmp_path, arguments, reference_run):
    summary = treeheap.train(out=tmp_path, **arguments | {"ensemble": 1})
    members = [load_member_weights(reference_run, index) for index in range(3)]
    torch.testing.assert_close(
        members[0], safetensors.torch.load(Run.open(tmp_path).read(WEIGHTS)), atol=0, rtol=0
    )
    assert len({member["embedding.weight"].sum().item() for member in members}) == 3
    assert (reference_run.parameters, reference_run.progress.step) == (
        3 * summary["parameters"],
        3 * summary["steps"],
    )
    assert not (reference_run.directory / MEMBERS_DIRECTORY).exists()


def test_script_without_a_main_guard_trains_in_parallel_to_the_same_weights(
    tmp_path, arguments, reference_run
):
    script = tmp_path / "script.py"
    script.write_text(
        "import logging, treeheap\nlogging.basicConfig(level='INFO')\nprint('started')\n"
        f"treeheap.train(out='run', **{arguments | {'threads': 2}!r})"
    )
    result = subprocess.run(
        [sys.executable, script], cwd=tmp_path, capture_output=True, text=True, timeout=200
    )
    assert (result.returncode, result.stdout) == (0, "started\n"), result.stderr
    assert "2 at a time" in result.stderr
    assert "Member 2" not in result.stderr  # the worker trained it
    assert Run.open(tmp_path / "run").files[WEIGHTS] == reference_run.files[WEIGHTS]


def test_interrupted_ensemble_is_rejected_until_it_is_resumed(
    tmp_path, arguments, reference_run, monkeypatch
):
    train_step, calls = Trainer.train_step, count(1)

    def interrupt_second_member(trainer, rows):
        if next(calls) == reference_run.progress.step // 2:
            signal.raise_signal(signal.SIGINT)
        return train_step(trainer, rows)

    monkeypatch.setattr(Trainer, "train_step", interrupt_second_member)
    with pytest.raises(KeyboardInterrupt):
        treeheap.train(out=tmp_path, **arguments)
    with pytest.raises(UntrainedRunError, match="resume"):
        treeheap.load(tmp_path)
    treeheap.train(out=tmp_path, **arguments)
    assert next(calls) == reference_run.progress.step + 1  # no step was repeated
    assert Run.open(tmp_path).files[WEIGHTS] == reference_run.files[WEIGHTS]


def test_members_of_a_failed_worker_are_trained_by_the_parent(
    tmp_path, arguments, reference_run, monkeypatch, caplog
):
    @contextmanager
    def start_failing_worker(*_):
        yield SimpleNamespace(wait=lambda: -9)

    monkeypatch.setattr("treeheap.training.ensemble.start_worker", start_failing_worker)
    summary = treeheap.train(out=tmp_path, **arguments | {"threads": 2})
    assert "exited with status -9" in caplog.text
    assert summary["steps"] == reference_run.progress.step


def test_fine_tuning_starts_each_member_from_its_own_weights(tmp_path, arguments, reference_run):
    settings = arguments | {"epochs": 1, "learning_rate": 1e-8}
    treeheap.train(out=tmp_path, start_from=reference_run.directory, **settings)
    for index in range(3):
        tuned, original = (load_member_weights(run, index) for run in (Run.open(tmp_path), reference_run))
        torch.testing.assert_close(tuned["embedding.weight"], original["embedding.weight"], atol=1e-5, rtol=0)


def test_minutes_are_divided_among_the_members_of_a_process(tmp_path, arguments, monkeypatch):
    clock, train_step = [0.0], Trainer.train_step

    def run_ten_second_step(trainer, rows):
        clock[0] += 10
        return train_step(trainer, rows)

    monkeypatch.setattr(ActiveClock, "get_seconds", lambda _: clock[0])
    monkeypatch.setattr(Trainer, "train_step", run_ten_second_step)
    monkeypatch.setattr("treeheap.training.budget._scale_seconds", lambda _: 30)
    summary = treeheap.train(out=tmp_path, **arguments | {"epochs": None, "minutes": 3})
    assert (summary["steps"], summary["seconds"]) == (12, 120)
