"""Tracing a function of a module's weights to an ONNX graph."""

import gc
import logging
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import onnx
import onnx_ir as ir
import onnxscript.optimizer
import torch
from torch import Tensor, nn

from treeheap.models.base import Tensors

OPSET_VERSION = 20

type Axes = list[tuple[int, int]]  # each is the index of an input, and an axis of it


class _FunctionModule(nn.Module):
    def __init__(self, owner: nn.Module, function: Callable[..., Tensors], equal_axes: list[Axes]) -> None:
        super().__init__()
        self.owner, self.function, self.equal_axes = owner, function, equal_axes

    def forward(self, *inputs: Tensor) -> Tensors:
        for axes in self.equal_axes:  # the graph then reads each size once
            first_size, *sizes = (inputs[index].shape[axis] for index, axis in axes)
            for size in sizes:
                torch._check(size == first_size)
        return self.function(*inputs)


def trace_function(
    owner: nn.Module,
    function: Callable[..., Tensors],
    examples: tuple[Sequence[Tensor], Sequence[Tensor]],
    input_names: list[str],
    output_names: list[str],
) -> onnx.ModelProto:
    """Export `function` as an optimized ONNX model.

    Args:
        owner: The module whose weights `function` uses.
        function: Maps tensors to a tuple of tensors.
        examples: Two sets of inputs. An axis on which their sizes differ is dynamic, and two axes whose
            sizes are equal in both sets are always equal.
        input_names: The graph's input names.
        output_names: The graph's output names.
    """
    dynamic_shapes: tuple[dict[int, object], ...] = tuple({} for _ in input_names)
    axes_by_sizes: dict[tuple[int, int], Axes] = defaultdict(list)
    for index, (first, second) in enumerate(zip(*examples, strict=True)):
        for axis, sizes in enumerate(zip(first.shape, second.shape, strict=True)):
            if sizes[0] != sizes[1]:
                dynamic_shapes[index][axis] = torch.export.Dim.DYNAMIC
                axes_by_sizes[sizes].append((index, axis))
    with _suppress_exporter_warnings(), _pause_garbage_collection():
        program = torch.onnx.export(
            _FunctionModule(owner, function, list(axes_by_sizes.values())).eval(),
            tuple(examples[0]),
            input_names=input_names,
            output_names=output_names,
            dynamic_shapes=(dynamic_shapes,),
            opset_version=OPSET_VERSION,
            dynamo=True,
            optimize=False,
            verbose=False,
        )
        assert program is not None
        _make_reshapes_constant(program.model.graph)
        onnxscript.optimizer.optimize(program.model, input_size_limit=2**31, output_size_limit=2**31)
    for node in program.model.graph:
        node.metadata_props.clear()  # stack traces, which contain paths of the training machine
    return program.model_proto


def _make_reshapes_constant(graph: ir.Graph) -> None:
    """Give each Reshape a constant shape where 0 (copy the axis) and -1 (infer it) can express it.

    The exporter computes each shape at run time, which accounts for a quarter of a step's operators.
    """
    for node in [node for node in graph if node.op_type == "Reshape"]:
        input_shape, output_shape = node.inputs[0] and node.inputs[0].shape, node.outputs[0].shape
        if not input_shape or not output_shape:
            continue
        shape = []
        for axis, size in enumerate(output_shape):
            if isinstance(size, int):
                shape.append(size)
            elif axis < len(input_shape) and input_shape[axis] == size:
                shape.append(0)
            else:
                shape.append(-1)
        if shape.count(-1) <= 1:
            constant = ir.node("Constant", [], {"value_ints": shape})
            graph.insert_before(node, constant)
            node.replace_input_with(1, constant.outputs[0])
            node.attributes.pop("allowzero", None)


@contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    """Tracing allocates many long-lived objects, which the collector would traverse repeatedly."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def _suppress_exporter_warnings() -> Iterator[None]:
    """The exporter's warnings concern its internals, so a user can act on none of them."""
    previous_level = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(previous_level)
