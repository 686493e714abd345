"""`treeheap audit`."""

from pathlib import Path
from typing import Any

import click

from treeheap.cli import options
from treeheap.storage.files import write_json
from treeheap.storage.outputs import Output, check_outputs


@click.command(short_help="Score a model, and test by intervention which of its parts it uses.")
@click.argument("run")
@options.corpus
@click.option("--report", type=options.PATH, metavar="FILE.html", help="Write an HTML report of all results.")
@click.option("--out", type=options.PATH, metavar="FILE.json", help="Write all results as JSON.")
@click.option(
    "--sample",
    type=click.IntRange(min=2),
    metavar="N",
    help="Audit N random sources.  [default: 1,000, or fewer if they are long]",
)
@click.option("--seed", type=click.IntRange(min=0), default=1, show_default=True, help="The random seed.")
@click.option(
    "--prefix", default="", metavar="TEXT", help="Prepended to each source of a Hugging Face model."
)
@click.option(
    "--source-language", metavar="CODE", help="For a multilingual Hugging Face model, such as NLLB."
)
@click.option("--target-language", metavar="CODE", help="The target language of such a model.")
@options.beam
@options.columns
@options.features
@options.encoding
@options.threads
@options.device
@options.force
@options.as_json
def command(
    run: str,
    corpus: tuple[Path, ...],
    report: Path | None,
    out: Path | None,
    force: bool,
    as_json: bool,
    **arguments: Any,
) -> None:
    """Audit a model on pairs that it was not trained on.

    Scores the model, then damages one part at a time and measures the rise in NLL. If damage to a part does
    not raise the NLL, the model does not use that part.

    RUN is a run directory, or hf:NAME for a Hugging Face sequence-to-sequence model. NAME is a directory, or
    a model on the Hub, which is then downloaded: hf:google-t5/t5-small.
    """
    from treeheap.evidence.report import JSON_SIGNATURE, REPORT_SIGNATURE, format_summary

    check_outputs(
        Output("report", report, REPORT_SIGNATURE),
        Output("out", out, JSON_SIGNATURE),
        inputs=[run, *corpus],
        force=force,
    )

    from treeheap.evidence.audit import audit  # imports PyTorch, so it follows the check

    result = audit(run, corpus, report=report, force=force, **arguments)
    if out:
        write_json(out, result)
    if as_json:
        options.print_json(result)
        return
    click.echo(format_summary(result))
    hint = f"All results are in {report}" if report else "--report FILE.html writes all results."
    click.echo(f"\n{hint}", err=True)
