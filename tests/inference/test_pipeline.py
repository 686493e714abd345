"""The translator on real text, around a scripted network."""

import itertools
import random
import re
import unicodedata

import pytest

from treeheap import TreeheapError
from treeheap.inference.combination import select_combinations
from treeheap.inference.options import DecodingOptions, load_glossary

SPANS = ["4711", "12:30", "https://example.org/a?b=1", "info@example.org", "%s", "{name}", "😀", "Zyx Qwerty"]


def insert_spans(sentence, rng):
    words, spans = sentence.split(), rng.sample(SPANS, rng.randint(1, 4))
    start = rng.randrange(len(words) - 1)
    words[start] = f"<b><i>{words[start]}</i></b>"
    for span in spans:
        words.insert(rng.randrange(1, len(words)), span)
    return " ".join(words), [*spans, "<b>", "<i>", "</i>", "</b>"]


@pytest.mark.parametrize("beam", [1, 3])
def test_copying_network_returns_each_line_unchanged(script_translator, sentences, beam):
    rng = random.Random(0)
    lines = [" ".join(rng.sample(sentences, rng.randint(1, 5))) for _ in range(10)]
    lines += [insert_spans(sentence, rng)[0] for sentence in sentences[:20]]
    lines += ["A DOG RUNS IN A PARK.", "42", "---", "00:01:02,500 --> 00:01:04,000", ""]
    assert script_translator().translate(lines, beam=beam) == lines


@pytest.mark.parametrize("beam", [1, 3])
@pytest.mark.parametrize(
    "rewrite",
    [lambda ids: ids[:1], lambda ids: ids[::-1], lambda ids: ids + ids],
    ids=["drops", "reverses", "repeats"],
)
def test_each_span_appears_once_and_tags_nest_whatever_the_network_prefers(
    script_translator, sentences, rewrite, beam
):
    rng = random.Random(1)
    lines, span_lists = zip(*(insert_spans(sentence, rng) for sentence in sentences[:15]), strict=True)
    for translations, spans in zip(
        script_translator(rewrite).n_best(lines, beam=beam), span_lists, strict=True
    ):
        for translation in translations:
            assert [translation.text.count(span) for span in spans] == [1] * len(spans)
            assert "".join(re.findall("</?[bi]>", translation.text)) in (
                "<b><i></i></b>",
                "<i><b></b></i>",
                "<b></b><i></i>",
                "<i></i><b></b>",
            )


@pytest.mark.parametrize("raw", [False, True])
def test_placeholder_tokens_are_not_emitted_without_a_span(script_translator, raw):
    placeholder_ids = script_translator().tokenizer.placeholder_ids
    translator = script_translator(lambda ids: [ids[0], placeholder_ids[0], *ids[1:]])
    for translation in translator.n_best(["A dog runs."], raw=raw)[0]:
        assert placeholder_ids and set(translation.ids).isdisjoint(placeholder_ids)


def test_equivalent_text_gives_equal_results(script_translator):
    line = "A dog runs in a café."
    variants = [
        unicodedata.normalize("NFD", line),
        line.replace(" ", "\u00a0"),
        line.replace("dog", " d\u00adog"),
    ]
    translator = script_translator()
    assert translator.n_best(variants) == translator.n_best([line]) * 3


def test_n_best_list_covers_the_whole_line_and_is_ranked(script_translator, sentences):
    translator = script_translator()
    [translations], parts = translator.n_best([" ".join(sentences[:3])]), translator.n_best(sentences[:3])
    combinations = {" ".join(part.text for part in choice): choice for choice in itertools.product(*parts)}
    assert len(translations) == 5 and translations[0].text == " ".join(sentences[:3])
    assert [other.score for other in translations] == sorted(
        (other.score for other in translations), reverse=True
    )
    for translation in translations:
        expected = sum(part.log_probability for part in combinations[translation.text])
        assert translation.log_probability == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(20))
def test_select_combinations_matches_exhaustive_enumeration(seed):
    rng = random.Random(seed)
    costs = [[0.0, *sorted(rng.random() for _ in range(rng.randrange(4)))] for _ in range(rng.randrange(7))]
    count = rng.randint(1, 8)
    expected = sorted(map(sum, itertools.product(*costs)))[:count]
    combinations = select_combinations(costs, count)
    assert [
        sum(costs[index][rank] for index, rank in ranks.items()) for ranks in combinations
    ] == pytest.approx(expected)


def test_long_line_is_decoded_in_short_units_and_equal_units_once(script_translator, sentences):
    translator, line = script_translator(), " ".join(sentences[:5] * 200)
    assert translator.translate([line], beam=1) == [line]
    assert translator.generator.get_engine(None, 4).source_count <= 5


def test_copied_line_has_full_confidence_unless_it_needed_translation(script_translator):
    number, unknown = script_translator().translate_lines(["42", "Собака бежит."])
    assert (number.text, number.confidence, number.warnings) == ("42", 1, ())
    assert (unknown.text, unknown.confidence) == ("Собака бежит.", 0) and unknown.warnings


@pytest.mark.parametrize(
    "content",
    ['{"dog": "Köter",\r\n"cat": "Mieze"}', '[{"source": "dog", "target": "Köter"}]'],
    ids=["object", "array"],
)
def test_load_glossary_reads_json(tmp_path, content):
    (tmp_path / "terms.json").write_text(content, encoding="utf-8-sig")
    assert load_glossary(tmp_path / "terms.json").get_target("dog") == "Köter"


def test_raw_passes_the_line_as_one_unit(script_translator):
    translator = script_translator(lambda ids: ids[:2])
    assert translator.translate(["A dog runs. Two men sit. 4711"], raw=True) == ["A dog"]


def test_glossary_forces_terms(script_translator, tmp_path):
    translator, path = script_translator(), tmp_path / "terms.tsv"
    path.write_text("dog\tKöter\nold teacher\tMagister\n", encoding="utf-8")
    lines, expected = ["A dog waits.", "The old teacher sings."], ["A Köter waits.", "The Magister sings."]
    assert translator.translate(lines, glossary=path) == expected
    assert translator.translate(lines, glossary={"dog": "Köter", "old teacher": "Magister"}) == expected
    with pytest.raises(TreeheapError, match="`raw`"):
        translator.translate(lines, glossary=path, raw=True)


@pytest.mark.parametrize("beam", [1, 3])
@pytest.mark.parametrize("copy_count", [2, 3, 500])
def test_fragment_does_not_loop(script_translator, beam, copy_count):
    translator = script_translator(lambda ids: ids * copy_count)
    [result] = translator.translate_lines(["dog"], DecodingOptions(beam=beam))
    assert result.text == "dog" and not result.warnings


@pytest.mark.parametrize("beam", [1, 3])
def test_loop_in_a_sentence_is_repaired(script_translator, beam):
    translator = script_translator(lambda ids: ids[:-1] + ids[-3:-1] * 500)
    [[translation, *_]] = translator.n_best(["The old teacher waits in a park."], beam=beam)
    assert translation.complete and translation.text.count("park") <= 2


def test_repetition_in_the_source_is_kept(script_translator):
    lines = ["A very very very very very tall girl sings.", "dog dog"]
    assert script_translator().translate(lines) == lines
