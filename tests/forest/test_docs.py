"""The examples in docs/forest.md."""

import ast
import re
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[2] / "docs" / "forest.md").read_text("utf-8")
BYTE_COUNTS = re.compile(r"\d+ bytes \(\d+")  # these depend on the platform's compression libraries


@pytest.fixture
def console_commands(tmp_path, monkeypatch):
    """Create the example's table, and return its other commands with their documented output."""
    monkeypatch.chdir(tmp_path)
    console = re.search(r"```console\n(.*?)```", PAGE, re.DOTALL)[1]
    commands = dict(block.split("\n", 1) for block in console.split("$ ")[1:])
    Path("food.tsv").write_text(commands.pop("cat food.tsv"))
    return commands


def test_console_example_prints_the_documented_output(console_commands, invoke_cli):
    assert len(console_commands) == 2
    for command, expected in console_commands.items():
        actual = invoke_cli(*command.split()[1:]).stdout
        assert BYTE_COUNTS.sub("", actual) == BYTE_COUNTS.sub("", expected)


@pytest.mark.usefixtures("console_commands")
def test_python_example_returns_the_documented_values():
    Path("text.txt").write_text("the dog sees the dog and the cat\n")
    code = re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1]
    scope = {}
    exec(code, scope)
    examples = re.findall(r"^(forest\..*)  # (.*)$", code, re.MULTILINE)
    assert len(examples) == 3
    for expression, expected in examples:
        assert eval(expression, scope) == ast.literal_eval(expected)
    assert scope["next_words"].top("the", 1)[0][0] == "dog"
