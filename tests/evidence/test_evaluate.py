import csv
import json
import subprocess
import sys

import pytest

import treeheap
from treeheap.cli.evaluate import format_evaluation
from treeheap.evidence import overlap
from treeheap.evidence.quality import quality


@pytest.mark.parametrize(
    "options", [{}, {"raw": True}, {"lexicon": False}, {"beam": 1}, {"glossary": {"abc": "X"}}]
)
def test_evaluate_scores_the_outputs_of_translate(translator, pairs, unseen_pairs, options):
    corpus = [*pairs[:5], *unseen_pairs[:5], ("abc def", "A B C D E F"), ("bád", "B A D")]
    n_best_lists = translator.n_best([source for source, _ in corpus], **options)
    outputs = [[translation.text for translation in translations] for translations in n_best_lists]
    expected = quality(outputs, [[target] for _, target in corpus])
    assert expected.items() <= treeheap.evaluate(translator, corpus, **options).items()


def test_evaluate_scores_seen_and_unseen_sources_separately(translator, pairs, unseen_pairs):
    seen, unseen = pairs[:4], [*unseen_pairs[:5], (unseen_pairs[5][0], "X Y")]
    result = treeheap.evaluate(translator, seen + unseen, nll=False)
    assert (result["seen_in_training"], result["nll"]) == (4, None)
    for key, subset in {"seen": seen, "unseen": unseen}.items():
        expected = treeheap.evaluate(translator, subset, nll=False)
        assert result[key] == {name: expected[name] for name in result[key]} == expected[key]
    assert result["unseen"]["word_error_rate"] >= 1 / 6 and expected["seen"] is None


def test_evaluate_warns_if_overlap_cannot_be_checked(translator, unseen_pairs, monkeypatch, caplog):
    monkeypatch.setattr(overlap, "load_source_hashes", lambda run: None)
    monkeypatch.setattr(overlap, "load_lexicon", lambda run: None)
    result = treeheap.evaluate(translator, unseen_pairs[:3], nll=False)
    assert result["seen_in_training"] is None and "cannot check for overlap" in caplog.text


def test_evaluate_finds_seen_words_in_the_stored_entries_without_the_hashes(
    train_briefly, pairs, unseen_pairs, monkeypatch
):
    translator = treeheap.load(train_briefly(lexicon=True))
    monkeypatch.setattr(overlap, "load_source_hashes", lambda run: None)
    corpus = [*pairs[:20], *unseen_pairs[:3]]
    result = treeheap.evaluate(translator, corpus, beam=1, nll=False)
    assert (result["seen"]["sources"], result["seen"]["exact"], result["unseen"]["sources"]) == (20, 1, 3)
    network_result = treeheap.evaluate(translator, corpus, beam=1, nll=False, lexicon=False)
    assert treeheap.audit(translator, corpus, beam=1)["exact"] == network_result["exact"] < result["exact"]


def test_evaluate_normalizes_sources_for_the_nll(translator):
    expected = treeheap.evaluate(translator, [("abc", "A B C")])["nll"]
    assert treeheap.evaluate(translator, [("\u00a0A\u00adbc", "A B C")])["nll"] == pytest.approx(expected)


def test_evaluate_names_the_corpus_line_of_a_source_that_is_too_long(translator, write_corpus):
    corpus = write_corpus([("source", "target"), ("abc", "A"), ("abc", "B"), (), ("a" * 20_000, "A")])
    with pytest.raises(treeheap.TreeheapError, match=r"test\.tsv, line 5: the source has 20,000 tokens"):
        treeheap.evaluate(translator, corpus)


def test_evaluate_logs_translation_warnings_under_the_corpus_line(translator, write_corpus, caplog):
    corpus = write_corpus([("source", "target"), ("abc", "A"), ("abc", "B"), (), ("abcdefgh" * 5, "A")])
    treeheap.evaluate(translator, corpus, nll=False, raw=True)
    assert "line 5: " in caplog.text


def test_format_evaluation_leads_with_error_rates_only_for_words(translator, unseen_pairs):
    result = treeheap.evaluate(translator, [*unseen_pairs[:3], ("abc", "A X C")], nll=False)
    lines = format_evaluation(result).splitlines()
    assert lines[0].startswith("word errors") and lines[1].startswith("symbol errors")
    assert "BLEU" not in "".join(lines) and "      1  X -> B" in lines
    assert format_evaluation({**result, "word_level": False}).startswith("BLEU")


def test_evaluate_command_writes_errors_and_replaces_only_its_own_table(
    invoke_cli, run, write_corpus, tmp_path
):
    corpus, errors = write_corpus([("abcd", "A B C D"), ("bcde", "=X Y")]), tmp_path / "errors.tsv"
    for _ in range(2):
        result = json.loads(invoke_cli("evaluate", run, corpus, "--errors", errors, "--json").stdout)
    with errors.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file, dialect="excel-tab"))
    assert len(rows) == 2 * result["word_error_rate"] and result["nll"] > 0
    assert (rows[-1]["line"], rows[-1]["source"], rows[-1]["reference"]) == ("2", "bcde", "'=X Y")
    assert (
        "would replace the input" in invoke_cli("evaluate", run, corpus, "--errors", corpus, "--force").stderr
    )
    errors.write_text("notes")
    assert "--force" in invoke_cli("evaluate", run, corpus, "--errors", errors).stderr
    assert errors.read_text() == "notes"
    assert "NLL" in invoke_cli("evaluate", run, corpus, "--errors", errors, "--force", "--nll").stdout
    assert errors.read_text(encoding="utf-8-sig").startswith("line\tsource")


def test_evaluate_command_does_not_import_torch_by_default(run, unseen_pairs, write_corpus):
    script = (
        "import sys; from treeheap.cli.main import main;"
        "main(sys.argv[1:], standalone_mode=False); print('torch' in sys.modules)"
    )
    command = [
        sys.executable,
        "-c",
        script,
        "evaluate",
        run,
        write_corpus(unseen_pairs[:3]),
        "--device",
        "cpu",
    ]
    output = subprocess.check_output(command, text=True)
    assert output.startswith("word errors") and output.endswith("False\n")


def test_scores_do_not_depend_on_the_unicode_form_of_targets(pairs, tiny, tmp_path):
    composed, decomposed = [("cafe", "CAF\u00c9")], [("cafe", "CAFE\u0301")]
    corpus = [(source, source.upper() + "\u00c9") for source, _ in pairs[:30]] + decomposed
    treeheap.train(corpus, tmp_path, epochs=1, export=False, **tiny)
    scores = treeheap.evaluate(tmp_path, composed)
    assert scores["exact"] == 1
    assert treeheap.evaluate(tmp_path, decomposed) == scores
