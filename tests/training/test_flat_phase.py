from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import treeheap
from treeheap import Config
from treeheap.config.defaults import CorpusSize, resolve_defaults
from treeheap.data.batching import TokenizedDataset
from treeheap.errors import ConfigError
from treeheap.models.loading import build_model
from treeheap.runs.run import Run
from treeheap.training.distributed import ProcessGroup
from treeheap.training.flat_phase import PhasedModel
from treeheap.training.learner import Learner

VOCABULARY = SimpleNamespace(vocab_size=300, target_size=300)


@pytest.mark.parametrize("settings", [{}, {"location_prior": False, "absolute_positions": True}])
def test_flat_phase_computes_the_leaf_reader_from_the_current_weights(settings):
    torch.manual_seed(0)
    config = resolve_defaults(Config(dim=16, dropout=0, flat_fraction=0.5, **settings), CorpusSize(1000, 300))
    phased = PhasedModel(build_model(config, VOCABULARY))
    for parameter in phased.model.parameters():
        parameter.data.normal_(std=0.3)
    oracle = build_model(replace(config, read="leaves", flat_fraction=0), VOCABULARY)
    assert not oracle.load_state_dict(phased.model.state_dict(), strict=False).missing_keys
    batch = torch.randint(2, 300, (2, 3, 7))
    assert phased(*batch)[0].equal(phased.model(*batch)[0])
    phased.is_flat = True
    assert phased(*batch)[0].equal(oracle(*batch)[0])
    assert set(phased.parameters()) == set(phased.model.parameters())


def test_only_steps_after_the_flat_phase_train_the_tree(run, pairs):
    stored = Run.open(run)
    config = replace(stored.config, flat_fraction=0.5)
    dataset = TokenizedDataset.from_pairs(stored.tokenizer, pairs[:20])
    model = build_model(config, stored.tokenizer)
    learner = Learner(model, config, dataset, ProcessGroup(torch.device("cpu")))
    learner.train_batch(np.arange(20), 0, 0.3)  # the output projections start at zero
    for step, (fraction, trains_tree) in enumerate([(0.49, False), (0.5, True)], 1):
        learner.train_batch(np.arange(20), step, fraction)
        assert model.reads[0].key.weight.grad.any()
        assert model.reads[0].stop.weight.grad.any() == trains_tree
        assert model.fold.updater[-1].weight.grad.any() == trains_tree


def test_fine_tuning_has_no_flat_phase_unless_it_is_requested(tmp_path, run, pairs):
    for settings, expected in (({}, 0), ({"flat_fraction": 0.5}, 0.5)):
        directory = tmp_path / str(expected)
        treeheap.train(pairs[:50], directory, start_from=run, epochs=1, export=False, **settings)
        assert Run.open(directory).requested["flat_fraction"] == expected


@pytest.mark.parametrize("settings", [{"model": "gru"}, {"model": "Custom"}, {"read": "root"}])
def test_flat_fraction_is_refused_for_another_model_or_read(settings):
    with pytest.raises(ConfigError, match="`flat_fraction` needs"):
        Config(flat_fraction=0.5, **settings)
