"""After any interruption, a run loads and resumes to the weights of an uninterrupted run."""

import errno
import json
import os
import shutil
import signal
import stat
import subprocess
import sys
import time
from itertools import count
from pathlib import Path

import pytest
import safetensors.torch
import torch

import treeheap
from treeheap import TreeheapError
from treeheap.runs.run import MANIFEST, WEIGHTS, Run
from treeheap.training.trainer import Trainer


@pytest.fixture(scope="module")
def job(tmp_path_factory, pairs, tiny):
    """Keywords for `train`, of a run with 3 validations whose saves fall in the middle of an epoch."""
    table = tmp_path_factory.mktemp("data") / "pairs.tsv"
    table.write_text("".join(f"{source}\t{target}\n" for source, target in pairs[:400]))
    return {"corpus": str(table), **tiny, "batch_tokens": 96, "epochs": 3, "export": False, "device": "cpu"}


@pytest.fixture(scope="module")
def reference_run(tmp_path_factory, job):
    directory = tmp_path_factory.mktemp("reference_run")
    treeheap.train(out=directory, **job)
    return Run.open(directory)


def assert_resumes(directory, job, reference_run):
    if Run.open(directory).progress.step:
        assert len(treeheap.load(directory).translate(["abc"], beam=1)) == 1
    treeheap.train(out=directory, **job)
    assert Run.open(directory).files == reference_run.files
    assert sorted(os.listdir(directory)) == sorted(os.listdir(reference_run.directory))  # noqa: PTH208


def inject_before_step(monkeypatch, number, callback):
    step, calls = Trainer.train_step, count(1)

    def run_step(self, rows):
        if next(calls) == number:
            callback(self)
        return step(self, rows)

    monkeypatch.setattr(Trainer, "train_step", run_step)


def build_python_arguments(job, directory):
    return ["-c", f"import treeheap; treeheap.train(out={str(directory)!r}, **{job!r})"]


def test_run_resumes_after_sigkill(tmp_path, job, reference_run):
    process = subprocess.Popen([sys.executable, *build_python_arguments(job, tmp_path)])
    while process.poll() is None and not list(tmp_path.glob("checkpoint-*")):
        time.sleep(0.002)
    process.kill()
    assert process.wait() == -signal.SIGKILL
    assert_resumes(tmp_path, job, reference_run)


@pytest.mark.parametrize(
    ("number", "exception"), [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, SystemExit)]
)
def test_signal_saves_before_exiting(tmp_path, job, reference_run, monkeypatch, number, exception):
    inject_before_step(monkeypatch, 17, lambda _: signal.raise_signal(number))
    with pytest.raises(exception):
        treeheap.train(out=tmp_path, **job)
    assert Run.open(tmp_path).progress.step == 17
    assert_resumes(tmp_path, job, reference_run)


@pytest.mark.parametrize("write", [2, 5, 6, 7])
def test_run_resumes_after_a_full_disk_at_any_write(tmp_path, job, reference_run, monkeypatch, write):
    calls = count(1)

    def fail_file_sync(descriptor):
        if stat.S_ISREG(os.fstat(descriptor).st_mode) and next(calls) == write:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail_file_sync)
    with pytest.raises(OSError, match=tmp_path.name):
        treeheap.train(out=tmp_path, **job)
    if not (tmp_path / MANIFEST).exists():  # the very first save failed
        treeheap.train(out=tmp_path, **job)
    assert_resumes(tmp_path, job, reference_run)


def test_two_trainers_cannot_share_a_directory(tmp_path, job, monkeypatch):
    inject_before_step(monkeypatch, 2, lambda _: treeheap.train(out=tmp_path, **job))
    with pytest.raises(TreeheapError, match="another process"):
        treeheap.train(out=tmp_path, **job)


def test_divergence_keeps_the_last_finite_weights(tmp_path, job, monkeypatch):
    inject_before_step(
        monkeypatch, 60, lambda trainer: trainer.learner.model.embedding.weight.data.fill_(torch.nan)
    )
    with pytest.raises(TreeheapError, match=r"NaN.*lower `learning_rate`"):
        treeheap.train(out=tmp_path, **job)
    assert Run.open(tmp_path).progress.best_nll is not None
    assert all(weight.isfinite().all() for weight in treeheap.load(tmp_path).model.parameters())


@pytest.mark.parametrize("damage", ["truncate", "flip", "remove"])
def test_load_names_each_damaged_file(run, tmp_path, damage):
    copy = Path(shutil.copytree(run, tmp_path / "copy"))
    for path in copy.glob("[!.]*"):
        content = path.read_bytes()
        middle = len(content) // 2
        flipped = content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]
        if damage == "remove":
            path.unlink()
        else:
            path.write_bytes(flipped if damage == "flip" else content[:middle])
        with pytest.raises(TreeheapError, match=path.name):
            treeheap.load(copy)
        path.write_bytes(content)


def test_load_rejects_a_newer_format(run, tmp_path):
    (tmp_path / MANIFEST).write_text(
        json.dumps({**json.loads((run / MANIFEST).read_text()), "format_version": 99})
    )
    with pytest.raises(TreeheapError, match=r"version 99.*upgrade"):
        treeheap.load(tmp_path)


def test_two_processes_match_one_process(tmp_path, job):
    """Dropout and substitution are random per process, so they are off. Some batches have one row."""
    job = {**job, "dropout": 0.0, "substitution": 0.0, "batch_tokens": 18, "epochs": 1, "learning_rate": 1e-3}
    job["flat_fraction"] = 0.5  # parameters that a step does not use must not stall the processes
    job["corpus"] = [line.split("\t") for line in Path(job["corpus"]).read_text().splitlines()[:40]]
    script = tmp_path / "train.py"
    script.write_text(build_python_arguments(job, tmp_path / "two")[1])
    launch = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--rdzv-backend=c10d",
        "--local-addr=127.0.0.1",
    ]
    command = [sys.executable, *launch, "--rdzv-endpoint=127.0.0.1:0", script]
    result = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert result.returncode == 0, result.stderr
    assert "find_unused_parameters" not in result.stderr
    treeheap.train(out=tmp_path / "one", **job)
    one, two = Run.open(tmp_path / "one"), Run.open(tmp_path / "two")
    assert (one.progress.step, one.progress.tokens) == (two.progress.step, two.progress.tokens)
    assert one.progress.best_nll == pytest.approx(two.progress.best_nll, abs=0.01)
    weights = [safetensors.torch.load(run.read(WEIGHTS)) for run in (one, two)]
    weights = [{name: each[name] for name in each if not name.startswith("repair.")} for each in weights]
    torch.testing.assert_close(*weights, atol=5e-3, rtol=0)
