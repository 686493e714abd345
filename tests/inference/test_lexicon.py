import math
import re
from itertools import groupby

import pytest

import treeheap
from treeheap import TreeheapError
from treeheap.inference.lexicon import LexiconRow


def test_variants_are_sorted_and_normalized_for_each_word(translator, unseen_pairs):
    words = [word for word, _ in unseen_pairs[:20]]
    rows = treeheap.build_lexicon(translator, words + words, n_best=4, threshold=0)
    variants = {word: list(group) for word, group in groupby(rows, key=lambda row: row.word)}
    assert list(variants) == words
    assert [group[0].phones for group in variants.values()] == translator.translate(words)
    for group in variants.values():
        probabilities = [row.probability for row in group]
        assert 1 < len(group) <= 4 and probabilities == sorted(probabilities, reverse=True)
        assert sum(probabilities) == pytest.approx(1)


def test_probability_ratios_are_those_of_the_network(translator):
    first, second = treeheap.build_lexicon(translator, ["badge"], n_best=2, threshold=0)
    best, runner_up, *_ = translator.n_best(["badge"])[0]
    assert math.log(first.probability / second.probability) == pytest.approx(
        best.log_probability - runner_up.log_probability
    )


@pytest.mark.parametrize("threshold", [0.5, 1])
def test_threshold_prunes_all_but_the_best_variant(translator, threshold):
    assert treeheap.build_lexicon(translator, ["badge"], threshold=threshold) == [("badge", 1.0, "B A D G E")]


def test_word_without_a_pronunciation_is_omitted_with_a_warning(translator, caplog):
    rows = treeheap.build_lexicon(translator, ["cafe", "", "мир", "cafe-мир"], n_best=1)
    assert [row.word for row in rows] == ["cafe"]
    assert "line 3: 'мир' is omitted" in caplog.text


def test_small_probability_is_printed_as_a_positive_decimal():
    assert LexiconRow("a", 1e-9, "A").format_line() == "a\t0.000001\tA"


@pytest.mark.parametrize(
    ("words", "options", "message"),
    [
        ("cafe", {}, "list"),
        (["cafe\t12"], {}, "line 1"),
        (["cafe"], {"n_best": 0}, "n_best"),
        (["cafe"], {"threshold": 2}, "threshold"),
    ],
)
def test_build_lexicon_rejects_invalid_input(translator, words, options, message):
    with pytest.raises(TreeheapError, match=message):
        treeheap.build_lexicon(translator, words, **options)


def test_build_lexicon_rejects_a_sentence_level_run(sentence_run):
    with pytest.raises(TreeheapError, match="single words"):
        treeheap.build_lexicon(sentence_run, ["dog"])


def test_command_writes_three_columns_and_keeps_an_existing_file(invoke_cli, run, tmp_path):
    words, out = tmp_path / "words.txt", tmp_path / "lexicon.dict"
    words.write_bytes("\ufeffheadache\r\nbadge\r\n".encode())
    assert invoke_cli("lexicon", run, words, "--out", out, "--threshold", 0).returncode == 0
    lines = out.read_text().splitlines()
    assert len(lines) == 6 and all(
        re.fullmatch(r"(headache|badge)\t[01]\.\d{6}\t[A-H]( [A-H])*", line) for line in lines
    )
    assert "--force" in invoke_cli("lexicon", run, words, "--out", out).stderr
    assert out.read_text().splitlines() == lines
