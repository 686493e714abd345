import tracemalloc

import numpy as np
import pytest
from scipy import stats

from treeheap.errors import TreeheapError
from treeheap.evidence.statistics import paired_bootstrap, paired_bootstraps, ratio, seed_bootstrap

TRUE_DIFFERENCE = 0.1


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def simulate_tables(rng, sentences, seeds=1, seed_spread=0.0, sentence_spread=0.3, noise=0.3):
    """Return (summed NLL, token count) tables of two systems that differ by TRUE_DIFFERENCE per token."""
    counts = np.tile(rng.integers(5, 30, sentences), (seeds, 1))
    base = rng.gamma(4, 0.5, sentences)
    effect = rng.normal(TRUE_DIFFERENCE, sentence_spread, sentences) + rng.normal(0, seed_spread, (seeds, 1))
    effect += rng.normal(0, noise, counts.shape)
    return np.stack([base * counts, counts], -1), np.stack([(base + effect) * counts, counts], -1)


def compute_coverage(differences):
    return np.mean([difference.low <= TRUE_DIFFERENCE <= difference.high for difference in differences])


@pytest.mark.parametrize("sentences", [10, 100])
def test_paired_bootstrap_interval_has_95_percent_coverage(rng, sentences):
    data = (simulate_tables(rng, sentences) for _ in range(1000))
    assert (
        0.93
        <= compute_coverage(paired_bootstrap(a[0], b[0], rng=rng, resamples=399) for a, b in data)
        <= 0.97
    )


@pytest.mark.parametrize(
    ("seed_spread", "sentence_spread", "noise", "max_coverage"),
    [(0.3, 0.03, 0.03, 0.97), (0, 0.3, 0.03, 0.97), (0.05, 0.3, 0.3, 0.995)],
    ids=["seeds vary", "sentences vary", "both vary"],
)
def test_seed_bootstrap_interval_covers_the_true_difference_with_three_seeds(
    rng, seed_spread, sentence_spread, noise, max_coverage
):
    data = (simulate_tables(rng, 40, 3, seed_spread, sentence_spread, noise) for _ in range(800))
    assert (
        0.93
        <= compute_coverage(seed_bootstrap(a, b, rng=rng, resamples=399) for a, b in data)
        <= max_coverage
    )


def test_bootstraps_return_p_1_and_a_zero_interval_for_identical_systems(rng):
    a, _ = simulate_tables(rng, 77, seeds=3)
    for result in (paired_bootstrap(a[0], a[0].copy(), rng=rng), seed_bootstrap(a, a.copy(), rng=rng)):
        assert (result.delta, result.low, result.high, result.p) == (0, 0, 0, 1)


@pytest.mark.parametrize(("changed", "sentences"), [(1, 500), (2, 2), (4, 500)])
def test_paired_bootstrap_p_is_at_least_that_of_the_sign_test(rng, changed, sentences):
    a = np.tile([0, 1], (sentences, 1))
    b = a.copy()
    b[:changed, 0] = 1
    assert paired_bootstrap(a, b, rng=rng).p >= stats.binomtest(changed, changed).pvalue


def test_paired_bootstrap_matches_the_t_test_on_normal_data(rng):
    a, ones = rng.normal(size=60), np.ones(60)
    b = a + rng.normal(0.2, 1, 60)
    result = paired_bootstrap(np.c_[a, ones], np.c_[b, ones], rng=rng, resamples=20_000)
    oracle = stats.ttest_rel(b, a)
    assert (result.a, result.b, result.delta) == pytest.approx((a.mean(), b.mean(), (b - a).mean()))
    assert (result.low, result.high, result.p) == pytest.approx(
        (*oracle.confidence_interval(), oracle.pvalue), abs=0.02
    )


def test_seed_bootstrap_matches_the_t_interval_without_sentence_variance(rng):
    effects = np.array([0.1, 0.25, 0.3])
    a = np.ones((3, 20, 2))
    result = seed_bootstrap(a, a + effects[:, None, None] * [1, 0], rng=rng)
    oracle = stats.ttest_1samp(effects, 0)
    assert (result.low, result.high, result.p) == pytest.approx(
        (*oracle.confidence_interval(), oracle.pvalue), abs=0.01
    )


def test_paired_bootstraps_negate_the_difference_for_swapped_systems(rng):
    (a,), (b,) = simulate_tables(rng, 50)
    forward, backward = paired_bootstraps({"ab": (a, b, ratio), "ba": (b, a, ratio)}, rng=rng).values()
    assert (forward.delta, forward.low, forward.p) == pytest.approx(
        (-backward.delta, -backward.high, backward.p)
    )


def test_paired_bootstrap_memory_is_bounded(rng):
    (a,), (b,) = simulate_tables(rng, 10_000)
    tracemalloc.start()
    paired_bootstrap(a, b, rng=rng)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8e6  # all the draws at once would take 80 MB


@pytest.mark.parametrize(
    ("bootstrap", "a", "b", "message"),
    [
        (paired_bootstrap, np.ones((3, 2)), np.ones((4, 2)), "one shape"),
        (paired_bootstrap, np.ones((1, 2)), np.ones((1, 2)), "at least 2 sentences"),
        (paired_bootstrap, np.ones((3, 2)), np.full((3, 2), np.nan), "finite"),
        (seed_bootstrap, np.ones((1, 3, 2)), np.ones((1, 3, 2)), "at least 2 seeds"),
    ],
)
def test_bootstraps_reject_invalid_tables(rng, bootstrap, a, b, message):
    with pytest.raises(TreeheapError, match=message):
        bootstrap(a, b, rng=rng)
