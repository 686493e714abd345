import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from treeheap.text.case import convert_to_lower, convert_to_upper


@given(st.data())
def test_capitals_and_title_case_give_the_ordinary_input(
    pipeline, sentence_pairs, get_inputs, translate, data
):
    source, target = data.draw(st.sampled_from(sentence_pairs))
    assert get_inputs(pipeline, source.upper()) == [source]
    assert get_inputs(pipeline, string.capwords(source)) == [source]
    output = translate(pipeline, source.upper(), lambda _: target)
    assert output.isupper()
    assert output.lower() == target.lower()


@pytest.mark.parametrize(("heading", "expected"), [("Street", "Weg"), ("STREET", "WEG"), ("street", "weg")])
def test_a_heading_reaches_the_model_in_its_usual_case(pipeline, get_inputs, translate, heading, expected):
    assert get_inputs(pipeline, heading) == ["street"]
    assert translate(pipeline, heading, lambda _: "weg") == expected


def test_a_sentence_in_lower_case_gains_its_initial_capital(pipeline, get_inputs):
    assert get_inputs(pipeline, "a dog runs. the woman sits.") == ["A dog runs.", "The woman sits."]
    assert get_inputs(pipeline, "a dog runs in the street") == ["A dog runs in the street"]


def test_a_corpus_of_headings_keeps_their_capitals(build_pipeline, get_inputs):
    pipeline = build_pipeline(
        [("Open this file", "Datei öffnen"), ("Close open windows", "Fenster schließen")] * 2
    )
    assert get_inputs(pipeline, "Open file") == ["Open file"]


def test_one_word_in_capitals_is_truecased(pipeline, get_inputs):
    assert get_inputs(pipeline, "A dog RUNS in ITALY.") == ["A dog runs in Italy."]


def test_capitals_leave_spans_unchanged(pipeline, translate):
    line = "OKAFOR SITS WITH {name} AT www.example.org/Help."
    assert translate(pipeline, line) == line


def test_each_sentence_has_its_own_case(pipeline, translate):
    assert translate(pipeline, "A DOG RUNS. A dog runs.", lambda _: "Er rennt.") == "ER RENNT. Er rennt."


@given(st.text("abcçğıiöşüß "))
def test_lower_inverts_upper_for_turkish(text):
    assert convert_to_lower(convert_to_upper(text, True), True) == text


@pytest.mark.parametrize(("text", "expected"), [("IŞIK", "ışık"), ("İZMİR", "izmir"), ("Irmak", "ırmak")])
def test_a_turkish_corpus_keeps_dotted_and_dotless_i_apart(
    build_pipeline, get_inputs, translate, text, expected
):
    pipeline = build_pipeline([(word, word + "da") for word in ("ışık", "izmir", "ırmak", "kız", "iş")])
    assert get_inputs(pipeline, text) == [expected]
    assert translate(pipeline, text) == text


def test_one_capital_in_a_lower_case_corpus_changes_nothing(build_pipeline, sentence_pairs, get_inputs):
    pairs = [(source.lower(), target) for source, target in sentence_pairs]
    pipeline = build_pipeline([*pairs, sentence_pairs[0]])
    assert get_inputs(pipeline, "A dog runs.") == ["a dog runs."]
    assert pipeline.prepare_pair(*sentence_pairs[0]) == pairs[0]


@pytest.mark.parametrize("transcription", ["ʃ i p", "ʃip", "SipS"])
def test_a_transcription_never_changes_case(build_pipeline, translate, transcription):
    pipeline = build_pipeline([("sheep", transcription), ("ship", transcription)])
    assert translate(pipeline, "SHEEP", lambda _: transcription) == transcription
