import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from treeheap.text.normalization import Normalizer, compose_text, find_fallback
from treeheap.text.profile import TextProfile

ASCII = "".join(map(chr, range(32, 127)))
ODD_SPACES = [" ", "  ", "\u00a0", "\u2009", "\u202f", "\u3000", "\t", " \u200b", "\r\n"]


@given(st.text("Aa dogé.ñ한글Å\u0301\u0323ẛ", max_size=40))
def test_canonically_equivalent_lines_give_equal_inputs(pipeline, get_inputs, text):
    assert get_inputs(pipeline, unicodedata.normalize("NFD", text)) == get_inputs(pipeline, text)


@given(st.data())
def test_odd_spaces_and_invisible_characters_give_the_clean_input(pipeline, sentence_pairs, get_inputs, data):
    source = data.draw(st.sampled_from(sentence_pairs))[0]
    noisy = "".join(data.draw(st.sampled_from(ODD_SPACES)) if c == " " else c for c in source)
    index = data.draw(st.integers(0, len(noisy)))
    noisy = noisy[:index] + data.draw(st.sampled_from("\u00ad\ufeff\u200e\u2060")) + noisy[index:]
    assert get_inputs(pipeline, noisy) == [source]


@pytest.mark.parametrize("space", ODD_SPACES)
def test_odd_spaces_inside_a_name_give_the_clean_output(pipeline, translate, space):
    assert translate(pipeline, f"A dog sits with Siobhan{space}Okafor.") == "A dog sits with Siobhan Okafor."


@given(st.text())
def test_compose_text_equals_nfc(text):
    assert compose_text(text) == unicodedata.normalize("NFC", text)


@given(st.text())
def test_replace_unseen_leaves_only_known_or_reported_characters(text):
    normalizer = Normalizer(TextProfile("word", ASCII))
    result = normalizer.replace_unseen(text)
    assert set(result) - set(ASCII) <= normalizer.find_unknown(text)
    assert normalizer.replace_unseen(result) == result


@pytest.mark.parametrize(
    ("character", "alphabet", "expected"),
    [
        ("’", ASCII, "'"),
        ("'", "a’", "’"),
        ("„", ASCII, '"'),
        ("—", ASCII, "-"),
        ("…", ASCII, "..."),
        ("Ａ", ASCII, "A"),
        (",", "，", "，"),
        ("ﬁ", ASCII, "fi"),
        ("ſ", ASCII, "s"),
        ("ï", ASCII, "i"),
        ("ệ", "eẹ", "ẹ"),
        ("É", "e", "e"),
        ("Ł", ASCII, "L"),
        ("ß", ASCII, "ss"),
        ("ي", "ی", "ی"),
        ("٤", ASCII, "4"),
        ("\u200c", ASCII, ""),
        ("é", "e\u0301", "e\u0301"),
        ("²", ASCII, None),
        ("ж", ASCII, None),
    ],
)
def test_find_fallback_returns_the_nearest_known_text(character, alphabet, expected):
    assert find_fallback(character, alphabet) == expected


@pytest.mark.parametrize("word", ["ſeſſion", "می\u200cروم", "क़लम"])
def test_characters_of_the_corpus_are_kept(build_pipeline, get_inputs, word):
    pipeline = build_pipeline([(word, "x"), *[(f"sea{letter}", "y") for letter in "abcde"]])
    assert get_inputs(pipeline, word) == [word]


def test_one_stray_variant_in_the_corpus_is_normalized_too(build_pipeline, sentence_pairs, get_inputs):
    stray = ("A child’s\u00a0cat runs.", "Die Katze rennt.")
    pipeline = build_pipeline([*sentence_pairs, stray])
    assert get_inputs(pipeline, stray[0]) == ["A child's cat runs."]
    assert pipeline.prepare_pair(*stray)[0] == "A child's cat runs."
