"""Every output option of every command follows the policy in `treeheap.storage.outputs`."""

import shutil
from pathlib import Path

import click
import numpy as np
import pytest

from treeheap.cli.main import main

# The command, its output option and its other arguments. The last argument is an input file, if it has one.
FILE_OUTPUTS = [
    ("translate", "--out", "run words.txt"),
    ("translate", "--out", "run page.md"),
    ("translate", "--out", "run words.txt --glossary pairs.tsv"),
    ("translate", "--stops", "run words.txt"),
    ("translate", "--alignments", "run words.txt"),
    ("lexicon", "--out", "run words.txt"),
    ("evaluate", "--errors", "run pairs.tsv"),
    ("score", "--out", "run pairs.tsv"),
    ("audit", "--out", "run pairs.tsv"),
    ("audit", "--report", "run pairs.tsv"),
    ("echo", "--picture", "--vectors vectors.npy"),
    ("forest fit", "--out", "pairs.tsv"),
    ("forest fit", "--trace", "--out new.forest pairs.tsv"),
    ("forest show", "--out", "sets.forest"),
    ("forest experiment", "--trace", "--seeds 1"),
]
DIRECTORY_OUTPUTS = [
    ("demo", "--out", ""),
    ("train", "--out", "pairs.tsv"),
    ("train", "--tensorboard", "pairs.tsv --out new"),
    ("distill", "--out", "run pairs.tsv"),
    ("distill", "--tensorboard", "run pairs.tsv --out new"),
    ("claim", "--out", "claim.toml"),
    ("claim", "--runs", "claim.toml --out new"),
    ("echo model", "--out", "--budget 1000"),
]
INPUT_OPTIONS = {
    "--valid",
    "--valid-target",
    "--config",
    "--from",
    "--data",
    "--test",
    "--state",
    "--glossary",
    "--sources",
}
CLAIM = """
claim = "The NLL is small."
prediction = "It is below 100."
seeds = [1, 2]
data = { train = "pairs.tsv", test = "pairs.tsv" }
arms = { tree = {} }
checks = { small = "tree.nll < 100" }
"""
FOREIGN_CONTENTS = ['<svg xmlns="http://www.w3.org/2000/svg"/>\n', '{"source": "a"}\n', "source\ttarget\n"]


@pytest.fixture(autouse=True)
def workspace(run, pairs, tmp_path, monkeypatch):
    """The working directory, with the input files. No command may create or change a file in it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("treeheap.data.demo.load_pronunciations", lambda: (pairs[:20], pairs[20:24]))
    monkeypatch.setattr("treeheap.training.trainer.Trainer.fit", lambda *_: pytest.fail("training started"))
    shutil.copytree(run, "run")
    shutil.copy(Path(__file__).parents[1] / "forest/fixtures/sets.v1.forest", "sets.forest")
    np.save("vectors.npy", np.eye(4))
    Path("pairs.tsv").write_text("".join(f"{source}\t{target}\n" for source, target in pairs[:20]))
    Path("words.txt").write_text("cafe\n")
    Path("page.md").write_text("# cafe\n")
    Path("claim.toml").write_text(CLAIM)


@pytest.fixture
def assert_rejected(invoke_cli):
    def read_files():
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    def assert_command_rejected(command_line, message):
        files = read_files()
        result = invoke_cli(*command_line.split())
        assert (result.returncode, result.stdout) == (1, "")
        assert message in result.stderr
        assert read_files() == files

    return assert_command_rejected


def list_path_options(command, path=""):
    for parameter in command.params:
        if isinstance(parameter, click.Option) and isinstance(parameter.type, click.Path | click.File):
            yield path.strip(), parameter.opts[0]
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from list_path_options(command.get_command(context, name), f"{path} {name}")


def test_tables_cover_every_output_option():
    outputs = {
        (command, option) for command, option in list_path_options(main) if option not in INPUT_OPTIONS
    }
    assert outputs == {(command, option) for command, option, _ in FILE_OUTPUTS + DIRECTORY_OUTPUTS}


@pytest.mark.parametrize(("command", "option", "arguments"), FILE_OUTPUTS)
def test_file_output_rejects_foreign_file_input_and_unwritable_path(
    assert_rejected, command, option, arguments
):
    prefix = f"{command} {arguments} {option}"
    for content in FOREIGN_CONTENTS:
        Path("foreign.svg").write_text(content)
        assert_rejected(f"{prefix} foreign.svg", "pass --force")
    assert_rejected(f"{prefix} words.txt/new.svg --force", "cannot be written")
    if Path(input_name := arguments.split()[-1]).is_file():
        Path("link.svg").symlink_to(input_name)
        assert_rejected(f"{prefix} link.svg --force", "would replace the input")
    if arguments.startswith("run "):
        assert_rejected(f"{prefix} run/run.json --force", "would replace a file of the input")


@pytest.mark.parametrize(("command", "option", "arguments"), DIRECTORY_OUTPUTS)
def test_directory_output_rejects_foreign_directory_and_unwritable_path(
    assert_rejected, command, option, arguments
):
    assert_rejected(f"{command} {arguments} {option} words.txt/new", "words.txt")
    if option == "--out" and command != "echo model":  # which writes only to subdirectories
        assert_rejected(f"{command} {arguments} --out .", "new or empty directory")
