"""Unicode normalization of names."""

import unicodedata
from pathlib import Path

import pytest

from treeheap.errors import InputError
from treeheap.forest import Table, fit, load

COMPOSED, DECOMPOSED = "caf\u00e9", "cafe\u0301"


def test_fit_merges_canonically_equivalent_names():
    forest = fit([(COMPOSED, COMPOSED, 1), (DECOMPOSED, DECOMPOSED, 2), (DECOMPOSED, "tea", 4)])
    assert forest.data == fit([(COMPOSED, COMPOSED, 3), (COMPOSED, "tea", 4)]).data


def test_fit_keeps_case_and_compatibility_variants_distinct():
    items = ["2", "²", "A", "a", "ａ"]
    assert fit(("query", item) for item in items).items == sorted(items)


@pytest.mark.parametrize("name", [COMPOSED, DECOMPOSED, f"{DECOMPOSED} "])
def test_lookup_ignores_unicode_form_and_surrounding_whitespace(name):
    forest = fit([(COMPOSED, COMPOSED, 3), (COMPOSED, "tea", 4)])
    assert forest.query(name, state=[name, COMPOSED]) == {COMPOSED: 2}
    assert forest.top(name, 1) == [("tea", 4)]
    assert forest.decode(forest.encode([name])) == [COMPOSED]
    assert forest.code_lengths([name, COMPOSED])["entropy"] == 0
    assert forest.draw(name) == forest.draw(COMPOSED)


def test_lookup_treats_a_no_break_space_as_a_space():
    forest = fit([("rice\xa0milk", "drink"), ("rice plant", "crop")])
    assert (forest.query("rice milk"), forest.query("rice\xa0plant")) == ({"drink": 1}, {"crop": 1})


@pytest.mark.parametrize(
    ("lines", "message"),
    [(["a", "b\0"], "line 2: .* NUL"), ([" "], "has no words"), ("the dog", "is one string")],
)
def test_from_lines_rejects_unusable_text(lines, message):
    with pytest.raises(InputError, match=message):
        Table.from_lines(lines)


def test_from_lines_normalizes_before_tokenizing_and_counting():
    line = "がっこう café"
    table = Table.from_lines([line, unicodedata.normalize("NFD", line)], min_count=2)
    assert set(table.items) == {"が", "っ", "こ", "う", COMPOSED, "</s>"}
    assert set(table.weights) == {2}


def test_load_keeps_the_unnormalized_names_of_a_version_1_file():
    forest = load(Path(__file__).parent / "fixtures" / "unnormalized.v1.forest")
    assert {query: forest.query(query) for query in forest.queries} == {
        COMPOSED: {COMPOSED: 1},
        DECOMPOSED: {DECOMPOSED: 2},
        "the\u0301": {"su\u0308ß": 3},
    }
    assert forest.decode(forest.encode(forest.items)) == forest.items
    assert forest.query("th\u00e9", state=["s\u00fcß"]) == {"su\u0308ß": 1}


@pytest.mark.parametrize(("name", "message"), [("a\0b", "row 1: .* NUL"), ("a\ud800", "surrogate")])
def test_fit_rejects_a_name_that_cannot_be_stored(name, message):
    with pytest.raises(InputError, match=message):
        fit([("query", name)])
