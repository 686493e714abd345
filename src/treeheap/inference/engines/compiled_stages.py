"""The subgraphs between the bounded walk's reads, as native code."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from treeheap.compiler.builder import ProgramBuilder
from treeheap.compiler.graph import Graph
from treeheap.compiler.lowering import lower_graph
from treeheap.compiler.program import Program
from treeheap.compiler.values import Record, Tensor, UnsupportedGraphError, Value
from treeheap.export.metadata import ReadCut

HEAD_ROLES = ("query", "moves", "read")  # these values are (sources, heads, rows of a source, size)


class _Stage(NamedTuple):
    program: Program
    input_names: list[str]
    outputs: dict[str, Tensor]


class CompiledStages:
    """Runs `subgraphs` like `PartitionedGraph.run_stage`, for one source width. It is thread-safe.

    Args:
        subgraphs: One before each of `cuts`, and one after the last.
        cuts: The reads.
        inputs: An example of each input of the step graph, by name.

    Raises:
        UnsupportedGraphError: If a subgraph cannot be compiled.
    """

    def __init__(
        self, subgraphs: Sequence[Graph], cuts: Sequence[ReadCut], inputs: Mapping[str, np.ndarray]
    ) -> None:
        self._head_names = {
            name for cut in cuts for role, name in (cut.inputs | cut.outputs).items() if role in HEAD_ROLES
        }
        self._memory_name = cuts[0].inputs["values"]
        values: dict[str, Value] = {name: _create_array(array[:1]) for name, array in inputs.items()}
        self._stages = []
        for subgraph, cut in zip(subgraphs, (*cuts, None), strict=True):
            self._stages.append(_compile_stage(subgraph, values))
            if cut:
                values[cut.outputs["read"]] = _create_array(values[cut.inputs["query"]])

    def run_stage(self, stage: int, values: dict[str, np.ndarray]) -> None:
        """See `PartitionedGraph.run_stage`."""
        program, input_names, fields = self._stages[stage]
        source_count, row_count = len(values[self._memory_name]), len(values["previous"])
        inputs = [
            np.ascontiguousarray(values[name].swapaxes(1, 2) if name in self._head_names else values[name])
            for name in input_names
        ]
        outputs = [np.empty((row_count, *field.shape[1:]), field.dtype) for field in fields.values()]
        program.run([*inputs, *outputs])
        for name, output in zip(fields, outputs, strict=True):
            if name in self._head_names:
                output = output.reshape(source_count, -1, output.shape[1], output.shape[3]).swapaxes(1, 2)
            values[name] = output


def _create_array(like: Value) -> Tensor:
    """Return the only field of a new record."""
    return Record().add_field(like.shape, like.dtype)


def _compile_stage(subgraph: Graph, values: dict[str, Value]) -> _Stage:
    """Compile `subgraph` for its inputs in `values`, and add its outputs to them."""
    builder, outputs = ProgramBuilder(), {}
    results = lower_graph(builder, subgraph, [values[name] for name in subgraph.input_names])
    for name, result in zip(subgraph.output_names, results, strict=True):
        if not isinstance(result, np.ndarray):
            outputs[name] = builder.store_field(Record(), result)
        values[name] = outputs.get(name, result)
    # An input of which only the shape is used needs no array.
    used = {
        operand.storage
        for _, _, operands, _ in builder.instructions
        for operand in operands
        if isinstance(operand, Tensor)
    }
    inputs = {
        name: value
        for name in subgraph.input_names
        if isinstance(value := values[name], Tensor) and value.storage in used
    }
    if any(name.startswith("memory") for name in inputs):
        raise UnsupportedGraphError("a subgraph that reads the memory")
    records = [
        field.storage.record for field in (*inputs.values(), *outputs.values()) if field.storage.record
    ]
    return _Stage(Program(builder.instructions, records), list(inputs), outputs)
