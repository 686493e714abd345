import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from treeheap.data.batching import TokenizedDataset
from treeheap.data.tokenizer import learn_tokenizer

TOKENIZER = learn_tokenizer(["a"], ["b"], "chars")


@given(
    st.lists(st.tuples(st.integers(1, 40), st.integers(1, 40) | st.just(900)), min_size=1),
    st.integers(1, 600),
)
def test_build_batches_covers_each_pair_once_within_max_tokens(lengths, max_tokens):
    dataset = TokenizedDataset.from_pairs(
        TOKENIZER, [("a" * source, "b" * target) for source, target in lengths]
    )
    batches = dataset.build_batches(max_tokens, np.random.default_rng(0))
    assert sorted(np.concatenate(batches)) == list(range(len(lengths)))
    assert len(batches) == len(dataset.build_batches(max_tokens, np.random.default_rng(1)))
    for rows in batches:
        source, target = dataset.get_batch(rows)
        assert len(rows) == 1 or max(source.size, target.size) <= max_tokens
        assert [TOKENIZER.decode(row) for row in source] == ["a" * lengths[row][0] for row in rows]
        assert [TOKENIZER.decode(row) for row in target] == ["b" * lengths[row][1] for row in rows]
