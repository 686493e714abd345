import re

import pytest

from treeheap.data.augmentation import augment_pairs
from treeheap.data.tokenizer import learn_tokenizer
from treeheap.text.profile import TextProfile
from treeheap.text.symbols import SYMBOL_PATTERN, SYMBOLS, TAG_SYMBOL_PAIRS

PROFILE = TextProfile("sentence", "", case="lower", has_placeholders=True)


@pytest.fixture(scope="module")
def tokenizer(parallel_pairs):
    return learn_tokenizer(*zip(*parallel_pairs, strict=True), placeholders=True)


@pytest.fixture(scope="module")
def extra_pairs(parallel_pairs, tokenizer):
    return augment_pairs(parallel_pairs, len(parallel_pairs), tokenizer, PROFILE)


def get_words(text):
    return re.findall(r"\w+", text)


def test_every_placeholder_is_trained_and_occurs_on_both_sides(extra_pairs):
    for source, target in extra_pairs:
        assert sorted(SYMBOL_PATTERN.findall(source)) == sorted(SYMBOL_PATTERN.findall(target))
    assert set(SYMBOLS) <= set("".join(source for source, _ in extra_pairs))


def test_extra_pairs_remain_translations(extra_pairs, dictionary):
    are_correct = [
        sorted(dictionary[word] for word in get_words(source)) == sorted(get_words(target))
        for source, target in extra_pairs
    ]
    assert sum(are_correct) >= 0.98 * len(are_correct)


def test_tags_enclose_words_that_translate_each_other(extra_pairs, dictionary):
    are_correct = []
    for pair in extra_pairs:
        for opening, closing in TAG_SYMBOL_PAIRS:
            if opening in pair[0]:
                source, target = (get_words(re.search(f"{opening}(.*){closing}", text)[1]) for text in pair)
                are_correct.append(sorted(map(dictionary.get, source)) == sorted(target))
    assert len(are_correct) > 50
    assert sum(are_correct) >= 0.98 * len(are_correct)


def test_single_words_and_fragments_are_added(extra_pairs, dictionary):
    assert sum(dictionary.get(source) == target for source, target in extra_pairs) >= 50
    assert sum(" " in source and "." not in source for source, _ in extra_pairs) >= 50


def test_augment_pairs_is_deterministic(extra_pairs, parallel_pairs, tokenizer):
    assert augment_pairs(parallel_pairs, len(parallel_pairs), tokenizer, PROFILE) == extra_pairs


def test_copy_task_gets_joined_pairs_no_longer_than_the_longest_source():
    sources = [f"vne {'a' * (index % 7)}b." for index in range(100)] + ["vne " * 9 + "fin."]
    pairs = [(source, source.replace("v", "u")) for source in sources]
    tokenizer = learn_tokenizer(*zip(*pairs, strict=True), "chars")
    profile = TextProfile("sentence", "", case="lower", is_copy_task=True)
    joined = [pair for pair in augment_pairs(pairs, len(pairs), tokenizer, profile) if ". " in pair[0]]
    assert len(joined) == 10
    assert all(target == source.replace("v", "u") and len(source) <= 40 for source, target in joined)
