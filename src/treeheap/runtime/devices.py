"""Device, thread count and precision selection. Importing this module does not import PyTorch."""

import ctypes
import logging
import os
import platform
from functools import cache
from typing import TYPE_CHECKING

from treeheap.errors import ConfigError, DeviceError
from treeheap.runtime.gpu_support import get_unsupported_reason, may_have_gpu

if TYPE_CHECKING:
    import torch

__all__ = [
    "create_autocast",
    "get_compute_dtype",
    "may_have_gpu",
    "resolve_thread_count",
    "select_device",
    "tune_cpu_training",
]

logger = logging.getLogger(__name__)

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # mallopt parameters, from glibc's malloc.h


def resolve_thread_count(threads: int | None) -> int:
    """Return `threads`, or the number of cores available to this process if it is None.

    Raises:
        ConfigError: `threads` is less than 1.
    """
    if threads is not None and threads < 1:
        raise ConfigError(f"`threads` is {threads}; it must be at least 1")
    return threads or os.process_cpu_count() or 1


def select_device(name: str | None, threads: int | None) -> torch.device:
    """Set PyTorch's thread count, and return the device to compute on.

    Args:
        name: "cpu", "cuda" or "cuda:N". None or "auto" selects the first GPU that the installed PyTorch
            supports, and otherwise the CPU.
        threads: The number of CPU threads. None keeps PyTorch's default, one per physical core.

    Raises:
        DeviceError: The named device does not exist, or PyTorch has no kernels for it.
    """
    import torch

    if threads is not None:
        torch.set_num_threads(resolve_thread_count(threads))
    if name == "cpu":
        return torch.device("cpu")
    gpu_count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    gpu_names = [f"cuda:{index}" for index in range(gpu_count)]
    if name in gpu_names:
        if reason := get_unsupported_reason(gpu_names.index(name)):
            raise DeviceError(f"{reason}, or pass `device=cpu`")
        return torch.device(name)
    valid_names = ["cpu", "cuda", *gpu_names] if gpu_names else ["cpu"]
    if name not in (None, "auto", *valid_names):
        raise DeviceError(f"there is no device {name!r} here; choose from: {', '.join(valid_names)}")

    reasons = [get_unsupported_reason(index) for index in range(gpu_count)]
    if None in reasons:
        index = reasons.index(None)
        return torch.device("cuda" if index == 0 else gpu_names[index])
    if name == "cuda":
        raise DeviceError(f"{reasons[0]}, or pass `device=cpu`")
    if reasons:
        logger.warning("using the CPU: %s", reasons[0])
    return torch.device("cpu")


@cache
def get_compute_dtype(device: torch.device) -> torch.dtype:
    """Return bfloat16 if `device` supports it natively, and otherwise float32, as emulation is slower."""
    import torch

    if device.type == "cuda":
        with torch.cuda.device(device):
            has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        capabilities = torch.cpu.get_capabilities()
        has_bfloat16 = capabilities.get("avx512_bf16", False) or capabilities.get("amx_bf16", False)
    return torch.bfloat16 if has_bfloat16 else torch.float32


def create_autocast(device: torch.device) -> torch.autocast:
    """Return a context manager that computes in `get_compute_dtype(device)`."""
    import torch

    return torch.autocast(device.type, torch.bfloat16, enabled=get_compute_dtype(device) == torch.bfloat16)


def tune_cpu_training() -> None:
    """Make the process reuse compiled oneDNN primitives and freed memory across training steps."""
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "4096")
    # PyTorch's own primitive cache fragments the malloc arena, until malloc takes a fifth of each step.
    os.environ.setdefault("LRU_CACHE_CAPACITY", "1")
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_TRIM_THRESHOLD, 1 << 30)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
