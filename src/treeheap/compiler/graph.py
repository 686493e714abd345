"""An ONNX graph, parsed once so that it can be lowered for many widths."""

from collections import Counter
from typing import Any, NamedTuple

import onnx
from onnx import helper, numpy_helper

from treeheap.compiler.products import Int8Weights


class Node(NamedTuple):
    operator: str
    inputs: tuple[str, ...]  # "" for an omitted one
    outputs: tuple[str, ...]
    attributes: dict[str, Any]


class Graph:
    """The nodes of `proto` in execution order, with its constants as arrays."""

    def __init__(self, proto: onnx.GraphProto) -> None:
        self.constants = {
            tensor.name: numpy_helper.to_array(tensor)
            for tensor in proto.initializer
            if tensor.data_location != tensor.EXTERNAL  # a graph must not make us read another file
        }
        self.input_names = [value.name for value in proto.input]
        self.output_names = [value.name for value in proto.output]
        self.nodes = [
            Node(
                node.op_type,
                tuple(node.input),
                tuple(node.output),
                dict(map(_parse_attribute, node.attribute)),
            )
            for node in proto.node
        ]
        self.use_counts = Counter(
            [*(name for node in self.nodes for name in node.inputs), *self.output_names]
        )
        self._weights: dict[tuple[str, ...], Int8Weights] = {}

    def get_weights(self, product: Node) -> Int8Weights:
        """Return the weights of an int8 `product`, which are packed on first use."""
        names = product.inputs[1:]
        if names not in self._weights:
            arrays: list[Any] = [self.constants[name] if name else None for name in names]
            self._weights[names] = Int8Weights(*arrays)
        return self._weights[names]


def _parse_attribute(attribute: onnx.AttributeProto) -> tuple[str, Any]:
    value = helper.get_attribute_value(attribute)
    return attribute.name, Graph(value) if isinstance(value, onnx.GraphProto) else value
