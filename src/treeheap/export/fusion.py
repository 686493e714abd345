"""Rewrites that make an int8 graph faster, mostly through fewer operators. None changes its results."""

from collections import Counter, defaultdict

import numpy as np
import onnx
from onnx import helper, numpy_helper

from treeheap.compiler import INT8_PRODUCT

# The positions of an int8 product's inputs. Position 5 is the weights' zero point, which is omitted.
INPUT, WEIGHTS, INPUT_SCALE, WEIGHT_SCALES, ZERO_POINT, BIAS = 0, 1, 2, 3, 4, 6


def fuse_biases(graph: onnx.GraphProto) -> None:
    """Move each constant vector that is added to an int8 product into that product."""
    sizes = {tensor.name: list(tensor.dims) for tensor in graph.initializer}
    use_counts = Counter(name for node in graph.node for name in node.input)
    use_counts.update(value.name for value in graph.output)
    products = {node.output[0]: node for node in graph.node if node.op_type == INT8_PRODUCT}
    for node in list(graph.node):
        if node.op_type != "Add" or use_counts[node.input[0]] > 1:
            continue
        product = products.get(node.input[0])
        if product and sizes.get(node.input[1]) == sizes[product.input[WEIGHT_SCALES]]:
            product.input.extend(["", node.input[1]])
            product.output[0] = node.output[0]
            graph.node.remove(node)


def fuse_projections(graph: onnx.GraphProto) -> None:
    """Replace the int8 products that share an input with one product and a Split."""
    constants = {tensor.name: tensor for tensor in graph.initializer}
    groups = defaultdict(list)
    for node in graph.node:
        if node.op_type == INT8_PRODUCT:
            groups[node.input[INPUT]].append(node)
    for first, *others in groups.values():
        if not others:
            continue
        products, prefix = [first, *others], f"{first.output[0]}_fused"
        scales = [numpy_helper.to_array(constants[node.input[WEIGHT_SCALES]]) for node in products]
        biases = [
            numpy_helper.to_array(constants[node.input[BIAS]]) if node.input[BIAS:] else np.zeros_like(scale)
            for node, scale in zip(products, scales, strict=True)
        ]
        arrays = {
            "weights": np.hstack(
                [numpy_helper.to_array(constants[node.input[WEIGHTS]]) for node in products]
            ),
            "scales": np.hstack(scales),
            "bias": np.hstack(biases),
            "sizes": np.array(list(map(len, scales)), np.int64),
        }
        graph.initializer.extend(
            numpy_helper.from_array(array, f"{prefix}_{role}") for role, array in arrays.items()
        )
        outputs = [node.output[0] for node in products]
        for node in others:
            graph.node.remove(node)
        first.input[WEIGHTS], first.input[WEIGHT_SCALES] = f"{prefix}_weights", f"{prefix}_scales"
        first.input[ZERO_POINT + 1 :] = ["", f"{prefix}_bias"]
        first.output[0] = prefix
        split = helper.make_node("Split", [prefix, f"{prefix}_sizes"], outputs, axis=-1)
        graph.node.insert(list(graph.node).index(first) + 1, split)
    remove_unused_initializers(graph)


def split_transposes(graph: onnx.GraphProto) -> None:
    """Replace each Transpose that reorders the other axes, and moves the last one first, with those two.

    ONNX Runtime moves a single axis several times faster than it applies any other permutation.
    """
    for node in [node for node in graph.node if node.op_type == "Transpose" and node.attribute]:
        last, *leading_axes = helper.get_node_attr_value(node, "perm")
        if last != len(leading_axes) or leading_axes == sorted(leading_axes):
            continue
        reordered = f"{node.output[0]}_reordered"
        first = helper.make_node("Transpose", node.input, [reordered], perm=[*leading_axes, last])
        node.CopyFrom(helper.make_node("Transpose", [reordered], node.output, perm=[last, *range(last)]))
        graph.node.insert(list(graph.node).index(node), first)


def remove_unused_initializers(graph: onnx.GraphProto) -> None:
    """Delete the initializers that no node of `graph` reads. It must have no subgraph that reads one."""
    used_names = {name for node in graph.node for name in node.input}
    for index in reversed(range(len(graph.initializer))):
        if graph.initializer[index].name not in used_names:
            del graph.initializer[index]
