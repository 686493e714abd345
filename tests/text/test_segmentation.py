from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from treeheap.text.segmentation import find_clause_starts


@given(st.data())
def test_a_line_splits_into_its_sentences_and_keeps_its_spacing(
    pipeline, sentence_pairs, translate, get_inputs, data
):
    sources = [source for source, _ in data.draw(st.lists(st.sampled_from(sentence_pairs), min_size=1))]
    line = data.draw(st.sampled_from([" ", "  ", "\t", "\n"])).join(sources)
    assert get_inputs(pipeline, line) == sources
    assert translate(pipeline, line) == line


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ('"A dog runs. A cat sits."', ["A dog runs.", "A cat sits."]),
        ("(A dog runs. A cat sits.) A dog sits.", ["A dog runs.", "A cat sits.", "A dog sits."]),
        ('"A dog runs." "A cat sits."', ["A dog runs.", "A cat sits."]),
        ("A dog runs... at night", ["A dog runs", "at night"]),
        ("(A dog runs.)", ["A dog runs."]),
        ('"A dog runs." the woman is singing.', ['"A dog runs." the woman is singing.']),
        ("<p>A dog runs.</p><p>A cat sits.</p>", ["A dog runs.", "A cat sits."]),
        ("<b>A dog runs. A cat sits.</b> 🙂", ["A dog runs.", "A cat sits."]),
        ("- 12. A dog runs.", ["A dog runs."]),
        ("Okafor: A dog runs.", ["A dog runs."]),
        ("A dog runs, etc. The cat sits.", ["A dog runs, etc.", "The cat sits."]),
        (
            "A dog runs in a street The cat sits in a café.",
            ["A dog runs in a street", "The cat sits in a café."],
        ),
        ("A dog sits on the letter A at night.", ["A dog sits on the letter A at night."]),
    ],
)
def test_split_line_finds_the_sentences_and_copies_the_rest(pipeline, translate, get_inputs, line, expected):
    assert get_inputs(pipeline, line) == expected
    assert translate(pipeline, line) == line


@pytest.mark.parametrize(
    "middle", ["Dr. Okafor", "J. K. Rowling", "3.14", "www.example.org/a.b?c", "the U.S. horse"]
)
def test_a_period_inside_a_sentence_does_not_split_it(pipeline, get_inputs, middle):
    assert len(get_inputs(pipeline, f"A dog sits with {middle} in a café.")) == 1


@given(st.text("ab ,。我\u0301", max_size=300), st.integers(1, 80))
def test_find_clause_starts_bounds_every_part(text, max_length):
    offsets = [0, *find_clause_starts(text, max_length), len(text)]
    assert all(0 < end - start <= max_length for start, end in pairwise(offsets)) or not text


def test_a_quotation_across_sentences_keeps_both_marks(pipeline, translate):
    line = 'The woman is singing "A dog runs. A cat sits." at night.'
    assert translate(pipeline, line) == line
    assert translate(pipeline, line, lambda _: "Text.").count('"') == 2


def test_ellipses_around_a_sentence_are_copied(pipeline, translate):
    assert translate(pipeline, "...a dog runs at night ...", lambda _: "er rennt.") == "...er rennt ..."


def test_a_copy_task_may_rewrite_an_ellipsis(build_pipeline, sentence_pairs, translate):
    pipeline = build_pipeline([(source, source) for source, _ in sentence_pairs])
    assert translate(pipeline, "A dog runs...", lambda text: text.replace("...", "…")) == "A dog runs…"


def test_chinese_sources_lose_their_spaces_and_latin_words(build_pipeline, get_inputs, translate):
    chinese = build_pipeline(
        [("他说：“我们的狗在跑。”", "He says: our dog is running."), ("猫在这里吗？", "Is the cat here?")]
    )
    assert get_inputs(chinese, "我们 的 狗 在跑 。") == ["我们的狗在跑。"]
    assert get_inputs(chinese, "猫在 python 这里。") == get_inputs(chinese, "猫在Python这里。")
    assert translate(chinese, "猫在python这里。", lambda text: f"It is{text[2]}.") == "It is python."
    assert (
        translate(chinese, "他说：“狗在跑。", lambda text: f"He says:{text[3]} It runs.")
        == "He says: “It runs."
    )


def test_a_long_sentence_splits_at_clauses_without_gaining_periods(pipeline, translate, get_inputs):
    line = ", ".join(["a dog runs with the horse in a street"] * 9) + "."
    inputs = get_inputs(pipeline, line)
    assert len(inputs) > 2
    assert all(text.startswith("a dog") and len(text) <= 120 for text in inputs)
    assert translate(pipeline, line, lambda text: text.rstrip(".") + ".") == line


def test_a_run_trained_on_paragraphs_keeps_sentences_together(build_pipeline, sentence_pairs, get_inputs):
    pipeline = build_pipeline(
        [(f"{source} {source}", f"{target} {target}") for source, target in sentence_pairs]
    )
    assert get_inputs(pipeline, "A dog runs. A dog sits.") == ["A dog runs. A dog sits."]
    assert all(text.endswith("runs.") for text in get_inputs(pipeline, "A dog runs. " * 50))


def test_separators_follow_the_script_of_the_output(pipeline, build_pipeline, translate):
    assert translate(pipeline, "A dog runs. A cat sits.", lambda _: "狗在跑。") == "狗在跑。狗在跑。"
    chinese = build_pipeline(
        [("我们的狗在跑。", "Our dog is running."), ("猫在这里吗？", "Is the cat here?")]
    )
    assert translate(chinese, "狗在跑。猫在吗？", lambda _: "It runs.") == "It runs. It runs."


@pytest.mark.parametrize(
    "part", ["A dog runs. ", "dog ", "x", "<b>", "1 ", "Zq ", "a.", "a@", "{", "\u0301", '("', "a-", "a_"]
)
def test_a_very_long_line_loses_nothing(pipeline, translate, part):
    line = "A dog " + part * 3000
    kept = translate(pipeline, line)
    assert abs(len(kept.replace(" ", "")) - len(line.replace(" ", ""))) <= (3000 if part == "\u0301" else 0)
