import numpy as np
import pytest

from treeheap.training.monotonic_alignment import EMPTY, Sequences, align_monotonically, get_first_tokens


def concatenate(sequences):
    tokens = np.array([token for sequence in sequences for token in sequence], np.int64)
    return Sequences(tokens, np.cumsum([0, *map(len, sequences)]))


def test_alignment_recovers_the_chunk_that_each_token_emits():
    rng, chunks = np.random.default_rng(0), {1: [5], 2: [], 3: [6, 7], 4: [8], 5: [9, 1, 2], 6: [3], 7: [4]}
    words = [rng.choice(list(chunks), rng.integers(1, 10)).tolist() for _ in range(300)]
    sources = concatenate(words)
    targets = concatenate([[each for token in word for each in chunks[token]] for word in words])
    bounds = align_monotonically(sources, targets)
    expected = [chunks[token] for token in sources.tokens]
    assert [chunk.tolist() for chunk in np.split(targets.tokens, bounds[1:-1])] == expected
    assert get_first_tokens(targets.tokens, bounds).tolist() == [[*chunk, EMPTY][0] for chunk in expected]


@pytest.mark.parametrize("seed", range(5))
def test_chunks_divide_each_target_among_the_tokens_of_its_source(seed):
    rng = np.random.default_rng(seed)
    sources, targets = (
        concatenate([rng.integers(1, 5, rng.integers(min_length, 9)) for _ in range(20)])
        for min_length in (1, 0)
    )
    bounds = align_monotonically(sources, targets)
    assert (np.diff(bounds) >= 0).all()
    np.testing.assert_array_equal(bounds[sources.bounds], targets.bounds)
