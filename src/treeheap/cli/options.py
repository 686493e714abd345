"""Options and output that several commands share."""

import json
import re
from pathlib import Path

import click

from treeheap.config.schema import DEFAULT_BATCH_SIZE

PATH = click.Path(path_type=Path)
COUNT = click.IntRange(min=1)
# JSON allows these unescaped, but terminals interpret them as controls, or readers as line breaks.
_UNSAFE_CHARACTER_PATTERN = re.compile(r"[\x7f-\x9f\u2028\u2029]")

corpus = click.argument("corpus", nargs=-1, required=True, type=PATH)
columns = click.option(
    "--columns", metavar="SOURCE,TARGET", help="The table's two columns, by name or by number from 1."
)
features = click.option(
    "--features", metavar="COLUMN", help="The column of tags such as N;DAT;SG, by name or by number from 1."
)
encoding = click.option("--encoding", metavar="NAME", help="The files' text encoding, if it is not UTF-8.")
threads = click.option("--threads", type=COUNT, help="CPU threads to use.  [default: all]")
device = click.option("--device", help="cpu, cuda or cuda:N.  [default: a GPU if there is one]")
run = click.argument("run", type=PATH)
beam = click.option(
    "--beam",
    type=COUNT,
    help="Beam width; 1 is greedy decoding.  [default: the run's, usually 5]",
)
batch_size = click.option(
    "--batch-size", type=COUNT, default=DEFAULT_BATCH_SIZE, show_default=True, help="Lines decoded per batch."
)
walk = click.option(
    "--walk", type=COUNT, metavar="K", help="Read only the K most probable nodes at each tree level."
)
int8 = click.option(
    "--int8/--float32",
    default=True,
    help="Precision. int8 (bfloat16 on a GPU) is the default, and much faster.",
)
force = click.option(
    "--force", is_flag=True, help="Replace an existing output file that treeheap does not recognize."
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object and nothing else.")


def format_json(value: object) -> str:
    """Return `value` as one line of standard JSON, with no unescaped control character or line break."""
    text = json.dumps(value, ensure_ascii=False, allow_nan=False)
    return _UNSAFE_CHARACTER_PATTERN.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def print_json(value: object) -> None:
    """Print `format_json(value)` to stdout."""
    click.echo(format_json(value))
