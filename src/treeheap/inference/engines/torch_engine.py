"""Runs a model in PyTorch: on a GPU, in float32, from an edited heap, or if it has no exported graphs."""

import numpy as np
import torch
from torch import Tensor

from treeheap.inference.engines.base import Arrays
from treeheap.models.base import Model, ReadOptions, Tensors
from treeheap.models.stepping import decode_step, encode_source
from treeheap.runtime.cuda_graphs import CudaGraphRunner, TensorFunction, supports_cuda_graphs
from treeheap.runtime.devices import create_autocast


class TorchEngine:
    """Runs a model eagerly on its own device. The log probabilities stay on that device."""

    supports_compaction, supports_ragged_rows = True, False

    def __init__(self, model: Model, read_options: ReadOptions | None = None) -> None:
        self.model, self.read_options = model, read_options
        is_bounded = read_options and read_options.walk_width
        self.mass_state_indices = [] if is_bounded else model.get_mass_state_indices()

    @torch.inference_mode()
    def encode(self, source: np.ndarray) -> tuple[Arrays, Arrays]:
        """See `Engine.encode`."""
        return self._encode_tensor(torch.from_numpy(source).to(self.model.device))

    def step(self, memory: Arrays, state: Arrays, previous: np.ndarray) -> tuple[Tensor, Arrays]:
        """See `Engine.step`."""
        with torch.inference_mode():
            previous_ids = torch.from_numpy(previous).to(self.model.device)
            log_probs, state = self._step_tensor(tuple(memory), tuple(state), previous_ids)
        return log_probs.clone(), state  # an inference tensor is read-only outside inference mode

    def _encode_tensor(self, source: Tensor) -> tuple[Tensors, Tensors]:
        memory, state = encode_source(self.model, source)
        if self.read_options and self.read_options.walk_width:
            # The bounded walk runs on the CPU, so the memory is copied once instead of at every step.
            memory = tuple(part.cpu() for part in memory)
        return memory, state

    def _step_tensor(self, memory: Tensors, state: Tensors, previous: Tensor) -> tuple[Tensor, Tensors]:
        return decode_step(self.model, memory, state, previous, self.read_options)


class GpuEngine(TorchEngine):
    """Runs a model in bfloat16, through CUDA graphs if it supports them. It is not thread-safe."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._memory_count = 0
        self._run_encoder: TensorFunction = self._encode_flat
        self._run_step: TensorFunction = self._step_flat
        if supports_cuda_graphs(model):
            self._run_encoder = CudaGraphRunner(self._encode_flat, model.device)
            self._run_step = CudaGraphRunner(self._step_flat, model.device)
            self.supports_compaction = False  # each new shape would need its own CUDA graph

    def _encode_tensor(self, source: Tensor) -> tuple[Tensors, Tensors]:
        outputs = self._run_encoder(source)
        return outputs[: self._memory_count], outputs[self._memory_count :]

    def _step_tensor(self, memory: Tensors, state: Tensors, previous: Tensor) -> tuple[Tensor, Tensors]:
        outputs = self._run_step(previous, *memory, *state)
        return outputs[0], outputs[1:]

    def _encode_flat(self, source: Tensor) -> Tensors:
        with create_autocast(source.device):
            memory, state = encode_source(self.model, source)
        self._memory_count = len(memory)
        return *memory, *state

    def _step_flat(self, previous: Tensor, *inputs: Tensor) -> Tensors:
        memory, state = inputs[: self._memory_count], inputs[self._memory_count :]
        with create_autocast(previous.device):
            log_probs, state = decode_step(self.model, memory, state, previous)
        return log_probs, *state
