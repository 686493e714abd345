import gzip
import json
import subprocess
import sys
import unicodedata

import pytest
import sacrebleu
from click.testing import CliRunner

from treeheap.cli.main import main
from treeheap.errors import TreeheapError
from treeheap.evidence.compare import compare

REFERENCES = [f"Ein Hund läuft {n} Mal über die grüne Wiese." for n in range(30)]
WORSE_OUTPUTS = [line.replace("über die", "zur") if n % 3 else "" for n, line in enumerate(REFERENCES)]
BETTER_OUTPUTS = [line.replace("Ein", "Der") for line in REFERENCES[:-1]] + [""]


@pytest.fixture
def files(tmp_path):
    paths = [tmp_path / name for name in ("reference.de", "poor.de", "good.de")]
    for path, lines in zip(paths, (REFERENCES, WORSE_OUTPUTS, BETTER_OUTPUTS), strict=True):
        path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return paths


def invoke_compare(*arguments):
    return CliRunner().invoke(main, ["compare", *map(str, arguments)])


def test_compare_matches_sacrebleu_and_keeps_blank_lines(files):
    result = json.loads(invoke_compare(*files, "--json").stdout)
    assert result == compare(*files)
    for name, oracle in {"bleu": sacrebleu.corpus_bleu, "chrf": sacrebleu.corpus_chrf}.items():
        comparison = result[name]
        assert [comparison["a"], comparison["b"]] == pytest.approx(
            [oracle(s, [REFERENCES]).score for s in (WORSE_OUTPUTS, BETTER_OUTPUTS)]
        )
        assert (
            0
            < comparison["low"]
            < comparison["delta"]
            == comparison["b"] - comparison["a"]
            < comparison["high"]
        )
        assert comparison["p"] < 0.01


def test_compare_returns_p_1_for_identical_files(files):
    metrics = ("bleu", "chrf", "exact", "symbol_error_rate")
    result = compare(files[0], files[1], files[1], metrics=metrics)
    for name in metrics:
        assert [result[name][key] for key in ("delta", "low", "high", "p")] == [0, 0, 0, 1]


def test_compare_command_prints_a_verdict_for_each_metric(files):
    output = invoke_compare(
        *files, "--metric", "bleu", "--metric", "exact", "--metric", "symbol_error_rate"
    ).stdout
    rows = [line for line in output.splitlines() if " to " in line]
    assert [row.split("  ")[-1] for row in rows] == ["B is higher", "no clear difference", "B is lower"]
    assert "tok:13a" in output


def test_compare_seed_changes_the_interval_but_not_the_scores(files):
    first, second = (
        json.loads(invoke_compare(*files, "--json", "--seed", seed).stdout)["bleu"] for seed in (0, 1)
    )
    assert first["delta"] == second["delta"]
    assert first["low"] != second["low"]


def test_compare_reads_gzip_with_bom_and_crlf(files, tmp_path):
    saved = tmp_path / "windows.de.gz"
    saved.write_bytes(gzip.compress("\r\n".join(REFERENCES).encode("utf-8-sig")))
    assert compare(saved, *files[1:]) == compare(*files)


def test_compare_warns_of_mixed_unicode_normalization(files):
    assert invoke_compare(*files).stderr == ""
    files[2].write_text(unicodedata.normalize("NFD", files[2].read_text("utf-8")), "utf-8")
    assert f"{files[2]} has text that is not in Unicode form NFC" in invoke_compare(*files).stderr


def test_compare_names_both_files_if_line_counts_differ(files):
    files[2].write_text("Ein Hund.\n")
    result = invoke_compare(*files)
    assert (result.exit_code, result.stdout) == (1, "")
    assert f"{files[0]} has 30 lines but {files[2]} has 1;" in result.stderr


@pytest.mark.parametrize(("parameter", "value"), [("metrics", []), ("metrics", "bleu"), ("seed", -1)])
def test_compare_names_an_invalid_argument(files, parameter, value):
    with pytest.raises(TreeheapError, match=f"`{parameter}` is"):
        compare(*files, **{parameter: value})


@pytest.mark.parametrize("content", ["", "one line\n", "\n\n"])
def test_compare_rejects_fewer_than_two_references(files, content):
    files[0].write_text(content)
    with pytest.raises(TreeheapError, match=r"reference\.de has too little text"):
        compare(files[0], files[0], files[0])


def test_compare_imports_neither_torch_nor_scipy(files):
    script = (
        "import sys; from treeheap.evidence import compare, degeneracy, metrics, vectors;"
        "compare.compare(*sys.argv[1:]); print({'torch', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, *files], text=True).strip() == "set()"
