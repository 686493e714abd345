"""Replacing the marker nodes that `heap.onnx_operators` leaves in a traced graph."""

from collections.abc import Sequence

import onnx
import torch
from onnx import TensorProto, helper
from torch import Tensor

from treeheap.export.metadata import ReadCut
from treeheap.export.tracing import trace_function
from treeheap.heap.fold import Fold, fold_level
from treeheap.heap.onnx_operators import FOLD_MARKER, MARKER_DOMAIN, READ_MARKER, SCAN_MARKER
from treeheap.models.base import Tensors

# Suffix 0 is the forward half of the channels, and suffix 1 the backward half.
_SCAN_BODY = """
step (float[B, C] state0, float[B, C] state1, float[B, C] forget0, float[B, C] forget1,
      float[B, C] input0, float[B, C] input1)
  => (float[B, C] next0, float[B, C] next1, float[B, C] output0, float[B, C] output1) {
    kept0 = Mul(forget0, state0)
    kept1 = Mul(forget1, state1)
    next0 = Add(kept0, input0)
    next1 = Add(kept1, input1)
    output0 = Identity(next0)
    output1 = Identity(next1)
}
"""


def _is_marker(node: onnx.NodeProto, op_type: str) -> bool:
    return node.domain == MARKER_DOMAIN and node.op_type == op_type


def replace_fold_markers(graph: onnx.GraphProto, folds: list[Fold], dim: int) -> None:
    """Replace each fold marker of `graph` with a Loop that applies its fold until a level has one node."""
    markers = [node for node in graph.node if _is_marker(node, FOLD_MARKER)]
    for index, (marker, fold) in enumerate(zip(markers, folds, strict=False)):  # a flat reader has none
        name = f"fold_{index}"
        graph.initializer.append(helper.make_tensor(f"{name}_condition", TensorProto.BOOL, [], [True]))
        leaves, mask = marker.input
        inputs = ["", f"{name}_condition", leaves, mask, leaves]
        outputs = [f"{name}_root", f"{name}_root_mask", marker.output[0]]
        marker.CopyFrom(
            helper.make_node("Loop", inputs, outputs, body=_trace_loop_body(fold, dim, f"{name}."))
        )
    del graph.value_info[:]


def _trace_loop_body(fold: Fold, dim: int, prefix: str) -> onnx.GraphProto:
    def append_level(level: Tensor, mask: Tensor, levels: Tensor) -> Tensors:
        level, _, mask = fold_level(fold, level, mask)
        return torch.scalar_tensor(level.shape[1]) > 1, level, mask, torch.cat((levels, level), dim=1)

    def build_example(batch_size: int, width: int) -> Sequence[Tensor]:
        shapes = (batch_size, width, dim), (batch_size, width, 1), (batch_size, 3 * width, dim)
        return [torch.ones(shape) for shape in shapes]

    examples = build_example(3, 13), build_example(4, 18)
    input_names = ["level", "mask", "levels"]
    output_names = ["next_condition", "next_level", "next_mask", "next_levels"]
    traced = trace_function(fold, append_level, examples, input_names, output_names)
    body = onnx.compose.add_prefix_graph(traced.graph, prefix)
    body.input.insert(0, helper.make_tensor_value_info(f"{prefix}condition", TensorProto.BOOL, []))
    body.input.insert(0, helper.make_tensor_value_info(f"{prefix}height", TensorProto.INT64, []))
    for loop_variable in (*body.input[2:], *body.output[1:]):
        loop_variable.type.tensor_type.ClearField("shape")
    del body.value_info[:]
    return body


def replace_scan_markers(graph: onnx.GraphProto) -> None:
    """Replace each bidirectional scan marker of `graph` with a Scan over the first axis."""
    for index, marker in enumerate(node for node in graph.node if _is_marker(node, SCAN_MARKER)):
        body = onnx.compose.add_prefix_graph(onnx.parser.parse_graph(_SCAN_BODY), f"scan_{index}.")
        outputs = [f"scan_{index}_last", f"scan_{index}_first", *marker.output]
        directions = {"scan_input_directions": [0, 1, 0, 1], "scan_output_directions": [0, 1]}
        scan = helper.make_node("Scan", marker.input, outputs, body=body, num_scan_inputs=4)
        scan.attribute.extend(helper.make_attribute(name, value) for name, value in directions.items())
        marker.CopyFrom(scan)


def replace_read_markers(graph: onnx.GraphProto) -> list[ReadCut]:
    """Replace each read marker of `graph` with Identity nodes, and return the cut points that they label."""
    cuts, nodes = [], []
    for node in graph.node:
        if not _is_marker(node, READ_MARKER):
            nodes.append(node)
            continue
        roles = {
            attribute.name: [role.decode() for role in attribute.strings] for attribute in node.attribute
        }
        input_count = len(roles["input_roles"])
        inputs = dict(zip(roles["input_roles"], node.input[:input_count], strict=True))
        cuts.append(ReadCut(inputs, dict(zip(roles["output_roles"], node.output, strict=True))))
        for computed, marked in zip(node.input[input_count:], node.output, strict=True):
            nodes.append(helper.make_node("Identity", [computed], [marked]))
    graph.ClearField("node")
    graph.node.extend(nodes)
    return cuts
