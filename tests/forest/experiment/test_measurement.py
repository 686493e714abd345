"""The article's experiment."""

import json
from statistics import fmean

import pytest
import torch

from treeheap.errors import TreeheapError
from treeheap.forest.experiment import measure
from treeheap.forest.experiment.learners import initialize_trees, train_heads
from treeheap.forest.experiment.task import HEAD_WEIGHTS, build_article_states, sample_states


def test_measure_shows_composition_with_paired_controls(tmp_path):
    results = measure(100, trace=tmp_path / "trace")
    for name, values in results.items():
        assert len(values) == len(results["forest." + name.split(".")[1]])
    accuracy = {
        name.split(".")[0]: fmean(values)
        for name, values in results.items()
        if name.endswith(".unseen_composition")
    }
    assert min(accuracy["forest"], accuracy["tables"]) > 0.9
    assert max(accuracy["untrained"], accuracy["recall"], accuracy["clear_nodes"]) < 0.2
    assert results["forest.article_composition"] == [1] and set(results["forest.echo"]) == {1}
    assert all(results[f"{arm}.bytes"][0] <= 128 for arm in accuracy)
    _, first_step, *_, last_step = map(json.loads, (tmp_path / "trace").read_text().splitlines())
    assert [len(head) for head in first_step["gradient"]] == [7, 7]
    assert last_step["loss"][0][0] < first_step["loss"][0][0] / 100


def test_training_states_exclude_test_states_and_head_outputs():
    (states, start_flags, _), held_out = sample_states(64, 64, torch.Generator().manual_seed(0))
    training_sets = {tuple(row) for row in (states[start_flags == 0] > 0).tolist()}
    test_states = torch.cat((*held_out, build_article_states()))
    outputs = torch.cat([test_states * torch.tensor(weights) for weights in HEAD_WEIGHTS])
    assert not training_sets & {tuple(row) for row in (torch.cat((test_states, outputs)) > 0).tolist()}
    assert not states[start_flags == 1].any()


def test_train_heads_updates_each_head_from_its_own_loss_only():
    examples, _ = sample_states(64, 64, torch.Generator().manual_seed(0))
    initial = initialize_trees(3, torch.Generator().manual_seed(0))
    second_head_zeroed = examples._replace(targets=examples.targets * torch.tensor([1, 0])[:, None, None])
    original, changed = train_heads(initial, examples, 5), train_heads(initial, second_head_zeroed, 5)
    assert all(torch.equal(original[name][0], changed[name][0]) for name in initial)
    assert not torch.equal(original["node"][1], changed["node"][1])


def test_measure_names_an_invalid_setting():
    with pytest.raises(TreeheapError, match="did you mean 'depth'"):
        measure(0, dept=2)
    with pytest.raises(TreeheapError, match="`budget` must be at least"):
        measure(0, budget=10)
