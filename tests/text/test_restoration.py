import re
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from treeheap.text.pipeline import TextPipeline
from treeheap.text.profile import StandIn
from treeheap.text.symbols import SYMBOL_PATTERN, SYMBOLS

ARBITRARY_OUTPUTS = st.lists(
    st.sampled_from([*SYMBOLS, " Hund", " rennt", "。", "狗", ".", " 2", " Baby"])
).map("".join)
MARKUP = st.recursive(
    st.sampled_from(["dog", "the horse", "a street<br/>at night", "cat 😀", "the 7 cats"]),
    lambda inner: (
        st.builds("<{0}>{1}</{0}>".format, st.sampled_from("biu"), inner)
        | st.builds("{} {}".format, inner, inner)
    ),
    max_leaves=8,
)


@pytest.fixture(scope="module", params=["placeholders", "stand-ins", "neither"])
def any_pipeline(request, pipeline):
    if request.param == "placeholders":
        return pipeline
    profile = replace(pipeline.profile, has_placeholders=False)
    if request.param == "stand-ins":
        profile = replace(
            profile, number_stand_ins=(StandIn("2", "2"),), term_stand_ins=(StandIn("baby", "Baby"),)
        )
    return TextPipeline(profile)


@given(st.lists(st.integers(3000, 9999), min_size=1, max_size=12, unique=True), ARBITRARY_OUTPUTS)
def test_each_span_appears_once_whatever_the_model_writes(any_pipeline, translate, numbers, output):
    spans = [str(number) if number % 2 else f"www.example.org/{number}" for number in numbers]
    result = translate(any_pipeline, f"A dog sits with {' with '.join(spans)} at night.", lambda _: output)
    assert sorted(re.findall(r"(?:www\.example\.org/)?[0-9]{4,}", result)) == sorted(spans)
    assert not SYMBOL_PATTERN.search(result)


@given(MARKUP, ARBITRARY_OUTPUTS)
def test_tags_nest_whatever_the_model_writes(any_pipeline, translate, markup, output):
    line = f"A {markup} runs. <i>A cat sits. A dog</i> waits."
    result = translate(any_pipeline, line, lambda _: output)
    assert sorted(re.findall("<.*?>", result)) == sorted(re.findall("<.*?>", line))
    ElementTree.fromstring(f"<root>{result}</root>")


@given(MARKUP)
def test_a_copying_model_reproduces_the_spacing_around_tags(pipeline, translate, markup):
    assert translate(pipeline, f"A {markup} runs.") == f"A {markup} runs."


@given(st.text())
def test_any_line_keeps_its_digits_and_gains_no_placeholder(any_pipeline, translate, text):
    result = translate(any_pipeline, text, lambda source: source.replace("baby", "Baby"))
    assert sorted(filter(str.isdecimal, result)) == sorted(filter(str.isdecimal, text))
    assert len(SYMBOL_PATTERN.findall(result)) == len(SYMBOL_PATTERN.findall(text))


@pytest.mark.parametrize(
    ("line", "expected"),
    [("A %s sits with %d cats.", "Mit %s sitzt %d."), ("A {a} sits with {b} cats.", "Mit {b} sitzt {a}.")],
)
def test_only_sequential_format_placeholders_keep_their_order(pipeline, line, expected):
    [unit] = pipeline.split_line(line).units
    first, second = (placeholder.symbol for placeholder in unit.placeholders)
    assert pipeline.restore_unit(unit, f"Mit{second} sitzt{first}.") == expected


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("Nummer{}.", "Nummer 47."),
        ("Hund,{} Katzen", "Hund, 47 Katzen"),
        ("sagt „{}“.", "sagt „47“."),
        ("„Hund“{}.", "„Hund“ 47."),
        ('sagt "{}".', 'sagt "47".'),
        ("Covid-{}", "Covid-47"),
        ("Hund –{}", "Hund – 47"),
        ("die{}er Jahre", "die 47er Jahre"),
        ("有{}个。", "有47个。"),
    ],
)
def test_a_span_is_spaced_as_the_output_requires(pipeline, output, expected):
    [unit] = pipeline.split_line("A dog sits with 47 cats.").units
    assert pipeline.restore_unit(unit, output.format(unit.placeholders[0].symbol)) == expected


def test_a_single_word_gains_no_period(pipeline, translate):
    assert translate(pipeline, "dog", lambda _: "Hund.") == "Hund"
    assert translate(pipeline, "dog.", lambda _: "Hund.") == "Hund."
