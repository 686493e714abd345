"""`treeheap claim`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from treeheap.cli import options
from treeheap.cli.options import PATH

if TYPE_CHECKING:
    from treeheap.claims.checks import CheckResult

VERDICT_COLUMN_WIDTH = 14


@click.command()
@click.argument("file", type=PATH, metavar="FILE.toml")
@click.option("--out", required=True, type=PATH, metavar="DIR", help="The directory for the evidence.")
@click.option(
    "--runs", type=PATH, metavar="DIR", help="Cache trained runs here, where claims can share them."
)
@click.option("--data", type=PATH, metavar="DIR", help="The directory of the claim's data files.")
@click.option("--dry-run", is_flag=True, help="Validate the file and its data, without training or writing.")
@options.threads
@options.device
@options.as_json
def command(
    file: Path,
    out: Path,
    runs: Path | None,
    data: Path | None,
    dry_run: bool,
    threads: int | None,
    device: str | None,
    as_json: bool,
) -> None:
    """Test a claim against preregistered thresholds.

    FILE.toml states the claim, the data, the models to compare, the seeds, and checks such as
    "gru.nll - tree.nll > 0.02". The command hashes the file, trains the missing runs, and marks each check as
    supported, refuted or inconclusive by its 95% confidence interval. Repeat the command to resume it, or to
    verify finished evidence. docs/claims.md describes the file format.
    """
    from treeheap.claims.runner import run_claim

    result = run_claim(file, out, runs=runs, data=data, threads=threads, device=device, dry_run=dry_run)
    if as_json:
        options.print_json(result)
    elif dry_run:
        click.echo(f"{file} is valid. Missing results: {', '.join(result['missing']) or 'none'}.")
    else:
        click.echo(f"{result['claim']}\n")
        for label, check in result["checks"].items():
            click.echo(_format_check(label, check))
        click.echo(f"\nVerdict: {result['verdict']}. The evidence is in {out}.")


def _format_check(label: str, check: CheckResult) -> str:
    if check["by_seed"] is None:
        estimate = "undefined, because a divisor is not positive in every resample"
    else:
        seed_values = ", ".join(f"{value:.4g}" for value in check["by_seed"])
        interval = f"95% interval {check['low']:.4g} to {check['high']:.4g}"
        estimate = f"{check['mean']:.4g}, {interval} (seeds: {seed_values})"
    indent = " " * VERDICT_COLUMN_WIDTH
    return f"{check['verdict']:<{VERDICT_COLUMN_WIDTH}}{label}\n{indent}{check['check']}\n{indent}{estimate}"
