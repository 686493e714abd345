"""`treeheap evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from treeheap.cli import options
from treeheap.evidence.formatting import escape_unprintable

if TYPE_CHECKING:
    from treeheap.evidence.error_analysis import Confusion
    from treeheap.evidence.evaluate import Evaluation, SubsetScores

LABEL_WIDTH = 15


@click.command()
@options.run
@options.corpus
@click.option("--errors", type=options.PATH, metavar="FILE.tsv", help="Write each wrong output to a table.")
@click.option(
    "--nll/--no-nll",
    default=None,
    help="Also compute the float32 NLL, which loads PyTorch.  [default: only with --json]",
)
@options.beam
@options.batch_size
@options.walk
@click.option("--raw", is_flag=True, help="Translate without segmentation, protection or case handling.")
@click.option(
    "--lexicon/--no-lexicon", default=True, help="Answer known words from the run's stored entries (default)."
)
@click.option(
    "--glossary",
    type=options.PATH,
    metavar="FILE",
    help="A table of source terms and their required translations.",
)
@options.int8
@options.columns
@options.features
@options.encoding
@options.threads
@options.device
@options.force
@options.as_json
def command(
    run: Path,
    nll: bool | None,
    int8: bool,
    threads: int | None,
    device: str | None,
    as_json: bool,
    **arguments: Any,
) -> None:
    """Score a run's translations of a test corpus.

    Rows of CORPUS with the same source give it several references.
    """
    from treeheap.evidence.evaluate import evaluate
    from treeheap.inference.translator import load

    translator = load(run, threads=threads, device=device, int8=int8)
    result = evaluate(translator, nll=as_json if nll is None else nll, **arguments)
    if as_json:
        options.print_json(result)
    else:
        click.echo(format_evaluation(result))


def format_evaluation(result: Evaluation) -> str:
    """Return the summary for a terminal. A word-level run gets error rates in place of BLEU and chrF."""
    exact = (
        f"{result['exact']:7.2%}  of {result['sources']:,} sources; "
        f"{result['top_k_exact']:.2%} within the best {result['beam']}"
    )
    symbol_errors = f"{result['symbol_error_rate']:7.2%}"
    if result["word_level"]:
        rows = {
            "word errors": f"{result['word_error_rate']:7.2%}",
            "symbol errors": symbol_errors,
            "exact": exact,
        }
    else:
        rows = {
            "BLEU": f"{result['bleu']:6.2f}   {result['bleu_signature']}",
            "chrF": f"{result['chrf']:6.2f}   {result['chrf_signature']}",
            "exact": exact,
            "symbol errors": symbol_errors,
        }
    for label, subset in (("seen", result["seen"]), ("unseen", result["unseen"])):
        if subset and result["seen"]:
            rows[label] = _format_subset(subset, result["word_level"])
    if result["nll"] is not None:
        rows["NLL"] = f"{result['nll']:6.3f}   per token of {result['sentences']:,} targets"
    rows["parameters"] = f"{result['parameters']:,}"
    lines = [f"{label:<{LABEL_WIDTH}}{value}" for label, value in rows.items()]
    if result["confusions"]:
        lines += ["", "Most frequent confusions (reference -> output)"]
        lines += map(_format_confusion, result["confusions"])
    return "\n".join(lines)


def _format_subset(subset: SubsetScores, is_word_level: bool) -> str:
    if is_word_level:
        scores = (
            f"{subset['word_error_rate']:7.2%}  word errors, {subset['symbol_error_rate']:.2%} symbol errors"
        )
    else:
        scores = f"{subset['bleu']:6.2f}   BLEU, {subset['chrf']:.2f} chrF"
    return f"{scores}, on {subset['sources']:,} sources"


def _format_confusion(confusion: Confusion) -> str:
    reference, output = (
        "(none)" if symbol is None else escape_unprintable(symbol).replace(" ", "(space)")
        for symbol in (confusion["reference"], confusion["output"])
    )
    return f"{confusion['count']:>7,}  {reference} -> {output}"
