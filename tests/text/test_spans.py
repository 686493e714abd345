import pytest
from hypothesis import given
from hypothesis import strategies as st

from treeheap.text.symbols import SYMBOL_PATTERN

SPANS = [
    *("7", "4721", "3.14", "1,000,000", "10 000", "12:30", "2024-01-05", "-5", "$5.50", "50%", "٤٢"),
    *("A4", "10km", "B-52", "v1.2.3", "https://example.org/a_(b)?id=7&x=%20#top", "www.example.org"),
    *("first.last+tag@mail.example.org", "%s", "%1$d", "%(name)s", "%.2f", "{name}", "{0:>4}", "{{ user }}"),
    *("${HOME}", "$PATH", "&amp;", "<x1/>", "`ls -l`", "/usr/local/bin", "C:\\Users\\me", "report.pdf"),
    *("max_length", "@someone", "#topic", "😀", "👩🏽‍🚀", "🇩🇪", "❤️", "∑", "Иван Петров", "北京"),
    *("Siobhan Kowalczyk", "Mary O'Neil-Smith", "Zoë", "Ludwig van Beethoven", "NASA", "iPhone", "\ufdd0"),
    "J. A. Okafor",
]


@pytest.mark.parametrize("span", SPANS)
@pytest.mark.parametrize(
    "template", ["A dog sits with {} in a café.", "A dog sits with {}.", "A dog ({}) runs."]
)
def test_a_span_is_masked_whole_and_restored(pipeline, translate, span, template):
    line = template.format(span)
    [unit] = pipeline.split_line(line).units
    assert [placeholder.source for placeholder in unit.placeholders] == [span]
    assert SYMBOL_PATTERN.sub("", unit.text) == template.replace(" {}", "").replace("{}", "")
    assert translate(pipeline, line) == line


@pytest.mark.parametrize(
    "line",
    [
        "A dog runs, e.g. in a café.",
        "A child's cat sits in Italy.",
        "A dog sits with the Horse.",
        "A well-lit street - at night.",
    ],
)
def test_ordinary_text_has_no_spans(pipeline, line):
    assert not any(unit.placeholders for unit in pipeline.split_line(line).units)


@given(st.text("0123456789 -:,.>?!%😀∑", min_size=1).filter(str.strip))
def test_a_line_without_letters_is_copied(pipeline, translate, line):
    assert pipeline.split_line(line).units == ()
    assert translate(pipeline, line) == line


@pytest.mark.parametrize("name", ["Siobhan", "Horsefield", "Okafor Street"])
def test_a_name_that_starts_a_sentence_is_masked(pipeline, name):
    [unit] = pipeline.split_line(f"{name} sits in a café.").units
    assert [placeholder.source for placeholder in unit.placeholders] == [name]


@pytest.mark.parametrize("word", ["Horses", "Streethorse"])
def test_a_regular_form_that_starts_a_sentence_is_not_a_name(build_pipeline, sentence_pairs, word):
    pipeline = build_pipeline(sentence_pairs, words="horse street streets")
    assert not pipeline.split_line(f"{word} run.").units[0].placeholders


def test_a_rare_known_title_joins_the_name(build_pipeline, sentence_pairs, pipeline):
    words = " ".join([pipeline.profile.words, *(f"word{index}" for index in range(1000)), "Mrs"])
    [unit] = build_pipeline(sentence_pairs, words=words).split_line("A dog sits with Mrs. Okafor.").units
    assert [placeholder.source for placeholder in unit.placeholders] == ["Mrs. Okafor"]


def test_a_line_that_is_all_names_is_copied_with_a_warning(pipeline, translate):
    assert translate(pipeline, "Chapter 3") == "Chapter 3"
    assert [warning.kind for warning in pipeline.split_line("Chapter 3").warnings] == ["copied_line"]


def test_unknown_letters_are_copied_with_a_warning(pipeline, translate):
    assert translate(pipeline, "Привет, мир.", lambda _: "invented") == "Привет, мир."
    assert [warning.kind for warning in pipeline.split_line("Привет, мир.").warnings] == [
        "unknown_characters"
    ]


def test_numbers_reach_a_model_that_spells_them_out(build_pipeline, get_inputs):
    names = "zero one two three four five six seven eight nine".split()  # noqa: SIM905
    pairs = [
        (f"Ich sehe {n} große Hunde.", f"I see {names[n // 10]} {names[n % 10]} dogs.") for n in range(10, 60)
    ]
    pipeline = build_pipeline(pairs)
    assert get_inputs(pipeline, "Ich sehe 42 Hunde.") == ["Ich sehe 42 Hunde."]
    assert get_inputs(pipeline, "42") == ["42"]
    assert pipeline.split_line("Ich sehe www.example.org/1.").units[0].placeholders


def test_names_reach_a_model_that_transliterates_them(build_pipeline, get_inputs):
    names = [f"K{first}z{second}" for first in "aeiou" for second in "aeiou"]
    pipeline = build_pipeline([(f"We saw {name} today.", "Мы видели её сегодня.") for name in names])
    assert get_inputs(pipeline, "We saw Kazoa today.") == ["We saw Kazoa today."]


def test_spans_are_found_in_text_without_spaces(build_pipeline, translate):
    pipeline = build_pipeline([("请看我的书和号码，谢谢。", "Please see my book and number, thanks.")] * 2)
    line = "请看https://example.org/a和Siobhan的号码4721，谢谢。"
    [unit] = pipeline.split_line(line).units
    assert [placeholder.source for placeholder in unit.placeholders] == [
        "https://example.org/a",
        "Siobhan",
        "4721",
    ]
    assert translate(pipeline, line) == line
    first, second, third = (placeholder.symbol for placeholder in unit.placeholders)
    expected = "See https://example.org/a and Siobhan's number 4721."
    assert pipeline.restore_unit(unit, f"See{first} and{second}'s number{third}.") == expected


def test_prepare_pair_masks_only_what_the_target_copies(pipeline, get_inputs):
    source, target = pipeline.prepare_pair(
        "Okafor sits with 2 cats at 21.", "Um 21 sitzt Okafor mit zwei Katzen."
    )
    name, number = SYMBOL_PATTERN.findall(source)
    assert source == f"{name} sits with 2 cats at{number}."
    assert target == f"Um{number} sitzt{name} mit zwei Katzen."


@given(
    st.lists(
        st.sampled_from([span for span in SPANS if span != "\ufdd0"]), min_size=1, max_size=3, unique=True
    )
)
def test_training_and_translation_give_the_model_the_same_input(pipeline, get_inputs, spans):
    source = f"A <b>dog</b> sits with {' with '.join(spans)} at night."
    target = f"Ein <b>Hund</b> sitzt mit {' mit '.join(reversed(spans))} da."
    prepared_source, prepared_target = pipeline.prepare_pair(source, target)
    if len(units := pipeline.split_line(source).units) == 1 and "&amp;" not in spans:
        assert units[0].text == prepared_source
        assert sorted(SYMBOL_PATTERN.findall(prepared_source)) == sorted(
            SYMBOL_PATTERN.findall(prepared_target)
        )
