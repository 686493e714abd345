import numpy as np
import pytest

from treeheap.evidence.auditing.audit_statistics import AuditStatistics, correlate_height_with_damage


def test_summarize_repair_matches_the_articles_example():
    means = {"nll": 5.69, "nll.details_zero_1": 15.59, "nll.repaired": 6.22, "repair_mse.damaged": 1.0}
    means |= {"repair_mse": 0.2762, "repair_mse.wrong_address": 0.2762 * 0.968}
    tables = {name: np.array([[mean, 1]] * 9) for name, mean in means.items()}
    repair = AuditStatistics(tables, 1).summarize_repair()
    actual = [repair[name] for name in ("nll_recovery", "mse_recovery", "wrong_address_ratio")]
    assert actual == pytest.approx([0.946, 0.7238, 0.968], abs=5e-4)
    assert repair["repaired_minus_clean"]["delta"] == pytest.approx(0.53)


def test_height_correlation_uses_only_the_changed_pairs_and_skips_rare_heights():
    tables = {"nll": np.ones((40, 2))}
    for height, (pair_count, rise) in enumerate([(40, 1), (16, 2), (6, 3), (1, -0.5)], 1):
        tables[f"nll.details_zero_{height}"] = np.ones((40, 2))
        tables[f"nll.details_zero_{height}"][:pair_count, 0] += rise
    effects = AuditStatistics(tables, 1).summarize_heights("details_zero", 4)
    assert [(each["sentences"], each["delta"]) for each in effects] == [(40, 1), (16, 2), (6, 3), (1, -0.5)]
    assert correlate_height_with_damage(effects) == pytest.approx(1)
