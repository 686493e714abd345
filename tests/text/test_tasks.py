import random

import pytest

from treeheap.text.tasks import detect_task

RNG = random.Random(0)
PHONES = ["t͡ɕʰ", "a̠", "k͈", "ŋ͡m", "e̞ː", "˧˦", "n", "i"]
HANGUL = [chr(0xAC00 + 7 * index) for index in range(1500)]
HAN = [chr(0x4E00 + index) for index in range(800)]
VIETNAMESE = [
    onset + vowel + coda
    for onset in "bcdhlmnt"
    for vowel in "aàáảãạăằắẳâầấẩêềếểệeèéẻẹoòóỏọôồốổộ"
    for coda in "cmnt"
]
LATIN = ["".join(RNG.choices("abcdefghilmnoprstu", k=RNG.randint(3, 8))) for _ in range(3000)]


def draw_texts(items, min_count, max_count, separator="", end=""):
    return [separator.join(RNG.choices(items, k=RNG.randint(min_count, max_count))) + end for _ in range(600)]


PHONE_STRINGS = draw_texts(PHONES, 3, 9, " ")
SENTENCES = draw_texts(LATIN, 4, 12, " ", ".")
KOREAN_WORDS = draw_texts(HANGUL, 1, 4)
CHINESE_SENTENCES = draw_texts(HAN, 5, 15, "", "。")
CASES = {
    "Korean lexicon": (KOREAN_WORDS, PHONE_STRINGS, ("word", "chars", "symbols", True, False)),
    "Vietnamese lexicon": (
        draw_texts(VIETNAMESE, 1, 4, " "),
        PHONE_STRINGS,
        ("word", "chars", "symbols", True, False),
    ),
    "Chinese lexicon": (draw_texts(HAN, 1, 4), PHONE_STRINGS, ("word", "chars", "symbols", False, False)),
    "phones to words": (PHONE_STRINGS, LATIN[:600], ("word", "symbols", "chars", False, False)),
    "periphrastic inflection": (
        LATIN[:600],
        [f"on {w}t" for w in LATIN[:600]],
        ("word", "chars", "chars", False, False),
    ),
    "Korean inflection": (
        KOREAN_WORDS,
        [w + "다" for w in KOREAN_WORDS],
        ("word", "chars", "chars", True, True),
    ),
    "spelling": (
        SENTENCES,
        [s.replace("u", "v") for s in SENTENCES],
        ("sentence", "chars", "chars", False, False),
    ),
    "translation": (SENTENCES, SENTENCES[::-1], ("sentence", "subword", "subword", False, False)),
    "from Chinese": (CHINESE_SENTENCES, SENTENCES, ("sentence", "subword", "subword", False, False)),
    "to Chinese": (SENTENCES, CHINESE_SENTENCES, ("sentence", "subword", "subword", False, False)),
    "symbols": (PHONE_STRINGS, PHONE_STRINGS[::-1], ("sequence", "symbols", "symbols", False, False)),
}


@pytest.mark.parametrize("name", CASES)
def test_detect_task_selects_level_kinds_and_decomposition(name):
    sources, targets, expected = CASES[name]
    task = detect_task(sources, targets)
    assert (
        task.level,
        task.source_kind,
        task.target_kind,
        task.decomposes_source,
        task.decomposes_target,
    ) == expected
