"""`treeheap demo`."""

import shlex
from pathlib import Path

import click

from treeheap.cli import options
from treeheap.cli.train import format_training_summary

SCORES_TEMPLATE = """
{exact:.1%} of {sources:,} held-out words are exactly right, ignoring stress, and {top_k_exact:.1%} are within
the best {beam}. The phoneme error rate is {symbol_error_rate:.1%}."""
NEXT_STEPS_TEMPLATE = """
Try next:
  echo treeheap | treeheap translate {run} --n-best 3
  treeheap evaluate {run} {test}
  treeheap serve {run}
  treeheap train YOUR_PAIRS.tsv --out runs/mine --minutes 10"""


@click.command()
@click.option("--out", type=options.PATH, default="runs/demo", show_default=True, help="The run directory.")
@click.option("--minutes", type=float, default=3.25, show_default=True, help="The training time.")
@options.threads
@options.device
@options.force
def command(out: Path, minutes: float, threads: int | None, device: str | None, force: bool) -> None:
    """Train an English pronunciation model in a few minutes.

    Trains on the CMU Pronouncing Dictionary, then evaluates and audits the model on held-out words.
    """
    from treeheap.demo_workflow import demo
    from treeheap.evidence.report import format_summary

    result = demo(out, minutes=minutes, threads=threads, device=device, force=force)
    click.echo(format_training_summary(result.summary))
    click.echo("\nHeld-out words:")
    for word, output, references in result.examples:
        verdict = "correct" if output in references else f"the dictionary has {references[0]}"
        click.echo(f"  {word:<16} {output:<32} {verdict}")
    click.echo(SCORES_TEMPLATE.format(**result.scores))
    click.echo(f"\nThe audit of {format_summary(result.audit)}")
    click.echo(f"\nOpen {result.report_path} in a browser for the full audit.")
    click.echo(NEXT_STEPS_TEMPLATE.format(run=shlex.quote(str(out)), test=shlex.quote(str(result.test_path))))
