import json
import logging

import pytest
import torch

import treeheap
from treeheap import TreeheapError
from treeheap.heap.fold import unfold_down
from treeheap.runs.run import WEIGHTS, Run
from treeheap.training.clock import ActiveClock
from treeheap.training.trainer import Trainer


@pytest.fixture
def train(tmp_path, pairs, tiny):
    def train_run(name="run", corpus=pairs[:300], **settings):
        return treeheap.train(corpus, tmp_path / name, **{**tiny, "epochs": 2, "export": False, **settings})

    return train_run


def snapshot_files(directory):
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in directory.iterdir()}


def test_trained_run_generalizes_to_unseen_pairs(run, unseen_pairs):
    scores = treeheap.evaluate(run, unseen_pairs)
    assert scores["top_k_exact"] >= scores["exact"] > 0.9
    assert scores["seen_in_training"] == 0
    assert {"train_nll", "valid_nll", "valid_exact"} <= Run.open(run).progress.curves[0].keys()


def test_unfold_inverts_fold_in_a_trained_model(run):
    translator = treeheap.load(run, device="cpu")
    heap = translator.model.build_heap(torch.tensor([translator.encode_source("abcdefgh" * 9)]))
    leaves = unfold_down(translator.model.fold, heap.root, heap.details, heap.mask).levels[0]
    assert (leaves - heap.levels[0]).square().sum() / leaves.square().sum() < 1e-9


def test_train_does_not_modify_a_finished_run(train, tmp_path, caplog):
    summary, before = train(), snapshot_files(tmp_path / "run")
    with caplog.at_level(logging.INFO):
        assert train() == summary
    assert "is finished" in caplog.text
    assert snapshot_files(tmp_path / "run") == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"epochs": 3}, r"epochs \(2 there, 3 now\)"),
        ({"model": "gru"}, "model"),
        ({"corpus": [("a", "A"), ("b", "B")]}, "the training data"),
        ({"valid": [("a", "A")]}, "the validation data"),
    ],
)
def test_resume_rejects_other_settings_or_data(train, tmp_path, change, message):
    train()
    before = snapshot_files(tmp_path / "run")
    with pytest.raises(TreeheapError, match=message):
        train(**change)
    assert snapshot_files(tmp_path / "run") == before


def test_train_rejects_a_directory_with_other_files(train, tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / "weights.safetensors").write_text("mine")
    with pytest.raises(TreeheapError, match=r"contains weights\.safetensors"):
        train()
    assert list(snapshot_files(tmp_path / "run")) == ["weights.safetensors"]


def test_fine_tuning_starts_from_the_weights_on_a_new_schedule(train, run, tmp_path):
    tuned, scratch = train("tuned", start_from=run), train("scratch")
    assert tuned["steps"] == scratch["steps"]
    assert tuned["valid_nll"] < scratch["valid_nll"] / 3
    with pytest.raises(TreeheapError, match="dim is 64"):
        train("wider", start_from=run, dim=64)


def test_fine_tuning_may_switch_between_joint_and_separate_repair_training(train, run, tmp_path):
    joint = train("joint", start_from=run, repair=0.04)
    separate = train("separate", start_from=tmp_path / "joint")
    assert joint["parameters"] > separate["parameters"] == Run.open(run).parameters
    assert separate["valid_nll"] < train("scratch")["valid_nll"] / 3
    assert "repair_loss" in Run.open(tmp_path / "joint").progress.curves[0]
    assert treeheap.load(tmp_path / "separate").model.repair is not None


def test_explicit_patience_stops_early_and_keeps_the_best_weights(train, tmp_path):
    conflicting_pairs = [("abc", "H H G"), ("ddd", "A B")]
    summary = train(valid=conflicting_pairs, epochs=1000, patience=2, warmup=0.001)
    curve = [point["valid_nll"] for point in Run.open(tmp_path / "run").progress.curves]
    assert summary["ended"] == "validation stopped improving"
    assert curve.index(summary["valid_nll"]) == len(curve) - 3
    assert treeheap.evaluate(tmp_path / "run", conflicting_pairs)["nll"] == pytest.approx(
        min(curve), abs=1e-4
    )


