"""The files that let a search score only a shortlist of likely target tokens for each source.

links.safetensors     the table from which `links.ShortlistSelector` selects the ids of a shortlist
shortlist.onnx        those ids -> their output weights
shortlist-step.onnx   `step.onnx` with those as further memory; its tokens are indices into the shortlist

A target token's rank is its highest P(target token occurs | source token occurs) in the training pairs.
"""

import copy
from collections.abc import Mapping

import numpy as np
import onnx
import onnx_ir as ir
import scipy.sparse
import torch
from onnx import TensorProto, helper, numpy_helper

from treeheap.data.batching import TokenizedDataset
from treeheap.data.tokenizer import EOS, PAD
from treeheap.export.fusion import (
    INPUT,
    INPUT_SCALE,
    WEIGHT_SCALES,
    WEIGHTS,
    ZERO_POINT,
    remove_unused_initializers,
)
from treeheap.export.links import LinkTable, ShortlistSelector, compute_shortlist_size, serialize_links
from treeheap.export.metadata import find_output_products
from treeheap.export.tracing import OPSET_VERSION
from treeheap.models.base import Model
from treeheap.models.teacher_forcing import iterate_batches, run_teacher_forcing
from treeheap.runs.run import LINKS, SHORTLIST, SHORTLIST_STEP

LINKS_PER_TOKEN = 64  # the target tokens that are stored for each source token
MIN_LIFT = 2  # a link must multiply its target token's probability by this
MAX_COUNTED_TOKENS = 5_000_000  # of the training targets
CHUNK_TOKENS = 1024  # source tokens whose co-occurrence counts are in memory at once
SIZE_FACTORS = (32, 48, 64, 96, 128)  # shortlist entries per source token
MAX_MISS_RATE = 0.0075  # of validation tokens: those that the model predicts and a shortlist lacks
MAX_CALIBRATION_TOKENS = 10_000
EXCLUDED, FORCED = -1.0, 2.0  # scores below and above every probability


def export_shortlist_files(
    model: Model,
    step_graph: onnx.ModelProto,
    train: TokenizedDataset,
    valid: TokenizedDataset,
    placeholder_ids: range,
) -> dict[str, bytes]:
    """Return the run files by name, or none if an accurate shortlist would save too little.

    Args:
        model: The float model.
        step_graph: Its int8 step graph.
        train: The pairs that rank the tokens.
        valid: The pairs on which the shortlist's size is calibrated.
        placeholder_ids: The tokens that a shortlist contains only if its source does.
    """
    target_size = model.vocabulary.target_size
    if not compute_shortlist_size(SIZE_FACTORS[0], 1, target_size) or not find_output_products(step_graph):
        return {}
    table = count_links(train, *model.vocabulary, placeholder_ids)
    factor = _calibrate_size_factor(model, table, valid.sample(len(valid), MAX_CALIBRATION_TOKENS))
    if factor is None:
        return {}
    weight_graph, shortlist_step = move_output_weights(step_graph)
    return {
        LINKS: serialize_links(table, factor),
        SHORTLIST: weight_graph.SerializeToString(),
        SHORTLIST_STEP: shortlist_step.SerializeToString(),
    }


def count_links(
    pairs: TokenizedDataset, vocab_size: int, target_size: int, placeholder_ids: range
) -> LinkTable:
    """Link each source token to itself, and to the target tokens that it makes most probable."""
    pairs = pairs.sample(len(pairs), MAX_COUNTED_TOKENS)
    sources = _build_occurrence_matrix(pairs, 0, vocab_size).T.tocsr()
    targets = _build_occurrence_matrix(pairs, 1, target_size)
    frequencies = targets.sum(0) / len(pairs)
    frequencies[[PAD, EOS, *placeholder_ids]] = EXCLUDED
    link_ids = np.full((vocab_size, LINKS_PER_TOKEN), PAD, np.min_scalar_type(target_size))
    link_scores = np.full(link_ids.shape, EXCLUDED, np.float16)
    source_counts = sources.sum(1)
    for start in range(0, vocab_size, CHUNK_TOKENS):
        counts = sources[start : start + CHUNK_TOKENS] @ targets
        for row, token_id in enumerate(range(start, start + counts.shape[0])):
            entries = slice(*counts.indptr[row : row + 2])
            ids, scores = counts.indices[entries], counts.data[entries] / source_counts[token_id]
            is_link = (scores >= MIN_LIFT * frequencies[ids]) & (frequencies[ids] > 0)
            ids, scores = ids[is_link], scores[is_link]
            ranks = np.lexsort((ids, -scores))[: LINKS_PER_TOKEN - 1]
            link_ids[token_id, : len(ranks)], link_scores[token_id, : len(ranks)] = ids[ranks], scores[ranks]
    link_ids[EOS + 1 : target_size, -1] = np.arange(EOS + 1, target_size)
    link_scores[EOS + 1 : target_size, -1] = FORCED
    return LinkTable(frequencies.astype(np.float32), link_ids, link_scores)


def _build_occurrence_matrix(pairs: TokenizedDataset, side: int, size: int) -> scipy.sparse.csr_array:
    """Return (pairs, size), with 1 where a token occurs in a pair's source (`side` 0) or target (1)."""
    starts, lengths = pairs.starts[:, side], pairs.lengths[:, side]
    offsets = np.concatenate(([0], lengths.cumsum()))
    ids = pairs.ids[np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])]
    matrix = scipy.sparse.csr_array((np.ones(len(ids), np.float32), ids, offsets), (len(pairs), size))
    matrix.sum_duplicates()
    return matrix.sign()


