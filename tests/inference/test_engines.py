import itertools
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import treeheap
from treeheap import Config
from treeheap.compiler.library import is_host_supported
from treeheap.config.defaults import CorpusSize, resolve_defaults
from treeheap.data.batching import TokenizedDataset
from treeheap.export.graphs import export_graphs
from treeheap.inference.engines.compiled_engine import CompiledEngine, load_compiled_graphs
from treeheap.inference.engines.onnx_engine import OnnxEngine
from treeheap.inference.engines.onnx_walk import OnnxWalkEngine, PartitionedGraph
from treeheap.inference.engines.torch_engine import TorchEngine
from treeheap.inference.options import DecodingOptions
from treeheap.models.base import ReadOptions
from treeheap.models.loading import build_model
from treeheap.runtime.onnx_sessions import create_session
from treeheap.training.neighbor_table import fill_neighbor_table

LOOKUPS = {"ngram_buckets": 64, "neighbor_entries": 900}


def run_three_steps(engine, source, beam):
    memory, state = engine.encode(source)
    state = [part[np.arange(len(source)).repeat(beam)] for part in state]
    for step in range(3):
        log_probs, state = engine.step(memory, state, np.arange(len(source) * beam)[:, None] + step)
    return np.asarray(log_probs)


@pytest.mark.parametrize(
    "settings",
    [
        {"match": 0.5, "decoder_layers": 2, "encoder_recurrence": True} | LOOKUPS,
        {"model": "transformer"},
        {"model": "gru"},
    ],
    ids=str,
)
def test_exported_engines_match_torch_engine_at_any_shape(settings, tiny):
    torch.manual_seed(0)
    config = resolve_defaults(Config(**tiny | settings), CorpusSize(1000, 40))
    model = build_model(config, SimpleNamespace(vocab_size=50, target_size=40)).eval().requires_grad_(False)
    for parameter in model.parameters():
        parameter += 0.1 * torch.randn_like(parameter)
    lengths = torch.randint(2, 6, (900, 2)).numpy()
    ids = torch.randint(2, 50, (lengths.sum(),)).numpy()
    fill_neighbor_table(model, TokenizedDataset(ids, lengths.cumsum().reshape(-1, 2) - lengths, lengths))
    encode_graph, step_graph = (graph.SerializeToString() for graph in export_graphs(model).values())
    onnx_engine = OnnxEngine(create_session(encode_graph), step_graph)
    engine_pairs = [(onnx_engine, TorchEngine(model))]
    if config.model == "treeheap":
        for may_compile in {False, is_host_supported()}:
            walk_engine = OnnxWalkEngine(onnx_engine, PartitionedGraph(step_graph, may_compile), 3)
            engine_pairs.append((walk_engine, TorchEngine(model, ReadOptions(walk_width=3))))
    shapes = (1, 2, 1), (2, 3, 4), (5, 16, 1), (2, 17, 2), (1, 300, 3)
    cases = list(itertools.product(engine_pairs, shapes))
    if config.model == "treeheap" and is_host_supported():
        graphs = load_compiled_graphs(encode_graph, step_graph)
        cases += [((graphs.get_engine(shape[1]), TorchEngine(model)), shape) for shape in shapes]
    for engines, (batch_size, width, beam) in cases:
        source = torch.randint(2, 50, (batch_size, width)).numpy()
        source[0, width // 2 + 1 :] = 0
        np.testing.assert_allclose(*(run_three_steps(engine, source, beam) for engine in engines), atol=2e-4)


@pytest.mark.skipif(not is_host_supported(), reason="needs AVX2")
@pytest.mark.parametrize("beam", [1, 5])
def test_compiled_engine_agrees_with_onnx_runtime_and_ignores_other_rows(
    run, unseen_pairs, beam, monkeypatch
):
    translator = treeheap.load(run, device="cpu")
    sources = [translator.encode_source(word) for word, _ in unseen_pairs]
    assert isinstance(translator.generator.get_engine(None, 8), CompiledEngine)

    def generate(generator, batch_size):
        results = generator.generate(sources, DecodingOptions(beam, batch_size))
        return [(best.ids, best.score, best.read_mass.tolist()) for best, *_ in results]

    compiled = generate(translator.generator, 64)
    assert compiled == generate(translator.generator, 1)
    monkeypatch.setattr("treeheap.inference.exported_graphs.is_host_supported", lambda: False)
    generator = treeheap.load(run, device="cpu").generator
    assert isinstance(generator.get_engine(None, 8), OnnxEngine)
    pairs = [(a, b) for a, b in zip(compiled, generate(generator, 64), strict=True) if a[0] == b[0]]
    assert len(pairs) >= 99
    for actual, expected in pairs:
        assert actual[1] == pytest.approx(expected[1], abs=0.02)
        np.testing.assert_allclose(actual[2], expected[2], atol=0.1)


def test_int8_agrees_with_float32(run, translator, unseen_pairs):
    sources = [translator.encode_source(word) for word, _ in unseen_pairs]
    int8, float32 = (
        generator.generate(sources, DecodingOptions(beam=1))
        for generator in (translator.generator, treeheap.load(run, int8=False).generator)
    )
    scores = [(a.score, b.score) for [a], [b] in zip(int8, float32, strict=True) if a.ids == b.ids]
    assert len(scores) >= 98
    np.testing.assert_allclose(*zip(*scores, strict=True), atol=0.03)


@pytest.mark.parametrize("int8", [True, False])
def test_bounded_walk_translates(run, int8):
    translator = treeheap.load(run, int8=int8)
    assert translator.translate(["badge", "cafe"], walk=4, lexicon=False) == ["B A D G E", "C A F E"]


@pytest.mark.skipif(not is_host_supported(), reason="needs AVX2")
def test_bounded_walk_runs_its_subgraphs_as_native_code(run, monkeypatch):
    monkeypatch.delattr(PartitionedGraph, "run_stage")
    assert treeheap.load(run, device="cpu").translate(["badge"], walk=4, lexicon=False) == ["B A D G E"]
