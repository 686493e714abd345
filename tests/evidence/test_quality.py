import random
from itertools import zip_longest

import numpy as np
import pytest
from sacrebleu import BLEU, CHRF

from treeheap.errors import TreeheapError
from treeheap.evidence.quality import METRICS, quality
from treeheap.evidence.writing_systems import build_word_splitter

EDGE_CASE_STRINGS = [
    *"  .,?!é-5'(\t\n\u00a0\u3000😀",
    "3.5",
    "&amp;",
    "&lt;",
    "<skipped>",
    "„",
    "…",
    "a",
    "B",
]
ALPHABETS = {
    "13a": ["dog ", "Hund ", "a ", "läuft ", "the ", "кот "],
    "zh": ["我们", "喜欢", "米饭", "天气很好", "。", "𠀀"],
    "char": ["これは", "猫です", "カタカナ", "สวัสดี", "。"],
}


def generate_text(rng, alphabet, max_length=14):
    return "".join(
        rng.choice(rng.choice([alphabet, alphabet, EDGE_CASE_STRINGS]))
        for _ in range(rng.randint(0, max_length))
    )


def assert_equals_sacrebleu(outputs, references, tokenizer):
    result = quality([[output] for output in outputs], references)
    streams = list(zip_longest(*references))
    for name, metric in {"bleu": BLEU(tokenize=tokenizer), "chrf": CHRF()}.items():
        assert result[name] == pytest.approx(metric.corpus_score(outputs, streams).score, abs=1e-9)
        assert result[f"{name}_signature"] == str(metric.get_signature())


@pytest.mark.parametrize("tokenizer", ALPHABETS)
@pytest.mark.parametrize("max_references", [1, 4])
def test_quality_scores_and_signatures_match_sacrebleu(tokenizer, max_references):
    rng, alphabet = random.Random(0), ALPHABETS[tokenizer]
    references = [
        [generate_text(rng, alphabet) for _ in range(rng.randint(1, max_references))] for _ in range(300)
    ]
    assert_equals_sacrebleu([generate_text(rng, alphabet) for _ in references], references, tokenizer)


def test_quality_matches_sacrebleu_when_ngram_orders_are_missing():
    rng = random.Random(1)
    for _ in range(150):
        output, *expected_outputs = (
            " ".join(rng.choices("abc", k=rng.randint(0, 7))) for _ in range(rng.randint(2, 4))
        )
        assert_equals_sacrebleu([output], [expected_outputs], "13a")


def test_quality_matches_sacrebleu_when_packed_ngrams_would_overflow():
    rng = random.Random(2)
    lines = ["".join(chr(rng.randrange(0x4E00, 0x9F00)) for _ in range(60)) for _ in range(130)]
    assert_equals_sacrebleu([line[30:] + line[:25] for line in lines], [[line] for line in lines], "zh")


@pytest.mark.parametrize("tokenizer", ALPHABETS)
def test_word_splitter_matches_the_sacrebleu_tokenizer(tokenizer):
    rng, split, oracle = random.Random(3), build_word_splitter(tokenizer), BLEU(tokenize=tokenizer).tokenizer
    for _ in range(3000):
        line = "".join(rng.choices(EDGE_CASE_STRINGS + ALPHABETS[tokenizer][:2], k=rng.randint(0, 8)))
        assert list(split(line)) == oracle(line.rstrip()).split(), repr(line)


@pytest.mark.parametrize(
    ("reference", "tokenizer"),
    [
        ("Ein Hund läuft über die Wiese.", "13a"),
        ("The old name of the city was 北平 for many years.", "13a"),
        ("나는 오늘 아침에 밥을 먹었다.", "13a"),
        ("我喜欢吃米饭。", "zh"),
        ("请先安装 Python 和 PyTorch。", "zh"),
        ("東京大学で日本語を勉強する。", "char"),
        ("ฉันชอบกินข้าว", "char"),
        ("ខ្ញុំចូលចិត្តបាយ", "char"),
    ],
)
def test_quality_is_100_for_a_perfect_output_in_every_script(reference, tokenizer):
    result = quality([[reference]], [[reference]])
    assert f"tok:{tokenizer}|" in result["bleu_signature"]
    assert [result[name] for name in METRICS] == [100, 100, 1, 0]


def test_quality_accepts_any_reference_and_uses_the_n_best_list_only_for_top_k():
    outputs = [["T AH M AA T OW"], ["K AH T", "K AE T"], []]
    result = quality(outputs, [["T AH M EY T OW", "T AH M AA T OW"], ["K AE T"], ["D AO G"]])
    assert (result["exact"], result["top_k_exact"]) == (1 / 3, 2 / 3)
    assert result["symbol_error_rate"] == (0 + 1 + 3) / (6 + 3 + 3)


@pytest.mark.parametrize(
    ("outputs", "references", "rate"),
    [
        (["масква", "омск", "нью йорк"], ["москва", "омск", "нью йорк"], 1 / 18),
        (["我喜欢面条"], ["我喜欢米饭"], 2 / 5),
        (["キュ ッ ト"], ["キャ ッ ト"], 1 / 3),
        (["กขคงจ ฉชซฌก"], ["กขคงจ ฉชซฌญ"], 1 / 11),
    ],
)
def test_symbol_error_rate_counts_characters_only_for_unspaced_references(outputs, references, rate):
    assert quality([[o] for o in outputs], [[r] for r in references])["symbol_error_rate"] == rate


@pytest.mark.parametrize("name", METRICS)
def test_resampled_statistics_score_like_the_resampled_text(name):
    rng, (count, score) = random.Random(4), METRICS[name]
    references = [[generate_text(rng, ALPHABETS["13a"]) for _ in range(rng.randint(1, 3))] for _ in range(20)]
    systems = [
        [
            rng.choice([expected_outputs[0], generate_text(rng, ALPHABETS["13a"])])
            for expected_outputs in references
        ]
        for _ in "ab"
    ]
    resamples = np.random.default_rng(0).integers(20, size=(3, 20))
    expected = [
        [
            quality([[system[i]] for i in indices], [references[i] for i in indices])[name]
            for indices in resamples
        ]
        for system in systems
    ]
    assert score(count(systems, references)[:, resamples].sum(2)) == pytest.approx(np.array(expected))


@pytest.mark.parametrize(
    ("outputs", "references", "message"),
    [
        ([["a"], ["b"]], [["a", "b"]], "2 outputs but references for 1"),
        (["a"], [["a"]], "outputs must be lists"),
        ([["a"]], ["a"], "references must be lists"),
        ([["a"]], [[]], "at least one reference"),
        ([], [], "at least one source"),
    ],
)
def test_quality_rejects_inputs_of_the_wrong_shape(outputs, references, message):
    with pytest.raises(TreeheapError, match=message):
        quality(outputs, references)
