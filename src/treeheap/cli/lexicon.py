"""`treeheap lexicon`."""

import sys
from pathlib import Path

import click

from treeheap.cli import options
from treeheap.inference.defaults import DEFAULT_THRESHOLD, DEFAULT_VARIANT_COUNT
from treeheap.storage.files import write_file
from treeheap.storage.outputs import Output, check_outputs


@click.command()
@options.run
@click.argument("words", required=False, type=options.PATH)
@click.option("--out", type=options.PATH, metavar="FILE", help="Write to FILE atomically.  [default: stdout]")
@options.force
@click.option(
    "--n-best",
    type=options.COUNT,
    default=DEFAULT_VARIANT_COUNT,
    show_default=True,
    metavar="N",
    help="The maximum number of variants of a word.",
)
@click.option(
    "--threshold",
    type=click.FloatRange(0, 1),
    default=DEFAULT_THRESHOLD,
    show_default=True,
    metavar="P",
    help="Drop variants with a probability below P. The best one is always kept.",
)
@click.option(
    "--lexicon/--no-lexicon", default=True, help="Take known words from the entries that the run stores."
)
@options.beam
@options.int8
@options.encoding
@options.threads
@options.device
def command(
    run: Path,
    words: Path | None,
    out: Path | None,
    force: bool,
    n_best: int,
    threshold: float,
    lexicon: bool,
    beam: int | None,
    int8: bool,
    encoding: str | None,
    threads: int | None,
    device: str | None,
) -> None:
    """Write a pronunciation dictionary for WORDS, or for standard input, with one word per line.

    Each row has a word, a probability and phones, separated by tabs, as Montreal Forced Aligner and Kaldi
    read them.
    """
    from treeheap.inference.lexicon import build_lexicon
    from treeheap.inference.translator import load
    from treeheap.readers.text import read_lines

    if words == Path("-"):
        words = None
    check_outputs(Output("out", out), inputs=[words, run], force=force)
    translator = load(run, threads=threads, device=device, int8=int8)
    lines = read_lines(words or sys.stdin.buffer, encoding)
    rows = build_lexicon(translator, lines, n_best=n_best, threshold=threshold, beam=beam, lexicon=lexicon)
    content = "".join(row.format_line() + "\n" for row in rows).encode()
    if out:
        write_file(out, content)
    else:
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()