def test_minutes_count_the_time_already_trained(train, tmp_path, monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(ActiveClock, "get_seconds", lambda _: clock[0])
    monkeypatch.setattr("treeheap.training.job.compute_training_budget", lambda *_: 180)
    step = Trainer.train_step

    def run_six_second_step(self, rows):
        clock[0] += 6
        if clock[0] == 156:
            raise MemoryError
        return step(self, rows)

    monkeypatch.setattr(Trainer, "train_step", run_six_second_step)
    with pytest.raises(MemoryError):
        train(epochs=None, minutes=3)
    assert Run.open(tmp_path / "run").progress.step > 0
    summary = train(epochs=None, minutes=3)
    assert (summary["steps"], summary["seconds"]) == (30, 180)


def test_train_reports_dropped_pairs_and_validation_overlap(train, pairs, caplog):
    train(corpus=[*pairs[:99], ("a" * 50, "A")], valid=pairs[97:107], max_length=20)
    assert "dropped 1 of 100 training pairs" in caplog.text
    assert "2 of 10 validation sources" in caplog.text


def test_train_accepts_batches_of_one_pair(train):
    assert train(corpus=[("abc", "A B C"), ("ba", "B A"), ("c", "C")], batch_tokens=1)["steps"] == 4


def test_keywords_override_the_config_file(train, tmp_path):
    (tmp_path / "recipe.toml").write_text("seed = 7\nepochs = 50\n", encoding="utf-8-sig")
    train(config=tmp_path / "recipe.toml")
    config = json.loads((tmp_path / "run" / "run.json").read_text())["config"]
    assert (config["seed"], config["epochs"]) == (7, 2)
    (tmp_path / "recipe.toml").write_text("dropuot = 0.1\n")
    with pytest.raises(TreeheapError, match=r"recipe\.toml.*did you mean 'dropout'"):
        train("other", config=tmp_path / "recipe.toml")


def test_seed_determines_the_weights(train, tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        train(name, seed=seed)
    a, b, c = (Run.open(tmp_path / name).files[WEIGHTS] for name in "abc")
    assert a == b != c


class Bag(treeheap.Model):
    def __init__(self, config, vocabulary):
        super().__init__(config, vocabulary)
        self.mix = torch.nn.Linear(self.dim, self.dim)

    def encode(self, source):
        return ((self.embed(source) * (source != 0)[..., None]).sum(1),)

    def start(self, memory):
        return memory

    def step(self, memory, state, previous):
        return self.mix(self.embed(previous) + state[0][:, None]), state


class Larger(treeheap.Fold):
    def forward(self, left, right):
        return torch.maximum(left, right), right - left


@pytest.mark.parametrize("custom", [{"model": Bag}, {"fold": Larger}], ids=["model", "fold"])
def test_custom_class_trains_and_is_never_imported_by_name(train, tmp_path, pairs, custom):
    summary = train(**custom, epochs=8)
    assert summary["valid_nll"] < 3
    assert treeheap.evaluate(treeheap.load(tmp_path / "run", **custom), pairs[-5:])["nll"] < 3
    with pytest.raises(TreeheapError, match="pass its class"):
        treeheap.load(tmp_path / "run")


def test_train_command_records_languages_and_features_and_omits_the_lexicon(
    invoke_cli, tmp_path, pairs, monkeypatch
):
    monkeypatch.setattr("treeheap.training.job.export_graph_files", lambda *_: {})
    table = tmp_path / "table.tsv"
    table.write_text("".join(f"{word}\t{word}s\tN;PL\n{word}\t{word}\tN;SG\n" for word, _ in pairs[:40]))
    options = ["--features", 3, "--no-lexicon", "--source-language", "fi", "--target-language", "pt-BR"]
    result = invoke_cli("train", table, "--out", tmp_path / "run", "--epochs", 1, *options)
    assert result.returncode == 0, result.stderr
    assert "chars" in result.stderr
    assert "exact match" in result.stdout
    info = treeheap.info(tmp_path / "run")
    assert (info["source_language"], info["target_language"], info["features"]) == ("fi", "pt-BR", True)
    assert info["training_data"]["lexicon_entries"] == 0


def test_languages_come_from_the_corpus_and_carry_over_to_fine_tuning(train, tmp_path, pairs):
    table = tmp_path / "table.tsv"
    table.write_text("".join(f"{source}\t{target}\n" for source, target in [("en", "de"), *pairs[:40]]))
    train("parent", corpus=table, lexicon=False)
    train("tuned", corpus=pairs[:40], start_from=tmp_path / "parent", target_language="nl")
    config = Run.open(tmp_path / "tuned").config
    assert (config.source_language, config.target_language, config.lexicon) == ("en", "nl", False)


def test_fine_tuned_run_builds_no_shortlist_from_the_new_pairs(run, pairs, tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr(
        "treeheap.training.job.export_graph_files", lambda *arguments: calls.append(arguments) or {}
    )
    treeheap.train(pairs[:60], tmp_path / "child", start_from=run, epochs=1)
    [(_, shortlist_pairs, *_)] = calls
    assert shortlist_pairs is None
