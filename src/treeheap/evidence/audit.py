"""The audit: quality scores of one model on one corpus, and the effect of each intervention."""

import sys
import time
from collections.abc import Collection, Mapping, Sequence
from importlib.metadata import version

from treeheap.data.corpus import CorpusLike
from treeheap.errors import ConfigError
from treeheap.evidence.auditing.adapters import ModelAdapter, RunAdapter
from treeheap.evidence.auditing.audit_statistics import AuditStatistics, correlate_height_with_damage
from treeheap.evidence.auditing.cost import measure_cost
from treeheap.evidence.auditing.dataset import AuditDataset
from treeheap.evidence.auditing.examples import select_samples, summarize_generation, trace_walks
from treeheap.evidence.auditing.hugging_face import HuggingFaceAdapter, HuggingFaceOptions
from treeheap.evidence.auditing.hugging_face_loading import SCHEME
from treeheap.evidence.auditing.interventions import Intervention
from treeheap.evidence.auditing.measurement import compute_tables
from treeheap.evidence.auditing.registry import (
    RETRIEVAL_METHODS,
    Condition,
    Measure,
    get_unsupported_reason,
    list_intervention_conditions,
    validate_custom_name,
)
from treeheap.evidence.auditing.results import FORMAT, FORMAT_VERSION, AuditResult, HeapResults
from treeheap.evidence.auditing.sampling import sample_pairs
from treeheap.evidence.evaluate import group_references
from treeheap.evidence.metrics import bits_per_byte, perplexity
from treeheap.evidence.preprocessing import list_input_paths
from treeheap.evidence.quality import quality
from treeheap.evidence.report import REPORT_SIGNATURE, write_report
from treeheap.inference.options import DecodingOptions
from treeheap.inference.translator import Translator, load
from treeheap.storage.files import StrPath
from treeheap.storage.outputs import Output, check_outputs

WALK_WIDTHS = (1, 2, 4, 8)
# The sections of the result that need a heap, and their measures. The first decides whether one applies.
HEAP_SECTIONS = {
    "stop_mass": [Measure("stop_mass", variant="0")],
    "bounded_walk": [Measure("nll", Condition("walk", width)) for width in WALK_WIDTHS],
    "closure_mse": [Measure("closure_mse")],
    "repair": [Measure("nll", Condition("repaired")), Measure("repair_mse")],
    "retrieval": [Measure("retrieval", variant=method) for method in RETRIEVAL_METHODS],
}


def audit(
    run: Translator | StrPath,
    corpus: CorpusLike,
    *,
    report: StrPath | None = None,
    interventions: Mapping[str, Intervention] | None = None,
    sample: int | None = None,
    seed: int = 1,
    beam: int | None = None,
    prefix: str = "",
    source_language: str | None = None,
    target_language: str | None = None,
    columns: str | None = None,
    features: str | int | None = None,
    encoding: str | None = None,
    threads: int | None = None,
    device: str | None = None,
    force: bool = False,
) -> AuditResult:
    """Score a model on held-out pairs, and measure how much each intervention raises its NLL.

    Args:
        run: A run directory, a loaded run, or `"hf:NAME"` for a Hugging Face model.
        corpus: One table, two line-aligned files, or (source, target) pairs.
        report: The HTML report to write, if any.
        interventions: Custom interventions by name, which are added to the built-in ones.
        sample: The number of random sources; by default 1,000, or fewer if they are long.
        seed: The seed of the sample and of all other random draws.
        beam: The beam width of the generated outputs; by default the run's.
        prefix: Text to prepend to each source of a Hugging Face model.
        source_language: The source language code of a multilingual Hugging Face model.
        target_language: Its target language code.
        columns: The source and target columns of a table.
        features: The table's column of feature tags.
        encoding: The encoding of the corpus; UTF-8 by default.
        threads: The number of CPU threads, unless `run` is already loaded.
        device: "cpu", "cuda" or "cuda:N", unless `run` is already loaded.
        force: Replace `report` even if it is not an earlier audit report.

    Returns:
        The result, which can be serialized as JSON.

    Raises:
        TreeheapError: If an argument, the model or the corpus is invalid, or `report` cannot be written.
    """
    start_time = time.perf_counter()
    custom_interventions = interventions or {}
    _validate_arguments(sample, seed, custom_interventions)
    options = DecodingOptions(beam=beam)
    check_outputs(
        Output("report", report, REPORT_SIGNATURE), inputs=list_input_paths(run, corpus), force=force
    )
    adapter = _create_adapter(
        run, HuggingFaceOptions(prefix, source_language, target_language), threads, device
    )
    beam = options.resolve_beam(adapter.default_beam)
    selected = sample_pairs(adapter, adapter.read_corpus(corpus, columns, features, encoding), sample, seed)
    references = group_references(selected.pairs)
    sources = list(references)
    overlap_count = adapter.count_training_overlap(sources)

    dataset = AuditDataset(adapter, selected.pairs, seed)
    max_height = int(dataset.source_lengths.max() - 1).bit_length()
    conditions = list_intervention_conditions(max_height)
    sections = {each.name: _list_intervention_measures(each) for each in conditions} | HEAP_SECTIONS
    left_out = {
        name: reason
        for name, measures in sections.items()
        if (reason := get_unsupported_reason(measures[0], adapter.traits))
    }
    sections = {name: measures for name, measures in sections.items() if name not in left_out}
    measures = [measure for section in sections.values() for measure in section]
    measures += [
        each for name in custom_interventions for each in _list_intervention_measures(Condition(name))
    ]
    intervention_names = [each.name for each in conditions if each.name in sections] + [*custom_interventions]
    statistics = AuditStatistics(compute_tables(adapter, dataset, measures, custom_interventions), seed)

    decode_start_time = time.perf_counter()
    n_best_lists = adapter.generate(sources, beam)
    decode_seconds = time.perf_counter() - decode_start_time
    outputs = [translations[0] for translations in n_best_lists]
    output_texts = [[translation.text for translation in translations] for translations in n_best_lists]
    samples = select_samples(references, outputs)
    nll = statistics.compute_mean("nll")
    total_nll = float(statistics.tables["nll"][:, 0].sum())
    result: AuditResult = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "treeheap": version("treeheap"),
        "model": adapter.describe_model(),
        "sentences": len(selected.pairs),
        "data": {
            "corpus_pairs": selected.corpus_pair_count,
            "too_long": selected.too_long_count,
            "sources": selected.source_count,
            "seed": seed,
            "sha256": selected.compute_checksum(),
            "seen_in_training": overlap_count,
        },
        "word_level": adapter.is_word_level(sources),
        "nll": nll,
        "top_1": statistics.compute_mean("top_1"),
        "top_5": statistics.compute_mean("top_5"),
        "entropy": statistics.compute_mean("entropy"),
        "perplexity": min(perplexity(nll), sys.float_info.max),
        "bits_per_byte": bits_per_byte(total_nll, (target for _, target in selected.pairs)),
        **quality(output_texts, list(references.values())),
        "beam": beam,
        "generation": summarize_generation(outputs),
        "interventions": {name: statistics.summarize_intervention(name) for name in intervention_names},
        **_summarize_heap(statistics, sections, max_height),
        "left_out": left_out,
        "curves": adapter.progress.curves if adapter.progress else [],
        "samples": samples,
        "walks": trace_walks(adapter, samples),
        "cost": measure_cost(adapter, outputs, decode_seconds, time.perf_counter() - start_time),
    }
    if report is not None:
        write_report(report, result, force=force)
    return result


