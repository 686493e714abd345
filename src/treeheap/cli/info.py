"""`treeheap info`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from treeheap.cli import options
from treeheap.evidence.formatting import escape_unprintable
from treeheap.runs.records import format_validation_metrics

if TYPE_CHECKING:
    from treeheap.runs.info import RunInfo


@click.command(short_help="Describe a run, and the training data that it contains.")
@options.run
@options.as_json
def command(run: Path, as_json: bool) -> None:
    """Describe RUN: its languages, tokenizer, size, state, scores and the training data that it contains.

    RUN is a run directory or a zip file of one.
    """
    from treeheap.runs.info import info

    result = info(run)
    if as_json:
        options.print_json(result)
        return
    for label, text in _format_rows(result).items():
        click.echo(f"{label:<12}{escape_unprintable(text)}")


def _format_rows(result: RunInfo) -> dict[str, str]:
    model = result["model"]
    if result["ensemble"] > 1:
        model += f", an ensemble of {result['ensemble']}"
    if result["distilled"]:
        model += ", distilled"
    unit = "words" if result["word_level"] else "sentences"
    engine = "exported for ONNX Runtime" if result["exported"] else "not exported, so it needs PyTorch"
    metrics = format_validation_metrics(result)
    return {
        "Run": result["run"],
        "Model": f"{model}, with {result['parameters']:,} parameters",
        "Languages": f"{result['source_language'] or 'unknown'} to {result['target_language'] or 'unknown'}",
        "Input": f"{unit} with features, as text<TAB>tags" if result["features"] else unit,
        "Tokenizer": "{source_tokenizer} to {target_tokenizer}, {vocab_size:,} tokens".format(**result),
        "Search": "greedy by default" if result["beam"] == 1 else f"beam {result['beam']} by default",
        "Size": f"{result['bytes'] / 1e6:,.1f} MB, {engine}",
        "State": _format_state(result),
        "Validation": f"{metrics}, on {result['valid_pairs']:,} pairs" if metrics else "none yet",
        "Contains": _format_training_data(result),
    }


def _format_state(result: RunInfo) -> str:
    history = "{steps:,} steps in {seconds:,.0f} s on {pairs:,} pairs".format(**result)
    if result["state"] == "finished":
        return f"finished ({result['ended']}): {history}"
    if result["state"] == "unfinished":
        return f"unfinished: {history}; its training command resumes it"
    return "untrained; its training command resumes it"


def _format_training_data(result: RunInfo) -> str:
    data = result["training_data"]
    parts = [
        (data["lexicon_entries"], "dictionary entries in full"),
        (data["source_words"], "source words"),
        (data["vocabulary_tokens"], "vocabulary tokens"),
        (data["source_hashes"], "hashes that confirm guessed sources (sources-*.bin; safe to delete)"),
    ]
    listed = ", ".join(f"{count:,} {description}" for count, description in parts if count)
    return f"from the training data: {listed}"
