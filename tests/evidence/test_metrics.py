import math
from itertools import combinations, product

import numpy as np
import pytest
import torch
from scipy import spatial, special, stats

from treeheap.evidence import degeneracy, metrics, vectors

for_numpy_and_torch = pytest.mark.parametrize("array", [np.asarray, torch.as_tensor], ids=["numpy", "torch"])


def sample_normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


@for_numpy_and_torch
@pytest.mark.parametrize(("probabilities", "expected"), [([0.5, 0.25, 0.1], 1.462), ([0.8, 0.6, 0.4], 0.551)])
def test_nll_matches_the_articles_examples(array, probabilities, expected):
    log_probs = np.log([[1 - p, p] for p in probabilities])
    # The article rounds its first example up; the exact value is ln(80) / 3 = 1.4607.
    assert float(metrics.nll(array(log_probs), array([1, 1, 1]))) == pytest.approx(expected, abs=0.0015)
    assert float(metrics.nll(array(log_probs), array([1, 1, 1]))) == pytest.approx(
        -math.log(math.prod(probabilities)) / 3
    )


def test_perplexity_matches_the_articles_table():
    assert [round(metrics.perplexity(nll), 2) for nll in (0, 1, 2, 5, 6)] == [1, 2.72, 7.39, 148.41, 403.43]
    assert metrics.perplexity(1000.0) == math.inf


def test_recovery_fraction_matches_the_articles_example():
    assert round(metrics.recovery_fraction(clean=5.69, damaged=15.59, repaired=6.22), 3) == 0.946


def test_recovery_fraction_is_none_below_min_damage():
    assert metrics.recovery_fraction(2.0, 2.0, 1.9) is None
    assert metrics.recovery_fraction(2.0, 2.001, 2.0, min_damage=0.01) is None


def test_bits_per_byte_is_8_for_uniform_bytes():
    assert metrics.bits_per_byte(8 * math.log(256), ["米饭", "ok"]) == pytest.approx(8)


@for_numpy_and_torch
@pytest.mark.parametrize("k", [1, 5, 9, 12])
def test_top_k_accuracy_matches_sorting(array, k):
    scores, targets = sample_normal(4, 30, 9), np.random.default_rng(1).integers(9, size=(4, 30))
    expected = (np.argsort(-scores)[..., :k] == targets[..., None]).any(-1).mean()
    assert metrics.top_k_accuracy(array(scores), array(targets), k) == expected


@pytest.mark.parametrize("value", [0, np.nan])
def test_accuracy_and_retrieval_are_0_for_constant_scores(value):
    assert metrics.top_k_accuracy(np.full((9, 9), value), np.arange(9), k=5) == 0
    assert vectors.retrieval_at_1(np.full((9, 9), value)) == 0


@for_numpy_and_torch
@pytest.mark.parametrize("impossible", [0, 2])
def test_entropy_and_kl_divergence_match_scipy(array, impossible):
    logits = sample_normal(2, 3, 4, 7)
    logits[..., :impossible] = -np.inf
    log_p, log_q = special.log_softmax(logits, -1)
    p, q = np.exp(log_p), np.exp(log_q)
    np.testing.assert_allclose(metrics.entropy(array(log_p)), stats.entropy(p, axis=-1))
    for precomputed_p in (None, array(p)):
        divergence = metrics.kl_divergence(array(log_p), array(log_q), precomputed_p)
        np.testing.assert_allclose(divergence, stats.entropy(p, q, axis=-1))
    assert not metrics.kl_divergence(array(log_p), array(log_p)).any()


def test_kl_divergence_propagates_infinity_and_nan():
    half = np.log([0.5, 0.5])
    assert metrics.kl_divergence(half, np.array([0, -np.inf])) == np.inf
    assert np.isnan(metrics.kl_divergence(half, np.array([0, np.nan])))


def test_spearman_depends_only_on_ranks():
    assert metrics.spearman(range(6), [900, 50, 4, 3, 2.5, 0]) == pytest.approx(-1)
    assert metrics.spearman([1, 2, 3], [5, 5, 5]) is None


