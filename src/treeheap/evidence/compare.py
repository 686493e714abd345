"""A paired significance test of two systems' output files against one reference file."""

import logging
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import NotRequired, TypedDict, cast

import numpy as np

from treeheap.errors import ConfigError, TreeheapError, format_unknown_name
from treeheap.evidence.quality import METRICS, get_signatures
from treeheap.evidence.statistics import DEFAULT_RESAMPLES, paired_bootstraps
from treeheap.readers.text import read_lines
from treeheap.storage.files import StrPath

logger = logging.getLogger(__name__)

DEFAULT_METRICS = ("bleu", "chrf")


class MetricComparison(TypedDict):
    """The fields of `statistics.Difference`; BLEU and chrF also have a sacreBLEU `signature`."""

    a: float
    b: float
    delta: float
    low: float
    high: float
    p: float
    signature: NotRequired[str]


class Comparison(TypedDict):
    bleu: NotRequired[MetricComparison]
    chrf: NotRequired[MetricComparison]
    exact: NotRequired[MetricComparison]
    symbol_error_rate: NotRequired[MetricComparison]
    sentences: int
    resamples: int
    seed: int


def compare(
    reference: StrPath,
    a: StrPath,
    b: StrPath,
    *,
    metrics: Sequence[str] = DEFAULT_METRICS,
    resamples: int = DEFAULT_RESAMPLES,
    seed: int = 0,
    encoding: str | None = None,
) -> Comparison:
    """Score two line-aligned output files, and test whether they differ significantly.

    Args:
        reference: The file of references, one per line.
        a: The first system's outputs. A blank line is an empty output.
        b: The second system's outputs.
        metrics: Keys of `quality.METRICS`.
        resamples: The number of bootstrap resamples.
        seed: The seed of the resampling.
        encoding: The encoding of all three files; UTF-8 by default.

    Returns:
        For each metric: both scores, `delta` (B minus A), its 95% interval `low` to `high`, and `p`.

    Raises:
        TreeheapError: If an argument is invalid, the line counts differ, or there are under 2 references.
    """
    if isinstance(metrics, str) or not metrics:
        raise ConfigError(f"`metrics` is {metrics!r}; it must be a list of names from: {', '.join(METRICS)}")
    if seed < 0:
        raise ConfigError(f"`seed` is {seed}; it must be at least 0")
    for name in metrics:
        if name not in METRICS:
            raise TreeheapError(format_unknown_name("metric", name, METRICS))
    reference_lines = list(read_lines(reference, encoding))
    systems = [list(read_lines(path, encoding)) for path in (a, b)]
    for path, outputs in zip((a, b), systems, strict=True):
        if len(outputs) != len(reference_lines):
            raise TreeheapError(
                f"{reference} has {len(reference_lines):,} lines but {path} has {len(outputs):,}; the files"
                " must be aligned line by line, with a blank line where a system gave no output"
            )
    if len(reference_lines) < 2 or not any(map(str.strip, reference_lines)):
        raise TreeheapError(f"{reference} has too little text; a paired test needs at least 2 references")
    _warn_of_mixed_normalization({reference: reference_lines, a: systems[0], b: systems[1]})

    references = [(line,) for line in reference_lines]
    tests = {}
    for name in metrics:
        statistics_a, statistics_b = METRICS[name].compute_statistics(systems, references)
        tests[name] = statistics_a, statistics_b, METRICS[name].compute_score
    differences = paired_bootstraps(tests, rng=np.random.default_rng(seed), resamples=resamples)
    results = {name: asdict(difference) for name, difference in differences.items()}
    for name, signature in get_signatures(references).items():
        if name in results:
            results[name]["signature"] = signature
    return cast(Comparison, {**results, "sentences": len(references), "resamples": resamples, "seed": seed})


def _warn_of_mixed_normalization(lines_by_path: Mapping[StrPath, list[str]]) -> None:
    """Warn if only some files are in NFC. As in sacreBLEU, composed and decomposed text do not match."""
    is_nfc = {
        path: all(unicodedata.is_normalized("NFC", line) for line in lines)
        for path, lines in lines_by_path.items()
    }
    for path in lines_by_path:
        if not is_nfc[path] and any(is_nfc.values()):
            logger.warning(
                "%s has text that is not in Unicode form NFC, such as combining accents."
                " That text cannot match its NFC equivalent; save all three files in one form.",
                path,
            )