def _validate_arguments(sample: int | None, seed: int, custom_names: Collection[str]) -> None:
    if seed < 0:
        raise ConfigError(f"`seed` is {seed}; it must be at least 0")
    if sample is not None and sample < 2:
        raise ConfigError(f"`sample` is {sample}; it must be at least 2")
    for name in custom_names:
        validate_custom_name(name)


def _create_adapter(
    run: Translator | StrPath, options: HuggingFaceOptions, threads: int | None, device: str | None
) -> ModelAdapter:
    if isinstance(run, str) and run.startswith(SCHEME):
        return HuggingFaceAdapter(run.removeprefix(SCHEME), options, threads, device)
    for parameter, value in options._asdict().items():
        if value:
            raise ConfigError(f"`{parameter}` applies only to a Hugging Face model, named as {SCHEME}NAME")
    return RunAdapter(run if isinstance(run, Translator) else load(run, threads=threads, device=device))


def _list_intervention_measures(condition: Condition) -> Sequence[Measure]:
    control = Condition(condition.kind, condition.parameter, is_control=True)
    return [Measure("nll", condition), Measure("nll", control)]


def _summarize_heap(statistics: AuditStatistics, sections: Collection[str], max_height: int) -> HeapResults:
    """Return the results of the `sections` that need a heap."""
    results = HeapResults()
    if "details_zero_1" in sections:
        kinds = ("details_zero", "details_shuffle")
        effects = {kind: statistics.summarize_heights(kind, max_height) for kind in kinds}
        results["damage_by_height"] = effects
        results["depth_spearman"] = {kind: correlate_height_with_damage(effects[kind]) for kind in kinds}
    if "subheap_similar" in sections:
        results["dissimilar_minus_similar"] = statistics.compute_difference(
            "nll.subheap_similar", "nll.subheap_dissimilar"
        )
    if "stop_mass" in sections:
        heights = range(max_height + 1)
        results["stop_mass"] = [statistics.compute_mean(f"stop_mass.{height}") for height in heights]
        results["read_entropy"] = statistics.summarize_read_entropy()
    if "bounded_walk" in sections:
        results["bounded_walk"] = statistics.summarize_bounded_walks(WALK_WIDTHS)
    if "closure_mse" in sections:
        results["closure_mse"] = statistics.compute_mean("closure_mse")
        results["closure_nmse"] = statistics.compute_mean("closure_nmse")
    if "repair" in sections:
        results["repair"] = statistics.summarize_repair()
    if "retrieval" in sections:
        results["retrieval"] = statistics.summarize_retrieval()
    return results
