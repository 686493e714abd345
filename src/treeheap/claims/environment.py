"""The hardware, library versions and source code that a claim runs with."""

import hashlib
import platform
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TypedDict

from treeheap.runtime.devices import select_device

type Environment = dict[str, str | int]  # the version of each package, `system`, `device` and `threads`

RECORDED_PACKAGES = ("treeheap", "torch", "numpy", "scipy", "sentencepiece", "sacrebleu")
PACKAGE_DIRECTORY = Path(__file__).parents[1]
# The layers above `training`, which it cannot import. Changes to them leave trained runs valid.
NON_TRAINING_PACKAGES = ("evidence", "forest", "echo", "claims", "cli")


class Hardware(TypedDict):
    device: str
    threads: int


def resolve_hardware(threads: int | None, device: str | None) -> Hardware:
    """Select the device and thread count, and return the values in effect."""
    import torch

    return {"device": str(select_device(device, threads)), "threads": torch.get_num_threads()}


def describe_environment(hardware: Hardware) -> Environment:
    """Return one entry of the `environments` list in `evidence.json`."""
    return {
        "python": platform.python_version(),
        **{name: version(name) for name in RECORDED_PACKAGES},
        "system": f"{platform.system()} {platform.machine()}",
        "device": hardware["device"],
        "threads": hardware["threads"],
    }


@cache
def hash_training_code(package_directory: Path = PACKAGE_DIRECTORY) -> str:
    """Return the SHA-256 of the modules that can affect training, independent of their line endings."""
    digest = hashlib.sha256()
    module_names = (
        path.relative_to(package_directory).as_posix() for path in package_directory.rglob("*.py")
    )
    for name in sorted(module_names):
        if name.partition("/")[0] not in NON_TRAINING_PACKAGES:
            source = (package_directory / name).read_text("utf-8")
            digest.update(f"{name}\0{source}\0".encode())
    return digest.hexdigest()
