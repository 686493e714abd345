"""`treeheap forest`."""

import gzip
import json
import os
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path

import pytest

from treeheap.cli.forest import command as forest_command
from treeheap.forest import fit, load, table
from treeheap.runtime.jit import compile_kernel

CLEAN_TABLE = "food\trice\t0.5\nfood\t芒果\t0.6\nfruit\t芒果\t0.6\nNA\t007\t2\n"
CONTROL_NAME = "\x1b[31mred\x9b0m\ttab\x07"


@pytest.fixture
def run_forest(tmp_path, monkeypatch, invoke_cli):
    """Return a function that runs a subcommand in a directory with the table clean.tsv and its forest f."""
    monkeypatch.chdir(tmp_path)

    def run_subcommand(*arguments, expect_failure=False, stdin=""):
        result = invoke_cli("forest", *arguments, stdin=stdin.encode())
        assert bool(result.returncode) == expect_failure, result.stderr
        if expect_failure:
            return result.stderr
        return json.loads(result.stdout) if "--json" in arguments else result.stdout

    Path("clean.tsv").write_bytes(CLEAN_TABLE.encode())
    run_subcommand("fit", "clean.tsv", "--out", "f")
    return run_subcommand


def test_fit_reports_size_and_loss(run_forest):
    report = run_forest("fit", "clean.tsv", "--out", "f", "--json")
    assert report["name_bytes"] < report["bytes"] == Path("f").stat().st_size
    assert (report["trees"], report["loss"]["query"], report["loss"]["echo"]) == (1, 0, 0)


def test_query_applies_its_options(run_forest):
    assert run_forest("query", "f", "food", "fruit", "--json") == {"items": [["芒果", 0.6]]}
    assert run_forest("query", "f", "food", "--top", "1", "--normalize") == "芒果\t0.545454545\n"
    assert run_forest("query", "f", "fruit", "NA", "--parallel", "sum") == "007\t2\n芒果\t0.6\n"
    assert run_forest("query", "f", "food", "--item", "rice", "--item", "007") == "rice\t1\n"
    for first_query, expected in (("food", "芒果\t0.6\n"), ("NA", "")):
        Path("state").write_bytes(run_forest("query", "f", first_query, "food").encode())
        assert run_forest("query", "f", "fruit", "--state", "state") == expected


@pytest.mark.parametrize("items", ["rice\n007\nrice\n", "rice\n" * 20_000], ids=["short", "long"])
def test_decode_inverts_encode(run_forest, items):
    assert run_forest("decode", "f", stdin=run_forest("encode", "f", stdin=items)) == items


def test_walk_info_and_show_describe_the_forest(run_forest):
    assert run_forest("walk", "f", "food", "--hard", "--json")["steps"][-1]["items"] == 2
    assert "0.000" in run_forest("walk", "f", "food")
    assert run_forest("info", "f", "--list", "queries") == "NA\nfood\nfruit\n"
    run_forest("show", "f", "--out", "f.svg")
    assert "芒果  [+fruit]" in Path("f.svg").read_text("utf-8")


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.tsv", ("\ufeffQuery\tITEM\tWeight\n\n" + CLEAN_TABLE).replace("\n", "\r\n").encode(), ()),
        ("b.csv", CLEAN_TABLE.replace("\t", ";").strip().encode("gbk"), ("--encoding", "gbk")),
        ("c.tsv.gz", gzip.compress(CLEAN_TABLE.encode("utf-16")), ()),
        ("d.tsv", (CLEAN_TABLE.replace("\t2", "\t1.5") + "NA\t007\t.5\nNA\t007\t?\n\tx\t1\n").encode(), ()),
        ("e.tsv", ("tag\tthing\tn\n" + CLEAN_TABLE).encode(), ("--columns", "tag,thing,n")),
    ],
    ids=["bom-crlf-header", "gbk-semicolons", "gzip-utf16", "repeated-rows", "named-columns"],
)
def test_fit_gives_the_same_forest_for_equivalent_files(run_forest, name, content, options):
    Path(name).write_bytes(content)
    run_forest("fit", name, "--out", "g", *options)
    assert Path("g").read_bytes() == Path("f").read_bytes()


@pytest.mark.parametrize("weight", ["-1", "heavy", "nan", "inf", "0,5", "1e999", "1e-999"])
def test_fit_reports_the_line_of_an_invalid_weight(run_forest, weight):
    Path("bad.tsv").write_bytes(f"{CLEAN_TABLE}food\tstone\t{weight}\n".encode())
    message = run_forest("fit", "bad.tsv", "--out", "g", expect_failure=True)
    assert "bad.tsv, line 5" in message and weight in message
    assert not Path("g").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("query f FRUTI", "did you mean 'fruit'"),
        ("query f food --item rise", "did you mean 'rice'"),
        ("query clean.tsv food", "clean.tsv is not a forest"),
        ("query missing food", "missing: no such file"),
        ("fit clean.tsv --out clean.tsv --force", "would replace the input"),
        ("fit clean.tsv --out g --trace clean.tsv --force", "would replace the input"),
        ("fit clean.tsv --out g --trace g", "--out and --trace both name g"),
        ("fit clean.tsv --out g --trace f", "--trace f exists"),
        ("fit missing.tsv --out clean.tsv/g", "cannot be written"),
        ("fit clean.tsv --out g --tolerance 2", "--tolerance must be from"),
    ],
)
def test_invalid_arguments_report_their_cause(run_forest, arguments, message):
    assert message in run_forest(*arguments.split(), expect_failure=True)
    assert Path("clean.tsv").read_bytes() == CLEAN_TABLE.encode()


