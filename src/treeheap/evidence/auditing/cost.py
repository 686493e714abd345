"""The time and memory that a model's training and audit took."""

import sys
from collections.abc import Sequence

import torch

from treeheap.evidence.auditing.adapters import ModelAdapter
from treeheap.evidence.auditing.results import Cost
from treeheap.inference.results import Translation


def measure_cost(
    adapter: ModelAdapter, outputs: Sequence[Translation], decode_seconds: float, audit_seconds: float
) -> Cost:
    """Return the `cost` section of a result. Generating `outputs` took `decode_seconds`."""
    progress = adapter.progress if adapter.progress and adapter.progress.seconds else None
    device = adapter.device
    return Cost(
        train_seconds=progress.seconds if progress else None,
        train_tokens_per_second=progress.tokens / progress.seconds if progress else None,
        train_steps_per_second=progress.step / progress.seconds if progress else None,
        decode_tokens_per_second=sum(len(output.ids) + 1 for output in outputs) / decode_seconds,
        audit_seconds=audit_seconds,
        peak_memory_bytes=_get_peak_memory_bytes(),
        peak_gpu_bytes=torch.cuda.max_memory_allocated(device) if device.type == "cuda" else None,
        device=str(device),
        threads=torch.get_num_threads(),
    )


def _get_peak_memory_bytes() -> int | None:
    """Return the peak resident set size of this process, or None on Windows."""
    if sys.platform == "win32":
        return None
    import resource

    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit
