"""Runs the exported graphs as native code, which `treeheap.compiler` generates for each source width."""

import threading
from functools import cached_property, partial, reduce
from typing import NamedTuple

import numpy as np
import onnx

from treeheap.compiler.builder import ProgramBuilder
from treeheap.compiler.graph import Graph
from treeheap.compiler.lowering import has_known_operators, lower_graph
from treeheap.compiler.products import ColumnSelection
from treeheap.compiler.program import Program
from treeheap.compiler.values import Record, Shape, Stored, Tensor, UnsupportedGraphError, Value
from treeheap.data.tokenizer import EOS
from treeheap.export.metadata import find_output_products, load_metadata
from treeheap.inference.engines.base import Arrays
from treeheap.inference.engines.compiled_greedy import GreedyProgram, GreedyRows, LoweredStep


def load_compiled_graphs(encode_graph: bytes, step_graph: bytes) -> CompiledGraphs | None:
    """Parse two serialized graphs. Return None if they need ONNX Runtime at every width."""
    step_model = onnx.load_from_string(step_graph)
    metadata = load_metadata(step_model)
    if metadata is None or metadata.state_grows:
        return None
    encoder, decoder = Graph(onnx.load_from_string(encode_graph).graph), Graph(step_model.graph)
    if not (has_known_operators(encoder) and has_known_operators(decoder)):
        return None
    output_products = {node.output[0] for node in find_output_products(step_model)}
    return CompiledGraphs(encoder, decoder, metadata.mass_state_indices, output_products)


class CompiledGraphs:
    """The engines of a model's two graphs. It is thread-safe.

    Args:
        encoder: The encode graph.
        decoder: The step graph.
        mass_state_indices: See `GraphMetadata`.
        output_products: The output names of the products that a shortlist restricts.
    """

    def __init__(
        self, encoder: Graph, decoder: Graph, mass_state_indices: list[int], output_products: set[str]
    ) -> None:
        self.encoder, self.decoder = encoder, decoder
        self.mass_state_indices, self.output_products = mass_state_indices, output_products
        self._engines: dict[tuple[int, int | None], CompiledEngine | None] = {}
        self._lock = threading.Lock()

    def get_engine(self, width: int, shortlist_size: int | None = None) -> CompiledEngine | None:
        """Return the engine for sources of `width` ids, or None if the graphs cannot be compiled for them."""
        key = width, shortlist_size
        if key not in self._engines:
            with self._lock:
                if key not in self._engines:
                    self._engines[key] = self._compile(width, shortlist_size)
        return self._engines[key]

    def _compile(self, width: int, shortlist_size: int | None) -> CompiledEngine | None:
        try:
            return CompiledEngine(self, width, shortlist_size)
        except UnsupportedGraphError:
            return None


class _Encoding(NamedTuple):
    """What the decoder's program reads of the encoder's."""

    memory: list[Stored]
    state: list[Tensor]
    shortlist_ids: Tensor | None
    selections: dict[str, ColumnSelection]  # by the name of the product's output


class _MemoryRows:
    """Some rows of `records`. Indexing it copies none of them."""

    def __init__(self, records: np.ndarray, rows: np.ndarray) -> None:
        self.records, self.rows = records, rows

    def __getitem__(self, indices: np.ndarray | list[int]) -> _MemoryRows:
        return _MemoryRows(self.records, self.rows.take(indices))


