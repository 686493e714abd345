import os
import shutil
import stat
from pathlib import Path

import pytest

import treeheap
from treeheap.runs.run import CHECKPOINT, MANIFEST, WEIGHTS, Run, UntrainedRunError

FIXTURES = Path(__file__).with_name("format-1")


@pytest.fixture
def unfinished(tmp_path):
    return Run.open(shutil.copytree(FIXTURES / "unfinished", tmp_path / "run"))


def test_load_warns_only_about_an_unfinished_run(caplog):
    treeheap.load(FIXTURES / "finished")
    assert not caplog.text
    treeheap.load(FIXTURES / "unfinished")
    assert "is unfinished (saved at step 351)" in caplog.text


def test_untrained_run_is_rejected(unfinished, pairs, tmp_path):
    unfinished.progress.step = 0
    unfinished.save({})
    with pytest.raises(UntrainedRunError, match="no trained weights"):
        treeheap.load(unfinished.directory)
    with pytest.raises(UntrainedRunError):
        treeheap.train(pairs, tmp_path / "tuned", start_from=unfinished.directory)


def test_open_run_keeps_weights_that_its_trainer_replaces(unfinished):
    expected = (unfinished.directory / unfinished.get_stored_name(WEIGHTS)).read_bytes()
    reader = Run.open(unfinished.directory)
    assert unfinished.save({WEIGHTS: b"new"}).read(WEIGHTS) == b"new"
    assert reader.read(WEIGHTS) == expected


def test_save_syncs_the_directory_before_it_deletes_old_files(unfinished, monkeypatch):
    old_path = unfinished.directory / unfinished.get_stored_name(CHECKPOINT)
    states_at_sync = []

    def record_state(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            is_manifest_new = (
                unfinished.files[CHECKPOINT] not in (unfinished.directory / MANIFEST).read_text()
            )
            states_at_sync.append((is_manifest_new, old_path.exists()))

    monkeypatch.setattr(os, "fsync", record_state)
    unfinished.save({CHECKPOINT: b"new"})
    assert states_at_sync == [(False, True), (True, True)]
    assert not old_path.exists()


def test_save_survives_a_windows_reader_and_cleans_up_later(unfinished, monkeypatch):
    old_path = unfinished.directory / unfinished.get_stored_name(CHECKPOINT)
    replace, unlink, rejections = Path.replace, Path.unlink, [PermissionError(), PermissionError()]

    def replace_unless_open(source, destination):
        if destination.name == MANIFEST and rejections:
            raise rejections.pop()
        return replace(source, destination)

    def unlink_unless_open(path, missing_ok=False):
        if path == old_path:
            raise PermissionError
        unlink(path, missing_ok)

    with monkeypatch.context() as patch:
        patch.setattr("sys.platform", "win32")
        patch.setattr(Path, "replace", replace_unless_open)
        patch.setattr(Path, "unlink", unlink_unless_open)
        saved = unfinished.save({CHECKPOINT: b"new"})
    assert Run.open(saved.directory).read(CHECKPOINT) == b"new"
    assert old_path.exists()
    saved.save({})
    assert not old_path.exists()
