from contextlib import closing

from hypothesis import given
from hypothesis import strategies as st

from treeheap.data.cache import CorpusCache


@given(st.lists(st.tuples(st.text(), st.text())))
def test_read_pairs_returns_the_cached_pairs(pairs):
    with closing(CorpusCache(pairs)) as cache:
        assert list(cache.read_pairs()) == pairs
