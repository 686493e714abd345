"""The sections of an audit's result that describe its generated outputs."""

from collections.abc import Mapping, Sequence

from treeheap.evidence import degeneracy
from treeheap.evidence.auditing.adapters import ModelAdapter, RunAdapter
from treeheap.evidence.auditing.results import GenerationFractions, SampleOutput, WalkExample
from treeheap.inference.results import Translation

SAMPLE_COUNT = 8
WALK_COUNT = 3
MAX_WALK_LEAVES, MAX_WALK_OUTPUT_TOKENS = 40, 80  # what fits the width of the report


def summarize_generation(outputs: Sequence[Translation]) -> GenerationFractions:
    """Return the indicators of degenerate generation in `outputs`."""
    ids, texts = [output.ids for output in outputs], [output.text.strip() for output in outputs]
    return GenerationFractions(
        non_empty=degeneracy.non_empty_fraction(texts),
        unique=degeneracy.unique_fraction(texts),
        adjacent_repeats=degeneracy.adjacent_repeat_fraction(ids),
        loops=degeneracy.loop_fraction(ids),
        cut_off=sum(not output.complete for output in outputs) / len(outputs),
    )


def select_samples(references: Mapping[str, list[str]], outputs: Sequence[Translation]) -> list[SampleOutput]:
    """Return evenly spaced outputs, so that the selection does not depend on their quality."""
    samples = [
        SampleOutput(source=source, output=output.text, references=expected)
        for (source, expected), output in zip(references.items(), outputs, strict=True)
    ]
    stride = max(len(samples) // SAMPLE_COUNT, 1)
    return samples[::stride][:SAMPLE_COUNT]


def trace_walks(adapter: ModelAdapter, samples: Sequence[SampleOutput]) -> list[WalkExample]:
    """Return the stop mass of the first `WALK_COUNT` samples that are short enough to draw."""
    if not (isinstance(adapter, RunAdapter) and adapter.traits.has_walk):
        return []
    walks: list[WalkExample] = []
    for sample in samples:
        source_ids, output_ids = adapter.tokenize_pair(sample["source"], sample["output"])
        if not 1 < len(source_ids) <= MAX_WALK_LEAVES or len(output_ids) > MAX_WALK_OUTPUT_TOKENS:
            continue
        _, mass = adapter.collect_stop_mass(adapter.encode([source_ids]), [output_ids], lambda mass: mass)
        walks.append(
            WalkExample(
                source=adapter.get_source_tokens(source_ids),
                output=adapter.get_target_tokens(output_ids),
                mass=mass[0, : len(output_ids)].double().round(decimals=3).tolist(),
            )
        )
        if len(walks) == WALK_COUNT:
            break
    return walks
