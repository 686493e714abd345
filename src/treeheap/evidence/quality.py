"""Similarity of outputs to their references: BLEU, chrF, exact match and symbol error rate.

Every score is a function of additive per-sentence statistics, so resampling does not reprocess the text:

    compute_bleu_score(compute_bleu_statistics([outputs], references)[0].sum(0))

`systems[s][i]` is the output of system s for source i, and `references[i]` lists that source's references.
Statistics have shape (systems, sentences, columns); score functions take sums of shape (..., columns).
The counting is vectorized here, and tested against sacreBLEU.
"""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import NamedTuple, TypedDict

import numpy as np

from treeheap.errors import TreeheapError
from treeheap.evidence.ngrams import Symbols, count_ngram_matches
from treeheap.evidence.statistics import Score, divide_or_zero, ratio
from treeheap.evidence.writing_systems import (
    build_word_splitter,
    remove_whitespace,
    select_bleu_tokenizer,
    select_symbol_splitter,
)

TextLists = Sequence[Sequence[str]]
BLEU_ORDER, CHRF_ORDER, CHRF_BETA = 4, 6, 2


class QualityScores(TypedDict):
    """BLEU and chrF range from 0 to 100; the other scores are fractions."""

    bleu: float
    chrf: float
    exact: float
    symbol_error_rate: float
    top_k_exact: float
    bleu_signature: str
    chrf_signature: str


class Metric(NamedTuple):
    compute_statistics: Callable[[TextLists, TextLists], np.ndarray]
    compute_score: Score


def quality(outputs: TextLists, references: TextLists) -> QualityScores:
    """Score n-best lists against references.

    Args:
        outputs: For each source, its outputs, best first. Only `top_k_exact` uses more than the first.
        references: For each source, at least one reference.

    Returns:
        The corpus-level scores, and the sacreBLEU signatures that reproduce them.

    Raises:
        TreeheapError: If an argument is not a list of lists, the lengths differ, or a reference is missing.
    """
    return summarize_quality(compute_statistics(outputs, references), outputs, references)


def compute_statistics(outputs: TextLists, references: TextLists) -> dict[str, np.ndarray]:
    """Return each metric's table (sentences, columns) for the best `outputs`; see `quality`."""
    _require_nested_lists(outputs, "outputs")
    best_outputs = [candidates[0] if candidates else "" for candidates in outputs]
    return {
        name: metric.compute_statistics([best_outputs], references)[0] for name, metric in METRICS.items()
    }


def summarize_quality(
    statistics: dict[str, np.ndarray], outputs: TextLists, references: TextLists
) -> QualityScores:
    """Return the result of `quality`, given the `statistics` that `compute_statistics` returned."""

    def compute_score(name: str) -> float:
        return float(METRICS[name].compute_score(statistics[name].sum(0)))

    signatures = get_signatures(references)
    return QualityScores(
        bleu=compute_score("bleu"),
        chrf=compute_score("chrf"),
        exact=compute_score("exact"),
        symbol_error_rate=compute_score("symbol_error_rate"),
        top_k_exact=sum(map(has_exact_match, outputs, references, strict=True)) / len(outputs),
        bleu_signature=signatures["bleu"],
        chrf_signature=signatures["chrf"],
    )


def get_signatures(references: TextLists) -> dict[str, str]:
    """Return the sacreBLEU signatures of the settings that reproduce `bleu` and `chrf` on `references`."""
    from sacrebleu import BLEU, CHRF

    metrics = {"bleu": BLEU(tokenize=select_bleu_tokenizer(_flatten(references))), "chrf": CHRF()}
    reference_counts = set(map(len, references))
    for metric in metrics.values():
        metric.num_refs = min(reference_counts) if len(reference_counts) == 1 else -1
    return {name: str(metric.get_signature()) for name, metric in metrics.items()}


def compute_bleu_statistics(systems: TextLists, references: TextLists) -> np.ndarray:
    """Return the columns: output length, closest reference length, matches by order, n-grams by order."""
    _validate_inputs(systems, references)
    split = build_word_splitter(select_bleu_tokenizer(_flatten(references)))
    matches, output_lengths, reference_lengths = count_ngram_matches(systems, references, split, BLEU_ORDER)
    source_indices = _get_source_indices(references)
    differences = reference_lengths - output_lengths[:, source_indices]
    costs = 2 * np.abs(differences) + (differences > 0)  # the shorter reference wins a tie
    closest_lengths = reference_lengths[_argmin_by_source(costs, source_indices)]
    return np.dstack([output_lengths, closest_lengths, matches, _count_ngrams(output_lengths, BLEU_ORDER)])


def compute_bleu_score(sums: np.ndarray) -> np.ndarray:
    """Return BLEU from summed statistics, with sacreBLEU's default smoothing."""
    output_length, reference_length = sums[..., 0], sums[..., 1]
    matches, totals = np.split(sums[..., 2:], 2, -1)
    smoothed_matches = np.where(matches > 0, matches, 0.5 ** np.cumsum(matches == 0, -1))
    brevity_penalty = np.exp(np.minimum(1 - divide_or_zero(reference_length, output_length), 0))
    mean_precision = divide_or_zero(smoothed_matches, totals).prod(-1) ** (1 / BLEU_ORDER)
    return 100 * brevity_penalty * mean_precision * matches.any(-1)


