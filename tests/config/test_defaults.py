import pytest

from treeheap import Config
from treeheap.config.defaults import CorpusSize, Hardware, resolve_defaults


@pytest.mark.parametrize(
    ("settings", "vocab_size", "expected"),
    [
        ({"minutes": 60}, 4000, (2, 0.08, 0.1)),
        ({"minutes": 10}, 4000, (0, 0, 0.2)),
        ({"minutes": 60}, 300, (0, 0, 0.15)),
        ({"minutes": 60, "dropout": 0.25}, 4000, (0, 0, 0.25)),
        ({"minutes": 60, "consistency": 0}, 4000, (0, 0, 0.3)),
        ({"epochs": 2, "consistency": 1}, 4000, (1, 0.08, 0.1)),
    ],
)
def test_consistency_defaults_on_for_long_schedules_unless_overridden(settings, vocab_size, expected):
    config = resolve_defaults(Config(**settings), CorpusSize(500_000, vocab_size))
    assert (config.consistency, config.piece_dropout, config.dropout) == expected


@pytest.mark.parametrize(
    ("corpus", "expected"),
    [
        (CorpusSize(30_000, 300, 30_000, 3600, is_word_level=True), (64, 43, True, 0)),
        (CorpusSize(10_000, 300, 16_000, 1000, is_word_level=True, copy_fraction=0.8), (64, 100, True, 0.25)),
        (CorpusSize(100_000, 300, 130_000, 10_000, is_word_level=True, copy_fraction=0.8), (64, 36, True, 0)),
        (CorpusSize(250_000, 300, 250_000, 25_000, is_word_level=True), (64, 20, True, 0)),
        (CorpusSize(100, 300, 100, 10, is_word_level=True), (64, 200, True, 0)),
        (CorpusSize(1_000_000, 300, 1_000_000, 130_000, is_word_level=True), (128, 6, True, 0)),
        (CorpusSize(500_000, 4000, 500_000, 29_000, copy_fraction=0.8), (128, 40, False, 0)),
    ],
)
def test_width_epochs_recurrence_and_substitution_follow_the_corpus(corpus, expected):
    config = resolve_defaults(Config(), corpus)
    assert (config.dim, config.epochs, config.encoder_recurrence, config.substitution) == expected


def test_slower_hardware_gets_less_dropout_under_a_time_limit_only():
    corpus, slow = CorpusSize(500_000, 4000), Hardware(thread_count=1, uses_bfloat16=False)
    timed = Config(minutes=10)
    assert resolve_defaults(timed, corpus, slow).dropout < resolve_defaults(timed, corpus).dropout
    for config in (Config(), Config(epochs=7)):
        assert resolve_defaults(config, corpus, slow) == resolve_defaults(config, corpus)


@pytest.mark.parametrize(
    ("settings", "tokens", "is_word_level", "expected"),
    [
        ({}, 1_000_000, True, True),
        ({"epochs": 40}, 1_000_000, True, False),
        ({"model": "CustomModel"}, 1_000_000, True, False),
        ({"epochs": 2}, 30_000, True, False),
        ({"epochs": 2}, 1_000_000, False, False),
    ],
)
def test_ngram_embeddings_default_on_for_few_epochs_of_a_large_lexicon(
    settings, tokens, is_word_level, expected
):
    config = resolve_defaults(
        Config(**settings), CorpusSize(tokens, 300, tokens, is_word_level=is_word_level)
    )
    assert bool(config.ngram_buckets) == expected


@pytest.mark.parametrize(("epochs", "expected"), [(2, 0), (6, 0.5), (20, 0)])
def test_ngram_dropout_defaults_on_where_the_table_would_overfit(epochs, expected):
    corpus = CorpusSize(1_000_000, 300, 1_000_000, is_word_level=True)
    assert resolve_defaults(Config(epochs=epochs), corpus).ngram_dropout == expected


@pytest.mark.parametrize(
    ("settings", "corpus_changes", "expected"),
    [
        ({}, {}, 100_000),
        ({"lexicon": False}, {}, 0),
        ({"model": "Custom"}, {}, 0),
        ({}, {"source_tokens": 400_000}, 0),
        ({}, {"is_word_level": False}, 0),
        ({}, {"has_features": True}, 0),
    ],
)
def test_neighbors_default_on_for_a_large_lexicon_that_stores_its_entries(settings, corpus_changes, expected):
    corpus = {"source_tokens": 900_000, "pair_count": 100_000, "is_word_level": True} | corpus_changes
    assert (
        resolve_defaults(Config(**settings), CorpusSize(900_000, 300, **corpus)).neighbor_entries == expected
    )


@pytest.mark.parametrize(
    ("epochs", "copy_fraction", "expected"),
    [
        (4, 0, (0, 0.1)),
        (20, 0, (0.08, 0.1)),
        (42, 0, (0.2, 0.25)),
        (36, 0.8, (0.1, 0.1)),
        (100, 0.8, (0.15, 0.1)),
    ],
)
def test_lexicon_gets_strong_regularization_for_many_epochs_unless_it_copies(epochs, copy_fraction, expected):
    corpus = CorpusSize(30_000, 300, is_word_level=True, copy_fraction=copy_fraction)
    config = resolve_defaults(Config(epochs=epochs), corpus)
    assert (config.dropout, config.label_smoothing) == expected


@pytest.mark.parametrize(
    ("settings", "corpus", "expected"),
    [
        ({"minutes": 10}, CorpusSize(500_000, 4000), 0.85),
        ({}, CorpusSize(50_000_000, 16_000), 0.85),
        ({"epochs": 1}, CorpusSize(500_000, 4000), 0),  # too few steps for the tree
        ({}, CorpusSize(500_000, 4000), 0),  # 40 epochs
        ({"minutes": 10}, CorpusSize(500_000, 300), 0),
        ({"minutes": 10}, CorpusSize(500_000, 4000, is_word_level=True), 0),
        ({"minutes": 10, "flat_fraction": 0}, CorpusSize(500_000, 4000), 0),
        ({"minutes": 10, "match": 0.1}, CorpusSize(500_000, 4000), 0),
        ({"minutes": 10, "fold": "mean"}, CorpusSize(500_000, 4000), 0),
        ({"minutes": 10, "model": "gru"}, CorpusSize(500_000, 4000), 0),
        ({"minutes": 10, "patience": 3}, CorpusSize(500_000, 4000), 0),
    ],
)
def test_flat_phase_defaults_on_where_steps_limit_the_quality(settings, corpus, expected):
    assert resolve_defaults(Config(**settings), corpus).flat_fraction == expected


@pytest.mark.parametrize(
    ("pair_count", "has_features", "expected"),
    [(10_000, True, (128, 72, 0.2, 0.85)), (10_000, False, (64, 36, 0.1, 0)), (3000, True, (64, 36, 0.1, 0))],
)
def test_only_a_large_inflection_table_gets_the_long_schedule(pair_count, has_features, expected):
    tokens = 12 * pair_count
    corpus = CorpusSize(tokens, 300, tokens, pair_count, True, 0.8, has_features)
    config = resolve_defaults(Config(), corpus)
    assert (config.dim, config.epochs, config.dropout, config.flat_fraction) == expected
