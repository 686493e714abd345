"""What the graphs record about themselves. Importing this module imports neither PyTorch nor ONNX."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import msgspec

from treeheap.compiler import INT8_PRODUCT

if TYPE_CHECKING:
    import onnx

METADATA_KEY = "treeheap"


class ReadCut(msgspec.Struct, frozen=True):
    """The graph's value names around one READ, keyed by the parameters and results of `read_bounded`."""

    inputs: dict[str, str]
    outputs: dict[str, str]


class GraphMetadata(msgspec.Struct, frozen=True):
    """The metadata of a step graph.

    Attributes:
        read_cuts: Where a bounded walk replaces the graph's operators, in execution order.
        mass_state_indices: Which state tensors hold the mass that a layer read last, (rows, heads, nodes).
        state_grows: Whether the shape of a state tensor changes from step to step.
    """

    read_cuts: list[ReadCut]
    mass_state_indices: list[int]
    state_grows: bool


def write_metadata(step_graph: onnx.ModelProto, metadata: GraphMetadata) -> None:
    """Store `metadata` in `step_graph`."""
    step_graph.metadata_props.add(key=METADATA_KEY, value=msgspec.json.encode(metadata).decode())


def read_metadata(properties: Mapping[str, str]) -> GraphMetadata | None:
    """Parse a step graph's metadata `properties`. Return None for run format 1, which stored none."""
    if METADATA_KEY not in properties:
        return None
    return msgspec.json.decode(properties[METADATA_KEY], type=GraphMetadata)


def load_metadata(step_graph: onnx.ModelProto) -> GraphMetadata | None:
    """Return `read_metadata` of the properties of `step_graph`."""
    return read_metadata({entry.key: entry.value for entry in step_graph.metadata_props})


def find_output_products(step_graph: onnx.ModelProto) -> list[onnx.NodeProto]:
    """Return the output layer of each ensemble member, or none if the scores are not their log-softmax."""
    graph = step_graph.graph
    producers = {name: node for node in graph.node for name in node.output}
    scalars = {tensor.name for tensor in graph.initializer if not tensor.dims}
    softmax = producers[graph.output[0].name]
    if softmax.op_type != "LogSoftmax":
        return []
    products, names = [], list(softmax.input)
    while names:
        node = producers.get(names.pop())
        if node and node.op_type == INT8_PRODUCT and "" not in node.input:  # without a bias
            products.append(node)
        elif node and node.op_type in ("Add", "Div"):
            names += [name for name in node.input if name not in scalars]
        else:
            return []
    return products


def load_read_cuts(step_graph: onnx.ModelProto) -> list[ReadCut]:
    """Return the cut points of a step graph whose model has a walk."""
    metadata = load_metadata(step_graph)
    return metadata.read_cuts if metadata else _migrate_format_1_cuts(step_graph.graph)


def _migrate_format_1_cuts(graph: onnx.GraphProto) -> list[ReadCut]:
    """In format 1, a layer has three memory tensors, and READ spans the products with the first and third."""
    products = {node.input[1]: node for node in graph.node if node.op_type == "MatMul"}
    layer_memories = [value.name for value in graph.input if value.name.startswith("memory")][:-1]
    cuts = []
    for start in range(0, len(layer_memories), 3):
        keys, biases, values = layer_memories[start : start + 3]
        inputs = {"query": products[keys].input[0], "keys": keys, "biases": biases, "values": values}
        cuts.append(ReadCut(inputs, {"read": products[values].output[0]}))
    return cuts
