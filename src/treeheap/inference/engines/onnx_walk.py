"""The bounded walk for an exported model: its subgraphs, and the walk kernel between them."""

import numpy as np
import onnx

from treeheap.compiler.graph import Graph
from treeheap.compiler.values import UnsupportedGraphError, copy_aligned
from treeheap.export.metadata import load_read_cuts
from treeheap.export.partition import partition_graph
from treeheap.heap.bounded import read_bounded
from treeheap.inference.engines.base import Arrays
from treeheap.inference.engines.compiled_stages import CompiledStages
from treeheap.inference.engines.onnx_engine import OnnxEngine
from treeheap.runtime.onnx_sessions import create_session


class PartitionedGraph:
    """A serialized step graph, partitioned at each READ, with a session for each subgraph.

    With `may_compile`, the subgraphs run as native code if they can.
    """

    def __init__(self, step_graph: bytes, may_compile: bool = False) -> None:
        model = onnx.load_from_string(step_graph)
        self.input_names = [value.name for value in model.graph.input]
        self.output_names = [value.name for value in model.graph.output]
        self.cuts = load_read_cuts(model)
        self._subgraphs = partition_graph(model, self.cuts)
        self._sessions = [create_session(subgraph.model) for subgraph in self._subgraphs]
        self._parsed_subgraphs = [
            Graph(onnx.load_from_string(subgraph.model).graph) for subgraph in self._subgraphs if may_compile
        ]
        self._runners: dict[int, PartitionedGraph | CompiledStages] = {}

    def get_stage_runner(self, inputs: dict[str, np.ndarray]) -> PartitionedGraph | CompiledStages:
        """Return the fastest runner of the subgraphs for a step with `inputs`."""
        node_count = inputs[self.cuts[0].inputs["values"]].shape[2]
        if self._parsed_subgraphs and node_count not in self._runners:
            try:
                self._runners[node_count] = CompiledStages(self._parsed_subgraphs, self.cuts, inputs)
            except UnsupportedGraphError:
                self._runners[node_count] = self
        return self._runners.get(node_count, self)

    def run_stage(self, stage: int, values: dict[str, np.ndarray]) -> None:
        """Run subgraph number `stage` on `values`, which are keyed by name, and add its outputs to them."""
        _, input_names, output_names = self._subgraphs[stage]
        outputs = self._sessions[stage].run(output_names, {name: values[name] for name in input_names})
        values.update(zip(output_names, outputs, strict=True))


class OnnxWalkEngine:
    """An `Engine` that keeps `walk_width` nodes per level."""

    supports_compaction, supports_ragged_rows = True, False

    def __init__(self, engine: OnnxEngine, graph: PartitionedGraph, walk_width: int) -> None:
        self._engine, self._graph, self._walk_width = engine, graph, walk_width
        self.mass_state_indices: list[int] = []  # its state has only the most probable nodes

    def encode(self, source: np.ndarray) -> tuple[Arrays, Arrays]:
        """Return the memory and the initial state. The memory ends with each cut's keys, made contiguous."""
        memory, state = self._engine.encode(source)
        named_memory = dict(zip(self._graph.input_names[1:], memory, strict=False))
        return [
            *memory,
            *(copy_aligned(named_memory[cut.inputs["keys"]].mT) for cut in self._graph.cuts),
        ], state

    def step(self, memory: Arrays, state: Arrays, previous: np.ndarray) -> tuple[np.ndarray, Arrays]:
        graph = self._graph
        memory, contiguous_keys = memory[: -len(graph.cuts)], memory[-len(graph.cuts) :]
        values = dict(zip(graph.input_names, (previous, *memory, *state), strict=True))
        runner = graph.get_stage_runner(values)
        for stage, cut in enumerate(graph.cuts):
            runner.run_stage(stage, values)
            inputs = {role: values[name] for role, name in cut.inputs.items()}
            inputs["keys"] = contiguous_keys[stage]
            result = read_bounded(**inputs, walk_width=self._walk_width, return_mass=False)
            values.update({name: getattr(result, role) for role, name in cut.outputs.items()})
        runner.run_stage(len(graph.cuts), values)
        log_probs, *next_state = (values[name] for name in graph.output_names)
        return log_probs, next_state
