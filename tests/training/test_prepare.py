from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from treeheap import TreeheapError
from treeheap.config.schema import Config
from treeheap.data.cache import CorpusCache
from treeheap.data.corpus import read_corpus
from treeheap.runs.run import LEXICON, Run
from treeheap.text.lexicon import Lexicon
from treeheap.training.prepare import prepare_data

SENTENCES = [
    (f"The {adjective} {noun} has {count} balls.", f"Der {translation} {adjective[::-1]} hat {count} Kugeln.")
    for adjective in ("red", "small", "old", "quiet")
    for noun, translation in (("dog", "Hund"), ("man", "Mann"), ("bird", "Vogel"))
    for count in ("some", "many", "17", "few", "no")
]


def prepare(pairs, valid=None, base_run=None, **settings):
    with closing(CorpusCache(read_corpus(pairs))) as cache, closing(CorpusCache(valid or [])) as valid_cache:
        return prepare_data(cache, valid_cache if valid else None, Config(**settings), base_run)


def test_masked_numbers_also_occur_as_digits_in_training():
    data = prepare(SENTENCES)
    sources = [
        data.tokenizer.decode(row[row > 1].tolist())
        for row in data.train.get_batch(np.arange(len(data.train)))[0]
    ]
    assert 0 < sum("17" in source for source in sources) <= 0.05 * len(SENTENCES)


def save_run(directory, data):
    return Run(directory, Config(), {}, data.corpus, 0).save(data.files)


def test_repeats_change_neither_the_training_pairs_nor_the_held_out_ones(pairs):
    plain, repeated = prepare(pairs[:200]), prepare(pairs[:200] + pairs[:10] * 100)
    assert (len(repeated.train), repeated.size.pair_count, len(repeated.valid)) == (190, 190, 10)
    assert repeated.valid_pairs == plain.valid_pairs


def test_the_lexicon_has_held_out_pairs_and_ranks_targets_by_frequency(pairs):
    data = prepare([*pairs[:100], ("head", "X"), ("head", "Y"), ("head", "Y")])
    lexicon = Lexicon.from_bytes(data.files[LEXICON])
    assert all(lexicon.get_entries(source)[0].text == target for source, target in data.valid_pairs)
    assert lexicon.get_entries("head") == (("Y", 2), ("X", 1))
    assert "101 entries" in data.description


def test_the_lexicon_never_has_a_validation_corpus_or_sentences(pairs):
    assert len(Lexicon.from_bytes(prepare(pairs[:50], pairs[50:60]).files[LEXICON])) == 50
    assert LEXICON not in prepare(pairs[:50], lexicon=False).files
    assert LEXICON not in prepare(SENTENCES).files


def test_fine_tuning_keeps_the_entries_of_the_base_run(pairs, tmp_path):
    base_run = save_run(tmp_path, prepare(pairs[:50]))
    data = prepare([(pairs[0][0], "A"), *pairs[50:70]], base_run=base_run)
    lexicon = Lexicon.from_bytes(data.files[LEXICON])
    assert len(lexicon) == 70
    assert lexicon.get_entries(pairs[0][0]) == (("A", 1),)


def test_placeholders_false_adds_no_pairs_and_no_tokens():
    augmented, plain = prepare(SENTENCES), prepare(SENTENCES, placeholders=False)
    assert len(augmented.train) > augmented.corpus.pairs == plain.corpus.pairs == len(plain.train)
    assert augmented.tokenizer.placeholder_ids
    assert not plain.tokenizer.placeholder_ids


def test_a_resumed_run_gets_identical_data(tmp_path):
    first = prepare(SENTENCES)
    second = prepare(SENTENCES, base_run=save_run(tmp_path, first))
    assert np.array_equal(first.train.ids, second.train.ids)
    assert (first.files, first.corpus, first.size) == (second.files, second.corpus, second.size)


def test_copy_fraction_counts_target_tokens_that_the_source_has():
    data = prepare([("abc", "abcx"), ("bca", "bcay"), ("cab", "cabx")], [("cba", "cbax")])
    assert replace(data.size, copy_fraction=0.75) == data.size


def test_features_must_be_in_both_corpora():
    with pytest.raises(TreeheapError, match="`valid` has no feature tags"):
        prepare([("talo", "talot", "N;PL"), ("kissa", "kissat", "N;PL")], [("auto", "autot")])


def test_calibration_pairs_exclude_training_sources_unless_there_is_no_other(pairs):
    assert prepare(pairs[:100], pairs[50:130]).valid_pairs == pairs[100:130]
    assert prepare(pairs[:100], pairs[:30]).valid_pairs == pairs[:30]
