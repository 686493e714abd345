from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from treeheap.data.repeats import select_representative_pairs


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 2)), min_size=1, max_size=80))
def test_each_source_keeps_its_most_frequent_targets_and_few_repeats(pairs):
    sources, targets = np.array(pairs).T
    mask = select_representative_pairs(sources, 10 * sources + targets)
    for source in set(sources):
        before, after = Counter(targets[sources == source]), Counter(targets[mask & (sources == source)])
        assert max(after.values()) <= min(2, len(after))
        winners = [
            {t for t, count in counts.items() if count == max(counts.values())} for counts in (before, after)
        ]
        assert winners[0] == winners[1]
