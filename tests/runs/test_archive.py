import shutil
import zipfile
from pathlib import Path

import pytest

import treeheap
from treeheap.errors import CorruptFileError, InputError, LimitExceededError
from treeheap.runs.run import Run

RUN = Path(__file__).with_name("format-1") / "finished"


def write_archive(path, prefixes=("",), skipped="", extra_files=None):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for prefix in prefixes:
            for file in RUN.iterdir():
                if not (skipped and file.name.startswith(skipped)):
                    archive.write(file, prefix + file.name)
        for name, content in (extra_files or {}).items():
            archive.writestr(name, content)
    return path


@pytest.mark.parametrize("prefix", ["", "my run/", "runs/模型/", "runs\\windows\\"])
@pytest.mark.parametrize("int8", [True, False])
def test_zipped_run_translates_without_extraction(tmp_path, prefix, int8):
    path = write_archive(tmp_path / "run.zip", [prefix], extra_files={"__MACOSX/my run/._run.json": "x"})
    assert treeheap.load(path, int8=int8).translate(["badge"]) == ["B A D G E"]
    assert list(tmp_path.iterdir()) == [path]


def test_archive_made_from_the_current_directory_loads(tmp_path):
    assert Run.open(shutil.make_archive(str(tmp_path / "run"), "zip", RUN)).files == Run.open(RUN).files


@pytest.mark.parametrize("prefixes", [[], ["a/", "b/"]])
def test_archive_must_contain_exactly_one_run(tmp_path, prefixes):
    with pytest.raises(InputError, match=f"contains {len(prefixes)} runs"):
        Run.open(write_archive(tmp_path / "run.zip", prefixes))


def test_missing_member_is_named(tmp_path):
    with pytest.raises(CorruptFileError, match=r"weights-\w+\.safetensors is missing"):
        Run.open(write_archive(tmp_path / "run.zip", skipped="weights"))


def test_truncated_or_damaged_archive_is_rejected(tmp_path):
    path = write_archive(tmp_path / "run.zip")
    content = bytearray(path.read_bytes())
    path.write_bytes(content[: len(content) // 2])
    with pytest.raises(InputError, match="complete zip file"):
        Run.open(path)
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    with pytest.raises(CorruptFileError, match=r"run\.zip"):
        Run.open(path)


def test_archive_that_expands_beyond_the_limit_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr("treeheap.runs.archive.MIN_SIZE_LIMIT", 1000)
    with pytest.raises(LimitExceededError, match="extract it first"):
        Run.open(write_archive(tmp_path / "run.zip", extra_files={"zeros": bytes(10**7)}))
