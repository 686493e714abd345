"""The manual's examples run, and its links and flags exist."""

import re
import shlex
import shutil
from pathlib import Path

import click
import pytest

import treeheap
from treeheap.cli.main import main

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
EXAMPLE_PATTERN = re.compile(r"```python\n(.*?)```", re.DOTALL)
PAGES_WITH_EXAMPLES = [page for page in PAGES if EXAMPLE_PATTERN.search(page.read_text(encoding="utf-8"))]
PAGES_WITH_OWN_TEST = ("README.md", "python.md", "formats.md")

# The files that the examples assume to exist.
EXISTING_RUNS = ("mine", "demo", "en-de")
EXISTING_FILES = {
    "train.tsv": "cafe\tC A F E\nbad\tB A D\n",
    "food.tsv": "food\trice\t0.5\nfood\tmango\t0.6\nfruit\tmango\t0.6\n",
    "text.txt": "the dog runs\nthe cat sleeps\nthe dog sleeps\n",
    "test.en": "cafe\nbad\nfaced\n",
    **dict.fromkeys(("test.de", "reference.de", "old.de", "new.de"), "C A F E\nB A D\nF A C E D\n"),
}


def run_examples(page):
    """Execute the Python code blocks of `page` in one namespace, and return that namespace."""
    namespace = {}
    for code in EXAMPLE_PATTERN.findall((ROOT / page).read_text(encoding="utf-8")):
        exec(compile(code, str(page), "exec"), namespace)
    return namespace


@pytest.fixture
def workspace(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    for name in EXISTING_RUNS:
        shutil.copytree(run, tmp_path / "runs" / name)
    for name, content in EXISTING_FILES.items():
        (tmp_path / name).write_text(content)
    return tmp_path


def test_readme_example_translates(workspace, capsys):
    run_examples("README.md")
    assert re.fullmatch(r"\['[A-H ]+'\]\n", capsys.readouterr().out)


def test_python_examples_train_three_runs(workspace):
    assert run_examples("docs/python.md")["summary"]["steps"] > 0
    run_names = {path.parent.name for path in workspace.glob("runs/*/run.json")}
    assert run_names == {"bag", "larger", "spell", *EXISTING_RUNS}


def test_formats_example_runs_onnx_graphs_without_treeheap(workspace):
    assert run_examples("docs/formats.md")["text"] == " B A D G E"


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES_WITH_EXAMPLES if page.name not in PAGES_WITH_OWN_TEST],
    ids=lambda page: page.name,
)
def test_other_examples_run_without_error(workspace, page):
    assert run_examples(page).keys() > {"__builtins__"}


def test_python_page_lists_every_public_name():
    text = (ROOT / "docs/python.md").read_text(encoding="utf-8")
    assert [name for name in treeheap.__all__ if not re.search(rf"(`|treeheap\.){name}\b", text)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_commands_exist(page):
    text = page.read_text(encoding="utf-8")
    for link in re.findall(r"\]\((?!https?:|#)([^)#]+)", text):
        assert (page.parent / link).exists(), link
    for line in re.findall(r"^(?:.*\| )?treeheap ([a-z][^#|>\\\n]*)", "".join(text.split("```")[1::2]), re.M):
        command, words = main, shlex.split(line)
        while isinstance(command, click.Group) and words and not words[0].startswith("-"):
            command = command.get_command(click.Context(command), words.pop(0))
        known_flags = {name for option in command.params for name in (*option.opts, *option.secondary_opts)}
        assert {word for word in words if word.startswith("--")} <= known_flags | {"--help"}, line
