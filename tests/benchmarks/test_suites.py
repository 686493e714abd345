"""Tests the accuracy benchmarks' data handling and scoring, with a stub in place of training."""

import gzip
import json
from types import SimpleNamespace

import pytest

import treeheap


@pytest.fixture
def stub(monkeypatch):
    """Record each `train` call. The loaded model answers from `entries`, and otherwise copies its input."""
    state = SimpleNamespace(train_calls=[], entries={})

    def train(corpus, out, **settings):
        state.train_calls.append(SimpleNamespace(corpus=corpus, out=out, settings=settings))
        return {"seconds": 2.0, "parameters": 10, "steps": 3}

    def translate(texts, raw=False, lexicon=True):
        return [state.entries.get(text, text) if lexicon and not raw else text for text in texts]

    translator = SimpleNamespace(translate=translate, pipeline=SimpleNamespace(prepare_source=str))
    monkeypatch.setattr(treeheap, "train", train)
    monkeypatch.setattr(treeheap, "load", lambda *_, **__: translator)
    return state


@pytest.fixture
def run_benchmark(import_benchmark, stub, tmp_path, capsys):
    """Return a function that writes data files, runs a suite, and returns its exit status and JSON lines."""

    def run(name, files, *arguments):
        (tmp_path / name).mkdir(exist_ok=True)
        for file_name, text in files.items():
            content = gzip.compress(text.encode()) if file_name.endswith(".gz") else text.encode()
            (tmp_path / name / file_name).write_bytes(content)
        suite = import_benchmark(name).SUITE
        status = import_benchmark("harness").run_suite(suite, "", [str(tmp_path), *arguments])
        return status, [json.loads(line) for line in capsys.readouterr().out.splitlines()]

    return run


def test_g2p_reports_each_run_and_the_mean_of_the_selected_languages(run_benchmark, stub):
    files = {"fre.test.tsv": "a\ta\nb\tx\n", "hun.test.tsv": "a\ta\n"}
    arguments = ["--languages=fre,hun", "dim=32", "--split=test", "fold=mean", "--ensemble=3", "--threads=1"]
    status, (french, hungarian, summary) = run_benchmark("g2p", files, *arguments)
    assert status == 0
    assert (french["scores"], hungarian["scores"], french["training_seconds"]) == ({"wer": 50}, {"wer": 0}, 2)
    assert (summary["mean"], summary["published_test"]) == ({"wer": 25}, pytest.approx((5.11 + 4) / 2))
    call = stub.train_calls[0]
    assert (call.corpus.name, call.settings.pop("valid").name) == ("fre.train.tsv", "fre.dev.tsv")
    assert call.settings == {"dim": 32, "fold": "mean", "ensemble": 3, "threads": 1, "device": None}


def test_failed_run_is_reported_and_excluded_from_the_mean(run_benchmark):
    status, (failed, _, summary) = run_benchmark("g2p", {"hun.dev.tsv": "a\ta\n"}, "--languages=fre,hun")
    assert status == 1
    assert "fre.dev.tsv" in failed["error"]
    assert (summary["languages"], summary["published_test"]) == (["hun"], 4)


def test_run_directory_depends_on_the_settings_but_not_on_the_split(run_benchmark, stub, tmp_path):
    files = {"fre.dev.tsv": "a\ta\n", "fre.test.tsv": "a\ta\n"}
    for argument in ("--split=dev", "--split=test", "dim=32"):
        run_benchmark("g2p", files, "--languages=fre", f"--runs={tmp_path}", argument)
    dev, test, narrow = (call.out for call in stub.train_calls)
    assert dev == test != narrow


def test_inflection_passes_the_tags_and_summarizes_each_condition(run_benchmark, stub):
    stub.entries = {"Haus\tN;PL": "Häuser"}
    files = {"german.dev.tsv": "Haus\tHäuser\tN;PL\nHaus\tHauses\tN;GEN\n"}
    _, (*_, medium, high) = run_benchmark("inflection", files, "--languages=german")
    assert (medium["mean"], medium["published_test"], high["published_test"]) == ({"accuracy": 50}, 80, 93)
    assert [call.corpus.name for call in stub.train_calls] == ["german.medium.tsv", "german.high.tsv"]


def test_normalization_counts_repeats_and_excludes_punctuation(run_benchmark, stub):
    stub.entries = {"vnd": "und"}
    files = {
        "german.train.tsv": "Vnd\tUnd\n\n/\t,\n",
        "german.dev.tsv": "vnd\tund\nVND\tund\n.\t.\n\t\nist\tist\nsey\tsei\n",
    }
    _, (record, _) = run_benchmark("normalization", files, "--languages=german")
    assert stub.train_calls[0].corpus == [("vnd", "und")]
    assert record["scores"] == {
        "accuracy": 75,
        "network_accuracy": 25,
        "seen_percent": 50,
        "seen_accuracy": 100,
        "seen_network_accuracy": 0,
        "unseen_accuracy": 50,
    }


def test_french_trains_on_short_lines_and_scores_long_ones_in_one_pass(run_benchmark, stub):
    long_source, long_target = "a" * 500, "b" * 100 + "a" * 400
    stub.entries = {long_source: long_target}
    files = {}
    for split in ("train", "dev"):
        files[f"{split}.src.gz"] = f"le roy dit\n{'c' * 101}\n{long_source}\n"
        files[f"{split}.trg.gz"] = f"le roi dit\n{'d' * 101}\n{long_target}\n"
    _, (record, *_) = run_benchmark("french", files)
    assert [call.settings["model"] for call in stub.train_calls] == ["treeheap", "transformer"]
    assert (
        stub.train_calls[0].corpus == stub.train_calls[0].settings["valid"] == [("le roy dit", "le roi dit")]
    )
    scores = record["scores"]
    assert (scores["short_cer"], scores["long_cer"], scores["long_to_short"]) == (10, 20, 2)
    assert scores["long_segmented_cer"] == 0


def test_low_resource_sample_is_independent_of_row_order(import_benchmark):
    sample_pairs = import_benchmark("low_resource").sample_pairs
    pairs = [(f"source {index}", f"target {index}") for index in range(50)]
    assert sample_pairs(pairs, 10) == sample_pairs(pairs[::-1], 10)
    assert len(set(sample_pairs(pairs, 10))) == 10
