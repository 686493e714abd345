"""`treeheap distill`."""

from typing import Any

import click

from treeheap.cli import options, train


@click.command(short_help="Train a smaller, faster run on the outputs of another.")
@click.argument("teacher", type=options.PATH)
@click.option(
    "--sources", type=options.PATH, metavar="FILE", help="Further sources without targets, one per line."
)
def command(**arguments: Any) -> None:
    """Train a student on the translations that the run TEACHER gives for the sources of CORPUS.

    The student has one decoder layer and a deeper encoder, and uses greedy search by default. The options
    of `treeheap train` apply to it. The same command again resumes a run that was stopped.
    """
    from treeheap.training.distill import distill

    train.run_training(distill, **arguments)


command.params += train.command.params
