"""Derives the two ONNX graphs of a run from its PyTorch modules.

encode.onnx   source -> memory_*, state_*
step.onnx     previous, memory_*, state_* -> scores, next_*
"""

import logging
from typing import NamedTuple

import onnx
import torch
from torch import Tensor, nn

from treeheap.data.batching import TokenizedDataset
from treeheap.export.fusion import fuse_biases, fuse_projections, split_transposes
from treeheap.export.markers import replace_fold_markers, replace_read_markers, replace_scan_markers
from treeheap.export.metadata import GraphMetadata, write_metadata
from treeheap.export.quantization import quantize_model
from treeheap.export.shortlist import export_shortlist_files
from treeheap.export.tracing import trace_function
from treeheap.models.base import Model, Tensors
from treeheap.models.stepping import decode_step, encode_source
from treeheap.models.treeheap import TreeHeap
from treeheap.runs.run import ENCODE, STEP

logger = logging.getLogger(__name__)

MAX_GRAPH_BYTES = 2**31 - 2**24  # the limit of a Protocol Buffers message, less a margin for the nodes


class _Example(NamedTuple):
    source: Tensor
    previous: Tensor
    memory: Tensors
    state: Tensors

    @property
    def step_inputs(self) -> Tensors:
        return self.previous, *self.memory, *self.state


def export_graph_files(
    model: Model, train: TokenizedDataset | None, valid: TokenizedDataset, placeholder_ids: range
) -> dict[str, bytes]:
    """Return the int8 graphs of `model` by run file name, calibrated on `valid`.

    A shortlist needs `train`, which must be all the pairs that the model has learned from.
    If the model cannot be exported, log a warning and return no files.
    """
    if _estimate_graph_bytes(model) > MAX_GRAPH_BYTES:
        logger.warning("This model is too large for an ONNX file, so it will translate through PyTorch")
        return {}
    logger.info("Exporting for fast translation")
    try:
        graphs = export_graphs(quantize_model(model, valid))
        files = {name: graph.SerializeToString() for name, graph in graphs.items()}
        if train is not None:
            files |= export_shortlist_files(model, graphs[STEP], train, valid, placeholder_ids)
        return files
    except Exception as error:  # a custom model may fail in any way, and its training must not be lost
        reason = str(error.__cause__ or error).strip().partition("\n")[0]
        logger.warning("This model could not be exported (%s), so it will translate through PyTorch", reason)
        return {}


def _estimate_graph_bytes(model: Model) -> int:
    """Return an upper bound on a graph's weights: a byte each in linear layers, and four bytes elsewhere."""
    linear_count = sum(layer.weight.numel() for layer in model.modules() if type(layer) is nn.Linear)
    output_count = model.vocabulary.target_size * model.dim
    return 4 * (model.count_parameters() - linear_count) + linear_count + output_count


@torch.no_grad()
def export_graphs(model: Model) -> dict[str, onnx.ModelProto]:
    """Return the graphs of `model` by run file name. They accept any batch size, length and beam size."""
    first = _build_example(model, batch_size=3, width=13, beam=2, step_count=1)
    second = _build_example(model, batch_size=4, width=18, beam=5, step_count=2)
    memory_names, state_names = _list_names("memory", first.memory), _list_names("state", first.state)

    def encode(source: Tensor) -> Tensors:
        memory, state = encode_source(model, source)
        return *memory, *state

    def step(previous: Tensor, *tensors: Tensor) -> Tensors:
        memory, state = tensors[: len(memory_names)], tensors[len(memory_names) :]
        log_probs, state = decode_step(model, memory, state, previous)
        return log_probs, *(tensor.clone() for tensor in state)  # a returned input would lose its name

    sources = [first.source], [second.source]
    encode_graph = trace_function(model, encode, sources, ["source"], memory_names + state_names)
    if isinstance(model, TreeHeap):
        folds = model.list_folds()
        replace_fold_markers(encode_graph.graph, folds, model.dim // len(folds))
        replace_scan_markers(encode_graph.graph)

    input_names = ["previous", *memory_names, *state_names]
    output_names = ["scores", *_list_names("next", first.state)]
    step_graph = trace_function(
        model, step, (first.step_inputs, second.step_inputs), input_names, output_names
    )
    _, next_state = decode_step(model, first.memory, first.state, first.previous)
    state_grows = any(old.shape != new.shape for old, new in zip(first.state, next_state, strict=True))
    read_cuts = replace_read_markers(step_graph.graph)
    fuse_biases(step_graph.graph)
    fuse_projections(step_graph.graph)
    split_transposes(step_graph.graph)
    write_metadata(step_graph, GraphMetadata(read_cuts, model.get_mass_state_indices(), state_grows))
    return {ENCODE: encode_graph, STEP: step_graph}


def _list_names(prefix: str, tensors: Tensors) -> list[str]:
    return [f"{prefix}_{index}" for index in range(len(tensors))]


def _build_example(model: Model, batch_size: int, width: int, beam: int, step_count: int) -> _Example:
    source, previous = torch.full((batch_size, width), 2), torch.full((batch_size * beam, 1), 2)
    memory, state = encode_source(model, source)
    state = tuple(tensor.repeat_interleave(beam, 0) for tensor in state)
    for _ in range(step_count):
        _, state = decode_step(model, memory, state, previous)
    memory = tuple(tensor.contiguous() for tensor in memory)
    return _Example(source, previous, memory, tuple(tensor.contiguous() for tensor in state))
