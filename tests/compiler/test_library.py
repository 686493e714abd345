import os

import pytest

from treeheap.compiler import kernels
from treeheap.compiler.library import KernelLibrary, is_host_supported
from treeheap.compiler.signatures import DriverKernel

pytestmark = pytest.mark.skipif(not is_host_supported(), reason="needs AVX2")


@pytest.fixture
def count_compilations(tmp_path, monkeypatch):
    """A function that loads a kernel as a new process would, and returns how often one was compiled."""
    monkeypatch.setenv("TREEHEAP_CACHE_DIR", str(tmp_path / "cache"))
    names, generate_kernel = [], kernels.generate_kernel
    monkeypatch.setattr(
        kernels, "generate_kernel", lambda *args: names.append(args) or generate_kernel(*args)
    )

    def load_kernel():
        assert KernelLibrary().load_kernel(DriverKernel())
        return len(names)

    return load_kernel


def test_kernel_is_compiled_once_and_again_if_its_file_is_damaged(count_compilations, tmp_path):
    assert [count_compilations(), count_compilations()] == [1, 1]
    [path] = (tmp_path / "cache" / "kernels").iterdir()
    path.write_bytes(path.read_bytes()[:-10])
    assert [count_compilations(), count_compilations()] == [2, 2]


def test_kernel_is_compiled_each_time_without_a_cache_directory(count_compilations, tmp_path):
    (tmp_path / "cache").touch()
    assert [count_compilations(), count_compilations()] == [1, 2]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_code_is_not_loaded_from_a_directory_that_others_can_write(count_compilations, tmp_path):
    count_compilations()
    (tmp_path / "cache" / "kernels").chmod(0o777)
    assert count_compilations() == 2
