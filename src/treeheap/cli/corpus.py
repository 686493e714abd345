"""`treeheap corpus`."""

import json
import shutil
import sys
from pathlib import Path
from tempfile import SpooledTemporaryFile

import click

from treeheap.cli import options

MAX_MEMORY_BUFFER_SIZE = 1 << 24  # bytes of output, beyond which it is buffered on disk
# JSON allows these characters unescaped, but many programs treat them as line endings.
LINE_SEPARATOR_ESCAPES = {"\x85": r"\u0085", "\u2028": r"\u2028", "\u2029": r"\u2029"}


@click.command("corpus", short_help="Print a corpus's pairs as training reads them.")
@options.corpus
@options.columns
@options.features
@options.encoding
def command(
    corpus: tuple[Path, ...], columns: str | None, features: str | None, encoding: str | None
) -> None:
    """Print the pairs of CORPUS as training reads them, one JSON object per line.

    CORPUS is one table (TSV, CSV, JSON, Parquet, xlsx, TMX, XLIFF, PO or a .dict lexicon) or two line-aligned
    text files, source first. Files may be compressed. Skipped rows are reported on stderr, and an invalid
    corpus prints no pairs.
    """
    from treeheap.data.corpus import read_corpus

    encode_json = json.JSONEncoder(ensure_ascii=False).encode
    # Output is buffered until the corpus is validated, so that a pipeline never receives a partial corpus.
    with SpooledTemporaryFile(MAX_MEMORY_BUFFER_SIZE) as buffer:
        for source, target in read_corpus(corpus, columns=columns, features=features, encoding=encoding):
            line = f'{{"source": {encode_json(source)}, "target": {encode_json(target)}}}\n'
            for character, escape in LINE_SEPARATOR_ESCAPES.items():
                line = line.replace(character, escape)
            buffer.write(line.encode())
        buffer.seek(0)
        shutil.copyfileobj(buffer, sys.stdout.buffer)
