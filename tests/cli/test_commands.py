import json
import os
import subprocess
import sys

import pytest

from treeheap.cli.main import COMMANDS


def test_train_translate_and_evaluate_work_end_to_end(cli, tmp_path):
    nouns = {"cat": "猫", "dog": "狗", "bike": "🚲", "kettle": "水壶", "gate": "门"}
    rows = [f"I see {n} {en}s!\t我看见{n}个{zh}！\r\n" for en, zh in nouns.items() for n in range(10)]
    table, run = tmp_path / "my 句子.tsv", tmp_path / "run"
    table.write_text("".join(rows), encoding="utf-8-sig", newline="")
    (tmp_path / "small.toml").write_text("dim = 64\nencoder_layers = 1\ndecoder_layers = 1\n")
    training = cli(
        "train", table, "--out", run, "--config", tmp_path / "small.toml", "--epochs", 50, "--json"
    )
    assert {"parameters", "seconds", "tokens_per_second", "valid_nll"} <= json.loads(training.stdout).keys()
    ascii_locale = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONIOENCODING": "ascii"}
    assert cli("translate", run, stdin=b"I see 3 bikes!", env=ascii_locale).stdout == "我看见3个🚲！\n"
    evaluation = cli("evaluate", run, table, "--json")
    scores = json.loads(evaluation.stdout)
    assert scores["bleu"] > 80
    assert (scores["sentences"], scores["seen_in_training"]) == (50, 48)
    assert "tok:zh" in scores["bleu_signature"]
    assert "48 of 50 test sources" in evaluation.stderr


def test_translate_writes_one_line_per_input_line(invoke_cli, run, tmp_path):
    (tmp_path / "in.txt").write_text("cafe\r\n\r\nab\u2028c\rd\r\nbed", encoding="utf-16", newline="")
    assert invoke_cli("translate", run, tmp_path / "in.txt", "--out", tmp_path / "out.txt").returncode == 0
    first, blank, _, last, end = (tmp_path / "out.txt").read_bytes().split(b"\n")
    assert (first, blank, last, end) == (b"C A F E", b"", b"B E D", b"")
    [n_best] = map(
        json.loads,
        invoke_cli("translate", run, "--n-best", 7, "--no-lexicon", stdin=b"cafe\n").stdout.splitlines(),
    )
    assert (len(n_best), n_best[0]["text"]) == (7, "C A F E")


def test_translate_leaves_no_partial_output_and_never_replaces_input(invoke_cli, run, tmp_path):
    source, out = tmp_path / "in.txt", tmp_path / "out.txt"
    source.write_bytes(b"cafe\n" * 3000 + b"caf\xe9\n")
    assert "line 3001" in invoke_cli("translate", run, source, "--out", out, "--beam", 1).stderr
    assert "would replace" in invoke_cli("translate", run, source, "--out", source).stderr
    assert list(tmp_path.iterdir()) == [source]


def test_translate_answers_each_piped_line_and_exits_silently_on_closed_pipe(run):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(
        [sys.executable, "-m", "treeheap", "translate", run], bufsize=0, **pipes
    ) as process:
        process.stdin.write(b"cafe\n")
        assert process.stdout.readline() == b"C A F E\n"
        process.stdout.close()
        process.stdin.write(b"bed\n")
        assert process.stderr.read() == b""


def test_evaluate_accepts_multiple_references(invoke_cli, run, tmp_path):
    (tmp_path / "test.tsv").write_text("cafe\tK A F E\ncafe\tC A F E\nbadge\tB A D J E\n")
    scores = json.loads(invoke_cli("evaluate", run, tmp_path / "test.tsv", "--json").stdout)
    assert (scores["exact"], scores["symbol_error_rate"]) == (0.5, pytest.approx(1 / 9))


@pytest.mark.parametrize(
    ("arguments", "expected_fragments"),
    [
        ("train missing.tsv --out run", ["missing.tsv"]),
        ("train a.txt b.txt --out run", ["a.txt", "2", "b.txt", "1"]),
        ("train a.txt a.txt --out .", ["not a run"]),
        ("train a.txt a.txt --out run --minutes 0", ["minutes"]),
        ("translate nowhere", ["nowhere", "treeheap train"]),
        ("trian", ["train"]),
    ],
)
def test_user_error_is_reported_and_writes_nothing(cli, tmp_path, arguments, expected_fragments):
    (tmp_path / "a.txt").write_text("one\ntwo\n")
    (tmp_path / "b.txt").write_text("eins\n")
    result = cli(*arguments.split(), cwd=tmp_path)
    assert (result.returncode > 0, result.stdout) == (True, "")
    assert all(fragment in result.stderr for fragment in expected_fragments)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.txt", "b.txt"]


def test_help_lists_every_command_without_heavy_imports():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "treeheap", "--help"], capture_output=True
    )
    assert all(f"  {name} ".encode() in result.stdout for name in COMMANDS)
    assert not {b"torch", b"numpy", b"scipy", b"numba"} & set(result.stderr.split())
