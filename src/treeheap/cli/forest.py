"""`treeheap forest`: fit a forest to a table of queries and items, and query it."""

import logging
import statistics
import sys
from collections import defaultdict
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from treeheap.cli import options
from treeheap.cli.options import COUNT, PATH, print_json
from treeheap.storage.files import write_file
from treeheap.storage.outputs import Output, check_outputs

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from treeheap.forest import Forest

logger = logging.getLogger(__name__)

BITS_PER_LINE = 10_000  # keeps the output of `encode` within the line length that `decode` accepts
DRAWING_FORMATS = {".svg": "svg", ".dot": "dot", ".txt": "text"}
EXPERIMENT_COLUMNS = (
    "trained_query",
    "unseen_state",
    "article_composition",
    "unseen_composition",
    "visits",
    "bytes",
)

file_argument = click.argument("file", type=PATH)
tree_option = click.option("--tree", default=0, show_default=True, help="The index of the tree, from 0.")
hard_option = click.option(
    "--hard", is_flag=True, help="Follow only the most probable of stop, left and right at each node."
)
decimal_option = click.option(
    "--decimal", type=click.Choice([".", ","]), help="The decimal separator of weights.  [default: inferred]"
)
trace_option = click.option(
    "--trace", type=PATH, help="Write each node's loss, gradient norm and parameter change as JSON Lines."
)


@click.group("forest")
def command() -> None:
    """Compress a table of query → items into a small file that answers and chains queries.

    \b
    treeheap forest fit tags.tsv --out tags.forest
    treeheap forest query tags.forest food fruit
    """


@command.command("fit")
@click.argument("table", type=PATH)
@click.option("--out", required=True, type=PATH, help="The forest file to write.")
@click.option("--text", is_flag=True, help="Read TABLE as plain text, and count its word bigrams.")
@click.option("--min-count", type=COUNT, help="With --text, less frequent words become <unk>.  [default: 1]")
@click.option(
    "--smooth", is_flag=True, help="Treat weights as counts, and estimate probabilities for all items."
)
@click.option("--max-bytes", type=COUNT, help="The maximum file size; compression is lossy if necessary.")
@click.option("--tolerance", type=float, help="The maximum relative error of a weight.  [default: 0.01]")
@click.option("--max-trees", type=COUNT, help="The maximum number of trees.  [default: 8]")
@click.option("--seed", type=int, help="The seed of the random initialization.  [default: 0]")
@trace_option
@click.option(
    "--columns", metavar="QUERY,ITEM[,WEIGHT]", help="The table's columns, by name or by number from 1."
)
@decimal_option
@options.encoding
@options.force
@options.as_json
def fit_forest(
    table: Path,
    out: Path,
    text: bool,
    min_count: int | None,
    smooth: bool,
    max_bytes: int | None,
    tolerance: float | None,
    max_trees: int | None,
    seed: int | None,
    trace: Path | None,
    columns: str | None,
    decimal: str | None,
    encoding: str | None,
    force: bool,
    as_json: bool,
) -> None:
    """Learn a forest from rows of query, item and an optional weight.

    Membership is stored exactly, and weights within 1%. Repeated rows are summed. A weight of ? marks a cell
    as unknown, and the forest predicts it.
    """
    from treeheap.forest import Table, fit
    from treeheap.forest.serialization.container import MAGIC
    from treeheap.forest.trace import describe_trace_output

    if text and (columns or decimal):
        raise click.UsageError("--columns and --decimal do not apply to --text")
    if min_count and not text:
        raise click.UsageError("--min-count requires --text")
    if smooth and (tolerance is not None or max_trees):
        raise click.UsageError("--tolerance and --max-trees do not apply to --smooth; use --max-bytes")
    check_outputs(Output("out", out, MAGIC), describe_trace_output(trace), inputs=[table], force=force)
    if text:
        cells = Table.from_text(table, min_count=min_count or 1, encoding=encoding)
    else:
        cells = Table.read(table, columns=columns, encoding=encoding, decimal=decimal)
    forest = fit(
        cells,
        trace=trace,
        force=force,
        smooth=smooth,
        max_bytes=max_bytes,
        tolerance=tolerance,
        max_trees=max_trees,
        seed=seed,
    )
    forest.save(out, force=force)
    loss = forest.loss
    assert loss is not None
    if as_json:
        print_json({**forest.info(), "loss": asdict(loss)})
        return
    query_loss = f"{loss.query:.3f} nats per count" if smooth else f"{loss.query:,} wrong cells"
    click.echo(_format_summary(forest))
    click.echo(f"query  {query_loss}")
    click.echo(f"echo   {loss.echo} items lost between code and decode")
    click.echo(f"rate   {loss.entries:,} stored entries, mean path {loss.depth:.2f} bits")


