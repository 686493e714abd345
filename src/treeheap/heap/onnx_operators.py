"""Operators that take another form while a model is traced for ONNX export.

Most name an ONNX operator that the exporter would otherwise emit as several. Markers, in the
`MARKER_DOMAIN` domain, are placeholders that `treeheap.export` replaces after tracing.
"""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn.functional import pad

from treeheap.compiler import INT8_PRODUCT

MARKER_DOMAIN = "treeheap"
FOLD_MARKER, READ_MARKER, SCAN_MARKER = "Fold", "Read", "BidirectionalScan"

is_exporting = torch.compiler.is_exporting


def create_scalar(value: float, like: Tensor) -> Tensor | float:
    """Return `value` as an operand for `like`. In an exported graph, it has the rank of `like`.

    ONNX Runtime broadcasts a constant of rank 0 over a last axis of size 1 one element at a time, and the
    exporter removes the addition of one that is close to 0.
    """
    return like.new_full((1,) * like.ndim, value) if is_exporting() else value


def divide_integers(dividend: Tensor, divisor: Tensor | int) -> Tensor:
    """Return `dividend // divisor` for non-negative operands, as one operator instead of eight."""
    inputs = dividend, torch.as_tensor(divisor)
    return torch.onnx.ops.symbolic("Div", inputs, dtype=dividend.dtype, shape=dividend.shape)


def slice_siblings(level: Tensor) -> tuple[Tensor, Tensor]:
    """Return the even and the odd nodes of a `level` of any width, zero-padded to the same count."""
    shape = level.shape[0], (level.shape[1] + 1) // 2, level.shape[2]

    def slice_alternate_nodes(nodes: Tensor, start: int) -> Tensor:
        starts, ends, axes, steps = torch.tensor([[start], [2**62], [1], [2]])
        inputs = nodes, starts, ends, axes, steps
        return torch.onnx.ops.symbolic("Slice", inputs, dtype=level.dtype, shape=shape)

    return slice_alternate_nodes(level, 0), slice_alternate_nodes(pad(level, (0, 0, 0, 1)), 1)


def split_halves(tensor: Tensor) -> tuple[Tensor, Tensor]:
    """Split the first axis of `tensor` in two. If its size is odd, the first part is the larger."""
    size = tensor.shape[0]
    if not is_exporting():
        return tensor[: (size + 1) // 2], tensor[(size + 1) // 2 :]
    shapes = ((size + 1) // 2, *tensor.shape[1:]), (size // 2, *tensor.shape[1:])
    first, second = torch.onnx.ops.symbolic_multi_out(
        "Split", (tensor,), {"num_outputs": 2}, dtypes=(tensor.dtype, tensor.dtype), shapes=shapes
    )
    return first, second


def reshape_like(tensor: Tensor, like: Tensor) -> Tensor:
    """Return `tensor` in the shape of `like`, without computing each size separately."""
    if not is_exporting():
        return tensor.reshape(like.shape)
    shape = torch.onnx.ops.symbolic("Shape", (like,), dtype=torch.int64, shape=(like.ndim,))
    return torch.onnx.ops.symbolic("Reshape", (tensor, shape), dtype=tensor.dtype, shape=like.shape)


def gather_rows(tensor: Tensor, indices: Tensor) -> Tensor:
    """Return `tensor[indices]`."""
    if not is_exporting():
        return tensor[indices]
    shape = *indices.shape, *tensor.shape[1:]
    return torch.onnx.ops.symbolic("Gather", (tensor, indices), dtype=tensor.dtype, shape=shape)


def multiply_int8(
    inputs: Tensor, input_scale: Tensor, zero_point: Tensor, weights: Tensor, weight_scales: Tensor
) -> Tensor:
    """Quantize `inputs` to uint8, multiply them by int8 `weights`, and return the product as floats."""
    quantized = torch.onnx.ops.symbolic(
        "QuantizeLinear", (inputs, input_scale, zero_point), dtype=torch.uint8, shape=inputs.shape
    )
    return torch.onnx.ops.symbolic(
        f"com.microsoft::{INT8_PRODUCT}",
        (quantized, weights, input_scale, weight_scales, zero_point),
        dtype=inputs.dtype,
        shape=(*inputs.shape[:-1], len(weight_scales)),
        version=1,
    )


def mark_fold(leaves: Tensor, mask: Tensor) -> Tensor:
    """Stand in for the concatenated levels, because tracing would unroll the fold for a single depth."""
    shape = leaves.shape[0], 2 * leaves.shape[1], leaves.shape[2]
    operator = f"{MARKER_DOMAIN}::{FOLD_MARKER}"
    return torch.onnx.ops.symbolic(operator, (leaves, mask), dtype=leaves.dtype, shape=shape)


def mark_bidirectional_scan(forget: Tensor, inputs: Tensor, initial: Tensor) -> Tensor:
    """Stand in for h[t] = forget[t] * h[t-1] + inputs[t], with half of the channels reversed."""
    halves = *forget.transpose(0, 1).chunk(2, dim=2), *inputs.transpose(0, 1).chunk(2, dim=2)
    states = torch.onnx.ops.symbolic_multi_out(
        f"{MARKER_DOMAIN}::{SCAN_MARKER}",
        (initial, initial, *halves),
        dtypes=[inputs.dtype] * 2,
        shapes=[halves[0].shape] * 2,
    )
    return torch.cat(list(states), dim=2).transpose(0, 1)


def mark_read(inputs: Mapping[str, Tensor], outputs: Mapping[str, Tensor]) -> list[Tensor]:
    """Return the `outputs` of one READ unchanged, and label them and its `inputs` as cut points."""
    marked = torch.onnx.ops.symbolic_multi_out(
        f"{MARKER_DOMAIN}::{READ_MARKER}",
        (*inputs.values(), *outputs.values()),
        {"input_roles": list(inputs), "output_roles": list(outputs)},
        dtypes=[output.dtype for output in outputs.values()],
        shapes=[output.shape for output in outputs.values()],
    )
    return list(marked)
