"""Partitioning a step graph at its READ cut points, so that a bounded walk can run between the parts."""

from typing import NamedTuple

import onnx
from onnx import helper

from treeheap.export.metadata import ReadCut


class Subgraph(NamedTuple):
    """The operators between one READ and the next, as a serialized ONNX model."""

    model: bytes
    input_names: list[str]
    output_names: list[str]


def partition_graph(model: onnx.ModelProto, cuts: list[ReadCut]) -> list[Subgraph]:
    """Return one subgraph before each of `cuts`, and one after the last. READ's own operators are in none."""
    model = onnx.shape_inference.infer_shapes(model)
    graph = model.graph
    # The first stage in which each value is available.
    stages = {name: index + 1 for index, cut in enumerate(cuts) for name in cut.outputs.values()}
    external_names = {value.name for value in graph.output}
    external_names.update(name for cut in cuts for name in cut.inputs.values())

    required_names, required_nodes = set(external_names), []
    for node in reversed(graph.node):
        if required_names.intersection(node.output) - stages.keys():
            required_nodes.append(node)
            required_names.update(node.input)

    nodes_by_stage: list[list[onnx.NodeProto]] = [[] for _ in range(len(cuts) + 1)]
    for node in reversed(required_nodes):
        stage = max((stages.get(name, 0) for name in node.input), default=0)
        stages |= dict.fromkeys(node.output, stage)
        nodes_by_stage[stage].append(node)

    subgraphs: list[Subgraph] = []
    for nodes in reversed(nodes_by_stage):
        subgraphs.insert(0, _extract_subgraph(model, nodes, external_names))
        external_names.update(subgraphs[0].input_names)
    return subgraphs


def _extract_subgraph(
    model: onnx.ModelProto, nodes: list[onnx.NodeProto], external_names: set[str]
) -> Subgraph:
    graph = model.graph
    consumed = {name for node in nodes for name in node.input if name}
    produced = {name for node in nodes for name in node.output}
    weights = [weight for weight in graph.initializer if weight.name in consumed]
    input_names = sorted(consumed - produced - {weight.name for weight in weights})
    output_names = sorted(produced & external_names)
    types = {value.name: value for value in (*graph.value_info, *graph.input, *graph.output)}
    inputs, outputs = [types[name] for name in input_names], [types[name] for name in output_names]
    subgraph = helper.make_graph(nodes, "subgraph", inputs, outputs, weights)
    submodel = helper.make_model(subgraph, opset_imports=model.opset_import, ir_version=model.ir_version)
    return Subgraph(submodel.SerializeToString(), input_names, output_names)
