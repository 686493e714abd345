"""Whether the installed PyTorch build can use this machine's GPUs."""

import importlib.util
import os
import re
import warnings
from pathlib import Path

# For each backend, files that exist only where its driver is installed. /dev/dxg is no evidence of CUDA,
# because WSL creates it for every vendor's GPU.
_DRIVER_FILES = {
    "cuda": ("/dev/nvidiactl", "/usr/lib/wsl/lib/libcuda.so.1", "{system_root}/System32/nvcuda.dll"),
    "hip": ("/dev/kfd", "/dev/dxg", "{system_root}/System32/amdhip64_7.dll"),
}
_CUDA_ARCHITECTURE_PATTERN = re.compile(r"(?P<kind>sm|compute)_(?P<major>\d+)(?P<minor>\d)(?P<suffix>[af]?)")


def may_have_gpu() -> bool:
    """Return whether PyTorch is built for a GPU driver that is installed, without importing PyTorch.

    The import takes seconds and hundreds of megabytes, which translation on a CPU must not pay.
    """
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    system_root = os.environ.get("SYSTEMROOT", "C:/Windows")
    return any(
        Path(template.format(system_root=system_root)).exists()
        for backend in _read_torch_backends()
        for template in _DRIVER_FILES[backend]
    )


def _read_torch_backends() -> list[str]:
    """Return the GPU backends that torch/version.py gives a version for, or none without PyTorch."""
    spec = importlib.util.find_spec("torch")
    if spec is None or spec.origin is None:
        return []
    try:
        source = Path(spec.origin).with_name("version.py").read_text(encoding="utf-8")
    except OSError:  # a frozen application has no source files
        return list(_DRIVER_FILES)
    return re.findall(r"""^(cuda|hip)\b[^=\n]*= *['"]""", source, re.MULTILINE)


def get_unsupported_reason(index: int) -> str | None:
    """Return why PyTorch cannot run on GPU `index`, or None if it has kernels for that GPU.

    `torch.cuda.is_available` only counts devices, so an unsupported GPU would fail at its first kernel.
    """
    import torch

    with warnings.catch_warnings(action="ignore"):  # PyTorch reports the same condition at length
        properties = torch.cuda.get_device_properties(index)
    architectures = torch.cuda.get_arch_list()
    if torch.version.hip:
        architecture = properties.gcnArchName.partition(":")[0]
        is_supported = any(
            name.partition(":")[0] == architecture or "generic" in name for name in architectures
        )
    else:
        architecture = f"sm_{properties.major}{properties.minor}"
        is_supported = any(_is_compatible(name, properties.major, properties.minor) for name in architectures)
    if is_supported or not architectures:
        return None
    return (
        f"cuda:{index} ({properties.name}) is {architecture}, and this PyTorch build supports only "
        f"{', '.join(architectures)}; install a build for that GPU from pytorch.org"
    )


def _is_compatible(architecture: str, major: int, minor: int) -> bool:
    """Return whether code compiled for `architecture` runs on compute capability `major`.`minor`."""
    match = _CUDA_ARCHITECTURE_PATTERN.fullmatch(architecture)
    if match is None:
        return True  # an unknown naming scheme is no reason to reject a GPU
    compiled_major, compiled_minor = int(match["major"]), int(match["minor"])
    if match["suffix"] == "a":  # architecture-specific
        return (compiled_major, compiled_minor) == (major, minor)
    if match["kind"] == "compute" and not match["suffix"]:  # PTX, which the driver compiles for any later GPU
        return (compiled_major, compiled_minor) <= (major, minor)
    return compiled_major == major and compiled_minor <= minor
