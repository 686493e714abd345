"""Compiled kernels for the operators that are sequential in time: numba on a CPU, and Triton on a GPU.

Each writes its results into the trailing tensors that it is passed. All tensors are contiguous float32.
"""

import shutil
from collections.abc import Callable
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Protocol, cast, runtime_checkable

import torch
from torch import Tensor


@runtime_checkable
class Kernels(Protocol):
    run_location_forward: Callable[..., None]
    run_location_backward: Callable[..., None]
    run_scan_forward: Callable[..., None]
    run_scan_backward: Callable[..., None]


def select_kernels(tensor: Tensor) -> Kernels | None:
    """Return the kernels for the device and dtype of `tensor`, or None if plain PyTorch must be used."""
    return _load_kernels(tensor.device.type) if tensor.dtype == torch.float32 else None


@cache
def _load_kernels(device_type: str) -> Kernels | None:
    if device_type == "cpu":
        return cast(Kernels, import_module("treeheap.heap.kernels.cpu"))
    # PyTorch installs Triton on Linux only, and Triton builds its launcher with a C compiler.
    if device_type == "cuda" and find_spec("triton") and (shutil.which("gcc") or shutil.which("clang")):
        return cast(Kernels, import_module("treeheap.heap.kernels.gpu"))
    return None
