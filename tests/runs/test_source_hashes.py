import shutil
from pathlib import Path

import numpy as np
import pytest

import treeheap
from treeheap.data.split import hash_source
from treeheap.evidence.overlap import count_training_overlap
from treeheap.runs.run import Run
from treeheap.runs.source_hashes import load_source_hashes, save_source_hashes
from treeheap.storage.cache import CACHE_DIRECTORY_VARIABLE

FIXTURES = Path(__file__).with_name("format-1")


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv(CACHE_DIRECTORY_VARIABLE, str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def run_without_hashes(tmp_path):
    directory = shutil.copytree(FIXTURES / "finished", tmp_path / "run")
    next(directory.glob("sources-*.bin")).unlink()
    return Run.open(directory)


def test_training_stores_source_hashes_only_in_the_cache(tmp_path, pairs, tiny, empty_cache):
    treeheap.train(pairs[:40], tmp_path / "run", valid=pairs[40:45], epochs=1, export=False, **tiny)
    hashes = load_source_hashes(Run.open((tmp_path / "run").rename(tmp_path / "moved")))
    assert set(hashes.tolist()) == {hash_source(source) for source, _ in pairs[:40]}
    stored = b"".join(path.read_bytes() for path in (tmp_path / "moved").iterdir())
    assert not any(value.tobytes() in stored for value in hashes)


def test_overlap_of_a_fine_tuned_run_includes_the_sources_of_its_parent(tmp_path, pairs, unseen_pairs):
    settings = {"valid": unseen_pairs[20:25], "epochs": 1, "lexicon": False, "export": False}
    treeheap.train(unseen_pairs[:20], tmp_path, start_from=FIXTURES / "finished", **settings)
    sources = [source for source, _ in pairs + unseen_pairs]
    assert count_training_overlap(Run.open(tmp_path), sources) == 1425 + 20


def test_format_1_run_loads_without_its_source_hashes(run_without_hashes, empty_cache):
    assert len(load_source_hashes(Run.open(FIXTURES / "finished"))) == 1425
    assert load_source_hashes(run_without_hashes) is None
    assert treeheap.load(run_without_hashes.directory).translate(["badge"]) == ["B A D G E"]


def test_resuming_a_format_1_run_moves_its_source_hashes_to_the_cache(tmp_path, pairs, empty_cache):
    directory = shutil.copytree(FIXTURES / "unfinished", tmp_path / "run")
    before = Run.open(directory)
    expected = load_source_hashes(before)
    treeheap.train(pairs, directory, export=False, **before.requested)
    assert not list(directory.glob("sources-*"))
    np.testing.assert_array_equal(load_source_hashes(Run.open(directory)), expected)


def test_damaged_cache_file_counts_as_missing(run_without_hashes, empty_cache):
    save_source_hashes(run_without_hashes, np.arange(5))
    path = next(empty_cache.rglob("*.bin"))
    path.write_bytes(path.read_bytes()[:-8])
    assert load_source_hashes(run_without_hashes) is None


def test_unwritable_cache_logs_a_warning(run_without_hashes, empty_cache, caplog):
    empty_cache.write_text("not a directory")
    save_source_hashes(run_without_hashes, np.arange(5))
    assert "overlap with test data cannot be checked" in caplog.text
