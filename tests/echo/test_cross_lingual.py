import json

import numpy as np
import pytest

from treeheap import TreeheapError
from treeheap.cli.echo_formatting import format_alignment_report
from treeheap.echo.cross_lingual import measure_alignment

WORD_IDS = np.random.default_rng(0).integers(30, size=(700, 4))
PAIRS = [(" ".join(f"a{i}" for i in row), " ".join(f"b{i}" for i in row[::-1])) for row in WORD_IDS]


def test_measure_alignment_finds_translations_similar_only_after_training():
    report = measure_alignment(
        PAIRS[:600], PAIRS[590:], fold="mean", steps=40, depth=3, probes=[("a1", "b1")]
    )
    assert report["test_pairs"] == 100, "pairs that occur in training must be excluded"
    assert report["untrained"]["retrieval_at_1"] < 0.1
    assert report["trained"]["retrieval_at_1"] > 0.8
    for name in ("root_cosine", "median_prefix", "trained_prefix"):
        assert report["trained"][name]["low"] > 0.5
    assert "'a1' and 'b1'" in format_alignment_report(report)


def test_measure_alignment_rejects_a_test_set_that_was_trained_on():
    with pytest.raises(TreeheapError, match="new on both sides"):
        measure_alignment(PAIRS, PAIRS)


def test_meet_command_distinguishes_sources_by_their_features(tmp_path, invoke_cli):
    rows = {"train": "dog\tdogs\tN;PL\ncat\tcat\tN;SG\n", "test": "hen\thens\tN;PL\nhen\then\tN;SG\n"}
    for split, text in rows.items():
        (tmp_path / f"{split}.tsv").write_text(text)
    files = tmp_path / "train.tsv", "--test", tmp_path / "test.tsv"
    result = invoke_cli("echo", "meet", *files, "--features=3", "--steps=1", "--depth=1", "--json")
    assert json.loads(result.stdout)["test_pairs"] == 2