@torch.no_grad()
def _calibrate_size_factor(model: Model, table: LinkTable, pairs: TokenizedDataset) -> int | None:
    """Return the smallest factor at which shortlists rarely lack a token that the model gets right."""
    selector, target_size = ShortlistSelector(table), model.vocabulary.target_size
    miss_counts, token_counts = np.zeros((2, len(SIZE_FACTORS)))
    for _, source, target in iterate_batches(pairs, model.device):
        hidden = run_teacher_forcing(model, model.encode(source), target)
        is_predicted = (model.compute_log_probs(hidden).argmax(-1) == target).numpy()
        for index, factor in enumerate(SIZE_FACTORS):
            if size := compute_shortlist_size(factor, source.shape[1], target_size):
                ids = selector.select_ids(source.numpy(), size)
                is_missing = (target.numpy()[:, :, None] != ids[:, None]).all(2)
                miss_counts[index] += (is_predicted & is_missing).sum()
                token_counts[index] += (target != PAD).sum().item()
    is_accurate = miss_counts < MAX_MISS_RATE * token_counts
    return SIZE_FACTORS[is_accurate.argmax()] if is_accurate.any() else None


def move_output_weights(step_graph: onnx.ModelProto) -> tuple[onnx.ModelProto, onnx.ModelProto]:
    """Return a graph that gathers the output weights of a shortlist, and a step graph that takes them."""
    step_graph = copy.deepcopy(step_graph)
    step = step_graph.graph
    select = onnx.parser.parse_graph("gather (int64[batch, size] ids) => () <int64[1] one = {1}> {}")
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in step.initializer}
    memory = [helper.make_tensor_value_info("memory_ids", TensorProto.INT64, ["batch", "size"])]
    for node in step.node:
        node.input[:] = ["previous_id" if name == "previous" else name for name in node.input]
    _add_nodes(
        step,
        """
        <int64[1] any = {-1}, int64[2] row_shape = {-1, 1}> {
            source_count = Shape<end = 1>(memory_ids)
            beam_shape = Concat<axis = 0>(source_count, any)
            beam_indices = Reshape(previous, beam_shape)
            beam_ids = GatherElements<axis = 1>(memory_ids, beam_indices)
            previous_id = Reshape(beam_ids, row_shape)
            shortlist_size = Shape<start = 1>(memory_ids)
            score_shape = Concat<axis = 0>(any, shortlist_size)
        }""",
    )
    for index, product in enumerate(find_output_products(step_graph)):
        memory += _move_product(product, constants, f"member_{index}", step, select)
    select.output.extend(memory[1:])
    first_state = sum(not value.name.startswith("state") for value in step.input)
    for value in reversed(memory):
        step.input.insert(first_state, value)
    step.output[0].type.tensor_type.shape.dim[1].dim_param = "size"
    del step.value_info[:]
    remove_unused_initializers(step)
    sorted_model = ir.from_proto(step_graph)
    sorted_model.graph.sort()
    opsets = [helper.make_opsetid("", OPSET_VERSION)]
    return helper.make_model_gen_version(select, opset_imports=opsets), ir.to_proto(sorted_model)


def _move_product(
    product: onnx.NodeProto,
    constants: Mapping[str, np.ndarray],
    name: str,
    step: onnx.GraphProto,
    select: onnx.GraphProto,
) -> list[onnx.ValueInfoProto]:
    """Replace `product` with one over the weights that `select` gathers, and return the memory it reads.

    The zero point is subtracted afterwards. Without one, ONNX Runtime multiplies a single row by the weights
    without first packing them, which takes a third of the time.
    """
    weights, input_scale, weight_scales, zero_point = (
        constants[product.input[position]] for position in (WEIGHTS, INPUT_SCALE, WEIGHT_SCALES, ZERO_POINT)
    )
    arrays = {
        f"{name}_weights": weights.T,
        f"{name}_offsets": int(zero_point) * weights.sum(0, np.int32),
        f"{name}_scales": input_scale * weight_scales,
    }
    select.initializer.extend(numpy_helper.from_array(array, key) for key, array in arrays.items())
    _add_nodes(
        select,
        f"""{{
        {name}_rows = Gather({name}_weights, ids)
        memory_{name}_weights = Transpose<perm = [0, 2, 1]>({name}_rows)
        {name}_ids = Unsqueeze(ids, one)
        memory_{name}_offsets = Gather({name}_offsets, {name}_ids)
        memory_{name}_scales = Gather({name}_scales, {name}_ids)
        }}""",
    )
    _add_nodes(
        step,
        f"""<int64[1] {name}_dim = {{{len(weights)}}}> {{
        {name}_shape = Concat<axis = 0>(beam_shape, {name}_dim)
        {name}_hidden = Reshape("{product.input[INPUT]}", {name}_shape)
        {name}_sums = MatMulInteger({name}_hidden, memory_{name}_weights)
        {name}_centered = Sub({name}_sums, memory_{name}_offsets)
        {name}_product = Cast<to = 1>({name}_centered)
        {name}_logits = Mul({name}_product, memory_{name}_scales)
        "{product.output[0]}" = Reshape({name}_logits, score_shape)
        }}""",
    )
    step.node.remove(product)
    return [
        helper.make_tensor_value_info(f"memory_{name}_{role}", element_type, ["batch", row_count, "size"])
        for role, element_type, row_count in (
            ("weights", TensorProto.INT8, len(weights)),
            ("offsets", TensorProto.INT32, 1),
            ("scales", TensorProto.FLOAT, 1),
        )
    ]


def _add_nodes(graph: onnx.GraphProto, text: str) -> None:
    """Append the constants and nodes of `text`, the body of a graph in ONNX's syntax."""
    parsed = onnx.parser.parse_graph(f"part () => () {text}")
    graph.initializer.extend(parsed.initializer)
    graph.node.extend(parsed.node)