@pytest.mark.parametrize(
    "command",
    [
        "fit clean.tsv --out out.svg",
        "fit clean.tsv --out g --trace out.svg",
        "show f --out out.svg",
        "experiment --seeds 1 --steps 1 --trace out.svg",
    ],
)
def test_output_option_replaces_an_unrecognized_file_only_with_force(run_forest, command):
    original = b'<svg xmlns="http://www.w3.org/2000/svg"/>'
    Path("out.svg").write_bytes(original)
    assert "--force" in run_forest(*command.split(), expect_failure=True)
    assert Path("out.svg").read_bytes() == original
    run_forest(*command.split(), "--force")
    assert Path("out.svg").read_bytes() != original
    run_forest(*command.split())  # its earlier output is recognized


def test_fit_rejects_a_table_over_the_row_limit(run_forest, monkeypatch):
    monkeypatch.setattr(table, "MAX_ROWS", 3)
    assert "clean.tsv has more than 3 rows" in run_forest(
        "fit", "clean.tsv", "--out", "g", expect_failure=True
    )


def test_fit_text_counts_bigrams(run_forest):
    Path("text").write_bytes("the dog, the dog\n\nthe cat\n吃饭吃饭\n".encode())
    run_forest("fit", "text", "--text", "--min-count", "2", "--out", "g")
    assert load("g").query("the") == {"dog": 2, "<unk>": 1}
    assert load("g").query("饭") == {"吃": 1, "</s>": 1}


def test_decimal_option_resolves_an_ambiguous_weight(run_forest):
    Path("counts.csv").write_text("query;item;count\nfood;rice;1.200\nfood;mango;950\n")
    message = run_forest("fit", "counts.csv", "--out", "g", expect_failure=True)
    assert "counts.csv, line 2: the weight 1.200 may mean 1200 or 1.2" in message and "--decimal" in message
    run_forest("fit", "counts.csv", "--out", "g", "--decimal", ",")
    assert run_forest("query", "g", "food") == "rice\t1200\nmango\t950\n"
    Path("state").write_text("rice\t2,500\n")
    assert run_forest("query", "g", "food", "--state", "state", "--decimal", ",") == "rice\t2.5\n"


@pytest.fixture
def name_commands(run_forest):
    """Save a forest whose query and item are `CONTROL_NAME`, and return the commands that print that name."""
    forest = fit([(CONTROL_NAME, CONTROL_NAME, 2)])
    forest.save("g")
    return [
        ["query", "g", CONTROL_NAME],
        ["walk", "g", CONTROL_NAME],
        ["show", "g"],
        ["decode", "g", forest.code(CONTROL_NAME)],
        ["info", "g", "--list", "items"],
        ["info", "g", "--list", "queries"],
    ]


def test_piped_names_are_unchanged(run_forest, name_commands):
    for command in name_commands:
        assert CONTROL_NAME in run_forest(*command), command
    output = run_forest("query", "g", CONTROL_NAME)
    Path("state").write_bytes(output.encode())
    assert run_forest("query", "g", CONTROL_NAME, "--state", "state") == output
    items = run_forest("info", "g", "--list", "items")
    assert run_forest("decode", "g", stdin=run_forest("encode", "g", stdin=items)) == items


def test_names_are_escaped_on_a_terminal(name_commands):
    for command in name_commands:
        output = capture_terminal_output(command)
        assert "\\x1b[31mred\\x9b0m\\ttab\\x07" in output, command
        assert not set(output) & set("\x1b\x9b\x07"), command


@pytest.mark.usefixtures("name_commands")
def test_json_output_escapes_control_characters_losslessly():
    output = capture_terminal_output(["query", "g", CONTROL_NAME, "--json"])
    assert not set(output) & set("\x1b\x9b\x07")
    assert json.loads(output) == {"items": [[CONTROL_NAME, 2]]}


def capture_terminal_output(arguments):
    """Run a forest subcommand in this process with a pseudoterminal as stdout, and return its output."""
    if not hasattr(os, "openpty"):
        pytest.skip("needs a pseudoterminal")
    controller, terminal = os.openpty()
    with os.fdopen(controller, "rb", 0) as reader, os.fdopen(terminal, "w", encoding="utf-8") as writer:
        with redirect_stdout(writer):
            forest_command.main(arguments, standalone_mode=False)
        print(end="\0", file=writer, flush=True)
        output = b""
        while not output.endswith(b"\0"):
            output += reader.read(4096)
    return output[:-1].decode()


@pytest.mark.usefixtures("name_commands")
def test_unknown_name_error_escapes_the_listed_names(run_forest):
    message = run_forest("query", "g", "unknown", expect_failure=True)
    assert "choose from: \\x1b[31mred\\x9b0m" in message


def test_read_only_commands_import_no_heavy_library(run_forest):
    script = (
        "import sys; from treeheap.cli.main import main\n"
        "for command in ('info f', 'walk f NA', 'show f', 'encode f rice', 'decode f', 'query f NA'):\n"
        "    main(['forest', *command.split()], standalone_mode=False)\n"
        "print({'numba', 'torch', 'scipy', 'pyarrow', 'treeheap.models'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], input=b"").endswith(b"\n007\t2\nset()\n")


def test_compile_kernel_works_without_a_cache_directory():
    scope = {}
    # numba has no cache location for a function without a source file.
    exec("def double(x): return 2 * x", scope)
    assert compile_kernel(scope["double"])(21) == 42
