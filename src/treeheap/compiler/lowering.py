"""Lowers a graph for inputs of fixed shapes: folds its constants, unrolls its loops and fuses the rest."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from treeheap.compiler import INT8_PRODUCT
from treeheap.compiler.builder import ProgramBuilder
from treeheap.compiler.graph import Graph, Node
from treeheap.compiler.operators import OPERATORS
from treeheap.compiler.operators.base import require
from treeheap.compiler.products import ColumnSelection
from treeheap.compiler.values import (
    Stored,
    UnsupportedGraphError,
    Value,
    create_temporary,
    transform_view,
)

MAX_LOOP_ITERATIONS = 64
MIN_SCAN_CHANNELS = 8  # a vector must not span two steps of a scan


def has_known_operators(graph: Graph) -> bool:
    """Return whether every operator of `graph` has an implementation, if only for some inputs."""
    return all(
        has_known_operators(node.attributes["body"])
        if node.operator in ("Loop", "Scan")
        else node.operator in OPERATORS or node.operator == INT8_PRODUCT
        for node in graph.nodes
    )


def lower_graph(
    builder: ProgramBuilder,
    graph: Graph,
    inputs: Sequence[Value],
    selections: Mapping[str, ColumnSelection] | None = None,
) -> list[Value]:
    """Add the instructions of `graph` to `builder`, and return its outputs.

    Args:
        builder: Receives the instructions.
        graph: Its first axis must have independent rows.
        inputs: The values of one row.
        selections: The columns to which some int8 products are restricted, by the name of the output.

    Raises:
        UnsupportedGraphError: If `graph` is invalid, or needs a kernel that does not exist.
    """
    values: dict[str, Value] = {**graph.constants, **dict(zip(graph.input_names, inputs, strict=True))}
    for node in graph.nodes:
        try:
            arguments = [values[name] if name else None for name in node.inputs]
            results = _lower_node(builder, graph, node, arguments, selections or {})
            for name, result in zip(node.outputs, results, strict=True):
                values[name] = builder.evaluate(result) if graph.use_counts[name] > 1 else result
        except (LookupError, TypeError, ValueError) as error:
            raise UnsupportedGraphError(f"{node.operator}: {error!r}") from error
    return [values[name] for name in graph.output_names]


def _lower_node(
    builder: ProgramBuilder,
    graph: Graph,
    node: Node,
    arguments: list[Any],
    selections: Mapping[str, ColumnSelection],
) -> Sequence[Value]:
    if node.operator == INT8_PRODUCT:
        weights = graph.get_weights(node)
        if selection := selections.get(node.outputs[0]):
            return [weights.multiply_columns(builder, arguments[0], selection)]
        return [weights.multiply(builder, arguments[0])]
    if node.operator == "Loop":
        return _unroll_loop(builder, *arguments, **node.attributes)
    if node.operator == "Scan":
        return _lower_scan(builder, *arguments, **node.attributes)
    result = OPERATORS[node.operator](builder, *arguments, **node.attributes)
    return result if isinstance(result, list) else [result]


def _unroll_loop(
    builder: ProgramBuilder, trip_count: Value | None, condition: Value, *carried: Value, body: Graph
) -> Sequence[Value]:
    for index in range(MAX_LOOP_ITERATIONS):
        require(trip_count is None and isinstance(condition, np.ndarray), "a Loop that depends on the data")
        if not condition:
            return carried
        inputs = [np.array(index), condition, *map(builder.evaluate, carried)]
        condition, *carried = lower_graph(builder, body, inputs)  # type: ignore[assignment]
    raise UnsupportedGraphError(f"a Loop of over {MAX_LOOP_ITERATIONS} iterations")


def _lower_scan(
    builder: ProgramBuilder,
    *arguments: Value,
    body: Graph,
    num_scan_inputs: int,
    scan_input_directions: list[int],
    scan_output_directions: list[int],
) -> Sequence[Value]:
    """Lower linear recurrences, as `export.markers` writes them: their states, forget gates and inputs.

    Each is one instruction, which reads the step that it wrote last.
    """
    count = len(arguments) - num_scan_inputs
    operators = [operator for operator in ("Mul", "Add", "Identity") for _ in range(count)]
    is_linear = [node.operator for node in body.nodes] == operators
    require(is_linear and scan_input_directions == 2 * scan_output_directions, "a Scan that is not linear")
    last_states, sequences = [], []
    for index, is_reversed in enumerate(scan_output_directions):
        initial, forget, inputs = map(builder.evaluate, arguments[index::count])
        require(initial.shape[-1] >= MIN_SCAN_CHANNELS and inputs.dtype == np.float32, "a narrow Scan")
        order = slice(None, None, -1 if is_reversed else 1)
        states = create_temporary((inputs.shape[0] + 1, *initial.shape), inputs.dtype)
        builder.store(initial, _select_steps(states, 0))
        kept = builder.apply("Mul", _select_steps(forget, order), _select_steps(states, slice(-1)))
        outputs = _select_steps(states, slice(1, None))
        builder.store(builder.apply("Add", kept, _select_steps(inputs, order)), outputs)
        last_states.append(_select_steps(states, -1))
        sequences.append(_select_steps(outputs, order))
    return [*last_states, *sequences]


def _select_steps[T: Stored](value: T, steps: int | slice) -> T:
    return transform_view(value, lambda view: view[steps])
