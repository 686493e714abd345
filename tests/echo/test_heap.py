import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from treeheap import TreeheapError
from treeheap.echo.heap import VectorHeap, compute_common_prefix_lengths

vectors_with_ties = arrays(
    st.sampled_from(["f4", "f8"]),
    array_shapes(min_dims=2, max_dims=2, max_side=12),
    elements=st.integers(-2, 2),
    fill=st.nothing(),
)


def build_heap(vectors, depth=4):
    heap = VectorHeap(depth)
    heap.store(vectors)
    return heap


def compute_reference_paths(vectors, depth):
    """A recursive oracle: try every value as the threshold, and select the lowest of the most balanced."""
    paths = [""] * len(vectors)

    def split_rows(rows, level):
        if not rows or level == depth:
            return
        keys = {row: vectors[row][level % len(vectors[0])] for row in rows}
        threshold = min(
            sorted(keys.values()), key=lambda t: abs(2 * sum(k < t for k in keys.values()) - len(rows))
        )
        for bit in (0, 1):
            side = [row for row in rows if (keys[row] >= threshold) == bit]
            for row in side:
                paths[row] += str(bit)
            split_rows(side, level + 1)

    split_rows(list(range(len(vectors))), 0)
    return paths


@settings(max_examples=60)
@given(vectors_with_ties, st.integers(1, 14))
def test_median_routing_matches_the_oracle_with_ties_duplicates_and_excess_depth(vectors, depth):
    heap = build_heap(vectors, depth)
    assert [heap.format_path(path) for path in heap.paths] == compute_reference_paths(vectors.tolist(), depth)
    assert (heap.route(vectors) == heap.paths).all()
    assert (heap.recall(vectors) == vectors).all()
    assert set(heap.route(vectors * 3.3 - 1)) <= set(heap.paths), "an unseen vector reached an empty leaf"


@pytest.mark.parametrize("token_count", [1, 2, 3, 15, 16, 17, 100, 257])
def test_median_routing_balances_distinct_values(token_count):
    vectors = np.random.default_rng(token_count).normal(size=(token_count, 3))
    heap = build_heap(vectors)
    counts = heap.levels[-1].counts
    assert len(counts) == min(token_count, 16) and np.ptp(counts) <= 1
    assert [heap.format_path(path) for path in heap.paths] == compute_reference_paths(vectors.tolist(), 4)


@pytest.mark.parametrize(("token_count", "depth"), [(1, 3), (50, 4), (9, 62), (9000, 2)])
def test_node_hash_is_the_mean_of_its_subtree(token_count, depth):
    vectors = np.random.default_rng(0).normal(size=(token_count, 3)).round(1)
    heap = build_heap(vectors, depth)
    for level, nodes in enumerate(heap.levels):
        ancestors = heap.paths >> (depth - level)
        assert nodes.paths.tolist() == sorted(set(ancestors))
        for path, count, vector in zip(*nodes, strict=True):
            assert count == (ancestors == path).sum()
            assert vector == pytest.approx(vectors[ancestors == path].mean(0))


def test_float32_node_hash_has_little_rounding_error():
    assert build_heap(np.full((200_000, 1), 0.1, "f4"), 1).levels[0].hashes[0] == pytest.approx(0.1, rel=1e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_median_routing_separates_adjacent_floats(dtype):
    vectors = np.array([[1], [np.nextafter(dtype(1), dtype(2))]], dtype)
    assert build_heap(vectors, 1).route(vectors).tolist() == [0, 1]


def test_recall_returns_the_nearest_vector_in_the_leaf():
    vectors, unseen = np.random.default_rng(0).normal(size=(2, 40, 3))
    heap = build_heap(vectors, 2)
    for vector, leaf, output in zip(unseen, heap.route(unseen), heap.recall(unseen), strict=True):
        members = vectors[heap.paths == leaf]
        assert (output == members[np.linalg.norm(members - vector, axis=1).argmin()]).all()


def test_common_prefix_ends_at_the_first_different_bit():
    paths = np.array([0b0110, 0b0111, 0b0100, 0b0010, 0b1110])
    assert compute_common_prefix_lengths(np.array([0b0110]), paths, 4).tolist() == [4, 3, 2, 1, 0]


@pytest.mark.parametrize(("value", "message"), [(np.nan, "NaN"), (-np.inf, "-inf"), (1e200, "too large")])
def test_heap_rejects_a_non_finite_value_and_names_its_row(value, message):
    vectors = np.ones((9, 8))
    vectors[6, 7] = value  # in a column that no split uses
    for function in (build_heap, build_heap(np.eye(8)).route):
        with pytest.raises(TreeheapError, match=f"row 6 has .*{message}.* column 7"):
            function(vectors)


def test_heap_rejects_an_invalid_dimension_or_depth():
    with pytest.raises(TreeheapError, match=r"\(tokens, 3\)"):
        build_heap(np.eye(3)).route(np.eye(4))
    with pytest.raises(TreeheapError, match="`depth` is 63"):
        build_heap(np.eye(3), 63)
