"""The translate-only installation in packaging/translate."""

import json
import shutil
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parent.parent
FULL, TRANSLATE_ONLY = (
    tomllib.loads((ROOT / path).read_text(encoding="utf-8"))["project"]
    for path in ("pyproject.toml", "packaging/translate/pyproject.toml")
)
# A None entry in sys.modules makes importing that module raise ModuleNotFoundError.
SCRIPT = """
import json, sys
from click.testing import CliRunner

sys.modules.update(dict.fromkeys(sys.argv[1].split()))
import treeheap.server.serve
from treeheap.cli.main import main

results = [CliRunner().invoke(main, line.split(), catch_exceptions=False) for line in sys.argv[2:]]
print(json.dumps([(result.exit_code, result.stdout, result.stderr) for result in results]))
"""


def collect_distributions(requirements):
    """Return the names of the distributions that installing `requirements` installs."""
    names, pending = set(), list(map(Requirement, requirements))
    while pending:
        requirement = pending.pop()
        name = canonicalize_name(requirement.name)
        if name not in names and (requirement.marker is None or requirement.marker.evaluate({"extra": ""})):
            names.add(name)
            pending += map(Requirement, metadata.requires(name) or ())
    return names


@pytest.fixture
def run_translate_only(run, tmp_path):
    """A function that runs command lines in a process that can import only the translate-only packages."""
    installed = collect_distributions(TRANSLATE_ONLY["dependencies"]) | {"treeheap"}
    absent_modules = [
        module
        for module, distributions in metadata.packages_distributions().items()
        if installed.isdisjoint(map(canonicalize_name, distributions))
        and module not in sys.stdlib_module_names
    ]
    assert "torch" in absent_modules
    shutil.make_archive(tmp_path / "run", "zip", run)
    (tmp_path / "words.txt").write_text("cafe\n")
    (tmp_path / "page.md").write_text("# cafe\n")
    (tmp_path / "pairs.tsv").write_text("cafe\tC A F E\nbad\tB A D\n")

    def run_commands(*command_lines):
        command = [sys.executable, "-c", SCRIPT, " ".join(absent_modules), *command_lines]
        return json.loads(subprocess.check_output(command, cwd=tmp_path))

    return run_commands


def test_translate_only_project_matches_full_project():
    for key in ("name", "version", "requires-python", "license", "scripts"):
        assert TRANSLATE_ONLY[key] == FULL[key]
    assert set(TRANSLATE_ONLY["dependencies"]) - set(FULL["dependencies"]) == set()


def test_translate_only_installation_uses_zipped_run(run_translate_only):
    *translations, information, usage = run_translate_only(
        "translate run.zip words.txt",
        "translate run.zip words.txt --stops stops.jsonl",
        "translate run.zip page.md",
        "lexicon run.zip words.txt",
        "info run.zip",
        "--help",
    )
    assert [(status, "C A F E" in stdout) for status, stdout, _ in translations] == [(0, True)] * 4
    assert (information[0], usage[0]) == (0, 0)


def test_translate_only_installation_says_what_to_install(run_translate_only):
    for status, _, stderr in run_translate_only(
        "train pairs.tsv --out new",
        "demo",
        "translate run.zip words.txt --float32",
        "translate run.zip words.txt --walk 4",
        "audit run.zip pairs.tsv",
        "forest fit pairs.tsv --out new.forest",
        "echo",
    ):
        assert status == 1
        assert "which is not installed; run `pip install .`" in stderr
