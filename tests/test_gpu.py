"""Code paths that need a GPU. If there is one, the other tests train on it too."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import treeheap
from treeheap.data.tokenizer import PAD
from treeheap.heap.fold import Lifting
from treeheap.runs.run import Run
from treeheap.runtime.cuda_graphs import CudaGraphRunner, supports_cuda_graphs
from treeheap.training.loss import cross_entropy

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
MODELS = [
    {},
    {"ngram_buckets": 64, "neighbor_entries": 2000},
    {"match": 0.5, "encoder_recurrence": False},
    {"consistency": 2.0},
    {"repair": 0.04},
    {"flat_fraction": 0.5},
    {"read": "leaves"},
    {"fold": "attention"},
    {"model": "transformer"},
    {"model": "gru"},
]


def test_graph_runner_accepts_its_own_outputs_as_inputs(monkeypatch):
    monkeypatch.setattr("treeheap.runtime.cuda_graphs.MAX_GRAPHS", 2)
    step = CudaGraphRunner(lambda current, previous: (current + previous, current), torch.device("cuda"))
    for size in (1, 2, 3, 4, 1):
        pair = torch.ones(size, device="cuda"), torch.zeros(size, device="cuda")
        for _ in range(10):
            pair = step(*pair)
        assert pair[0].tolist() == [89] * size


def test_cross_entropy_matches_cpu():
    torch.manual_seed(0)
    hidden, weights, target = torch.randn(90, 8), torch.randn(30, 8), torch.randint(5, (90,))
    assert (target == PAD).any()
    results = []
    for device in ("cpu", "cuda"):
        inputs = [tensor.to(device).requires_grad_() for tensor in (hidden.clone(), weights.clone())]
        loss, nll = cross_entropy(*inputs, target.to(device), 0.1)
        results.append((loss, nll, *torch.autograd.grad(loss, inputs)))
    torch.testing.assert_close(*results, check_device=False, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("settings", MODELS, ids=str)
def test_cuda_graphs_match_eager_training_and_translation(settings, pairs, tiny, tmp_path, monkeypatch):
    long_pairs = [(" ".join([source] * 20), " ".join([target] * 20)) for source, target in pairs[:20]]
    sources = [source for source, _ in pairs[:200] + long_pairs[:2]]
    options = {"epochs": 3, "learning_rate": 0.003, "tokenizer": "chars,symbols", "export": False}
    monkeypatch.setattr("treeheap.models.location.MAX_STORED_SCORES", 50_000)  # long pairs go in chunks

    def train_and_translate(name):
        treeheap.train(pairs + long_pairs, tmp_path / name, **(tiny | options | settings))
        translator = treeheap.load(tmp_path / "graphs", device="cuda")
        scores = [
            translations[0].score
            for beam in (1, 3)
            for translations in translator.n_best(sources, beam=beam, batch_size=16, raw=True, lexicon=False)
        ]
        return Run.open(tmp_path / name).progress.best_nll, scores, supports_cuda_graphs(translator.model)

    graph_nll, graph_scores, uses_graphs = train_and_translate("graphs")
    assert uses_graphs
    monkeypatch.setattr("treeheap.runtime.cuda_graphs.MAX_PARAMETERS", 0)
    eager_nll, eager_scores, uses_graphs = train_and_translate("eager")
    assert not uses_graphs
    assert graph_nll == pytest.approx(eager_nll, rel=0.02)
    assert np.isclose(graph_scores, eager_scores, atol=0.02).mean() > 0.97


def test_custom_fold_may_branch_on_tensor_values(pairs, tiny, tmp_path):
    class CheckedFold(Lifting):
        def forward(self, left, right):
            assert left.isfinite().all()
            return super().forward(left, right)

    treeheap.train(pairs, tmp_path, fold=CheckedFold, epochs=16, learning_rate=0.02, export=False, **tiny)
    assert treeheap.load(tmp_path, fold=CheckedFold).translate(["badge"], lexicon=False) == ["B A D G E"]


def test_bfloat16_translation_from_several_threads_matches_cpu(run, unseen_pairs):
    words = [word for word, _ in unseen_pairs]
    translator = treeheap.load(run, device="cuda")
    with ThreadPoolExecutor(4) as pool:
        actual = [lines[0] for lines in pool.map(translator.translate, [[word] for word in words])]
    expected = treeheap.load(run, device="cpu", int8=False).translate(words)
    assert np.equal(actual, expected).sum() >= 98
    assert translator.translate(["badge"], walk=4, lexicon=False) == ["B A D G E"]
