from types import SimpleNamespace

import numpy as np
import pytest
import torch

import treeheap
from treeheap import Config
from treeheap.config.defaults import CorpusSize, resolve_defaults
from treeheap.data.batching import TokenizedDataset, encode_source_text
from treeheap.errors import ConfigError
from treeheap.models.loading import build_model
from treeheap.models.neighbors import MAX_CODE, compute_codes
from treeheap.runs.run import Run
from treeheap.training.neighbor_table import MAX_PAIR_TOKENS, fill_neighbor_table

QUICK = {"epochs": 1, "export": False}


def count_rows(model):
    """Count the stored rows of the forward direction."""
    first_codes = model.neighbors.affixes[: model.neighbors.row_count, 0]
    return int(((first_codes > 0) & (first_codes < MAX_CODE)).sum())


@pytest.fixture
def fill_table(run, tiny):
    def build_filled_model(pairs, entry_count):
        tokenizer = Run.open(run).tokenizer
        config = resolve_defaults(Config(**tiny, neighbor_entries=entry_count), CorpusSize(1000, 40))
        model = build_model(config, tokenizer)
        fill_neighbor_table(model, TokenizedDataset.from_pairs(tokenizer, pairs))
        return SimpleNamespace(model=model, tokenizer=tokenizer)

    return build_filled_model


def test_labels_are_the_aligned_target_tokens(fill_table, pairs, unseen_pairs):
    filled = fill_table(pairs, len(pairs))
    for word, target in unseen_pairs[:20]:
        source = torch.tensor([encode_source_text(filled.tokenizer, word)])
        labels = filled.model.neighbors.find_labels(source)[0].flatten(0, 2)[:, :-1].numpy()
        expected = compute_codes(np.array(filled.tokenizer.target.encode(target)))
        assert labels[:, [0, -1]].any(0).all()
        assert ((labels == expected) | (labels == 0)).all()


def test_table_holds_distinct_short_sources_up_to_its_size(fill_table, pairs):
    unusable = [("", "A"), ("a" * (MAX_PAIR_TOKENS + 1), "A"), ("b", "B " * (MAX_PAIR_TOKENS + 1))]
    assert count_rows(fill_table([*pairs[:50], *pairs[:50], *unusable], 200).model) == 50
    assert count_rows(fill_table(pairs, 200).model) == 200
    assert count_rows(fill_table(unusable, 200).model) == 0


@pytest.fixture(scope="module")
def parent(tmp_path_factory, pairs, tiny):
    directory = tmp_path_factory.mktemp("neighbors") / "run"
    treeheap.train(pairs[:100], directory, valid=pairs[100:120], neighbor_entries=500, **tiny | QUICK)
    return directory


def test_fine_tuning_keeps_the_table_and_a_student_replaces_it(parent, pairs, tmp_path):
    corpus, valid = pairs[200:240], pairs[240:260]
    treeheap.train(corpus, tmp_path / "tuned", valid=valid, start_from=parent, **QUICK)
    treeheap.distill(parent, corpus, tmp_path / "student", valid=valid, **QUICK)
    original, tuned, student = (
        treeheap.load(directory).model for directory in (parent, tmp_path / "tuned", tmp_path / "student")
    )
    assert count_rows(original) == 100
    assert torch.equal(tuned.neighbors.labels, original.neighbors.labels)
    assert 0 < count_rows(student) <= len(corpus)


def test_each_member_of_an_ensemble_has_the_table(pairs, tiny, tmp_path):
    treeheap.train(
        pairs[:100], tmp_path, valid=pairs[100:120], neighbor_entries=500, ensemble=2, **tiny | QUICK
    )
    assert list(map(count_rows, treeheap.load(tmp_path).model.models)) == [100, 100]


def test_run_without_entries_cannot_store_words_in_its_network(parent, pairs, tmp_path):
    with pytest.raises(ConfigError, match="`lexicon` is false, but `neighbor_entries` is 500"):
        treeheap.train(pairs[:100], tmp_path, start_from=parent, lexicon=False, **QUICK)
    sentences = [(f"{word} is a word that has {len(word)} letters.", target) for word, target in pairs[:100]]
    with pytest.raises(ConfigError, match="needs a corpus of words"):
        treeheap.train(sentences, tmp_path, neighbor_entries=500, **QUICK)
