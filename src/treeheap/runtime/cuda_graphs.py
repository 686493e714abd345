"""CUDA graphs, which remove the per-kernel launch overhead that dominates a small model's GPU time."""

import gc
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache

import torch
from torch import Tensor, nn

TensorFunction = Callable[..., tuple[Tensor, ...]]

MAX_GRAPHS = 512  # per function; the least recently used graph is evicted
MAX_PARAMETERS = 50_000_000  # above this, kernel time exceeds launch time and graphs only cost memory


def supports_cuda_graphs(model: nn.Module) -> bool:
    """Return whether `model` is on a GPU, is small enough to benefit, and has only built-in layers.

    A custom layer may branch on tensor values, which a replayed graph would ignore.
    """
    parameters = list(model.parameters())
    is_builtin = all(
        type(module).__module__.startswith(("treeheap.", "torch.")) for module in model.modules()
    )
    parameter_count = sum(parameter.numel() for parameter in parameters)
    return is_builtin and parameters[0].is_cuda and parameter_count <= MAX_PARAMETERS


@dataclass
class _CapturedGraph:
    """The graph and static buffers for one combination of input shapes and dtypes."""

    is_warmed_up: bool = False
    graph: torch.cuda.CUDAGraph | None = None
    static_inputs: list[Tensor] = field(default_factory=list)
    static_outputs: tuple[Tensor, ...] = ()


class CudaGraphRunner:
    """Runs a tensor function eagerly on the first call with each set of shapes, and as a graph afterwards.

    The function must not read tensor values on the host. Its outputs are valid only until the next call,
    because all graphs share one memory pool.
    """

    def __init__(self, function: TensorFunction, device: torch.device) -> None:
        self._function = function
        self._device = device
        self._stream = torch.cuda.Stream(device)
        self._pool = torch.cuda.graph_pool_handle()
        self._get_captured_graph = lru_cache(MAX_GRAPHS)(lambda signature: _CapturedGraph())
        self._latest_graph: torch.cuda.CUDAGraph | None = None  # the pool is freed with its last graph

    def __call__(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        captured = self._get_captured_graph(tuple((tensor.shape, tensor.dtype) for tensor in inputs))
        if captured.graph is None:
            caller_stream = torch.cuda.current_stream(self._device)
            self._stream.wait_stream(caller_stream)
            try:
                with torch.cuda.stream(self._stream):
                    if not captured.is_warmed_up:  # lazy library initialization cannot be captured
                        captured.is_warmed_up = True
                        return self._function(*inputs)
                    self._capture_graph(captured, inputs)
            finally:
                caller_stream.wait_stream(self._stream)
        assert captured.graph
        for static_input, tensor in zip(captured.static_inputs, inputs, strict=True):
            static_input.copy_(tensor)
        captured.graph.replay()
        return captured.static_outputs

    def _capture_graph(self, captured: _CapturedGraph, inputs: tuple[Tensor, ...]) -> None:
        captured.static_inputs = [torch.empty_like(tensor) for tensor in inputs]
        graph = torch.cuda.CUDAGraph()
        was_gc_enabled = gc.isenabled()
        gc.disable()  # freeing another graph would invalidate this capture
        graph.capture_begin(self._pool, capture_error_mode="thread_local")
        try:
            # An output that aliases an input would be overwritten by the next call's inputs.
            input_pointers = {tensor.untyped_storage().data_ptr() for tensor in captured.static_inputs}
            captured.static_outputs = tuple(
                output.clone() if output.untyped_storage().data_ptr() in input_pointers else output
                for output in self._function(*captured.static_inputs)
            )
        finally:
            if was_gc_enabled:
                gc.enable()
            graph.capture_end()
        captured.graph = self._latest_graph = graph