def compute_chrf_statistics(systems: TextLists, references: TextLists) -> np.ndarray:
    """Return the columns, each by order: the output's character n-grams, the best reference's, matches."""
    _validate_inputs(systems, references)
    source_indices = _get_source_indices(references)
    repeated_outputs = [[system[index] for index in source_indices.tolist()] for system in systems]
    single_references = [(reference,) for reference in _flatten(references)]
    matches, output_lengths, reference_lengths = count_ngram_matches(
        repeated_outputs, single_references, remove_whitespace, CHRF_ORDER
    )
    reference_totals = np.broadcast_to(_count_ngrams(reference_lengths, CHRF_ORDER), matches.shape)
    output_totals = _count_ngrams(output_lengths, CHRF_ORDER) * (reference_totals > 0)
    statistics = np.dstack([output_totals, reference_totals, matches])
    if len(source_indices) == len(references):
        return statistics
    best_indices = _argmin_by_source(-compute_chrf_score(statistics), source_indices)
    return np.take_along_axis(statistics, best_indices[..., None], 1)


def compute_chrf_score(sums: np.ndarray) -> np.ndarray:
    """Return chrF from summed statistics, averaged over the orders that occur on both sides."""
    output_totals, reference_totals, matches = np.split(sums, 3, -1)
    order_count = ((output_totals > 0) & (reference_totals > 0)).sum(-1)
    precision = divide_or_zero(divide_or_zero(matches, output_totals).sum(-1), order_count)
    recall = divide_or_zero(divide_or_zero(matches, reference_totals).sum(-1), order_count)
    return 100 * divide_or_zero((1 + CHRF_BETA**2) * precision * recall, CHRF_BETA**2 * precision + recall)


def has_exact_match(candidates: Sequence[str], references: Sequence[str]) -> bool:
    """Return whether any of `candidates` equals any of `references`, ignoring surrounding whitespace."""
    return not set(map(str.strip, candidates)).isdisjoint(map(str.strip, references))


def compute_exact_statistics(systems: TextLists, references: TextLists) -> np.ndarray:
    """Return the columns: whether the output equals a reference, and 1."""
    _validate_inputs(systems, references)

    def compute_row(output: str, expected: Sequence[str]) -> tuple[bool, int]:
        return has_exact_match([output], expected), 1

    return np.array([list(map(compute_row, system, references, strict=True)) for system in systems])


def find_closest_reference(output: Symbols, references: Sequence[Symbols]) -> tuple[int, Symbols]:
    """Return the minimum edit distance from `output` to `references`, and the longest reference with it."""
    from rapidfuzz.distance import Levenshtein

    candidates = [(Levenshtein.distance(output, reference), reference) for reference in references]
    return min(candidates, key=lambda candidate: (candidate[0], -len(candidate[1])))


def compute_symbol_error_statistics(systems: TextLists, references: TextLists) -> np.ndarray:
    """Return the columns: the edit distance to the closest reference, and that reference's length."""
    _validate_inputs(systems, references)
    split = select_symbol_splitter(_flatten(references))

    def compute_row(output: str, expected: Sequence[str]) -> tuple[int, int]:
        distance, closest = find_closest_reference(split(output), list(map(split, expected)))
        return distance, len(closest)

    return np.array([list(map(compute_row, system, references, strict=True)) for system in systems])


def compute_symbol_error_score(sums: np.ndarray) -> np.ndarray:
    """Return edits per reference symbol from summed statistics, or the edits if all references are blank."""
    return sums[..., 0] / np.maximum(sums[..., 1], 1)


METRICS = {
    "bleu": Metric(compute_bleu_statistics, compute_bleu_score),
    "chrf": Metric(compute_chrf_statistics, compute_chrf_score),
    "exact": Metric(compute_exact_statistics, ratio),
    "symbol_error_rate": Metric(compute_symbol_error_statistics, compute_symbol_error_score),
}


def _require_nested_lists(texts: TextLists, name: str) -> None:
    if any(isinstance(entry, str) for entry in texts):
        raise TreeheapError(f"{name} must be lists of strings, as in [['a dog'], ['a cat']]")


def _validate_inputs(systems: TextLists, references: TextLists) -> None:
    _require_nested_lists(systems, "systems")
    _require_nested_lists(references, "references")
    if not references or not all(references):
        raise TreeheapError("scoring needs at least one source, and at least one reference for each")
    for system in systems:
        if len(system) != len(references):
            raise TreeheapError(
                f"there are {len(system):,} outputs but references for {len(references):,} sources;"
                " pass one list of references for each output"
            )


def _flatten(references: TextLists) -> list[str]:
    return list(chain.from_iterable(references))


def _get_source_indices(references: TextLists) -> np.ndarray:
    """Return the index of the source of each flattened reference."""
    return np.arange(len(references)).repeat(list(map(len, references)))


def _argmin_by_source(costs: np.ndarray, source_indices: np.ndarray) -> np.ndarray:
    """Return, for each system and source, the index of the first reference with the minimum cost."""
    order = np.lexsort((costs, np.broadcast_to(source_indices, costs.shape)))
    return order[:, np.diff(source_indices, prepend=-1) > 0]


def _count_ngrams(lengths: np.ndarray, order: int) -> np.ndarray:
    return np.maximum(lengths[..., None] - np.arange(order), 0)
