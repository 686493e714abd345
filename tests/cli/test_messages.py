import logging

import click
import pytest

from treeheap.cli import forest
from treeheap.cli.messages import rewrite_parameters
from treeheap.errors import TreeheapError


@click.command()
@click.argument("corpus")
@click.option("--max-length")
@click.option("--from", "start_from")
@click.option("--force", is_flag=True)
@click.option("--int8/--float32")
def example_command(**options):
    pass


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("raise `max_length`, or use `start_from`", "raise --max-length, or use --from"),
        ("pass `max_length=20`", "pass --max-length 20"),
        ("pass `force=True` or `int8=False`", "pass --force or --float32"),
        ("`corpus` is empty", "CORPUS is empty"),
        ("set `dim`, or run `treeheap train`; max_length", "set `dim`, or run `treeheap train`; max_length"),
    ],
)
def test_rewrite_parameters_formats_only_parameters_of_the_command(message, expected):
    assert rewrite_parameters(message, example_command) == expected


def test_main_rewrites_warnings_and_errors_of_nested_command(invoke_cli, monkeypatch):
    def warn_and_fail(**options):
        logging.getLogger("treeheap.forest").warning("lower `%s`", "max_trees")
        raise TreeheapError("raise `max_bytes`")

    monkeypatch.setattr(forest.command.commands["fit"], "callback", warn_and_fail)
    result = invoke_cli("forest", "fit", "table.tsv", "--out", "table.forest")
    assert (result.returncode, result.stderr) == (1, "lower --max-trees\nError: raise --max-bytes\n")
    assert logging.getLogger("treeheap").propagate