def test_spearman_matches_scipy_for_ties_and_nan():
    x, y = np.random.default_rng(0).integers(5, size=(2, 20))
    assert metrics.spearman(x, y) == pytest.approx(stats.spearmanr(x, y).statistic)
    assert math.isnan(metrics.spearman([1, 2, 3], [1, math.nan, 2]))


@for_numpy_and_torch
def test_nmse_is_1_for_a_zero_prediction_of_small_states(array):
    true = array([[0.001, -0.003]])
    assert float(vectors.mse(0 * true, true)) == pytest.approx(5e-6)
    assert float(vectors.nmse(0 * true, true)) == pytest.approx(1)


@for_numpy_and_torch
def test_mean_cosine_matches_the_pairwise_mean(array):
    states = sample_normal(12, 5) + 0.5
    expected = np.mean([1 - spatial.distance.cosine(*pair) for pair in combinations(states, 2)])
    assert float(vectors.mean_cosine(array(states))) == pytest.approx(expected)
    assert float(vectors.mean_cosine(array(np.stack([states[0], 100 * states[0]])))) == pytest.approx(1)
    assert float(vectors.mean_cosine(array(np.zeros((3, 5))))) == 0


def test_info_nce_matches_cross_entropy_in_value_and_gradient():
    queries, keys = (
        torch.tensor(sample_normal(6, 4), requires_grad=True),
        torch.tensor(sample_normal(6, 4, seed=1)),
    )
    actual = vectors.info_nce(vectors.cosine_similarities(queries, keys), 0.2)
    cosines = torch.cosine_similarity(queries[:, None], keys[None], dim=-1)
    oracle = torch.nn.functional.cross_entropy(cosines / 0.2, torch.arange(6))
    torch.testing.assert_close(actual, oracle)
    torch.testing.assert_close(torch.autograd.grad(actual, queries), torch.autograd.grad(oracle, queries))
    assert vectors.info_nce(cosines.detach().numpy(), 0.2) == pytest.approx(oracle.item())


@for_numpy_and_torch
def test_margins_subtract_the_best_wrong_key(array):
    similarities = array([[0.9, 0.2, 0.5], [0.7, 0.6, 0.1], [-0.3, -0.4, -0.1]])
    assert vectors.margins(similarities).tolist() == pytest.approx([0.4, -0.1, 0.2])
    assert vectors.retrieval_at_1(similarities) == 2 / 3


def test_baseline_vectors_count_tokens_and_ignore_order():
    sentences, embedding = [[2, 0, 2], [], [0, 2, 2]], sample_normal(3, 4)
    assert vectors.bag_of_words(sentences, 3).tolist() == [[1, 0, 2], [0, 0, 0], [1, 0, 2]]
    expected = vectors.bag_of_words(sentences, 3) @ embedding / 3
    np.testing.assert_allclose(vectors.flat_embedding(sentences, embedding), expected)


def test_random_hash_retrieves_a_truncated_sentence():
    sentences = np.random.default_rng(0).integers(500, size=(50, 12))
    queries, keys = (vectors.random_hash(s.tolist(), 500, 64, seed=1) for s in (sentences[:, 3:], sentences))
    assert vectors.retrieval_at_1(vectors.cosine_similarities(queries, keys)) == 1


def test_degeneracy_fractions_match_counted_values():
    outputs = ["我我我我", "", "好的好的好的", "你好", "你好"]
    assert degeneracy.non_empty_fraction(outputs) == 4 / 5
    assert degeneracy.unique_fraction(outputs) == 4 / 5
    assert degeneracy.adjacent_repeat_fraction(outputs) == 3 / 10
    assert degeneracy.loop_fraction(outputs) == 2 / 5


def test_has_loop_matches_a_brute_force_search():
    for output in product(range(2), repeat=10):
        spans = combinations(range(11), 2)
        expected = any(output[i:j] * 3 == output[i : i + 3 * (j - i)] for i, j in spans)
        assert degeneracy.has_loop(output) == expected
