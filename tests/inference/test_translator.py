import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest

import treeheap
from treeheap import TreeheapError
from treeheap.inference.options import DecodingOptions
from treeheap.inference.search import Hypothesis
from treeheap.text.profile import TextProfile


@pytest.mark.parametrize("beam", [1, 4])
def test_int8_results_are_bitwise_independent_of_the_batch(translator, unseen_pairs, beam):
    words = [word for word, _ in unseen_pairs] + ["", "abcdefgh" * 5]
    assert translator.n_best(words, beam=beam) == [translator.n_best([word], beam=beam)[0] for word in words]


def test_n_best_is_ranked_and_starts_with_the_translation(translator):
    [translations] = translator.n_best(["badge"], beam=4)
    assert [translations[0].text] == translator.translate(["badge"], beam=4) == ["B A D G E"]
    assert len({translation.text for translation in translations}) == 4
    scores = [translation.score for translation in translations]
    assert scores == sorted(scores, reverse=True) == [other.log_probability for other in translations]


def test_translation_is_a_tuple_of_five_fields_with_further_attributes(translator):
    best = translator.n_best(["badge"])[0][0]
    text, _, _, ids, complete = best
    assert (text, translator.tokenizer.target.decode(ids), complete) == ("B A D G E", "B A D G E", True)
    assert 0.5 < pickle.loads(pickle.dumps(best)).confidence <= 1 and best.warnings == ()


def test_known_words_come_from_the_stored_entries_unless_lexicon_is_off(translator, pairs):
    (word, expected), line = pairs[0], f"{pairs[0][0]} badge"
    for options, origin in ({}, "lexicon"), ({"lexicon": False}, "network"), ({"raw": True}, "network"):
        [result] = translator.translate_lines([word], DecodingOptions(**options))
        assert (result.text, result.units[0].unit.origin) == (expected, origin)
    assert translator.translate([line]) == [f"{expected} B A D G E"]


def test_word_in_an_unseen_script_has_an_empty_output_and_a_warning(translator, caplog):
    assert translator.translate(["cafe", "мир", "42"]) == ["C A F E", "", ""]
    assert "line 2" in caplog.text and "line 3" in caplog.text


def test_line_past_the_limit_has_an_empty_output_and_a_warning(translator, caplog):
    assert translator.translate(["a" * 20_000, "cafe"], raw=True) == ["", "C A F E"]
    assert "line 1" in caplog.text and "limit is 16,384" in caplog.text


def test_get_batch_width_is_the_padded_length_of_the_first_network_unit(translator, pairs):
    texts = ["", pairs[0][0], "\ud800", f"{pairs[0][0]} badge"]
    assert [translator.get_batch_width(text) for text in texts] == [0, 0, 0, 8]


def test_translate_keeps_blank_lines_and_ignores_outer_whitespace_and_unseen_case(translator):
    assert translator.translate(["", " cafe\t", "  ", "Cafe"]) == ["", "C A F E", "", "C A F E"]
    assert translator.translate([]) == []


def test_decode_hypotheses_removes_line_breaks(translator):
    ids = translator.tokenizer.target.encode("A\nB\r")
    assert translator.decode_hypotheses([Hypothesis(0.0, 0.0, ids, True)])[0].text == "A B "


def test_translate_warns_of_long_sources_and_truncated_outputs(translator, monkeypatch, caplog):
    translator.translate(["abc", "abcdefgh" * 9])
    assert "line 2" in caplog.text
    monkeypatch.setattr(
        translator.generator, "compute_output_limits", lambda lengths: np.full(len(lengths), 2)
    )
    assert not translator.n_best(["badge"], beam=1)[0][0].complete
    assert "truncated at the length limit" in caplog.text


def test_translate_lines_returns_warnings_and_logs_nothing(translator, caplog):
    short, long = translator.translate_lines(["cafe", "abcdefgh" * 9], DecodingOptions(beam=1))
    assert not short.warnings and long.warnings and not caplog.text


def test_repeated_warnings_are_summarized_once(translator, caplog):
    translator.translate(["abcdefgh" * 9] * 20, beam=1)
    assert sum("17 more lines (4, 5," in message for message in caplog.messages) >= 1
    assert "line 4:" not in caplog.text


@pytest.mark.parametrize(
    ("texts", "message"),
    [("abc", "list"), (["a", None], "line 2"), (["\ud800"], "line 1")],
)
def test_translate_rejects_invalid_input(translator, texts, message):
    with pytest.raises(TreeheapError, match=message):
        translator.translate(texts)


@pytest.mark.parametrize("options", [{"beam": 0}, {"beam": 257}, {"batch_size": 0}, {"walk": 0}], ids=str)
def test_translate_rejects_invalid_options(translator, options):
    with pytest.raises(TreeheapError, match=next(iter(options))):
        translator.translate(["cafe"], **options)


@pytest.mark.parametrize(
    ("beam", "n_best", "run_beam", "expected"),
    [
        (None, None, 1, 1),
        (None, 1, 1, 1),
        (None, 3, 1, 5),
        (None, 8, 5, 8),
        (None, 2, 3, 3),
        (2, 1, 5, 2),
        (1, 3, 5, 3),
    ],
)
def test_resolve_beam_defaults_to_the_run_and_fits_n_best(beam, n_best, run_beam, expected):
    assert DecodingOptions(beam, n_best=n_best).resolve_beam(run_beam) == expected


def test_only_word_level_runs_without_features_rank_by_log_probability():
    word = TextProfile("word", "ab")
    assert not DecodingOptions().should_normalize_length(word)
    assert DecodingOptions(raw=True).should_normalize_length(word)
    assert DecodingOptions().should_normalize_length(TextProfile("word", "ab", feature_tags=("N",)))
    assert DecodingOptions().should_normalize_length(TextProfile("sentence", "ab"))


def test_load_rejects_a_misspelled_keyword(run):
    with pytest.raises(TypeError, match="Did you mean 'threads'"):
        treeheap.load(run, thraeds=2)


@pytest.mark.parametrize("engine", ["default", "ONNX Runtime"])
def test_moved_run_needs_no_pytorch_or_network_and_writes_only_the_cache(run, tmp_path, monkeypatch, engine):
    moved = shutil.copytree(run, tmp_path / "moved")
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    script = """
import os, sys
def check_event(event, arguments):
    assert not event.startswith("socket."), event
    if event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR) and not isinstance(arguments[0], int):
        assert os.fspath(arguments[0]).startswith(os.environ["TREEHEAP_CACHE_DIR"]), arguments
    if event == "import" and arguments[0] == "onnxruntime":
        assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
sys.addaudithook(check_event)
import treeheap.inference.exported_graphs
if sys.argv[2] == "ONNX Runtime":
    treeheap.inference.exported_graphs.MAX_COMPILED_DIM = 0
assert treeheap.load(sys.argv[1], device="cpu").translate(["cafe"], lexicon=False) == ["C A F E"]
assert "torch" not in sys.modules
assert "onnxruntime" in sys.modules or sys.argv[2] == "default"
"""
    monkeypatch.setenv("TREEHEAP_CACHE_DIR", str(tmp_path / "cache"))
    subprocess.run([sys.executable, "-B", "-c", script, moved, engine], check=True)
