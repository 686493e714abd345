import numpy as np
import pytest

from treeheap.claims.checks import Check, combine_verdicts
from treeheap.errors import TreeheapError
from treeheap.evidence.statistics import ratio, seed_bootstrap


def build_table(values):
    values = np.array(values, float)
    return np.stack([values, np.ones_like(values)], -1)


def evaluate_check(text, **values):
    return Check(text).evaluate(
        {name: build_table(v) for name, v in values.items()}, dict.fromkeys(values, ratio)
    )


def test_difference_matches_seed_bootstrap_and_its_interval_sets_the_verdict():
    rng = np.random.default_rng(1)
    a = rng.normal(5, 1, (3, 200))
    b = a + rng.normal(0.5, 0.3, a.shape) + [[0], [0.05], [-0.05]]
    paired = seed_bootstrap(build_table(a), build_table(b), rng=np.random.default_rng(0))
    result = evaluate_check("b - a > 0", a=a, b=b)
    assert [result[key] for key in ("mean", "low", "high")] == pytest.approx(
        [paired.delta, paired.low, paired.high]
    )
    assert result["by_seed"] == pytest.approx((b - a).mean(1))
    assert result["spread"] == pytest.approx(np.std((b - a).mean(1), ddof=1))
    thresholds = paired.low - 1e-6, paired.low + 1e-6, paired.high - 1e-6, paired.high + 1e-6
    above = [evaluate_check(f"b - a > {threshold}", a=a, b=b)["verdict"] for threshold in thresholds]
    below = [evaluate_check(f"b - a < {threshold}", a=a, b=b)["verdict"] for threshold in thresholds]
    assert above == below[::-1] == ["supported", "inconclusive", "inconclusive", "refuted"]


def test_check_is_inconclusive_from_seed_or_case_variance_alone():
    assert evaluate_check("x > 0", x=[[3] * 50, [0.1] * 50, [0.2] * 50])["verdict"] == "inconclusive"
    assert evaluate_check("x > 0", x=[[1, -0.9] * 25] * 3)["verdict"] == "inconclusive"


def test_equal_values_satisfy_only_a_non_strict_inequality():
    x = np.random.default_rng(0).random((3, 30))
    assert evaluate_check("a - b > 0", a=x, b=x)["verdict"] == "refuted"
    assert evaluate_check("a - b >= 0", a=x, b=x)["verdict"] == "supported"


def test_ratio_is_inconclusive_if_its_divisor_is_not_positive():
    text, clean = "(damaged - repaired) / (damaged - clean) > 0.9", [[5.69]] * 2
    result = evaluate_check(text, clean=clean, damaged=[[15.59]] * 2, repaired=[[6.22]] * 2)
    assert (result["verdict"], round(result["mean"], 3)) == ("supported", 0.946)
    result = evaluate_check(text, clean=clean, damaged=[[5.68]] * 2, repaired=clean)
    assert (result["verdict"], result["mean"]) == ("inconclusive", None)


def test_check_follows_operator_precedence_and_broadcasts_a_single_case():
    result = evaluate_check("1 - 2e-1 * a.in.0 + -b / 4 > -1e3", **{"a.in.0": [[1, 3]] * 2, "b": [[8]] * 2})
    assert result["mean"] == pytest.approx(-1.4)
    with pytest.raises(TreeheapError, match="a has 2, b has 3"):
        evaluate_check("a - b > 0", a=[[1, 2]] * 2, b=[[1, 2, 3]] * 2)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "a",
        "1 > 0",
        "a > b",
        "0 < a < 1",
        "a > nan",
        "a = 1",
        "abs(a) > 0",
        "a ** 2 > 0",
        "a − b > 0",
        "a > 0,5",
    ],
)
def test_check_rejects_anything_but_arithmetic_and_one_threshold(text):
    with pytest.raises(TreeheapError, match="cannot parse the check"):
        Check(text)


def test_combine_verdicts_returns_the_worst():
    assert combine_verdicts(["supported", "refuted", "inconclusive"]) == "refuted"
    assert combine_verdicts(["supported", "inconclusive"]) == "inconclusive"
