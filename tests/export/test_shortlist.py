import random
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from treeheap import Config
from treeheap.compiler.library import is_host_supported
from treeheap.config.defaults import CorpusSize, resolve_defaults
from treeheap.data.batching import TokenizedDataset, pad_batch
from treeheap.data.tokenizer import EOS, PAD
from treeheap.export.graphs import export_graph_files
from treeheap.export.links import ShortlistSelector
from treeheap.export.shortlist import count_links, export_shortlist_files
from treeheap.inference.exported_graphs import ExportedGraphs
from treeheap.inference.search import SearchOptions
from treeheap.inference.search.constraints import PlaceholderConstraint, StandInConstraint
from treeheap.models.loading import build_model

TARGET_SIZE, VOCAB_SIZE, PLACEHOLDER_IDS = 2100, 4000, range(2, 6)
SOURCE_OFFSET = 2000  # source token n + SOURCE_OFFSET translates to target token n


@pytest.fixture(scope="module")
def dataset():
    rng, rows = random.Random(0), []
    for _ in range(3000):
        target = rng.sample(range(100, 2000), 6)
        rows += [[token_id + SOURCE_OFFSET for token_id in target] + [EOS], [*target, 2, EOS]]
    lengths = np.array(list(map(len, rows)))
    starts = lengths.cumsum() - lengths
    return TokenizedDataset(np.concatenate(rows), starts.reshape(-1, 2), lengths.reshape(-1, 2))


def build_random_model(target_size=TARGET_SIZE, **settings):
    torch.manual_seed(0)
    shape = {"dim": 16, "heads": 2, "encoder_layers": 0, "decoder_layers": 1}
    config = resolve_defaults(Config(**shape, **settings), CorpusSize(1000, target_size))
    vocabulary = SimpleNamespace(vocab_size=VOCAB_SIZE, target_size=target_size)
    model = build_model(config, vocabulary).eval().requires_grad_(False)
    for weight in model.parameters():
        weight += 0.3 * torch.randn_like(weight)
    return model


@pytest.fixture(scope="module")
def run(dataset):
    """An ensemble, whose step graph has more than one output layer."""
    model = build_random_model(ensemble=2, read="leaves")
    files = export_graph_files(model, dataset, dataset.sample(40, 1000), PLACEHOLDER_IDS)
    return SimpleNamespace(files=files, read=files.get, config=model.config)


@pytest.fixture(params=["compiled", "onnxruntime"])
def graphs(run, request):
    graphs = ExportedGraphs(run)
    if request.param == "onnxruntime":
        graphs.compiled = None
    elif is_host_supported():
        assert graphs.get_compiled_engine(4, 512)
    return graphs


@pytest.fixture(scope="module")
def link_table(dataset):
    return count_links(dataset, VOCAB_SIZE, TARGET_SIZE, PLACEHOLDER_IDS)


def test_shortlist_has_translations_and_source_tokens_but_no_other_placeholder(link_table):
    ids = ShortlistSelector(link_table).select_ids(pad_batch([[2100, 3999, 50, 3, EOS], [2500, EOS]]), 9)
    assert ids[:, :2].tolist() == [[PAD, EOS]] * 2
    assert {100, 1999, 50, 3} <= set(ids[0]) and 500 in ids[1]
    assert [set(row) & set(PLACEHOLDER_IDS) for row in ids.tolist()] == [{3}, set()]
    assert [len(set(row)) for row in ids.tolist()] == [9, 9]


@pytest.mark.parametrize("count", [2, 50, 700])
def test_shortlist_has_the_tokens_with_the_highest_scores(link_table, count):
    source = np.random.default_rng(0).integers(0, VOCAB_SIZE, (5, 12))
    for row, ids in zip(source, ShortlistSelector(link_table).select_ids(source, count), strict=True):
        scores = link_table.frequencies.tolist()
        for token_id, score in zip(
            link_table.link_ids[row].flat, link_table.link_scores[row].flat, strict=True
        ):
            scores[token_id] = max(scores[token_id], float(score))
        ranking = sorted(range(EOS + 1, TARGET_SIZE), key=lambda token_id: -scores[token_id])
        assert ids.tolist() == sorted([PAD, EOS, *ranking[: count - 2]])


def test_shortlist_scores_are_the_full_scores_renormalized(graphs):
    source, indices = pad_batch([[2100, 2200, EOS], [3000, EOS]]), np.array([[1, 7, 20], [1, 3, 39]])
    ids = np.random.default_rng(0).integers(0, TARGET_SIZE, (2, 48))

    def run_step(engine, memory, state, previous):
        return engine.step(memory, [part.repeat(3, 0) for part in state], previous.reshape(-1, 1))[0]

    full_engine = graphs.get_compiled_engine(3) or graphs.engine
    full = run_step(full_engine, *full_engine.encode(source), np.take_along_axis(ids, indices, 1))
    expected = torch.from_numpy(np.take_along_axis(full, ids.repeat(3, 0), 1)).log_softmax(1)
    np.testing.assert_allclose(run_step(*graphs.encode_shortlists(source, ids), indices), expected, atol=1e-4)


@pytest.mark.parametrize("beam", [1, 4])
def test_shortlist_search_obeys_constraints_and_ignores_other_sources(graphs, beam):
    source = pad_batch([[2100, 4, 2300, EOS], [3000, 5, EOS], [2700, EOS]])
    constraints = {0: PlaceholderConstraint({4: 1}, {}), 2: StandInConstraint({2099: 1})}
    options, limits = SearchOptions(prune_margin=2.0, reserved_ids=PLACEHOLDER_IDS), np.array([8, 5, 6])
    results = graphs.shortlist.search(source, limits, beam, options, constraints)
    for row, hypotheses in enumerate(results):
        constraint = {0: constraints[row]} if row in constraints else {}
        assert [hypotheses] == graphs.shortlist.search(
            source[[row]], limits[[row]], beam, options, constraint
        )
        for hypothesis in hypotheses:
            placeholders = [token_id for token_id in hypothesis.ids if token_id in PLACEHOLDER_IDS]
            expected = [4] if row == 0 else []
            assert placeholders == expected or (not hypothesis.complete and not placeholders)


def test_long_sources_and_small_vocabularies_get_no_shortlist(graphs, dataset):
    assert graphs.shortlist.get_size(4) == 512
    assert graphs.shortlist.get_size(64) is None
    assert export_shortlist_files(build_random_model(2000), None, dataset, dataset, PLACEHOLDER_IDS) == {}
