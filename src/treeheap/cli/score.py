"""`treeheap score`."""

import re
import sys
from contextlib import nullcontext
from pathlib import Path

import click

from treeheap.cli import options
from treeheap.storage.files import open_atomic
from treeheap.storage.outputs import Output, check_outputs

SIGNATURE_PATTERN = re.compile(rb'\{"line": \d+, "log_probability": ')


@click.command(short_help="Print the log probability of each pair of a corpus.")
@options.run
@options.corpus
@click.option("--out", type=options.PATH, metavar="FILE.jsonl", help="Write to a file instead of stdout.")
@options.walk
@options.columns
@options.features
@options.encoding
@options.threads
@options.device
@options.force
def command(
    run: Path,
    corpus: tuple[Path, ...],
    out: Path | None,
    walk: int | None,
    columns: str | None,
    features: str | None,
    encoding: str | None,
    threads: int | None,
    device: str | None,
    force: bool,
) -> None:
    """Print one JSON line for each pair of CORPUS, with the log probability of its target.

    The pairs with the lowest score, which is the log probability per token, are often misaligned or wrong.
    """
    from treeheap.evidence.preprocessing import read_rows
    from treeheap.evidence.score import iterate_scores
    from treeheap.inference.translator import load

    check_outputs(Output("out", out, SIGNATURE_PATTERN.match), inputs=[run, *corpus], force=force)
    translator = load(run, threads=threads, device=device, int8=False)
    rows = read_rows(translator, corpus, columns, features, encoding)
    with open_atomic(out) if out else nullcontext(sys.stdout.buffer) as file:
        for result in iterate_scores(translator, rows, walk):
            file.write(options.format_json(result).encode() + b"\n")
