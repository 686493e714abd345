import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from treeheap import TreeheapError
from treeheap.data.split import hash_source, select_validation_pairs


@given(st.lists(st.integers(0, 60), min_size=2).filter(lambda numbers: len(set(numbers)) > 1))
def test_validation_pairs_share_no_source_with_training_pairs(numbers):
    sources = [f"Word  {number}" if index % 2 else f"word {number}" for index, number in enumerate(numbers)]
    validation_mask = select_validation_pairs(np.array(list(map(hash_source, sources)), np.uint64))
    numbers = np.array(numbers)
    assert 0 < validation_mask.sum() < len(validation_mask)
    assert not set(numbers[validation_mask]) & set(numbers[~validation_mask])


def test_select_validation_pairs_rejects_a_single_source():
    with pytest.raises(TreeheapError, match="`valid`"):
        select_validation_pairs(np.zeros(5, np.uint64))
