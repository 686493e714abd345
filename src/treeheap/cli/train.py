"""`treeheap train`."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from treeheap.cli import options
from treeheap.cli.options import COUNT, PATH
from treeheap.config.schema import MODELS, READS
from treeheap.runs.records import TrainingSummary, format_validation_metrics


@click.command()
@options.corpus
@click.option("--out", required=True, type=PATH, metavar="RUN", help="The run directory.")
@click.option("--valid", type=PATH, metavar="FILE", help="Validation pairs.  [default: held out from CORPUS]")
@click.option(
    "--valid-target", type=PATH, metavar="FILE", help="Validation targets, if they are in a second file."
)
@click.option("--minutes", type=float, help="Time limit of the whole command; the schedule adapts to it.")
@click.option("--epochs", type=COUNT, help="Passes over the corpus.  [default: by its size]")
@click.option(
    "--ensemble", type=COUNT, metavar="N", help="Train N members in parallel, and use them as one model."
)
@click.option("--model", type=click.Choice(MODELS), help="The last two are baselines.  [default: treeheap]")
@click.option(
    "--read", type=click.Choice(READS), help="Walk the tree, or attend only to its root or its leaves."
)
@click.option(
    "--fold", metavar="NAME", help="How two nodes merge: lifting (the default), mean, rnn or attention."
)
@click.option(
    "--tokenizer",
    metavar="KIND[,KIND]",
    help="auto, subword, chars, symbols (space-separated) or a SentencePiece file; two for SOURCE,TARGET.",
)
@click.option("--vocab-size", type=COUNT, help="Maximum vocabulary size, including bytes and special tokens.")
@click.option("--max-length", type=COUNT, help="Drop pairs with a side of more tokens than this.")
@click.option("--learning-rate", type=float, help="The peak learning rate.")
@click.option("--seed", type=int, help="Seed of the initial weights, the batch order and dropout.")
@click.option("--config", type=PATH, metavar="FILE.toml", help="Further settings; options override them.")
@click.option("--from", "start_from", type=PATH, metavar="RUN", help="Fine-tune this run, on a new schedule.")
@click.option("--source-language", metavar="CODE", help="Such as en or pt-BR.  [default: as CORPUS names it]")
@click.option("--target-language", metavar="CODE", help="The language of the targets, likewise.")
@click.option(
    "--lexicon/--no-lexicon",
    default=None,
    help="Store the entries of a word-level corpus in the run.  [default: lexicon]",
)
@click.option("--tensorboard", type=PATH, metavar="DIRECTORY", help="Write TensorBoard logs there.")
@options.columns
@options.features
@options.encoding
@options.threads
@options.device
@options.as_json
def command(**arguments: Any) -> None:
    """Train a model on pairs of texts.

    CORPUS is one table (such as .tsv, .csv, .jsonl or .parquet) or two line-aligned text files, source first.
    The same command again resumes a run that was stopped.
    """
    from treeheap.training.train import train

    run_training(train, **arguments)


def run_training(
    function: Callable[..., TrainingSummary],
    valid: Path | None,
    valid_target: Path | None,
    as_json: bool,
    **arguments: Any,
) -> None:
    """Call `train` or `distill` with the options of the command, and print the summary."""
    if valid_target and not valid:
        raise click.UsageError("--valid-target needs --valid, with the sources")
    summary = function(valid=[valid, valid_target] if valid and valid_target else valid, **arguments)
    if os.environ.get("RANK", "0") != "0":  # under torchrun, only the main process prints
        return
    if as_json:
        options.print_json(summary)
    else:
        click.echo(format_training_summary(summary))


def format_training_summary(summary: TrainingSummary) -> str:
    """Return the one-line result of a run."""
    return (
        "{run}: {ended} after {seconds:.0f} s, at {tokens_per_second:,.0f} target tokens per second. "
        "Kept the weights with validation {metrics}."
    ).format(**summary, metrics=format_validation_metrics(summary))
