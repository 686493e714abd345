import pytest
from hypothesis import given
from hypothesis import strategies as st

from treeheap import TreeheapError
from treeheap.text.glossary import Glossary

GLOSSARY = Glossary(
    {
        "dog": "Köter",
        "brown dog": "Brauner",
        "IT": "EDV",
        "Route 66": "Straße 66",
        "child's": "Kindes",
        "苹果": "Apple",
    }
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A dog, a brown  dog.", ["Köter", "Brauner"]),
        ("Dog and DOG", ["Köter", "Köter"]),
        ("dogs and hotdog", []),
        ("IT says it", ["EDV"]),
        ("a child’s toy", ["Kindes"]),
        ("我买苹果手机", ["Apple"]),
    ],
)
def test_find_terms_matches_whole_words_longest_first(text, expected):
    assert [match.target for match in GLOSSARY.find_terms(text)] == expected


@given(st.text("ab ."))
def test_a_term_is_in_the_output_whatever_the_model_writes(pipeline, translate, output):
    assert translate(pipeline, "A dog runs.", lambda _: output, glossary=GLOSSARY).count("Köter") == 1


def test_terms_take_precedence_over_numbers_but_not_over_urls(pipeline, translate):
    result = translate(pipeline, "A dog runs on Route 66 at www.dog.org.", glossary=GLOSSARY)
    assert result == "A Köter runs on Straße 66 at www.dog.org."
    assert translate(pipeline, "dog", glossary=GLOSSARY) == "Köter"


@pytest.mark.parametrize("terms", [{"": "a"}, {"a": " "}, {"a": 1}, [("a", "b"), ("a", "c")]])
def test_invalid_entries_are_rejected(terms):
    with pytest.raises(TreeheapError, match="`glossary`"):
        Glossary(terms)