@command.command("query")
@file_argument
@click.argument("queries", metavar="QUERY...", nargs=-1, required=True)
@click.option("--top", type=COUNT, metavar="K", help="Print only the K items with the highest weights.")
@click.option("--normalize", is_flag=True, help="Scale the weights to sum to 1 over the whole result.")
@hard_option
@click.option(
    "--parallel",
    type=click.Choice(["mean", "sum", "max", "min"]),
    help="Apply all queries to the same state, and combine their results with this operator.",
)
@click.option("--item", "items", multiple=True, help="An item of the initial state, at weight 1. Repeatable.")
@click.option(
    "--state",
    type=PATH,
    help="A file with the initial state: an item per line, optionally a tab and a weight.",
)
@decimal_option
@options.encoding
@options.as_json
def query_forest(
    file: Path,
    queries: tuple[str, ...],
    top: int | None,
    normalize: bool,
    hard: bool,
    parallel: str | None,
    items: tuple[str, ...],
    state: Path | None,
    decimal: str | None,
    encoding: str | None,
    as_json: bool,
) -> None:
    """Print the first query's items, filtered by each subsequent query.

    With --item or --state, every query filters that initial state.
    """
    from treeheap.forest import load, read_state

    if state and items:
        raise click.UsageError("--item and --state are mutually exclusive")
    forest = load(file)
    initial_state = read_state(state, encoding, decimal=decimal) if state else (items or None)
    steps = [queries] if parallel else queries
    result = forest.query(
        *steps, state=initial_state, operator=parallel or "mean", hard=hard, normalize=normalize, top=top
    )
    if as_json:
        print_json({"items": list(result.items())})
        return
    _print_rows((item, f"{weight:.9g}") for item, weight in result.items())


@command.command("walk")
@file_argument
@click.argument("query")
@hard_option
@click.option(
    "--floor",
    default=0.01,
    show_default=True,
    type=click.FloatRange(0, 1),
    help="Omit nodes whose reach probability is at most this value.",
)
@options.as_json
def print_walk(file: Path, query: str, hard: bool, floor: float, as_json: bool) -> None:
    """Print the probabilities of stop, left and right at each node that QUERY reaches."""
    from treeheap.forest import load

    forest = load(file)
    steps = forest.walk(query, hard=hard, floor=floor)
    if as_json:
        print_json({"tree": forest.tree_of(query), "steps": [step._asdict() for step in steps]})
        return
    lines = ["reach   stop   left  right  path"]
    for step in steps:
        probabilities = "  ".join(f"{value:.3f}" for value in (step.reach, step.stop, step.left, step.right))
        label = step.item or f"({step.items:,} items)"
        lines.append(f"{probabilities}  {step.path or 'root'}  {label}")
    _print_rows([line] for line in lines)


@command.command("show")
@file_argument
@click.argument("query", required=False)
@tree_option
@click.option("--depth", default=4, show_default=True, help="The maximum number of levels.")
@click.option("--width", default=8, show_default=True, help="The maximum number of children per node.")
@click.option("--out", type=PATH, help="Write the drawing to a .svg, .dot or .txt file.")
@options.force
def draw_tree(
    file: Path, query: str | None, tree: int, depth: int, width: int, out: Path | None, force: bool
) -> None:
    """Draw a tree, or the subtree that contains the marks of QUERY.

    +name marks a subtree that the query includes, and -name a subtree that it excludes again.
    """
    from treeheap.forest import load
    from treeheap.forest.drawing import SIGNATURES

    output_format = "text" if out is None else DRAWING_FORMATS.get(out.suffix.lower())
    if output_format is None:
        raise click.UsageError("--out must end in .svg, .dot or .txt")
    check_outputs(Output("out", out, SIGNATURES[output_format].encode()), inputs=[file], force=force)
    escape = out is not None or sys.stdout.isatty()
    drawing = load(file).draw(query, tree=tree, depth=depth, width=width, form=output_format, escape=escape)
    if out is None:
        sys.stdout.write(drawing)
    else:
        write_file(out, drawing)


