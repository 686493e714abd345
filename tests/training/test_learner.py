from contextlib import contextmanager
from types import SimpleNamespace

import pytest
import torch

import treeheap
from treeheap import Config
from treeheap.config.defaults import CorpusSize, resolve_defaults
from treeheap.models.layers import Dropout
from treeheap.models.loading import build_model
from treeheap.runs.run import Run
from treeheap.training.learner import seed_device


def test_dropout_zeroes_its_fraction_and_preserves_the_mean():
    torch.manual_seed(0)
    kept = Dropout(0.25)(torch.ones(1001, 99))
    assert (kept == 0).float().mean() == pytest.approx(0.25, abs=0.01)
    assert kept.mean() == pytest.approx(1, abs=0.01)


def test_piece_dropout_zeroes_whole_embeddings_only_in_training():
    torch.manual_seed(0)
    config = resolve_defaults(Config(dim=16, piece_dropout=0.25), CorpusSize(1000, 300))
    model = build_model(config, SimpleNamespace(vocab_size=300, target_size=300))
    ids = torch.randint(300, (100, 100))
    dropped, intact = model.train().embed(ids), model.eval().embed(ids)
    is_zero = (dropped == 0).all(-1)
    assert is_zero.float().mean() == pytest.approx(0.25, abs=0.02)
    assert dropped[~is_zero].equal(intact[~is_zero])
    assert intact.any(-1).all()


def test_consistency_has_no_effect_without_dropout(tmp_path, pairs, tiny):
    noiseless = {**tiny, "dropout": 0, "piece_dropout": 0, "repair": 0, "epochs": 2, "learning_rate": 0.002}
    points = []
    for consistency in (0, 2):
        directory = tmp_path / str(consistency)
        treeheap.train(pairs[:300], directory, consistency=consistency, export=False, **noiseless)
        points.append({**Run.open(directory).progress.curves[-1], "seconds": 0})
    assert points[1] == pytest.approx(points[0], rel=0.01)


def test_seed_device_seeds_the_named_gpu_and_not_the_current_one(monkeypatch):
    selected_devices, seeds = [torch.device("cuda:0")], {}

    @contextmanager
    def select_device(device):
        selected_devices.append(device)
        yield
        selected_devices.pop()

    monkeypatch.setattr(torch.cuda, "device", select_device)
    monkeypatch.setattr(
        torch.cuda, "manual_seed", lambda seed: seeds.update({selected_devices[-1].index: seed})
    )
    seed_device(torch.device("cuda:1"), 7)
    assert seeds == {1: 7}
