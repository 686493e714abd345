import json
import os


def test_corpus_command_prints_utf8_json_lines_in_an_ascii_locale(cli, write_file):
    environment = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    result = cli("corpus", write_file("a.tsv", "source\ttarget\na\u2028b\t水\n"), env=environment)
    assert [json.loads(line) for line in result.stdout.splitlines()] == [
        {"source": "a\u2028b", "target": "水"}
    ]
    assert "水" in result.stdout
    assert "header" in result.stderr


def test_corpus_command_prints_no_pairs_of_an_invalid_corpus(invoke_cli, write_file):
    result = invoke_cli("corpus", write_file("a.tsv", "a\tb\n" * 30_000 + "a\tb\tc\n"))
    assert (result.returncode, result.stdout) == (1, "")
    assert "line 30001" in result.stderr


def test_corpus_command_names_and_accepts_the_features_flag(invoke_cli, write_file):
    path = write_file("a.tsv", "go\twent\tPAST\n")
    assert "--features 3" in invoke_cli("corpus", path).stderr
    assert json.loads(invoke_cli("corpus", path, "--features", 3).stdout)["source"] == "go\tPAST"