class CompiledEngine:
    """A thread-safe engine for one source width, in which each call uses one thread.

    A row's memory is one record of bytes, and so is its state. A second state array has the mass that the
    layers read, if the model tracks it. With a `shortlist_size`, tokens are indices into each shortlist.
    """

    supports_compaction = supports_ragged_rows = True

    def __init__(self, graphs: CompiledGraphs, width: int, shortlist_size: int | None) -> None:
        self._memory, self._state = Record(), Record()
        self.mass_state_indices = [1] if graphs.mass_state_indices else []
        self._encoder, encoding = self._compile_encoder(graphs, width, shortlist_size)
        self._step = self._lower_step(graphs, encoding)
        self._decoder, self._result_shapes = _compile_step(self._step)

    def encode(self, source: np.ndarray, shortlist_ids: np.ndarray | None = None) -> tuple[Arrays, Arrays]:
        """See `Engine.encode`. An engine with a shortlist also needs its ids, (sources, shortlist size)."""
        inputs = [np.array(ids, np.int64, order="C") for ids in (source, shortlist_ids) if ids is not None]
        memory, state = (np.empty((len(source), row.size), np.uint8) for row in (self._memory, self._state))
        self._encoder.run([*inputs, memory, state])
        return [_MemoryRows(memory, np.arange(len(source)))], [state]

    def step(self, memory: Arrays, state: Arrays, previous: np.ndarray) -> tuple[np.ndarray, Arrays]:
        """See `Engine.step`."""
        [sources], row_count = memory, len(previous)
        rows = sources.rows.repeat(row_count // len(sources.rows))
        next_state = np.empty_like(state[0])
        results = [np.empty((row_count, *shape), np.float32) for shape in self._result_shapes]
        self._decoder.run([sources.records, state[0], previous, next_state, *results], rows)
        return results[0], [next_state, *results[1:]]

    def create_greedy_rows(self, state: Arrays, limits: np.ndarray) -> GreedyRows:
        """Return the start of a greedy search from `state`, without penalties."""
        penalties, *masses = (np.zeros((len(limits), *shape), np.float32) for shape in self._result_shapes)
        read_mass = masses[0] if masses else None
        return GreedyRows(
            state[0].copy(), np.full(len(limits), EOS), penalties, read_mass, limits.astype(np.int64)
        )

    def step_greedily(
        self, memory: Arrays, rows: GreedyRows, step_count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """See `GreedyProgram.run`."""
        [sources] = memory
        return self._greedy_program.run(sources.records, sources.rows, rows, step_count)

    @cached_property
    def _greedy_program(self) -> GreedyProgram:
        return GreedyProgram(self._step)

    def _compile_encoder(
        self, graphs: CompiledGraphs, width: int, shortlist_size: int | None
    ) -> tuple[Program, _Encoding]:
        builder, inputs = ProgramBuilder(), [Record()]
        store_memory = partial(builder.store_field, self._memory)
        outputs = lower_graph(builder, graphs.encoder, [inputs[0].add_field((1, width), np.int64)])
        memory_count = sum(name.startswith("memory") for name in graphs.encoder.output_names)
        memory = [
            value if isinstance(value, np.ndarray) else store_memory(value)
            for value in outputs[:memory_count]
        ]
        state = [builder.store_field(self._state, value) for value in outputs[memory_count:]]
        ids, selections = None, {}
        if shortlist_size:
            inputs.append(Record())
            ids = store_memory(inputs[1].add_field((shortlist_size,), np.int64))
            for node in graphs.decoder.nodes:
                if node.outputs[0] in graphs.output_products:
                    weights = graphs.decoder.get_weights(node)
                    selections[node.outputs[0]] = weights.select_columns(builder, ids, self._memory)
        self._memory.align()
        self._state.align()
        program = Program(builder.instructions, [*inputs, self._memory, self._state])
        return program, _Encoding(memory, state, ids, selections)

    def _lower_step(self, graphs: CompiledGraphs, encoding: _Encoding) -> LoweredStep:
        builder, previous, next_state = ProgramBuilder(), Record(), Record()
        previous_id = previous.add_field((1, 1), np.int64)
        if encoding.shortlist_ids:
            previous_id = builder.copy(builder.gather(encoding.shortlist_ids, previous_id, 0))
        inputs = [previous_id, *encoding.memory, *encoding.state]
        log_probs, *values = lower_graph(builder, graphs.decoder, inputs, encoding.selections)
        for old, new in zip(encoding.state, values, strict=True):
            if (old.shape, old.dtype) != (new.shape, new.dtype):
                raise UnsupportedGraphError(f"a state whose shape changes from {old.shape} to {new.shape}")
        fields: list[Value] = [builder.store_field(next_state, value) for value in values]
        next_state.align()
        masses = [fields[index] for index in graphs.mass_state_indices]
        mass = reduce(partial(builder.apply, "Add"), masses) if masses else None
        records = [self._memory, self._state, previous, next_state]
        return LoweredStep(builder.instructions, records, log_probs, mass)


def _compile_step(step: LoweredStep) -> tuple[Program, list[Shape]]:
    """Return the program, and the shape of a row's scores and of its mass, if there is one."""
    builder = ProgramBuilder(step.instructions)
    results = {Record(): value for value in (step.log_probs, step.mass) if value is not None}
    shapes = [builder.store_field(record, value).shape[1:] for record, value in results.items()]
    return Program(builder.instructions, [*step.records, *results]), shapes
