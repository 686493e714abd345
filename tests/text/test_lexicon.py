from collections import Counter
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from treeheap.errors import CorruptFileError
from treeheap.text.lexicon import Lexicon

COUNTS = st.dictionaries(st.text(), st.dictionaries(st.text(), st.integers(1, 3), min_size=1).map(Counter))


@given(COUNTS, st.text(), st.integers(1, 100))
def test_get_entries_agrees_with_a_dictionary(counts, other, block_bytes):
    lexicon = Lexicon.from_bytes(Lexicon.from_counts(counts).to_bytes())
    assert len(lexicon) == len(counts)
    assert list(lexicon.to_targets()) == sorted(counts)
    assert lexicon.to_targets() == {source: list(dict(counts[source].most_common())) for source in counts}
    assert lexicon.to_counts() == counts
    with patch("treeheap.text.lexicon.BLOCK_BYTES", block_bytes):
        for source in [*counts, other, *(text for targets in counts.values() for text in targets)]:
            assert list(lexicon.get_entries(source)) == counts.get(source, Counter()).most_common()


def test_from_bytes_rejects_other_data():
    with pytest.raises(CorruptFileError, match="lexicon"):
        Lexicon.from_bytes(b"words")
