"""Formats the reports of `treeheap echo` as text."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from treeheap.echo.copy_task import CopyReport
    from treeheap.echo.cross_lingual import AlignmentReport, StageReport
    from treeheap.echo.report import AttentionReport, EchoReport, HashMapReport, HeapReport

MAX_LISTED_LEAVES = 32
MAX_LISTED_HASHES = 3
MAX_HASH_ELEMENTS = 4
MAX_TOKENS_PER_LEAF = 6
ASSERTION_LABELS = {
    "same_leaf_twice": "a token routed twice reaches the same leaf",
    "leaf_holds_token": "that leaf holds the token, unchanged",
    "leaves_at_most_tokens": "no more leaves are used than there are tokens",
}
COSINE_LABEL = "cosine of the roots"
MEDIAN_PREFIX_LABEL = "common prefix, median routing"
TRAINED_PREFIX_LABEL = "common prefix, trained routing"


def format_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Align the first column left, and the others right."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = []
    for label, *values in (header, *rows):
        cells = [value.rjust(width) for value, width in zip(values, widths[1:], strict=True)]
        lines.append("  ".join([label.ljust(widths[0]), *cells]))
    return "\n".join(lines)


def format_percent(fraction: float) -> str:
    """Format a fraction as a percentage that never rounds up to 100%."""
    return f"{min(fraction, 0.999):.1%}" if fraction < 1 else "100%"


def format_echo_report(report: EchoReport, heatmaps: str) -> str:
    """Format the output of `treeheap echo`."""
    rows = [
        [
            name,
            f"{summary['tokens']:,}",
            format_percent(summary["exact"]),
            format_percent(summary["identical"]),
            format_percent(summary["unseen_answered"]),
        ]
        for name, summary in report["structures"].items()
    ]
    sections = [
        f"{report['tokens']:,} tokens of {report['dim']:,} dimensions",
        format_table(["structure", "tokens", "exact", "identical", "unseen answered"], rows),
        _format_hash_map(report["hash_map"]),
        _format_attention(report["attention"], heatmaps),
        _format_heap(report["heap"]),
        _format_leaves(report["heap"]),
    ]
    return "\n\n".join(sections)


def _format_hash_map(report: HashMapReport) -> str:
    lines = ["Hash map"]
    for result in report["overwriting"]:
        retained = format_percent(result["exact"])
        lines.append(
            f"  Overwriting: {result['buckets']:,} buckets retain {retained} of {result['tokens']:,}"
        )
    lines.append(f"  No compression: lossless storage takes {report['buckets_per_token']:g} bucket per token")
    lines.append(f"  No generalization: {format_percent(report['unseen_answered'])} of unseen keys are found")
    return "\n".join(lines)


def _format_attention(report: AttentionReport, heatmaps: str) -> str:
    samples = list(report["diagonal_mass_by_step"].items())[::5]
    masses = ", ".join(f"{mass:.4f} at step {step}" for step, mass in samples)
    return (
        f"Attention\n  Diagonal mass: {masses}\n"
        f"  Weights of the first tokens, before and after training:\n{heatmaps}"
    )


def _format_heap(report: HeapReport) -> str:
    leaf_sizes = report["occupancy"].values()
    lines = [
        f"Heap, {report['routing']} routing",
        f"  {report['leaves_used']:,} of {report['leaves']:,} leaves used, "
        f"with {min(leaf_sizes):,} to {max(leaf_sizes):,} tokens each",
    ]
    for name, label in ASSERTION_LABELS.items():
        lines.append(f"  {'Holds' if report['assertions'][name] else 'FAILS'}: {label}")
    pair_counts = " + ".join(f"{count:,}" for count in report["prefix_collisions_by_depth"])
    unseen = report["unseen"]
    lines += [
        f"  Prefix collisions (pairs in one node, by depth): {report['prefix_collisions']:,} = {pair_counts}",
        f"  Unseen: {format_percent(unseen['same_leaf'])} of {unseen['vectors']} perturbed tokens "
        f"reach the original's leaf (chance is {format_percent(unseen['chance'])})",
    ]
    for path, vector in islice(report["node_hashes"].items(), MAX_LISTED_HASHES):
        elements = [f"{value:8.3g}" for value in vector[:MAX_HASH_ELEMENTS]]
        if len(vector) > MAX_HASH_ELEMENTS:
            elements.append("...")
        lines.append(f"  Hash of {path:<4} {' '.join(elements)}")
    return "\n".join(lines)


def _format_leaves(report: HeapReport) -> str:
    occupancy = report["occupancy"]
    paths = list(islice(occupancy, MAX_LISTED_LEAVES))
    rows = [[path, f"{occupancy[path]:,}", str(report["unseen"]["occupancy"].get(path, 0))] for path in paths]
    header, *table_lines = format_table(["leaf", "tokens", "unseen"], rows).splitlines()
    lines = [f"  {header}"]
    for path, line in zip(paths, table_lines, strict=True):
        token_texts = report["pieces"].get(path, [])[:MAX_TOKENS_PER_LEAF]
        lines.append(f"  {line}  {' '.join(map(repr, token_texts))}".rstrip())
    if len(occupancy) > len(paths):
        lines.append(f"  ... and {len(occupancy) - len(paths):,} more, which --json lists")
    return "\n".join(lines)


def format_copy_reports(reports: Mapping[str, CopyReport]) -> str:
    """Format one row per model. All `reports` must have the same test lengths."""
    first = next(iter(reports.values()))
    lengths = [f"{length}*" if int(length) > first["longest"] else length for length in first["by_length"]]
    header = ["length", f"1-{first['longest']}", *lengths, "parameters", "steps", "CPU s"]
    rows = [
        [
            name,
            format_percent(report["exact"]),
            *(format_percent(score["exact"]) for score in report["by_length"].values()),
            f"{report['parameters']:,}",
            f"{report['steps']:,}",
            f"{report['cpu_seconds']:.0f}",
        ]
        for name, report in reports.items()
    ]
    return (
        f"Exact match on unseen sequences (* is longer than any in training)\n\n{format_table(header, rows)}"
    )


def format_alignment_report(report: AlignmentReport) -> str:
    """Format the output of `treeheap echo meet`."""
    sections = [
        f"{report['pairs']:,} training pairs, {report['test_pairs']:,} test pairs, depth {report['depth']}",
        _format_stage("Untrained fold", report["untrained"]),
        _format_stage("Trained fold", report["trained"]),
    ]
    for probe in report["probes"]:
        sections.append(
            f"{probe['source']!r} and {probe['target']!r}: {COSINE_LABEL} {probe['root_cosine']:.3g}; "
            f"{MEDIAN_PREFIX_LABEL} {probe['median_prefix']}; "
            f"{TRAINED_PREFIX_LABEL} {probe['trained_prefix']}"
        )
    return "\n\n".join(sections)


def _format_stage(title: str, stage: StageReport) -> str:
    gains = {
        COSINE_LABEL: stage["root_cosine"],
        MEDIAN_PREFIX_LABEL: stage["median_prefix"],
        TRAINED_PREFIX_LABEL: stage["trained_prefix"],
    }
    rows = [
        [label, f"{gain['a']:.3f}", f"{gain['b']:.3f}", f"{gain['low']:+.3f} to {gain['high']:+.3f}"]
        for label, gain in gains.items()
    ]
    table = format_table([title, "random", "translation", "gain, 95% interval"], rows)
    return f"{table}\nNearest target is the translation: {format_percent(stage['retrieval_at_1'])}"
