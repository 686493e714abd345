"""Compiles kernels with LLVM, loads them, and keeps their object code in the user cache."""

import hashlib
import os
import stat
import threading
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

import llvmlite
from llvmlite import binding

from treeheap.compiler.signatures import Kernel
from treeheap.storage.cache import get_cache_directory
from treeheap.storage.files import write_file

REQUIRED_FEATURES = ("avx2", "fma")
GENERATOR_PATTERNS = ("signatures.py", "kernels/*.py")

_lock = threading.Lock()


@cache
def is_host_supported() -> bool:
    """Return whether this processor can run the kernels, and this process may load them."""
    try:
        binding.check_jit_execution()
        features = binding.get_host_cpu_features()
    except OSError, RuntimeError:
        return False
    return all(features.get(name) for name in REQUIRED_FEATURES)


@lru_cache(maxsize=None, typed=True)  # kernels of different kinds can be equal as tuples
def get_kernel_address(kernel: Kernel) -> int:
    """Return the address of the function `kernel`, which stays loaded until the process exits."""
    with _lock:
        return _get_library().load_kernel(kernel)


class KernelLibrary:
    """Holds loaded kernels. It is not thread-safe."""

    def __init__(self) -> None:
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        cpu, features = binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()
        target = binding.Target.from_triple(binding.get_process_triple())
        self._machine = target.create_target_machine(cpu, features, jit=True)
        self._engine = binding.create_mcjit_compiler(binding.parse_assembly(""), self._machine)
        self._directory = _find_private_directory()
        paths = [path for pattern in GENERATOR_PATTERNS for path in Path(__file__).parent.glob(pattern)]
        sources = [path.read_bytes() for path in sorted(paths)]
        self._version = hashlib.sha256(
            repr((sources, llvmlite.__version__, cpu, features)).encode()
        ).hexdigest()

    def load_kernel(self, kernel: Kernel) -> int:
        """Load `kernel` from the cache, or compile it, and return its address."""
        name = "kernel_" + hashlib.sha256(f"{self._version} {kernel!r}".encode()).hexdigest()[:32]
        path = self._directory and self._directory / name
        code = _read_code(path) if path else None
        if code is None:
            from treeheap.compiler.kernels import generate_kernel

            module = binding.parse_assembly(generate_kernel(kernel, name))
            module.triple, module.data_layout = self._machine.triple, str(self._machine.target_data)
            code = self._machine.emit_object(module)
            if path:
                with suppress(OSError):
                    write_file(path, hashlib.sha256(code).digest() + code)
        self._engine.add_object_file(binding.ObjectFileRef.from_data(code))
        self._engine.finalize_object()
        return self._engine.get_function_address(name)


@cache
def _get_library() -> KernelLibrary:
    return KernelLibrary()


def _find_private_directory() -> Path | None:
    """Return the cache directory, or None if it cannot be created or another user could put code in it."""
    try:
        directory = get_cache_directory("kernels", create=True)
        status = directory.stat()
    except OSError:
        return None
    if os.name == "posix" and (
        status.st_uid != os.getuid() or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    ):
        return None
    return directory


def _read_code(path: Path) -> bytes | None:
    """Return the object code that follows its checksum in `path`, or None if it is missing or damaged."""
    try:
        content = path.read_bytes()
    except OSError:
        return None
    checksum, code = content[:32], content[32:]
    return code if hashlib.sha256(code).digest() == checksum else None
