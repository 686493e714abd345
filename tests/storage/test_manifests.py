import pickle
import stat

import pytest

from treeheap.errors import CorruptFileError, DirectoryBusyError, UnsupportedVersionError
from treeheap.storage.cache import get_cache_directory
from treeheap.storage.directories import lock_directory
from treeheap.storage.manifests import read_manifest, write_manifest
from treeheap.storage.versions import apply_migrations, check_format_version


@pytest.fixture
def manifest_path(tmp_path):
    write_manifest(tmp_path / "manifest.json", "treeheap-test", 2, {"name": "猫", "sizes": [1, 2]})
    return tmp_path / "manifest.json"


def test_read_manifest_returns_stored_version_and_content(manifest_path):
    manifest_path.write_bytes(manifest_path.read_bytes().replace(b"\n", b"\r\n"))
    assert read_manifest(manifest_path, "treeheap-test", 3) == (2, {"name": "猫", "sizes": [1, 2]})


def test_read_manifest_rejects_newer_version(manifest_path):
    with pytest.raises(UnsupportedVersionError, match=r"format version 2.*up to 1; upgrade"):
        read_manifest(manifest_path, "treeheap-test", 1)


def test_read_manifest_rejects_other_format_and_damage(manifest_path):
    with pytest.raises(CorruptFileError, match="not a treeheap-run file"):
        read_manifest(manifest_path, "treeheap-run", 1)
    content = manifest_path.read_bytes()
    truncations = [content[:length] for length in range(len(content) - 1)]
    for damaged in [*truncations, content.replace(b"sizes", b"sizer"), b"[]", b"[" * 100_000]:
        manifest_path.write_bytes(damaged)
        with pytest.raises(CorruptFileError, match=r"manifest\.json is damaged"):
            read_manifest(manifest_path, "treeheap-test", 2)


@pytest.mark.parametrize("version", [None, 0, -1, True, 1.0, "1"])
def test_check_format_version_rejects_invalid_value(version):
    with pytest.raises(CorruptFileError, match="not a positive integer"):
        check_format_version(version, 1, "file")


@pytest.mark.parametrize(("version", "expected"), [(1, [2, 3]), (2, [3]), (3, [])])
def test_apply_migrations_runs_each_later_step_in_order(version, expected):
    migrations = {2: lambda steps: [*steps, 3], 1: lambda steps: [*steps, 2]}
    assert apply_migrations([], version, 3, migrations) == expected


def test_lock_directory_excludes_second_writer_until_released(tmp_path):
    with lock_directory(tmp_path), pytest.raises(DirectoryBusyError) as error, lock_directory(tmp_path):
        pass
    with lock_directory(tmp_path):
        assert str(pickle.loads(pickle.dumps(error.value))).startswith(
            f"another process is using {tmp_path};"
        )


def test_get_cache_directory_creates_private_directory_on_request(user_cache_directory):
    assert not get_cache_directory("example").exists()
    directory = get_cache_directory("example", create=True)
    assert (directory.parent, stat.S_IMODE(directory.stat().st_mode)) == (user_cache_directory, 0o700)
