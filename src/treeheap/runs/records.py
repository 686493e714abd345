"""The records in a run's manifest, and the summary that `treeheap.train` returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypedDict

HELD_OUT = "held out"  # `valid_hash` of a run that was given no validation corpus

# The keys of the validation metrics, in the learning curves and in the summary.
NLL_KEY = "valid_nll"
EXACT_KEY = "valid_exact"
CHRF_KEY = "valid_chrf"


@dataclass(frozen=True)
class CorpusStatistics:
    """Statistics of a run's data. Lengths are in tokens, including the end-of-sequence token."""

    train_hash: str
    valid_hash: str
    pairs: int
    valid_pairs: int
    longest_source: int
    longest_target: int
    length_ratio: float  # target tokens per source token
    source_case: str  # "lower" or "upper" if the sources have no letter of the other case, else "mixed"


@dataclass(frozen=True)
class Cooldown:
    """An early stop: the rest of the learning-rate schedule is compressed into these steps."""

    start_step: int
    end_step: int
    start_fraction: float  # the position on the decay that has the learning rate of `start_step`


@dataclass
class Progress:
    """The mutable state of training, other than tensors."""

    step: int = 0
    tokens: int = 0  # target tokens
    seconds: float = 0.0
    budget_seconds: float | None = None  # the part of `Config.minutes` that is available for training
    best_nll: float | None = None
    best_score: float = 0.0  # exact match or chrF
    best_is_flat: bool = False  # those two are from the flat phase, in which the tree is untrained
    kept_metrics: dict[str, float] = field(default_factory=dict)  # the validation of the stored weights
    validations_since_best: int = 0
    cooldown: Cooldown | None = None
    loss_sums: dict[str, float] = field(default_factory=dict)  # since the last validation
    curves: list[dict[str, float]] = field(default_factory=list)  # one point per validation
    ended: str = ""  # the reason why training ended; empty until then
    finished: bool = False  # training has ended and the run is exported


class TrainingSummary(TypedDict):
    """The result of `treeheap.train`, and the output of `treeheap train --json`."""

    run: str
    parameters: int
    seconds: float
    steps: int
    tokens_per_second: float
    valid_nll: float | None
    valid_exact: float | None  # word-level runs only
    valid_chrf: float | None  # all other runs
    ended: str


def format_validation_metrics(metrics: Mapping[str, object]) -> str:
    """Return the validation metrics in `metrics` as text, such as "NLL 0.120, exact match 91.5%"."""
    templates = {NLL_KEY: "NLL {:.3f}", EXACT_KEY: "exact match {:.1%}", CHRF_KEY: "chrF {:.1f}"}
    return ", ".join(
        text.format(metrics[key]) for key, text in templates.items() if metrics.get(key) is not None
    )
