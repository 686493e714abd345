"""`treeheap compare`."""

import atexit
import gc
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, cast

import click

from treeheap.cli import options

if TYPE_CHECKING:
    from treeheap.evidence.compare import MetricComparison

SIGNIFICANCE_LEVEL = 0.05


class RowFormat(NamedTuple):
    label: str
    decimals: int


ROW_FORMATS = {
    "bleu": RowFormat("BLEU", 2),
    "chrf": RowFormat("chrF", 2),
    "exact": RowFormat("Exact", 4),
    "symbol_error_rate": RowFormat("Errors", 4),
}


@click.command()
@click.argument("reference", type=options.PATH)
@click.argument("a", type=options.PATH)
@click.argument("b", type=options.PATH)
@click.option(
    "--metric",
    "metrics",
    type=click.Choice(list(ROW_FORMATS)),
    multiple=True,
    help="The metric to test; may be repeated.  [default: bleu and chrf]",
)
@click.option("--resamples", type=click.IntRange(100, 100_000), help="Bootstrap resamples.  [default: 1000]")
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True, help="The resampling seed.")
@options.encoding
@options.as_json
def command(
    reference: Path,
    a: Path,
    b: Path,
    metrics: tuple[str, ...],
    resamples: int | None,
    seed: int,
    encoding: str | None,
    as_json: bool,
) -> None:
    """Test whether two systems' outputs differ significantly in quality.

    REFERENCE holds the references, and A and B the outputs of any two systems, aligned by line. Prints both
    scores, B minus A with its 95% interval, and the p-value of a paired bootstrap test. A p above 0.05 means
    that these sentences do not distinguish the systems.
    """
    from treeheap.evidence.compare import DEFAULT_METRICS, compare
    from treeheap.evidence.statistics import DEFAULT_RESAMPLES

    atexit.register(gc.freeze)  # garbage collection at exit would take a tenth of a small comparison
    result = compare(
        reference,
        a,
        b,
        metrics=metrics or DEFAULT_METRICS,
        resamples=resamples or DEFAULT_RESAMPLES,
        seed=seed,
        encoding=encoding,
    )
    if as_json:
        options.print_json(result)
        return
    click.echo(f"A: {a}\nB: {b}\n{result['sentences']:,} sentences, {result['resamples']:,} resamples\n")
    click.echo(f"{'':6}{'A':>9}{'B':>9}{'B - A':>9}{'95% interval':>21}{'p':>8}")
    rows = [
        (cast("MetricComparison", result.get(name)), row_format)
        for name, row_format in ROW_FORMATS.items()
        if name in result
    ]
    for comparison, row_format in rows:
        click.echo(_format_row(comparison, row_format))
    for comparison, row_format in rows:
        if "signature" in comparison:
            click.echo(f"{row_format.label} signature: {comparison['signature']}")


def _format_row(comparison: MetricComparison, row_format: RowFormat) -> str:
    label, decimals = row_format
    scores = f"{comparison['a']:>9.{decimals}f}{comparison['b']:>9.{decimals}f}"
    interval = f"{comparison['low']:+.{decimals}f} to {comparison['high']:+.{decimals}f}"
    if comparison["p"] > SIGNIFICANCE_LEVEL:
        verdict = "no clear difference"
    else:
        verdict = "B is higher" if comparison["delta"] > 0 else "B is lower"
    delta = f"{comparison['delta']:>+9.{decimals}f}"
    return f"{label:6}{scores}{delta}{interval:>21}{comparison['p']:>8.3f}  {verdict}"
