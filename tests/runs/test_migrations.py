"""Runs stored in format 1 still load and resume. Those named consistency-* have its two later settings."""

import json
import shutil
from dataclasses import asdict
from pathlib import Path

import pytest
import safetensors.torch
import torch

import treeheap
from treeheap.errors import CorruptFileError, OutputError
from treeheap.runs.run import FORMAT, MANIFEST, WEIGHTS, Run
from treeheap.storage.manifests import write_manifest

FIXTURES = Path(__file__).with_name("format-1")
PREFIXES = ["", "consistency-"]


@pytest.mark.parametrize("prefix", PREFIXES)
@pytest.mark.parametrize("int8", [True, False])
def test_finished_run_translates_as_before(prefix, int8):
    translator = treeheap.load(FIXTURES / f"{prefix}finished", device="cpu", int8=int8)
    assert translator.translate(["badge", "cafe"]) == ["B A D G E", "C A F E"]
    assert translator.translate(["badge"], walk=4) == ["B A D G E"]
    progress = translator.run.progress
    assert min(point["valid_nll"] for point in progress.curves) == progress.best_nll


@pytest.mark.parametrize("directory", sorted(FIXTURES.iterdir()), ids=lambda path: path.name)
def test_migration_keeps_stored_settings_and_leaves_none_to_current_defaults(directory, monkeypatch):
    stored = json.loads((directory / MANIFEST).read_text())["config"]
    monkeypatch.setattr("treeheap.runs.run.convert_mapping", lambda cls, values, where: cls(**values))
    migrated = Run._read_manifest(directory).config
    assert migrated.keys() == asdict(treeheap.Config()).keys()
    assert stored.items() <= migrated.items()
    assert (migrated["location_prior"], migrated["absolute_positions"]) == (False, True)
    assert migrated["consistency"] == stored.get("consistency", 0)


@pytest.mark.parametrize("prefix", PREFIXES)
def test_unfinished_run_resumes_to_the_weights_of_the_finished_one(tmp_path, pairs, prefix):
    directory = shutil.copytree(FIXTURES / f"{prefix}unfinished", tmp_path / "run")
    before, expected = Run.open(directory), Run.open(FIXTURES / f"{prefix}finished")
    summary = treeheap.train(pairs, directory, export=False, device="cpu", **before.requested)
    assert summary["steps"] == expected.progress.step > before.progress.step > 0
    assert json.loads((directory / MANIFEST).read_text())["format_version"] == 2
    # The tolerance covers CPUs that train in different precisions.
    assert summary["valid_nll"] == pytest.approx(expected.progress.best_nll, abs=0.005)
    weights = (safetensors.torch.load(run.read(WEIGHTS)) for run in (Run.open(directory), expected))
    torch.testing.assert_close(*weights, atol=0.02, rtol=0)


def test_resume_rejects_a_command_that_omits_a_stored_setting(pairs):
    settings = Run.open(FIXTURES / "finished").requested | {"dim": None}
    with pytest.raises(OutputError, match=r"differs in dim \(24 there, unset now\)\."):
        treeheap.train(pairs, FIXTURES / "finished", **settings)


def test_resume_explains_that_the_same_files_may_be_read_differently(pairs):
    with pytest.raises(OutputError, match=r"An earlier release started it.*`start_from`"):
        treeheap.train(pairs[1:], FIXTURES / "finished", **Run.open(FIXTURES / "finished").requested)


def test_fine_tuning_an_unfinished_run_on_its_corpus_prepares_the_pairs(tmp_path, pairs, monkeypatch):
    def record_split(cache, holds_out, keeps_repeats):
        assert not keeps_repeats  # resuming the fine-tuned run would not keep them
        raise KeyboardInterrupt

    monkeypatch.setattr("treeheap.training.prepare.split_corpus", record_split)
    with pytest.raises(KeyboardInterrupt):
        treeheap.train(pairs, tmp_path, start_from=FIXTURES / "unfinished")


def test_loading_writes_nothing(tmp_path):
    directory = shutil.copytree(FIXTURES / "finished", tmp_path / "run")
    paths = [directory, *directory.iterdir()]
    modification_times = [path.stat().st_mtime_ns for path in paths]
    directory.chmod(0o555)
    try:
        assert treeheap.load(directory).translate(["cafe"]) == ["C A F E"]
    finally:
        directory.chmod(0o755)
    assert [path.stat().st_mtime_ns for path in paths] == modification_times


def test_manifest_without_its_keys_is_reported_as_corrupt(tmp_path):
    write_manifest(tmp_path / MANIFEST, FORMAT, 1, {"progress": 3})
    with pytest.raises(CorruptFileError, match="not a valid format-1 manifest"):
        Run.open(tmp_path)