@command.command("encode")
@file_argument
@click.argument("items", metavar="[ITEM]...", nargs=-1)
@tree_option
@options.encoding
@options.as_json
def encode_items(file: Path, items: tuple[str, ...], tree: int, encoding: str | None, as_json: bool) -> None:
    """Encode items as bits. Without arguments, read one item per line from stdin."""
    from treeheap.forest import load

    forest = load(file)
    sequence = list(items) or [line for line in _read_stdin(encoding) if line.strip()]
    bits, lengths = forest.encode(sequence, tree), forest.code_lengths(sequence, tree)
    if as_json:
        print_json({"bits": bits, **lengths})
        return
    click.echo("\n".join(bits[start : start + BITS_PER_LINE] for start in range(0, len(bits), BITS_PER_LINE)))
    logger.info("%(mean_length).3f bits per item; Huffman %(huffman).3f, entropy %(entropy).3f", lengths)


@command.command("decode")
@file_argument
@click.argument("bits", required=False)
@tree_option
@options.as_json
def decode_items(file: Path, bits: str | None, tree: int, as_json: bool) -> None:
    """Decode bits, and print one item per line. Without BITS, read them from stdin."""
    from treeheap.forest import load

    items = load(file).decode("".join(_read_stdin(None)) if bits is None else bits, tree)
    if as_json:
        print_json({"items": items})
        return
    _print_rows([item] for item in items)


@command.command("info")
@file_argument
@click.option(
    "--list", "name_type", type=click.Choice(["queries", "items"]), help="Print these names instead."
)
@options.as_json
def print_info(file: Path, name_type: str | None, as_json: bool) -> None:
    """Verify a forest file, and print its sizes."""
    from treeheap.forest import load

    forest = load(file)
    names = forest.queries if name_type == "queries" else forest.items
    if as_json:
        print_json({name_type: names} if name_type else forest.info())
    elif name_type:
        _print_rows([name] for name in names)
    else:
        click.echo(_format_summary(forest))


@command.command("experiment")
@click.option("--seeds", default=5, show_default=True, type=COUNT, help="The number of runs, seeded from 0.")
@click.option("--depth", type=COUNT, help="The depth of each tree.  [default: 3]")
@click.option("--steps", type=COUNT, help="The number of gradient steps.  [default: 400]")
@click.option("--budget", type=COUNT, help="The bytes available to each pair of heads.  [default: 128]")
@trace_option
@options.force
@options.as_json
def run_experiment(
    seeds: int,
    depth: int | None,
    steps: int | None,
    budget: int | None,
    trace: Path | None,
    force: bool,
    as_json: bool,
) -> None:
    """Test whether two independently trained trees compose correctly on unseen states.

    Prints the fraction of correct results for the trees, their controls and their ablations. The trace covers
    the first seed.
    """
    from tqdm import trange

    from treeheap.forest.experiment import measure

    means_by_seed = defaultdict(list)
    for seed in trange(seeds, unit="seed", leave=False, disable=None):
        trace_path = trace if seed == 0 else None
        results = measure(seed, depth=depth, steps=steps, budget=budget, trace=trace_path, force=force)
        for name, values in results.items():
            means_by_seed[name].append(statistics.fmean(values))
    means = {name: statistics.fmean(values) for name, values in means_by_seed.items()}
    if as_json:
        print_json({"mean": means, "by_seed": means_by_seed})
        return
    click.echo(" " * 13 + "".join(f"  {column:>6}" for column in EXPERIMENT_COLUMNS))
    for arm in dict.fromkeys(name.split(".")[0] for name in means):
        cells = [f"  {means[f'{arm}.{column}']:{max(6, len(column))}.2f}" for column in EXPERIMENT_COLUMNS]
        click.echo(f"{arm:13}" + "".join(cells))
    click.echo(f"echo {means['forest.echo']:.2f}, mean code length {means['forest.code_length']:.2f} bits")


def _format_summary(forest: Forest) -> str:
    info = forest.info()
    return (
        f"{info['queries']:,} queries, {info['items']:,} items, trees: {info['trees']}, "
        f"{info['bytes']:,} bytes ({info['name_bytes']:,} of them names)"
    )


def _print_rows(rows: Iterable[Iterable[str]]) -> None:
    """Print tab-separated cells, escaping their control characters only if stdout is a terminal."""
    from treeheap.forest.names import escape_control_characters

    if sys.stdout.isatty():
        rows = (map(escape_control_characters, row) for row in rows)
    # `click.echo` would remove ANSI sequences from redirected output, and so change the names.
    sys.stdout.write("".join("\t".join(row) + "\n" for row in rows))


def _read_stdin(encoding: str | None) -> Iterator[str]:
    from treeheap.readers.text import read_lines

    return read_lines(sys.stdin.buffer, encoding)
