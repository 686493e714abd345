import errno
import fcntl
import os
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from treeheap.errors import OutputError
from treeheap.storage import files
from treeheap.storage.files import open_atomic, remove_stale_file, write_file


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def raise_permission_error(*arguments, **keywords):
    raise PermissionError(errno.EACCES, "The file is being used by another process")


def test_open_atomic_keeps_previous_content_after_exception(tmp_path):
    path = tmp_path / "out.txt"
    path.write_text("previous")
    with pytest.raises(OSError) as error, open_atomic(path) as file:
        file.write(b"partial")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert error.value.filename == str(path)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "previous")


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o755])
def test_open_atomic_preserves_mode_including_while_writing(tmp_path, mode):
    path = tmp_path / "out.txt"
    path.touch()
    path.chmod(mode)
    with open_atomic(path):
        assert [get_mode(entry) for entry in tmp_path.iterdir()] == [mode, mode]
    assert get_mode(path) == mode


def test_open_atomic_drops_group_permissions_if_group_cannot_be_kept(tmp_path, monkeypatch):
    path = tmp_path / "out.txt"
    path.touch()
    path.chmod(0o660)
    monkeypatch.setattr(os, "fchown", raise_permission_error)
    write_file(path, "new")
    assert get_mode(path) == 0o600


def test_write_file_applies_umask_to_new_file(tmp_path):
    (tmp_path / "reference").touch()
    write_file(tmp_path / "new", "text")
    assert get_mode(tmp_path / "new") == get_mode(tmp_path / "reference")


def test_write_file_follows_symlink(tmp_path):
    (tmp_path / "link").symlink_to("target")
    write_file(tmp_path / "link", "text")
    assert ((tmp_path / "link").is_symlink(), (tmp_path / "target").read_text()) == (True, "text")


def test_write_file_accepts_longest_file_name(tmp_path):
    write_file(tmp_path / ("猫" * 85), "text")
    assert (tmp_path / ("猫" * 85)).read_text() == "text"


@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1", "link"])
def test_write_file_appends_to_redirected_stdout(tmp_path, name):
    log = tmp_path / "log"
    log.write_text("earlier\n")
    (tmp_path / "link").symlink_to("/dev/stdout")
    code = f"from treeheap.storage.files import *; print(1); write_file({name!r}, '2\\n'); print(3)"
    with log.open("ab") as stdout:
        subprocess.run([sys.executable, "-c", code], stdout=stdout, cwd=tmp_path, check=True)
    assert log.read_text() == "earlier\n1\n2\n3\n"


@pytest.mark.parametrize("signal_name", ["SIGTERM", "SIGHUP", "SIGINT"])
def test_open_atomic_removes_temporary_files_on_signal(tmp_path, signal_name):
    code = f"""if True:
        import signal
        from treeheap.storage.files import open_atomic
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with open_atomic("first"), open_atomic("second"):
            signal.raise_signal(signal.{signal_name})"""
    result = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True)
    assert (result.returncode, list(tmp_path.iterdir())) == (-getattr(signal, signal_name), [])


@pytest.mark.parametrize("handler", [signal.SIG_DFL, print])
def test_open_atomic_leaves_signal_handler_unchanged(tmp_path, handler):
    previous = signal.signal(signal.SIGTERM, handler)
    write_file(tmp_path / "out", "text")
    assert signal.signal(signal.SIGTERM, previous) is handler


def test_write_file_syncs_file_before_rename_and_directory_after(tmp_path, monkeypatch):
    path, synced = tmp_path / "new" / "out", []
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setattr(os, "fsync", lambda file: synced.append((os.fstat(file).st_ino, path.exists())))
    write_file(path, "text")
    root, directory, file = (entry.stat().st_ino for entry in (tmp_path, path.parent, path))
    assert synced == [(root, False), (file, False), (directory, True)]


@pytest.mark.parametrize(("is_supported", "expected"), [(True, ["full"] * 2), (False, ["full", "fsync"] * 2)])
def test_write_file_uses_fullfsync_on_macos(tmp_path, monkeypatch, is_supported, expected):
    calls = []

    def record_fcntl(descriptor, command):
        assert command == fcntl.F_FULLFSYNC
        calls.append("full")
        if not is_supported:
            raise OSError(errno.ENOTSUP, "Operation not supported")

    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", record_fcntl)
    monkeypatch.setattr(os, "fsync", lambda descriptor: calls.append("fsync"))
    write_file(tmp_path / "out", "text")
    assert calls == expected


def test_write_file_waits_for_reader_on_windows(tmp_path, monkeypatch):
    attempts = iter([raise_permission_error, raise_permission_error, Path.replace])
    monkeypatch.setattr(sys, "platform", "win32")
    monkeypatch.setattr(Path, "replace", lambda source, target: next(attempts)(source, target))
    write_file(tmp_path / "run.json", "new")
    assert (tmp_path / "run.json").read_text() == "new"


def test_write_file_times_out_on_file_that_stays_open_on_windows(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    monkeypatch.setattr(files, "REPLACE_TIMEOUT_SECONDS", 0)
    monkeypatch.setattr(Path, "replace", raise_permission_error)
    with pytest.raises(OutputError, match="open in another program"):
        write_file(tmp_path / "run.json", "new")
    assert list(tmp_path.iterdir()) == []


def test_remove_stale_file_ignores_permission_error_only_on_windows(tmp_path, monkeypatch):
    monkeypatch.setattr(Path, "unlink", raise_permission_error)
    with pytest.raises(PermissionError):
        remove_stale_file(tmp_path / "weights")
    monkeypatch.setattr(sys, "platform", "win32")
    remove_stale_file(tmp_path / "weights")
