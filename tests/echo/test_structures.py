import numpy as np
import pytest

from treeheap import TreeheapError
from treeheap.echo import HashMap, echo_test
from treeheap.echo.attention import SelfAttention
from treeheap.echo.experiment import Experiment

VECTORS = np.random.default_rng(0).normal(size=(100, 8))


class StubStructure:
    """Stores nothing, and answers queries with the given function."""

    def __init__(self, recall):
        self.recall = recall

    def store(self, vectors):
        pass


def test_hash_map_retains_one_vector_per_bucket():
    assert echo_test(HashMap(7), VECTORS).exact.sum() == 7


@pytest.mark.parametrize("scale", [1e-15, 1, 1e15])
def test_echo_test_distinguishes_rounding_from_loss_at_any_scale(scale):
    def get_summary(recall):
        return echo_test(StubStructure(recall), VECTORS * scale).summary()

    rounded = get_summary(lambda vectors: vectors.astype("f4"))
    missing = get_summary(lambda vectors: vectors * np.nan)
    assert (rounded["exact"], rounded["identical"]) == (1, 0)
    assert (missing["exact"], missing["unseen_answered"], missing["nmse"]) == (0, 0, pytest.approx(1))
    assert get_summary(lambda vectors: vectors * 0.9)["exact"] == 0


def test_echo_test_rejects_an_output_nearer_to_another_vector():
    vectors = np.array([[0.0], [1e-6], [1.0]])
    assert echo_test(StubStructure(np.round), vectors).exact.tolist() == [True, False, True]


def test_echo_test_fails_a_structure_that_ignores_its_queries():
    constant = StubStructure(lambda _: VECTORS)
    assert echo_test(constant, VECTORS).exact.mean() < 0.1
    with pytest.raises(TreeheapError, match=r"StubStructure\.recall returned shape"):
        echo_test(constant, VECTORS[:5])


def test_experiment_reports_custom_structures():
    report = Experiment(structures={"signs": StubStructure(np.sign)}, steps=0).report()
    assert report["structures"]["signs"]["exact"] == 0


@pytest.mark.parametrize("vectors", [np.ones((1, 3)), [[0.0], [1.0]], VECTORS[:6] * 1e6 + 1e9])
def test_attention_reproduces_few_or_uncentered_vectors(vectors):
    assert echo_test(SelfAttention(steps=600), vectors).exact.all()


def test_experiment_rejects_a_custom_structure_with_a_builtin_name():
    with pytest.raises(TreeheapError, match="'heap' in `structures`"):
        Experiment(structures={"heap": StubStructure(np.sign)})


def test_experiment_accepts_a_path_object_for_vectors(tmp_path):
    np.save(tmp_path / "v.npy", VECTORS[:7])
    assert Experiment(vectors=tmp_path / "v.npy", steps=0).report()["tokens"] == 7


def test_hash_map_rejects_zero_buckets():
    with pytest.raises(TreeheapError, match="`bucket_count` must be at least 1, not 0"):
        HashMap(0)
