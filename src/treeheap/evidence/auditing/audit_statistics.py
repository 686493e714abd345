"""Aggregating per-sentence tables into the sections of an audit's result."""

from collections.abc import Sequence
from itertools import count, takewhile

import numpy as np

from treeheap.evidence.auditing.measurement import Tables
from treeheap.evidence.auditing.results import (
    MIN_PAIRS_FOR_INTERVAL,
    BoundedWalkEffect,
    ConditionEffect,
    HeightEffect,
    Interval,
    InterventionEffect,
    RepairResult,
    RetrievalResult,
    RetrievalScores,
)
from treeheap.evidence.metrics import recovery_fraction, spearman
from treeheap.evidence.statistics import paired_bootstrap, ratio

MIN_NLL_DAMAGE = 0.01  # a recovery fraction of less damage would be noise
COLLAPSE_COSINE = 0.95  # the mean cosine of roots from which the audit warns of collapse


class AuditStatistics:
    """Means and intervals of `tables`. All intervals use the same resamples, which `seed` determines."""

    def __init__(self, tables: Tables, seed: int) -> None:
        self.tables, self.seed = tables, seed

    def compute_mean(self, name: str, row_mask: np.ndarray | None = None) -> float:
        table = self.tables[name] if row_mask is None else self.tables[name][row_mask]
        return float(ratio(table.sum(0)))

    def compute_difference(self, baseline: str | None, name: str) -> Interval:
        """Return the measure `name` minus the measure `baseline`, or minus 0 if that is None."""
        table = self.tables[name]
        baseline_table = self.tables[baseline] if baseline else table * (0, 1)
        difference = paired_bootstrap(baseline_table, table, rng=np.random.default_rng(self.seed))
        return Interval(delta=difference.delta, low=difference.low, high=difference.high)

    def get_changed_mask(self, condition: str) -> np.ndarray:
        """Return which pairs have a different NLL under `condition`."""
        return self.tables[f"nll.{condition}"][:, 0] != self.tables["nll"][:, 0]

    def summarize_condition(self, condition: str) -> ConditionEffect:
        return {
            **self.compute_difference("nll", f"nll.{condition}"),
            "kl": self.compute_difference(None, f"kl.{condition}"),
        }

    def summarize_intervention(self, name: str) -> InterventionEffect:
        return {
            **self.summarize_condition(name),
            "sentences": int(self.get_changed_mask(name).sum()),
            "random": self.summarize_condition(f"{name}.random"),
            "beyond_random": self.compute_difference(f"nll.{name}.random", f"nll.{name}"),
        }

    def summarize_heights(self, kind: str, max_height: int) -> list[HeightEffect]:
        """Return the effect of the intervention `kind` at each height, within the pairs that it changes."""
        effects = []
        for height in range(1, max_height + 1):
            mask = self.get_changed_mask(f"{kind}_{height}")
            delta = self.compute_mean(f"nll.{kind}_{height}", mask) - self.compute_mean("nll", mask)
            effects.append(HeightEffect(height=height, sentences=int(mask.sum()), delta=delta))
        return effects

    def summarize_repair(self) -> RepairResult:
        clean, damaged, repaired = map(self.compute_mean, ("nll", "nll.details_zero_1", "nll.repaired"))
        damage = self.compute_difference("nll", "nll.details_zero_1")
        nll_recovery = recovery_fraction(clean, damaged, repaired, MIN_NLL_DAMAGE)
        damaged_mse, repaired_mse = map(self.compute_mean, ("repair_mse.damaged", "repair_mse"))
        has_wrong_address = self.tables["repair_mse.wrong_address"][:, 1] > 0
        correct_address_mse = self.compute_mean("repair_mse", has_wrong_address)
        wrong_address_mse = self.compute_mean("repair_mse.wrong_address", has_wrong_address)
        return RepairResult(
            clean_nll=clean,
            damaged_nll=damaged,
            repaired_nll=repaired,
            damage=damage,
            repaired_minus_clean=self.compute_difference("nll", "nll.repaired"),
            nll_recovery=nll_recovery if damage["low"] > 0 else None,
            damaged_mse=damaged_mse,
            repaired_mse=repaired_mse,
            mse_recovery=recovery_fraction(0.0, damaged_mse, repaired_mse),
            wrong_address_ratio=wrong_address_mse / correct_address_mse if correct_address_mse else None,
        )

    def summarize_bounded_walks(self, widths: Sequence[int]) -> list[BoundedWalkEffect]:
        return [
            {
                "k": width,
                **self.summarize_condition(f"walk_{width}"),
                "visited": self.compute_mean(f"visited.walk_{width}"),
            }
            for width in widths
        ]

    def summarize_read_entropy(self) -> list[list[float]]:
        """Return the mean entropy of the stop distribution, by layer and head."""
        layers = takewhile(lambda layer: f"read_entropy.{layer}.0" in self.tables, count())
        heads = list(takewhile(lambda head: f"read_entropy.0.{head}" in self.tables, count()))
        return [[self.compute_mean(f"read_entropy.{layer}.{head}") for head in heads] for layer in layers]

    def summarize_retrieval(self) -> RetrievalResult:
        def summarize_method(method: str) -> RetrievalScores:
            return RetrievalScores(
                retrieval=self.compute_mean(f"retrieval.{method}"),
                margin=self.compute_mean(f"margin.{method}"),
                info_nce=self.compute_mean(f"info_nce.{method}"),
                mean_cosine=self.compute_mean(f"mean_cosine.{method}"),
            )

        return RetrievalResult(
            root=summarize_method("root"),
            bag_of_words=summarize_method("bag_of_words"),
            random_hash=summarize_method("random_hash"),
            flat_embedding=summarize_method("flat_embedding"),
            root_minus_bag_of_words=self.compute_difference("retrieval.bag_of_words", "retrieval.root"),
            collapsed=self.compute_mean("mean_cosine.root") >= COLLAPSE_COSINE,
        )


def correlate_height_with_damage(effects: Sequence[HeightEffect]) -> float | None:
    """Return Spearman's correlation over the heights that at least `MIN_PAIRS_FOR_INTERVAL` pairs have."""
    supported = [effect for effect in effects if effect["sentences"] >= MIN_PAIRS_FOR_INTERVAL]
    return spearman([effect["height"] for effect in supported], [effect["delta"] for effect in supported])
