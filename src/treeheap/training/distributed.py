"""Data-parallel training under `torchrun`. Without it, the process group has one process."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import distributed, nn


@dataclass(frozen=True)
class ProcessGroup:
    """This process's device and rank among the `size` processes that train one model."""

    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def is_main_process(self) -> bool:
        """Only the main process writes to the run directory and to the terminal."""
        return self.rank == 0

    def wrap_model(self, model: nn.Module) -> nn.Module:
        """Return a module whose backward pass averages the gradients over the processes."""
        if self.size == 1:
            return model
        return nn.parallel.DistributedDataParallel(_AllParametersUsed(model))

    def shard_batch(self, rows: np.ndarray) -> tuple[np.ndarray, float]:
        """Return this process's rows of a batch, and the weight of their loss.

        Every process must run a backward pass, so one without rows gets the first row with weight 0.
        """
        shard = rows[self.rank :: self.size]
        return (shard, 1.0) if len(shard) else (rows[:1], 0.0)

    def all_reduce_sum(self, *values: float) -> list[float]:
        """Return each value summed over the processes."""
        if self.size == 1:
            return list(values)
        totals = torch.tensor(values, dtype=torch.float64, device=self.device)
        distributed.all_reduce(totals)
        return totals.tolist()

    def wait_for_all(self) -> None:
        """Block until every process has called this."""
        self.all_reduce_sum(0.0)

    def broadcast(self, value: float) -> float:
        """Return the main process's `value`."""
        return self.all_reduce_sum(value if self.is_main_process else 0.0)[0]


class _AllParametersUsed(nn.Module):
    """Adds a zero that depends on every parameter to the output of a model.

    DistributedDataParallel waits for a gradient of each parameter, and ablations and custom models may
    skip some. `find_unused_parameters` would instead traverse the graph in every step, and print a warning.
    """

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, dict[str, torch.Tensor]]:
        hidden, auxiliary_losses = self.model(*inputs)
        zero = torch.cat([parameter.flatten()[:0] for parameter in self.model.parameters()]).sum()
        return hidden + zero, auxiliary_losses


@contextmanager
def join_process_group(device: torch.device) -> Iterator[ProcessGroup]:
    """Join the process group that `torchrun` describes in the environment, if there is one."""
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield ProcessGroup(device)
        return
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield ProcessGroup(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
