import json

import numpy as np
import pytest

from treeheap import TreeheapError
from treeheap.cli.echo_formatting import format_copy_reports
from treeheap.echo import read_vectors
from treeheap.echo.copy_task import HASH_BUCKETS, Stage, generate_sequences, run_copy_task
from treeheap.echo.sequences import compare_folds
from treeheap.heap.irreversible_folds import MeanFold


def test_generate_sequences_returns_disjoint_splits():
    splits = [set(generate_sequences(500, 1, 2, split, np.random.default_rng(0))) for split in HASH_BUCKETS]
    assert sum(map(len, splits)) == len(set.union(*splits))


def test_echo_model_learns_to_copy_and_its_run_provides_vectors(tmp_path, invoke_cli):
    config = tmp_path / "tiny.toml"
    config.write_text(
        "dim = 32\nencoder_layers = 0\ndecoder_layers = 1\nbatch_tokens = 256\n"
        "learning_rate = 0.03\nrepair = 0\n"
    )
    arguments = ["echo", "model", "--longest=2", "--budget=30000", "--length=2", "--length=32", "--json"]
    result = invoke_cli(*arguments, f"--config={config}", f"--out={tmp_path}")
    by_length = json.loads(result.stdout)["by_length"]
    assert by_length["2"]["exact"] > 0.9
    assert by_length["32"]["exact"] < 0.5  # 16 times the training length is too far for this model
    vectors, token_texts = read_vectors(tmp_path / "stage-1")
    assert vectors.shape == (100, 32)
    assert sorted(map(int, token_texts)) == list(range(100))


@pytest.mark.parametrize(
    ("stages", "test_lengths", "message"),
    [
        ([], [1], "`stages` is empty"),
        ([Stage(1001, 9)], [1], "is 1,001"),
        ([Stage(4, 9)], [5000], "is 5,000"),
    ],
)
def test_run_copy_task_rejects_invalid_lengths(stages, test_lengths, message):
    with pytest.raises(TreeheapError, match=message):
        run_copy_task(stages, test_lengths, {})


def test_compare_folds_trains_a_custom_fold_with_and_without_curriculum():
    class CustomFold(MeanFold):
        pass

    settings = {"dim": 8, "feed_forward": 8}
    reports = compare_folds([CustomFold], max_train_length=4, token_budget=3000, settings=settings)
    assert list(reports["CustomFold"]) == ["direct", "curriculum"]
    table = format_copy_reports(reports["CustomFold"])
    assert "4  " in table
    assert "8*" in table
    # A barely trained network cannot copy, so a high score would mean that the text pipeline copied for it.
    assert reports["CustomFold"]["direct"]["by_length"]["8"]["exact"] == 0


def test_compare_folds_rejects_different_folds_with_one_name():
    with pytest.raises(TreeheapError, match="two different folds named CustomFold"):
        compare_folds([type("CustomFold", (MeanFold,), {}) for _ in range(2)])


def test_compare_folds_trains_a_repeated_fold_once_and_gives_each_stage_a_budget(monkeypatch):
    schedules = []
    monkeypatch.setattr(
        "treeheap.echo.sequences.run_copy_task", lambda stages, *_, **__: schedules.append(stages)
    )
    compare_folds(["rnn", "rnn"], token_budget=1)
    assert schedules == [[Stage(8, 1)], [Stage(3, 1), Stage(6, 1), Stage(8, 1)]]


def test_compare_folds_divides_the_budget_into_epochs(monkeypatch):
    calls = []
    monkeypatch.setattr(
        "treeheap.echo.sequences.run_copy_task",
        lambda stages, _, settings, **__: calls.append((stages, settings["epochs"])),
    )
    compare_folds(["rnn"], token_budget=3_000_000)
    assert calls[0] == ([Stage(8, 300_000)], 10)
