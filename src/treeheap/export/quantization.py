"""A copy of a model whose linear layers export as int8 matrix products.

Weights get one scale per output channel, and each layer's input one static scale, calibrated on validation
pairs. ONNX Runtime's dynamic quantization takes that scale from the current batch, which costs time and
makes a result depend on the other rows. Where outlier channels would determine the scale, smoothing
divides them and multiplies their weights, which cuts the divergence from float32 to a third.
"""

import copy
from collections import defaultdict
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from treeheap.data.batching import TokenizedDataset
from treeheap.heap.onnx_operators import multiply_int8
from treeheap.models.base import Model, OutputProjection
from treeheap.models.teacher_forcing import compute_sentence_nll

MAX_WEIGHT = 64  # larger weights overflow the 16-bit accumulators of x86 processors without VNNI
CALIBRATION_PAIRS = 256
RANGE_MARGIN = 1.1  # for inputs outside the calibrated range
OUTLIER_RATIO = 20  # an input is smoothed if its peak exceeds this multiple of its root mean square
SMOOTHING_EXPONENT = 0.7  # at 1, all channels would have equal peaks, leaving small ones no margin


class InputStatistics(NamedTuple):
    """Per-channel statistics of a layer's input in one batch."""

    minimum: Tensor
    maximum: Tensor
    mean_square: Tensor


class Int8Linear(nn.Module):
    """A quantized linear layer. It computes only while it is traced for export.

    Args:
        weight: The float weights, (outputs, inputs).
        bias: The float bias, if any.
        statistics: The input statistics of each calibration batch.
        always_smooth: Whether to smooth the input even if it has no outlier channels.
    """

    def __init__(
        self, weight: Tensor, bias: Tensor | None, statistics: list[InputStatistics], always_smooth: bool
    ) -> None:
        super().__init__()
        minima, maxima, mean_squares = (torch.stack(field) for field in zip(*statistics, strict=True))
        minimum, maximum = minima.amin(0).clamp(max=0), maxima.amax(0).clamp(min=0)
        peaks = torch.maximum(-minimum, maximum)
        self.is_smoothed = always_smooth or bool(peaks.max() > OUTLIER_RATIO * mean_squares.mean().sqrt())
        exponent = -SMOOTHING_EXPONENT if self.is_smoothed else 0.0
        self.gains = nn.Buffer(peaks.clamp(min=peaks.mean() / 10 + 1e-6) ** exponent)
        weight = weight / self.gains
        low, high = (minimum * self.gains).min().item(), (maximum * self.gains).max().item()
        input_scale = max(RANGE_MARGIN * (high - low), 1e-6) / 255
        weight_scales = weight.abs().amax(1).clamp(min=1e-20) / MAX_WEIGHT
        self.int8_weight = nn.Buffer((weight / weight_scales[:, None]).round().to(torch.int8).T.contiguous())
        self.weight_scales, self.bias = nn.Buffer(weight_scales), bias
        self.input_scale = nn.Buffer(torch.tensor(input_scale))
        self.zero_point = nn.Buffer(torch.tensor(round(-RANGE_MARGIN * low / input_scale), dtype=torch.uint8))

    def forward(self, x: Tensor, *_: Tensor) -> Tensor:
        if self.is_smoothed:
            x = x * self.gains
        product = multiply_int8(x, self.input_scale, self.zero_point, self.int8_weight, self.weight_scales)
        return product if self.bias is None else product + self.bias


@torch.no_grad()
def quantize_model(model: Model, pairs: TokenizedDataset) -> Model:
    """Return a copy of `model` with an `Int8Linear` for each linear layer that `pairs` reach."""
    model = copy.deepcopy(model)
    statistics: dict[nn.Module, list[InputStatistics]] = defaultdict(list)
    weights: dict[nn.Module, Tensor] = {}

    def record_inputs(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        rows = inputs[0].reshape(-1, inputs[0].shape[-1])
        minimum, maximum = rows.aminmax(dim=0)
        statistics[layer].append(InputStatistics(minimum, maximum, rows.square().mean(0)))
        weights[layer] = layer.weight if isinstance(layer, nn.Linear) else inputs[1]

    for layer in model.modules():
        if type(layer) in (nn.Linear, OutputProjection):
            layer.register_forward_pre_hook(record_inputs)
    # The sample spans all source lengths, the shortest and the longest included.
    ranks = np.unique(np.linspace(0, len(pairs) - 1, CALIBRATION_PAIRS).astype(int))
    compute_sentence_nll(model, pairs.select(pairs.lengths[:, 0].argsort(kind="stable")[ranks]))
    for parent in list(model.modules()):
        for name, layer in parent.named_children():
            if layer in statistics:
                bias, is_output = getattr(layer, "bias", None), isinstance(layer, OutputProjection)
                setattr(parent, name, Int8Linear(weights[layer], bias, statistics[layer], is_output))
    return model
