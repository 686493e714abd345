from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from treeheap.text.glossary import Glossary
from treeheap.text.lexicon import Lexicon

WORDS = ["naive", "we'll", "well", "known", "women", "us", "vain"]
LEXICON = Lexicon.from_counts(
    {
        "women": Counter({"W IH M": 2, "W UH M": 1}),
        "US": Counter({"Y UW EH S": 1}),
        "us": Counter({"AH S": 1}),
    }
)


def transcribe_word(word):
    return " ".join(word.upper())


@pytest.fixture(scope="module")
def g2p(build_pipeline):
    return build_pipeline([(word, transcribe_word(word)) for word in WORDS])


@pytest.fixture(scope="module")
def inflection(build_pipeline):
    tags = {"N;PL": "t", "N;GEN;SG": "n"}
    pairs = [(f"{lemma}\t{tag}", lemma + tags[tag]) for lemma in ("talo", "kaste", "meri") for tag in tags]
    return build_pipeline(pairs, has_features=True)


@given(st.lists(st.sampled_from(WORDS), min_size=1), st.sampled_from([" ", "  ", "\t", ", ", "-", "\u00a0"]))
def test_a_line_splits_into_words(g2p, get_inputs, translate, words, separator):
    assert get_inputs(g2p, separator.join(words) + "!") == words
    assert translate(g2p, separator.join(words), transcribe_word) == " ".join(map(transcribe_word, words))


@pytest.mark.parametrize(
    ("text", "expected"), [("we’ll", "we'll"), ("nai\u0308ve", "naive"), ("NAÏVE", "naive")]
)
def test_a_word_falls_back_to_known_characters(g2p, get_inputs, text, expected):
    assert get_inputs(g2p, text) == [expected]


@given(st.text("мир42?😀", min_size=1))
def test_nothing_is_invented_for_unknown_characters(g2p, translate, text):
    assert translate(g2p, text, lambda _: "invented") == ""
    assert [warning.kind for warning in g2p.split_line(text).warnings] == ["unknown_characters"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("women", "W IH M"),
        ("Women", "W IH M"),
        ("US", "Y UW EH S"),
        ("Us", "AH S"),
        ("us well", "AH S network"),
    ],
)
def test_stored_entries_come_before_the_network(g2p, translate, text, expected):
    assert translate(g2p, text, lambda _: "network", lexicon=LEXICON) == expected


def test_a_glossary_comes_before_stored_entries(g2p, translate):
    assert translate(g2p, "women", lexicon=LEXICON, glossary=Glossary({"women": "X"})) == "X"


def test_running_text_keeps_its_punctuation_case_and_unknown_words(build_pipeline, translate):
    pipeline = build_pipeline([("vnd", "und"), ("ſein", "sein"), ("das", "das"), (",", ",")])
    result = translate(
        pipeline, "Vnd  (ſein), 1650 мир DAS.", lambda text: text.replace("v", "u").replace("ſ", "s")
    )
    assert result == "Und  (sein), 1650 мир DAS."


def test_entries_with_spaces_stay_whole(build_pipeline, get_inputs):
    pipeline = build_pipeline([("an ninh", "ʔ aː n n i ŋ"), ("ba", "ɓ aː"), ("ba ba", "ɓ aː ɓ aː")])
    assert get_inputs(pipeline, "ba  ninh") == ["ba ninh"]
    assert get_inputs(pipeline, "ba an ninh") == ["ba", "an", "ninh"]


@pytest.mark.parametrize("text", ["talo\tN;PL", " talo \t n; pl ", "talo\tN|PL", "talo\tN PL\t"])
def test_tags_are_read_in_any_spacing_and_case(inflection, get_inputs, text):
    assert get_inputs(inflection, text) == ["talo\tN;PL"]
    assert not inflection.split_line(text).warnings


def test_unknown_and_missing_tags_are_reported(inflection, get_inputs):
    assert get_inputs(inflection, "talo\tN;DU") == ["talo\tN"]
    assert [warning.kind for warning in inflection.split_line("talo\tN;DU").warnings] == ["unknown_tags"]
    assert [warning.kind for warning in inflection.split_line("talo").warnings] == ["missing_features"]


@pytest.mark.parametrize("lemma", ["Kásté", "kasxte", "ka'ste"])
def test_inflection_copies_unseen_characters_of_the_stem(inflection, translate, lemma):
    assert translate(inflection, f"{lemma}\tN;PL", lambda text: text.split("\t")[0] + "t") == lemma + "t"


@given(st.lists(st.integers(0, 99).map(str), min_size=1, max_size=200))
def test_a_sequence_of_symbols_is_never_split(build_pipeline, get_inputs, symbols):
    pipeline = build_pipeline([("1 2 3 4 5 6 7 8 9 0", "0 9 8 7 6 5 4 3 2 1")])
    assert get_inputs(pipeline, " ".join(symbols)) == [" ".join(symbols)]
