import json

import pytest

import treeheap
from treeheap.evidence import score as score_module


def test_score_matches_the_log_probability_of_the_search(run, unseen_pairs):
    translator, sources = treeheap.load(run, int8=False), [source for source, _ in unseen_pairs[:5]]
    outputs = [translations[0] for translations in translator.n_best(sources, raw=True)]
    results = treeheap.score(translator, zip(sources, (output.text for output in outputs), strict=True))
    for result, output in zip(results, outputs, strict=True):
        assert result["log_probability"] == pytest.approx(output.log_probability, abs=1e-3)
        assert result["score"] == pytest.approx(output.score, abs=1e-3)


def test_score_sums_to_the_nll_of_evaluate_across_chunks(translator, unseen_pairs, monkeypatch):
    monkeypatch.setattr(score_module, "PAIRS_PER_CHUNK", 7)
    results = treeheap.score(translator, unseen_pairs[:20])
    assert [(result["source"], result["target"]) for result in results] == unseen_pairs[:20]
    nll = -sum(result["log_probability"] for result in results) / sum(result["tokens"] for result in results)
    assert nll == pytest.approx(treeheap.evaluate(translator, unseen_pairs[:20])["nll"], abs=1e-4)


def test_score_ranks_a_misaligned_pair_last(translator, unseen_pairs):
    results = treeheap.score(translator, [*unseen_pairs[:10], ("abcabc", "H G F E"), *unseen_pairs[10:20]])
    assert min(results, key=lambda result: result["score"])["line"] == 11


def test_score_command_continues_after_a_source_that_is_too_long(invoke_cli, run, write_corpus, tmp_path):
    corpus = write_corpus([("source", "target"), ("abc", "A B C"), (), ("a" * 20_000, "A"), ("bcd", "B C D")])
    process = invoke_cli("score", run, corpus)
    results = [json.loads(line) for line in process.stdout.splitlines()]
    assert [(result["line"], result["tokens"]) for result in results] == [(2, 4), (4, None), (5, 4)]
    assert process.returncode == 0 and "line 4: " in process.stderr
    out = tmp_path / "scores.jsonl"
    for _ in range(2):
        assert invoke_cli("score", run, corpus, "--out", out).returncode == 0
    assert out.read_text() == process.stdout
    assert "would replace the input" in invoke_cli("score", run, corpus, "--out", corpus).stderr


def test_score_command_escapes_unicode_line_breaks(run, invoke_cli, tmp_path):
    (tmp_path / "pairs.tsv").write_text("ba\u2028d\tB A D\n", "utf-8")
    [line] = invoke_cli("score", run, tmp_path / "pairs.tsv").stdout.splitlines()
    assert json.loads(line)["source"] == "ba\u2028d"
