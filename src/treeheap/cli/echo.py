"""`treeheap echo` and its subcommands."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import click
from click.core import ParameterSource

from treeheap.cli import echo_formatting, options
from treeheap.cli.options import COUNT, PATH

FOLD_NAMES = ("lifting", "mean", "rnn", "attention")
DEFAULT_TEST_LENGTH_RATIOS = (1 / 8, 1 / 2, 1, 2, 4)  # of the maximum training length


def create_seed_option[Command: Callable[..., None]](default: int) -> Callable[[Command], Command]:
    """Return the `--seed` option with the given default."""
    seed_type = click.IntRange(0, 2**32 - 1)
    return click.option("--seed", type=seed_type, default=default, show_default=True, help="The random seed.")


@click.group(invoke_without_command=True, subcommand_metavar="[COMMAND ...]")
@click.option("--vectors", metavar="FILE.npy|RUN", help="A matrix of row vectors, or a run's embeddings.")
@click.option("--tokens", type=COUNT, help="The number of random vectors.  [default: 100]")
@click.option("--dim", type=COUNT, help="The dimension of the random vectors.  [default: 8]")
@click.option("--depth", type=COUNT, help="The number of splits from the root to a leaf.  [default: 4]")
@click.option(
    "--routing",
    type=click.Choice(["median", "trained"]),
    help="Split at the median of each dimension in turn, or along trained hyperplanes.  [default: median]",
)
@click.option(
    "--picture", type=PATH, metavar="FILE.svg", help="Plot the attention matrix before and after training."
)
@options.force
@create_seed_option(default=0)
@options.as_json
@click.pass_context
def command(
    context: click.Context,
    vectors: str | None,
    tokens: int | None,
    dim: int | None,
    depth: int | None,
    routing: str | None,
    picture: Path | None,
    force: bool,
    seed: int,
    as_json: bool,
) -> None:
    """Test whether a structure can reproduce its input.

    Without a subcommand, stores vectors in a hash map, a self-attention layer and a binary tree of median
    splits (the heap), and then queries each vector. Also reports how the heap partitioned them.
    """
    if context.invoked_subcommand:
        if any(context.get_parameter_source(name) is not ParameterSource.DEFAULT for name in context.params):
            raise click.UsageError(f"put the options after `{context.invoked_subcommand}`")
        return
    if vectors is not None and (tokens or dim):
        raise click.UsageError("--tokens and --dim apply to random vectors; omit them with --vectors")
    if picture and picture.suffix.lower() != ".svg":
        raise click.UsageError("--picture writes an SVG file; use a name that ends in .svg")

    from treeheap.echo.plots import SVG_SIGNATURE, render_svg_heatmaps, render_text_heatmaps
    from treeheap.storage.files import write_file
    from treeheap.storage.outputs import Output, check_outputs

    check_outputs(Output("picture", picture, SVG_SIGNATURE), inputs=[vectors], force=force)

    from treeheap.echo.experiment import Experiment
    from treeheap.runtime.devices import select_device

    select_device("cpu", threads=1)  # the matrices are too small to benefit from threads
    experiment = Experiment(seed, vectors=vectors, tokens=tokens, dim=dim, depth=depth, routing=routing)
    attention = experiment.attention
    if picture:
        write_file(picture, render_svg_heatmaps(attention.initial_weights, attention.final_weights))
    if as_json:
        options.print_json(experiment.report())
    else:
        heatmaps = render_text_heatmaps(attention.initial_weights, attention.final_weights)
        click.echo(echo_formatting.format_echo_report(experiment.report(), heatmaps))


@command.command("routing")
@create_seed_option(default=0)
@options.as_json
def compare_routings(seed: int, as_json: bool) -> None:
    """Compare trained and median splits on rotated clusters.

    The points form 16 clusters that no axis separates. Purity is the fraction of test points whose cluster
    is the most frequent one in their leaf.
    """
    from treeheap.echo.rotated_clusters import measure_purity

    purities = {name: float(is_correct.mean()) for name, is_correct in measure_purity(seed).items()}
    if as_json:
        options.print_json({"purity": purities})
    else:
        rows = [[name, f"{purity:.1%}"] for name, purity in purities.items()]
        click.echo(echo_formatting.format_table(["routing", "purity"], rows))


@command.command("model")
@click.option(
    "--longest",
    "max_train_lengths",
    type=COUNT,
    multiple=True,
    default=[64],
    help="The maximum length of a training sequence. Repeat it to train in stages.  [default: 64]",
)
@click.option(
    "--budget", "token_budget", type=COUNT, default=1_500_000, show_default=True, help="Tokens per stage."
)
@click.option("--length", "test_lengths", type=COUNT, multiple=True, help="A length to test; repeatable.")
@click.option("--full", is_flag=True, help="Use the default translation model instead of a small one.")
@click.option("--config", type=PATH, metavar="FILE.toml", help="Settings that replace the small model.")
@click.option("--out", type=PATH, metavar="DIR", help="Store each stage's run here, and resume from here.")
@create_seed_option(default=1)
@options.threads
@options.as_json
def train_copy_model(
    max_train_lengths: tuple[int, ...],
    token_budget: int,
    test_lengths: tuple[int, ...],
    full: bool,
    config: Path | None,
    out: Path | None,
    seed: int,
    threads: int | None,
    as_json: bool,
) -> None:
    """Train a model to copy random sequences.

    The vocabulary has 100 symbols. Prints exact match on unseen sequences, by default at up to four times
    the maximum training length.
    """
    from treeheap.echo.copy_task import SMALL_MODEL, Stage, run_copy_task

    stages = [Stage(max_length, token_budget) for max_length in max_train_lengths]
    default_lengths = {max(1, int(ratio * stages[-1].max_length)) for ratio in DEFAULT_TEST_LENGTH_RATIOS}
    settings = {"config": config} if full or config else SMALL_MODEL
    report = run_copy_task(
        stages, test_lengths or sorted(default_lengths), settings, out=out, seed=seed, threads=threads
    )
    if as_json:
        options.print_json(report)
    else:
        click.echo(echo_formatting.format_copy_reports({"model": report}))


@command.command("kernels")
@click.option(
    "--fold",
    "folds",
    type=click.Choice(FOLD_NAMES),
    multiple=True,
    default=FOLD_NAMES,
    help="A fold to train; repeatable.  [default: all]",
)
@click.option(
    "--longest",
    "max_train_length",
    type=COUNT,
    default=8,
    show_default=True,
    help="The maximum length of a training sequence.",
)
@click.option(
    "--budget", "token_budget", type=COUNT, default=1_500_000, show_default=True, help="Tokens per model."
)
@create_seed_option(default=1)
@options.threads
@options.as_json
def compare_kernels(
    folds: tuple[str, ...],
    max_train_length: int,
    token_budget: int,
    seed: int,
    threads: int | None,
    as_json: bool,
) -> None:
    """Compare how much information each fold preserves.

    Trains a small model with each fold to copy sequences from the root alone, once on all lengths together
    and once with a length curriculum. Takes several minutes.
    """
    from treeheap.echo.sequences import compare_folds

    reports = compare_folds(folds, max_train_length, token_budget, seed=seed, threads=threads)
    if as_json:
        options.print_json({"kernels": reports})
        return
    labeled_reports = {
        f"{fold}, {schedule}": report
        for fold, reports_by_schedule in reports.items()
        for schedule, report in reports_by_schedule.items()
    }
    click.echo(echo_formatting.format_copy_reports(labeled_reports))


@command.command("meet")
@options.corpus
@click.option(
    "--test",
    required=True,
    multiple=True,
    type=PATH,
    metavar="FILE",
    help="The test pairs; pass it twice for two parallel files.",
)
@click.option(
    "--fold", type=click.Choice(FOLD_NAMES), default="lifting", show_default=True, help="The fold kernel."
)
@click.option("--steps", type=COUNT, default=800, show_default=True, help="Training steps.")
@click.option("--depth", type=COUNT, default=8, show_default=True, help="The depth of the heap.")
@click.option(
    "--probe", "probes", nargs=2, multiple=True, metavar="SOURCE TARGET", help="Also report this pair."
)
@create_seed_option(default=0)
@options.columns
@options.features
@options.encoding
@options.threads
@options.as_json
def align_translations(
    corpus: tuple[Path, ...],
    test: tuple[Path, ...],
    fold: str,
    steps: int,
    depth: int,
    probes: tuple[tuple[str, str], ...],
    seed: int,
    columns: str | None,
    features: str | None,
    encoding: str | None,
    threads: int | None,
    as_json: bool,
) -> None:
    """Test whether translations get similar vectors.

    Folds each sentence of CORPUS into one vector, trained to be similar to its translation's. Then compares
    the test pairs with random pairs, by cosine and by the common prefix of their paths in a heap.
    """
    from treeheap.data.corpus import read_corpus

    # The files are read first, so that an input error is reported before PyTorch is imported.
    read_pairs = partial(
        read_corpus, columns=columns, features=features, encoding=encoding, infer_features=False
    )
    train_pairs = list(read_pairs(corpus))
    test_pairs = list(read_pairs(test))

    from treeheap.echo.cross_lingual import measure_alignment
    from treeheap.runtime.devices import select_device

    select_device("cpu", threads)
    report = measure_alignment(
        train_pairs,
        test_pairs,
        fold=fold,
        steps=steps,
        depth=depth,
        probes=probes,
        has_features=features is not None,
        seed=seed,
    )
    if as_json:
        options.print_json(report)
    else:
        click.echo(echo_formatting.format_alignment_report(report))
