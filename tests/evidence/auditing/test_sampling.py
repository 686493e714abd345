import pytest

import treeheap
from treeheap.evidence.auditing import sampling
from treeheap.evidence.auditing.adapters import RunAdapter
from treeheap.evidence.auditing.sampling import sample_pairs


@pytest.fixture
def adapter(translator):
    return RunAdapter(translator)


def test_sample_pairs_keeps_all_references_in_any_corpus_order(adapter, pairs):
    corpus = [*pairs, *((source, "A") for source, _ in pairs)]
    sample = sample_pairs(adapter, corpus, 50, 1)
    assert (len(sample.pairs), sample.source_count, sample.corpus_pair_count) == (100, 50, 3000)
    assert set(sample.pairs) == set(sample_pairs(adapter, corpus[::-1], 50, 1).pairs)
    assert set(sample.pairs) != set(sample_pairs(adapter, corpus, 50, 2).pairs)


def test_sample_pairs_counts_pairs_that_are_too_long(adapter, pairs):
    corpus = [*pairs[:3], ("a" * (adapter.max_tokens + 1), "A"), ("b" * 20_000, "B")]
    assert sample_pairs(adapter, corpus, None, 1).too_long_count == 2


def test_sample_pairs_stops_at_the_default_token_limit(adapter, pairs, monkeypatch):
    monkeypatch.setattr(sampling, "DEFAULT_MAX_TOKENS", 200)
    assert 10 <= len(sample_pairs(adapter, pairs, None, 1).pairs) <= 25


def test_sample_pairs_rejects_a_single_distinct_source(adapter):
    with pytest.raises(treeheap.TreeheapError, match="2 different sources"):
        sample_pairs(adapter, [("abc", "A"), ("abc ", "B")], None, 1)
