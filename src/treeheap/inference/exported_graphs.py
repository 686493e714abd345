"""The engines that run a run's ONNX graphs. Each is created on first use."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from treeheap.compiler.library import is_host_supported
from treeheap.inference.engines.base import Arrays, Engine
from treeheap.inference.engines.compiled_engine import CompiledEngine, CompiledGraphs, load_compiled_graphs
from treeheap.inference.engines.onnx_engine import OnnxEngine
from treeheap.inference.shortlist import Shortlist
from treeheap.runs.run import ENCODE, LINKS, SHORTLIST, SHORTLIST_STEP, STEP, Run
from treeheap.runtime.onnx_sessions import create_session

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

    from treeheap.inference.engines.onnx_walk import PartitionedGraph

# A wider model spends its time in matrix products, for which ONNX Runtime has kernels beyond AVX2.
MAX_COMPILED_DIM = 256


class ExportedGraphs:
    """The graphs of `run`, which must have been exported.

    Attributes:
        shortlist: The search over a shortlist, if the run has one.
        compiled: The graphs as native code, unless this model or this processor needs ONNX Runtime.
    """

    def __init__(self, run: Run) -> None:
        # They are read now, because a running trainer may replace their files.
        self._files = {
            name: run.read(name) for name in (ENCODE, STEP, SHORTLIST, SHORTLIST_STEP) if name in run.files
        }
        self.compiled: CompiledGraphs | None = None
        if (run.config.dim or 0) <= MAX_COMPILED_DIM and is_host_supported():
            self.compiled = load_compiled_graphs(self._files[ENCODE], self._files[STEP])
        self.shortlist = Shortlist(run.read(LINKS), self.encode_shortlists) if LINKS in run.files else None

    @cached_property
    def engine(self) -> OnnxEngine:
        """The ONNX Runtime engine that visits every node and scores every target token."""
        return OnnxEngine(self._encode_session, self._files[STEP])

    def get_compiled_engine(self, width: int, shortlist_size: int | None = None) -> CompiledEngine | None:
        """Return the native engine for sources of `width` ids, or None if they need ONNX Runtime."""
        return self.compiled.get_engine(width, shortlist_size) if self.compiled else None

    def create_walk_engine(self, walk_width: int) -> Engine:
        """Return an engine whose walk keeps `walk_width` nodes per level."""
        from treeheap.inference.engines.onnx_walk import OnnxWalkEngine

        return OnnxWalkEngine(self.engine, self._partitioned_graph, walk_width)

    def encode_shortlists(self, source: np.ndarray, ids: np.ndarray) -> tuple[Engine, Arrays, Arrays]:
        """Return the engine that scores only the `ids` of each source, with its memory and initial state."""
        if compiled_engine := self.get_compiled_engine(source.shape[1], ids.shape[1]):
            return compiled_engine, *compiled_engine.encode(source, ids)
        engine, weight_session = self._shortlist_runtime
        memory, state = engine.encode(source)
        return engine, [*memory, ids, *weight_session.run(None, {"ids": ids})], state

    @cached_property
    def _shortlist_runtime(self) -> tuple[OnnxEngine, InferenceSession]:
        return OnnxEngine(self._encode_session, self._files[SHORTLIST_STEP]), create_session(
            self._files[SHORTLIST]
        )

    @cached_property
    def _encode_session(self) -> InferenceSession:
        return create_session(self._files[ENCODE])

    @cached_property
    def _partitioned_graph(self) -> PartitionedGraph:
        from treeheap.inference.engines.onnx_walk import PartitionedGraph

        return PartitionedGraph(self._files[STEP], may_compile=self.compiled is not None)
