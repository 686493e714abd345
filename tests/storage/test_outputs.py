import errno
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from treeheap.errors import OutputError
from treeheap.storage.outputs import Output, check_outputs


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("corpus.tsv").write_text("cat\tKatze\n")


def test_check_outputs_creates_nothing():
    check_outputs(Output("out", "new/nested/out.txt"), Output("stops", None))
    assert list(Path().iterdir()) == [Path("corpus.tsv")]


@pytest.mark.parametrize("signature", [None, b"THFOREST", lambda header: b"treeheap" in header])
def test_check_outputs_requires_force_for_unrecognized_file(signature):
    with pytest.raises(OutputError, match=r"`out` corpus.tsv exists.*`force=True`"):
        check_outputs(Output("out", "corpus.tsv", signature))
    check_outputs(Output("out", "corpus.tsv", signature), force=True)


@pytest.mark.parametrize("signature", [b"cat\t", lambda header: b"Katze" in header])
def test_check_outputs_accepts_recognized_file_unless_it_is_an_input(signature):
    check_outputs(Output("out", "corpus.tsv", signature))
    with pytest.raises(OutputError, match="would replace the input"):
        check_outputs(Output("out", "corpus.tsv", signature), inputs=[None, ("a", "b"), "corpus.tsv"])


def test_check_outputs_accepts_empty_file_and_shared_device():
    Path("empty").touch()
    check_outputs(Output("out", "empty"), Output("stops", os.devnull), Output("alignments", os.devnull))
    assert Path("empty").read_bytes() == b""


@pytest.mark.parametrize("name", ["corpus.tsv", "directory/../corpus.tsv", "symlink", "hardlink"])
def test_check_outputs_rejects_input_despite_force(name):
    Path("directory").mkdir()
    Path("symlink").symlink_to("corpus.tsv")
    Path("hardlink").hardlink_to("corpus.tsv")
    with pytest.raises(OutputError, match="would replace the input"):
        check_outputs(Output("out", name), inputs=[Path("corpus.tsv")], force=True)


def test_check_outputs_rejects_input_reached_through_missing_directory():
    with pytest.raises(OutputError, match="would replace the input"):
        check_outputs(Output("out", "missing/../corpus.tsv"), inputs=["corpus.tsv"], force=True)


@pytest.mark.parametrize(
    ("stream", "mode", "message"), [("stdin", "rb", "stdin"), ("stdout", "ab", "output")]
)
def test_check_outputs_rejects_redirected_standard_stream(stream, mode, message):
    code = "from treeheap.storage.outputs import *; check_outputs(Output('out', 'corpus.tsv'), force=True)"
    with Path("corpus.tsv").open(mode) as file:
        result = subprocess.run([sys.executable, "-c", code], stderr=subprocess.PIPE, **{stream: file})
    assert f"{message};" in result.stderr.decode().splitlines()[-1]


def test_check_outputs_protects_files_of_input_directory(tmp_path):
    check_outputs(Output("out", "new.txt"), Output("report", "corpus.tsv", b"cat"), inputs=[tmp_path])
    with pytest.raises(OutputError, match="would replace a file of the input"):
        check_outputs(Output("out", "corpus.tsv"), inputs=[tmp_path], force=True)


def test_check_outputs_rejects_two_outputs_with_one_path():
    with pytest.raises(OutputError, match="`out` and `stops` both name"):
        check_outputs(Output("out", "new.txt"), Output("stops", Path("new.txt").resolve()))


@pytest.mark.parametrize(
    ("path", "message"),
    [
        (".", "is a directory"),
        ("corpus.tsv/out.txt", "corpus.tsv is not a directory"),
        ("x" * 300, "too long"),
        ("/dev/fd/987", "not open for writing"),
    ],
)
def test_check_outputs_rejects_invalid_destination(path, message):
    with pytest.raises(OutputError, match=message):
        check_outputs(Output("out", path), force=True)


def test_check_outputs_rejects_read_only_file_and_directory(monkeypatch):
    """Simulated, because file modes do not restrict root."""

    def raise_read_only_error(dir):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(os, "access", lambda path, mode: False)
    monkeypatch.setattr(tempfile, "TemporaryFile", raise_read_only_error)
    for path in ("corpus.tsv", "new/out.txt"):
        with pytest.raises(OutputError, match=r"cannot be written.*[Rr]ead-only"):
            check_outputs(Output("out", path), force=True)
