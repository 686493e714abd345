"""Device selection on simulated machines."""

from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from treeheap.errors import ConfigError, DeviceError
from treeheap.runtime import gpu_support
from treeheap.runtime.devices import get_compute_dtype, resolve_thread_count, select_device

WHEEL_ARCHITECTURES = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]
VERSION_FILES = {
    "cpu": "cuda: Optional[str] = None\nhip: Optional[str] = None\n",
    "cuda": "__all__ = ['cuda', 'hip']\ncuda: Optional[str] = '13.2'\nhip: Optional[str] = None\n",
    "rocm": "cuda: Optional[str] = None\nhip: Optional[str] = '7.1.0'\n",
}


@pytest.fixture
def simulate_gpus(monkeypatch):
    def set_gpus(capabilities, architectures=WHEEL_ARCHITECTURES):
        properties = [
            SimpleNamespace(
                name="Test GPU", major=major, minor=minor, gcnArchName=f"gfx{major}{minor}0:xnack-"
            )
            for major, minor in capabilities
        ]
        monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(properties))
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(properties))
        monkeypatch.setattr(torch.cuda, "get_device_properties", properties.__getitem__)
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: architectures)

    return set_gpus


@pytest.mark.parametrize(
    ("capabilities", "architectures", "expected"),
    [
        ([], WHEEL_ARCHITECTURES, "cpu"),
        ([(6, 1)], WHEEL_ARCHITECTURES, "cpu"),
        ([(7, 0)], WHEEL_ARCHITECTURES, "cpu"),
        ([(7, 5)], WHEEL_ARCHITECTURES, "cuda"),
        ([(8, 9)], WHEEL_ARCHITECTURES, "cuda"),
        ([(13, 0)], WHEEL_ARCHITECTURES, "cuda"),
        ([(6, 1), (8, 6)], WHEEL_ARCHITECTURES, "cuda:1"),
        ([(12, 0)], ["sm_80", "sm_90"], "cpu"),
        ([(9, 0)], ["sm_90a"], "cuda"),
        ([(10, 0)], ["compute_90a"], "cpu"),
    ],
)
def test_select_device_defaults_to_first_supported_gpu(simulate_gpus, capabilities, architectures, expected):
    simulate_gpus(capabilities, architectures)
    assert str(select_device(None, None)) == expected


def test_select_device_checks_rocm_architecture(simulate_gpus, monkeypatch):
    monkeypatch.setattr(torch.version, "hip", "7.1.0")
    simulate_gpus([(10, 1), (11, 0)], ["gfx942", "gfx1100"])
    assert str(select_device(None, None)) == "cuda:1"


def test_select_device_warns_when_gpu_is_unsupported(simulate_gpus, caplog):
    simulate_gpus([(6, 1)])
    select_device("auto", None)
    assert "using the CPU: cuda:0 (Test GPU) is sm_61" in caplog.text


@pytest.mark.parametrize("name", ["cuda", "cuda:0"])
def test_select_device_rejects_named_unsupported_gpu(simulate_gpus, name):
    simulate_gpus([(6, 1)])
    with pytest.raises(DeviceError, match=r"is sm_61.*supports only sm_75.*`device=cpu`"):
        select_device(name, None)


@pytest.mark.parametrize(("capabilities", "name"), [([], "cuda"), ([(8, 0)], "cuda:1"), ([(8, 0)], "gpu")])
def test_select_device_rejects_unknown_name(simulate_gpus, capabilities, name):
    simulate_gpus(capabilities)
    with pytest.raises(DeviceError, match=f"no device '{name}'.*choose from: cpu"):
        select_device(name, None)


@pytest.mark.parametrize(
    ("build", "driver_files", "expected"),
    [
        ("cuda", [], False),
        ("cuda", ["/dev/nvidiactl"], True),
        ("cuda", ["/dev/kfd"], False),
        ("cuda", ["/dev/dxg"], False),
        ("cuda", ["/dev/dxg", "/usr/lib/wsl/lib/libcuda.so.1"], True),
        ("cuda", ["D:/Windows/System32/nvcuda.dll"], True),
        ("rocm", ["/dev/kfd"], True),
        ("rocm", ["/dev/nvidiactl"], False),
        ("cpu", ["/dev/nvidiactl", "/dev/kfd"], False),
        (None, ["/dev/nvidiactl"], False),
    ],
)
def test_may_have_gpu_requires_matching_build_and_driver(
    monkeypatch, tmp_path, build, driver_files, expected
):
    (tmp_path / "version.py").write_text(VERSION_FILES.get(build, ""))
    spec = SimpleNamespace(origin=str(tmp_path / "__init__.py")) if build else None
    with monkeypatch.context() as patch:
        patch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        patch.setenv("SYSTEMROOT", "D:/Windows")
        patch.setattr(gpu_support.importlib.util, "find_spec", lambda name: spec)
        patch.setattr(Path, "exists", lambda path: path.as_posix() in driver_files)
        result = gpu_support.may_have_gpu()
        patch.setenv("CUDA_VISIBLE_DEVICES", "")
        result_with_hidden_gpus = gpu_support.may_have_gpu()
    assert (result, result_with_hidden_gpus) == (expected, False)


def test_read_torch_backends_matches_installed_torch():
    expected = [name for name in ("cuda", "hip") if getattr(torch.version, name)]
    assert gpu_support._read_torch_backends() == expected


@pytest.mark.parametrize(
    ("capabilities", "expected"),
    [
        ({"avx512_bf16": True, "amx_bf16": False}, torch.bfloat16),
        ({"avx512_bf16": False, "amx_bf16": True}, torch.bfloat16),
        ({"avx512_bf16": False, "amx_bf16": False}, torch.float32),
        ({"architecture": "arm64", "neon": True}, torch.float32),
    ],
)
def test_get_compute_dtype_follows_cpu_capabilities(monkeypatch, capabilities, expected):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    assert get_compute_dtype.__wrapped__(torch.device("cpu")) == expected


def test_get_compute_dtype_queries_the_named_gpu(monkeypatch):
    selected = []
    monkeypatch.setattr(torch.cuda, "device", lambda device: nullcontext(selected.append(device.index)))
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: selected == [1])
    assert get_compute_dtype.__wrapped__(torch.device("cuda:1")) == torch.bfloat16


def test_resolve_thread_count_rejects_zero():
    with pytest.raises(ConfigError, match="`threads` is 0"):
        resolve_thread_count(0)
