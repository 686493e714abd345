"""The quality of a run's translations of a test corpus."""

from collections.abc import Iterable, Sequence
from typing import TypedDict

import numpy as np

from treeheap.config.schema import DEFAULT_BATCH_SIZE
from treeheap.data.corpus import CorpusLike, Pair
from treeheap.evidence.error_analysis import (
    Confusion,
    EvaluatedSource,
    count_confusions,
    find_errors,
    is_error_table,
    write_error_table,
)
from treeheap.evidence.likelihood import compute_pair_nll
from treeheap.evidence.overlap import find_training_overlap
from treeheap.evidence.preprocessing import list_input_paths, normalize_targets, read_rows, tokenize_pair
from treeheap.evidence.quality import METRICS, QualityScores, compute_statistics, summarize_quality
from treeheap.inference.options import DecodingOptions, GlossaryLike, load_glossary
from treeheap.inference.results import log_warnings
from treeheap.inference.translator import Translator, load
from treeheap.storage.files import StrPath
from treeheap.storage.outputs import Output, check_outputs


class SubsetScores(TypedDict):
    """The scores of the seen sources, or of the unseen ones."""

    sources: int
    bleu: float
    chrf: float
    exact: float
    word_error_rate: float
    symbol_error_rate: float


class Evaluation(QualityScores):
    """The result of `evaluate`. docs/evaluating.md describes each key."""

    nll: float | None
    word_level: bool
    word_error_rate: float
    beam: int
    sentences: int
    sources: int
    seen_in_training: int | None
    seen: SubsetScores | None
    unseen: SubsetScores | None
    confusions: list[Confusion]
    parameters: int


def group_references(pairs: Iterable[Pair]) -> dict[str, list[str]]:
    """Return the targets of each distinct source, in the order of `pairs`."""
    references: dict[str, list[str]] = {}
    for source, target in pairs:
        references.setdefault(source, []).append(target)
    return references


def evaluate(
    run: Translator | StrPath,
    corpus: CorpusLike,
    *,
    beam: int | None = None,
    batch_size: int = DEFAULT_BATCH_SIZE,
    walk: int | None = None,
    raw: bool = False,
    lexicon: bool = True,
    glossary: GlossaryLike | None = None,
    nll: bool = True,
    errors: StrPath | None = None,
    columns: str | None = None,
    features: str | int | None = None,
    encoding: str | None = None,
    force: bool = False,
) -> Evaluation:
    """Translate the sources of a corpus as `Translator.translate` does, and score the outputs.

    Args:
        run: A run directory, or a loaded run.
        corpus: One table, two line-aligned files, or (source, target) pairs. Pairs with the same source
            give it several references.
        beam: The beam width; by default the run's. `top_k_exact` searches the whole beam.
        batch_size: The maximum number of sources in a batch.
        walk: The width of a bounded walk, if any.
        raw: Translate without segmentation, protection or case handling.
        lexicon: Answer known words from the entries that a word-level run stores.
        glossary: Source terms with their required translations, or the path of a table of them.
        nll: Compute the float32 NLL, which imports PyTorch. If False, the result's `nll` is None.
        errors: The TSV file to which to write each wrong output, if any.
        columns: The source and target columns of a table.
        features: The table's column of feature tags.
        encoding: The encoding of the corpus and the glossary; UTF-8 by default.
        force: Replace `errors` even if it is not an earlier error table.

    Returns:
        The scores. The NLL covers every pair; the other scores count each distinct source once.

    Raises:
        TreeheapError: If an argument, the run or the corpus is invalid, a source exceeds the model's length
            limit, or `errors` cannot be written.
    """
    options = DecodingOptions(beam, batch_size, walk, raw, lexicon, load_glossary(glossary, encoding))
    input_paths = [*list_input_paths(run, corpus), glossary]
    check_outputs(Output("errors", errors, is_error_table), inputs=input_paths, force=force)
    translator = run if isinstance(run, Translator) else load(run)
    profile = translator.pipeline.profile
    pairs, tokenized_pairs = [], []
    line_numbers: dict[str, int] = {}
    for source, target, line_number, location in read_rows(translator, corpus, columns, features, encoding):
        pairs.append((source, target))
        tokenized_pairs.append(tokenize_pair(translator, source, target, f"{location}: the source", raw))
        line_numbers.setdefault(source, line_number)
    references_by_source = group_references(pairs)
    sources = list(references_by_source)
    references = [normalize_targets(translator, targets) for targets in references_by_source.values()]
    is_seen = find_training_overlap(translator.run, sources)

    results = translator.translate_lines(sources, options)
    log_warnings(results, line_numbers.values())
    outputs = [
        normalize_targets(translator, (each.text for each in result.translations)) for result in results
    ]
    statistics = compute_statistics(outputs, references)
    scores = summarize_quality(statistics, outputs, references)

    seen_flags: Sequence[bool | None] = [None] * len(sources) if is_seen is None else is_seen.tolist()
    best_outputs = [candidates[0] for candidates in outputs]
    rows = zip(line_numbers.values(), sources, best_outputs, references, seen_flags, strict=True)
    wrong_outputs = find_errors([EvaluatedSource(*row) for row in rows])
    if errors is not None:
        write_error_table(errors, wrong_outputs, profile.has_features)

    mean_nll = None
    if nll:
        token_count = sum(len(target_ids) for _, target_ids in tokenized_pairs)
        mean_nll = float(compute_pair_nll(translator, tokenized_pairs, walk).sum() / token_count)
    return {
        "nll": mean_nll,
        **scores,
        "word_level": profile.is_word_level,
        "word_error_rate": len(wrong_outputs) / len(sources),
        "beam": options.resolve_beam(translator.run.config.beam),
        "sentences": len(pairs),
        "sources": len(sources),
        "seen_in_training": None if is_seen is None else int(is_seen.sum()),
        "seen": None if is_seen is None else _score_subset(statistics, is_seen),
        "unseen": None if is_seen is None else _score_subset(statistics, ~is_seen),
        "confusions": count_confusions(wrong_outputs),
        "parameters": translator.run.parameters,
    }


def _score_subset(statistics: dict[str, np.ndarray], mask: np.ndarray) -> SubsetScores | None:
    """Return the scores of the sources that `mask` selects, or None if there are none."""
    if not mask.any():
        return None
    scores = {
        name: float(METRICS[name].compute_score(table[mask].sum(0))) for name, table in statistics.items()
    }
    match_count, source_count = statistics["exact"][mask].sum(0).tolist()
    return SubsetScores(
        sources=source_count,
        bleu=scores["bleu"],
        chrf=scores["chrf"],
        exact=scores["exact"],
        word_error_rate=(source_count - match_count) / source_count,
        symbol_error_rate=scores["symbol_error_rate"],
    )
