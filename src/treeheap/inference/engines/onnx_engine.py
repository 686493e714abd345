"""Runs an exported model in ONNX Runtime, without PyTorch."""

import threading
from typing import TYPE_CHECKING

import numpy as np

from treeheap.export.metadata import read_metadata
from treeheap.inference.engines.base import Arrays
from treeheap.runtime.onnx_sessions import create_session

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

MAX_CACHED_BUFFERS = 32  # per thread
MAX_CACHED_BUFFER_BYTES = 1 << 20


class OnnxEngine:
    """A thread-safe engine in which each call uses one thread.

    The operators are small, so running whole batches in parallel scales better than parallel operators.
    """

    supports_compaction, supports_ragged_rows = True, False

    def __init__(self, encode_session: InferenceSession, step_graph: bytes) -> None:
        self._encode_session = encode_session
        self._step_session = create_session(step_graph)
        inputs = self._step_session.get_inputs()
        self._input_names = [value.name for value in inputs]
        self._memory_count = sum(value.name.startswith("memory") for value in encode_session.get_outputs())
        score_count = self._step_session.get_outputs()[0].shape[1]
        self._score_count = score_count if isinstance(score_count, int) else None  # None with a shortlist
        metadata = read_metadata(self._step_session.get_modelmeta().custom_metadata_map)
        self.mass_state_indices = metadata.mass_state_indices if metadata else []
        if metadata:
            self._state_grows = metadata.state_grows
        else:  # in run format 1, only a growing state has a symbolic axis besides its rows
            state_shapes = [value.shape for value in inputs[1 + self._memory_count :]]
            self._state_grows = any(not isinstance(size, int) for shape in state_shapes for size in shape[1:])
        if self._state_grows:
            self._step_session = create_session(step_graph, cache_memory_plans=False)
        self._thread_local = threading.local()

    def encode(self, source: np.ndarray) -> tuple[Arrays, Arrays]:
        """See `Engine.encode`."""
        outputs = self._encode_session.run(None, {"source": source})
        return outputs[: self._memory_count], outputs[self._memory_count :]

    def step(self, memory: Arrays, state: Arrays, previous: np.ndarray) -> tuple[np.ndarray, Arrays]:
        """See `Engine.step`."""
        if self._state_grows:
            inputs = dict(zip(self._input_names, (previous, *memory, *state), strict=True))
            log_probs, *next_state = self._step_session.run(None, inputs)
            return log_probs, next_state
        buffers = self._get_buffers(state, (len(previous), self._score_count or memory[-1].shape[-1]))
        if buffers.memory is not memory:
            buffers.bind_memory(memory)
        buffers.previous[...] = previous
        for buffer, part in zip(buffers.state, state, strict=True):
            buffer[...] = part
        self._step_session.run_with_iobinding(buffers.binding)
        return buffers.log_probs, buffers.next_state

    def _get_buffers(self, state: Arrays, score_shape: tuple[int, int]) -> _StepBuffers:
        """Return this thread's buffers for the shapes of `state`. Small ones are kept for later searches."""
        cache: dict[tuple[object, ...], _StepBuffers] = vars(self._thread_local).setdefault("buffers", {})
        key = score_shape, *[part.shape for part in state]
        if key not in cache:
            for old_key, buffers in list(cache.items()):
                if not buffers.is_small or len(cache) >= MAX_CACHED_BUFFERS:
                    del cache[old_key]
            cache[key] = _StepBuffers(self._step_session, self._input_names, state, score_shape)
        return cache[key]


class _StepBuffers:
    """Bound inputs and outputs that steps with equal shapes reuse. Allocating them adds 20% to a step."""

    def __init__(
        self, session: InferenceSession, input_names: list[str], state: Arrays, score_shape: tuple[int, int]
    ) -> None:
        outputs, first_state = session.get_outputs(), len(input_names) - len(state)
        self.previous = np.empty((score_shape[0], 1), np.int64)
        self.state = [np.empty(part.shape, part.dtype) for part in state]
        self.next_state = [np.empty(part.shape, part.dtype) for part in state]
        self.log_probs = np.empty(score_shape, np.float32)
        self.memory: Arrays = ()
        self.is_small = False
        self._memory_names = input_names[1:first_state]
        self.binding = session.io_binding()
        for name, array in zip(
            (input_names[0], *input_names[first_state:]), (self.previous, *self.state), strict=True
        ):
            self.binding.bind_cpu_input(name, array)
        for value, array in zip(outputs, (self.log_probs, *self.next_state), strict=True):
            self.binding.bind_output(value.name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)

    def bind_memory(self, memory: Arrays) -> None:
        # The binding holds raw pointers, so these references must outlive it.
        self.memory, self._contiguous_memory = memory, list(map(np.ascontiguousarray, memory))
        for name, array in zip(self._memory_names, self._contiguous_memory, strict=True):
            self.binding.bind_cpu_input(name, array)
        self.is_small = sum(array.nbytes for array in (self.log_probs, *memory)) <= MAX_CACHED_BUFFER_BYTES
