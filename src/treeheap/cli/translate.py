"""`treeheap translate`."""

import re
import sys
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

import click

from treeheap.cli import options
from treeheap.documents import DOCUMENT_FORMATS, detect_format, read_document, translate_document
from treeheap.errors import ConfigError, LimitExceededError
from treeheap.storage.files import open_atomic
from treeheap.storage.outputs import Output, check_outputs

if TYPE_CHECKING:
    from treeheap.inference.options import DecodingOptions
    from treeheap.inference.results import LineResult, Translation, WarningLog
    from treeheap.inference.translator import Translator

PLAIN_TEXT = "text"
STOPS_FORMAT_VERSION = 1
STOPS_SIGNATURE = b'{"format_version": 1, "source": ['
N_BEST_SIGNATURE = re.compile(rb'\[\{"text": .*, "score": \S+, "log_probability": \S+, "complete": ')


class _OutputFiles(NamedTuple):
    translations: BinaryIO
    stops: BinaryIO | None
    alignments: BinaryIO | None


@click.command()
@options.run
@click.argument("file", required=False, type=options.PATH)
@click.option("--out", type=options.PATH, metavar="FILE", help="Write to FILE atomically.  [default: stdout]")
@options.force
@click.option(
    "--format",
    "file_format",
    type=click.Choice([PLAIN_TEXT, *DOCUMENT_FORMATS]),
    help="The input format. A document keeps its structure.  [default: from FILE's suffix, else text]",
)
@click.option(
    "--glossary",
    type=options.PATH,
    metavar="FILE",
    help="A table of source terms and their required translations.",
)
@click.option(
    "--lexicon/--no-lexicon",
    default=True,
    help="Answer known words from the entries that a word-level run stores.",
)
@click.option(
    "--raw",
    is_flag=True,
    help="Pass each line to the network as it is: no segmentation, protection or case handling.",
)
@options.beam
@click.option(
    "--n-best",
    type=options.COUNT,
    metavar="N",
    help="Print N outputs with scores and confidences, as one JSON line.",
)
@click.option(
    "--stops",
    type=options.PATH,
    metavar="FILE",
    help="Also write the tree node that each output token was read from, as JSON Lines.",
)
@click.option(
    "--alignments",
    type=options.PATH,
    metavar="FILE",
    help="Also write source-target word alignments, as index pairs such as 0-0 2-1.",
)
@options.batch_size
@options.walk
@options.int8
@options.encoding
@options.threads
@options.device
def command(
    run: Path,
    file: Path | None,
    out: Path | None,
    force: bool,
    file_format: str | None,
    glossary: Path | None,
    lexicon: bool,
    raw: bool,
    beam: int | None,
    n_best: int | None,
    stops: Path | None,
    alignments: Path | None,
    batch_size: int,
    walk: int | None,
    int8: bool,
    encoding: str | None,
    threads: int | None,
    device: str | None,
) -> None:
    """Translate each line of FILE, or of standard input, into one line.

    A PO, SRT, WebVTT, HTML or Markdown FILE is translated as a document.
    """
    from treeheap.inference.options import DecodingOptions, load_glossary
    from treeheap.inference.results import WarningLog
    from treeheap.inference.translator import load

    if file == Path("-"):
        file = None
    if file_format is None:
        file_format = (detect_format(file) if file and not raw else None) or PLAIN_TEXT
    if file_format != PLAIN_TEXT and (n_best or stops or alignments):
        raise ConfigError(
            f"`n_best`, `stops` and `alignments` describe lines, but the input format is {file_format}; "
            "omit them, or pass `format=text` to translate it line by line"
        )
    check_outputs(
        Output("out", out, N_BEST_SIGNATURE.match if n_best else None),
        Output("stops", stops, STOPS_SIGNATURE),
        Output("alignments", alignments),
        inputs=[file, run, glossary],
        force=force,
    )
    decoding_options = DecodingOptions(
        beam,
        batch_size,
        walk,
        raw,
        lexicon,
        load_glossary(glossary, encoding),
        n_best=n_best or 1,
        confidence=bool(n_best),
    )
    translator = load(run, threads=threads, device=device, int8=int8)
    if stops or alignments:
        from treeheap.inference.alignment import require_walk

        require_walk(translator.generator.capabilities)
    warning_log = WarningLog()
    with ExitStack() as stack:
        stack.callback(warning_log.summarize)
        out_file, stops_file, alignments_file = (
            stack.enter_context(open_atomic(path)) if path else None for path in (out, stops, alignments)
        )
        files = _OutputFiles(out_file or sys.stdout.buffer, stops_file, alignments_file)
        if file_format == PLAIN_TEXT:
            _translate_text(translator, decoding_options, file, encoding, files, bool(n_best), warning_log)
        else:
            document = _translate_document(
                translator, decoding_options, file, encoding, file_format, warning_log
            )
            files.translations.write(document.encode())
            files.translations.flush()
    if too_long_count := warning_log.counts["too_long"]:
        raise LimitExceededError(
            f"the length limit left {too_long_count:,} of the lines untranslated; the rest is complete"
        )


def _translate_text(
    translator: Translator,
    decoding_options: DecodingOptions,
    file: Path | None,
    encoding: str | None,
    files: _OutputFiles,
    writes_n_best: bool,
    warning_log: WarningLog,
) -> None:
    from treeheap.readers.text import read_line_groups

    line_count = 0
    for lines in read_line_groups(file or sys.stdin.buffer, encoding):
        results = translator.translate_lines(lines, decoding_options)
        for result in results:
            line_count += 1
            warning_log.add(line_count, result.warnings)
        outputs = (
            _format_n_best(result.translations) if writes_n_best else result.text for result in results
        )
        _write_lines(files.translations, outputs)
        if files.stops or files.alignments:
            _write_traces(translator, results, decoding_options.walk, files)


def _write_traces(
    translator: Translator, results: list[LineResult], walk: int | None, files: _OutputFiles
) -> None:
    from treeheap.inference.alignment import trace_lines

    traces = trace_lines(translator, results, walk)
    if files.stops:
        records = (
            {"format_version": STOPS_FORMAT_VERSION, "source": trace["source"], "stops": trace["stops"]}
            for trace in traces
        )
        _write_lines(files.stops, map(options.format_json, records))
    if files.alignments:
        _write_lines(files.alignments, (trace["alignment"] for trace in traces))


def _translate_document(
    translator: Translator,
    decoding_options: DecodingOptions,
    file: Path | None,
    encoding: str | None,
    file_format: str,
    warning_log: WarningLog,
) -> str:
    def translate_segments(segments: list[str], line_numbers: list[int]) -> list[str]:
        results = translator.translate_lines(segments, decoding_options)
        for line_number, result in zip(line_numbers, results, strict=True):
            warning_log.add(line_number, result.warnings)
        return [result.text for result in results]

    return translate_document(
        read_document(file or sys.stdin.buffer, encoding),
        file_format,
        translate_segments,
        name=str(file or "standard input"),
        target_language=translator.run.config.target_language,
    )


def _write_lines(file: BinaryIO, lines: Iterable[str]) -> None:
    file.write("".join(line + "\n" for line in lines).encode())
    file.flush()


def _format_n_best(translations: list[Translation]) -> str:
    records = [
        {
            "text": translation.text,
            "score": translation.score,
            "log_probability": translation.log_probability,
            "complete": translation.complete,
            "confidence": translation.confidence,
            "warnings": [warning._asdict() for warning in translation.warnings],
        }
        for translation in translations
    ]
    return options.format_json(records)
