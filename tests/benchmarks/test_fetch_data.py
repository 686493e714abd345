"""Tests the download script against a local mirror. A URL with any scheme but file: fails the test."""

import gzip
import random
import zipfile
from urllib.request import urlopen

import pytest
from click.testing import CliRunner

from treeheap.data.corpus import read_corpus

RNG = random.Random(0)
TATOEBA_ROWS = [f'"Say" {RNG.randrange(9000)}.\t说{RNG.randrange(9000)}。\tCC-BY #{n}' for n in range(3000)]


@pytest.fixture
def script(import_benchmark, monkeypatch):
    def open_local_url(request, timeout):
        assert request.type == "file"
        return urlopen(request, timeout=timeout)

    module = import_benchmark("fetch_data")
    monkeypatch.setattr(module, "urlopen", open_local_url)
    return module


@pytest.fixture
def fetch(script, tmp_path):
    """Create a mirror of every data set, and return a function that runs the script on it."""
    mirror = tmp_path / "mirror"
    mirror.mkdir()
    with zipfile.ZipFile(mirror / "cmn.zip", "w") as archive:
        archive.writestr("cmn.txt", "\r\n".join(TATOEBA_ROWS))
    arguments = ["--out", str(tmp_path / "data"), "--tatoeba-url", (mirror / "cmn.zip").as_uri()]
    for name in script.DATASETS.keys() - {"tatoeba"}:
        arguments += [f"--{name}-url", (mirror / name).as_uri()]
        for remote_path in script.DATASETS[name].remote_paths.values():
            path = mirror / name / remote_path
            path.parent.mkdir(parents=True, exist_ok=True)
            content = f"content of {remote_path}\n".encode()
            path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
    return lambda *extra: CliRunner().invoke(script.main, [*arguments, *extra], catch_exceptions=False)


def test_published_files_get_the_names_that_the_benchmarks_read(fetch, tmp_path):
    result = fetch()
    data = tmp_path / "data"
    assert result.exit_code == 0
    assert result.output.count("The checksum of") == 5
    assert (data / "multi30k/val.de.gz").read_bytes() == (tmp_path / "mirror/multi30k/val.de.gz").read_bytes()
    assert (data / "g2p/kor.dev.tsv").read_text() == "content of dev/kor_dev.tsv\n"
    assert (data / "inflection/navajo.test.tsv").read_text().endswith("navajo-uncovered-test\n")
    assert (data / "normalization/german.train.tsv").read_text().endswith("german-ridges.train.txt\n")
    assert gzip.decompress((data / "french/dev.trg.gz").read_bytes()) == b"content of dev/dev.trg\n"


def test_tatoeba_splits_cover_every_row_and_share_no_sentence(fetch, script, tmp_path):
    fetch("--only", "tatoeba")
    assert [path.name for path in (tmp_path / "data").iterdir()] == ["tatoeba"]
    paths = [tmp_path / "data/tatoeba" / name for name in script.DATASETS["tatoeba"].file_names]
    splits = [path.read_text("utf-8").splitlines() for path in paths]
    assert sorted(row for split in splits for row in split) == sorted(TATOEBA_ROWS)
    assert all(60 < len(split) < 160 for split in splits[:2])
    sentences = [{side for pair in read_corpus(path, columns="1,2") for side in pair} for path in paths]
    assert sum(map(len, sentences)) == len(set.union(*sentences))


def test_tatoeba_split_is_independent_of_row_order(script):
    reversed_splits = script.split_tatoeba_rows(TATOEBA_ROWS[::-1])
    assert [split[::-1] for split in reversed_splits] == script.split_tatoeba_rows(TATOEBA_ROWS)


@pytest.mark.parametrize(
    ("file_name", "dataset"), [("multi30k/val.de.gz", "multi30k"), ("cmn.zip", "tatoeba")]
)
def test_truncated_download_writes_nothing_and_other_data_sets_continue(fetch, tmp_path, file_name, dataset):
    path = tmp_path / "mirror" / file_name
    path.write_bytes(path.read_bytes()[:-12])
    result = fetch("--only", dataset, "--only", "french")
    assert "cannot use" in result.output
    assert result.exit_code == 1
    assert [path.name for path in (tmp_path / "data").iterdir()] == ["french"]


def test_existing_files_are_never_replaced(fetch, tmp_path):
    selection = "--only", "multi30k", "--only", "tatoeba"
    fetch(*selection)
    edited = tmp_path / "data/tatoeba/test.en-zh.tsv"
    edited.write_text("edited")
    assert fetch(*selection).output.count("is complete; skipped") == 2
    edited.with_name("train.en-zh.tsv").unlink()
    assert "differs from the download" in fetch(*selection).output
    assert edited.read_text() == "edited"
