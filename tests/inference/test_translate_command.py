import json

import pytest


def test_n_best_lines_have_scores_confidences_and_warnings(invoke_cli, run):
    result = invoke_cli("translate", run, "--n-best", 3, stdin="badge\nмир\n".encode())
    known, unknown = map(json.loads, result.stdout.splitlines())
    assert len(known) == 3 and known[0]["text"] == "B A D G E" and known[0]["warnings"] == []
    assert known[0]["confidence"] > known[1]["confidence"] > 0
    assert set(known[0]) == {"text", "score", "log_probability", "complete", "confidence", "warnings"}
    assert (unknown[0]["text"], unknown[0]["confidence"]) == ("", 0)
    assert unknown[0]["warnings"][0]["kind"] == "unknown_characters" and "line 2" in result.stderr


@pytest.mark.parametrize("options", [[], ["--raw"]])
def test_line_past_the_limit_costs_no_other_line_its_output(invoke_cli, run, tmp_path, options):
    out = tmp_path / "out.txt"
    result = invoke_cli(
        "translate", run, "--out", out, *options, stdin=b"cafe\n" + b"abc" * 7000 + b"\nbadge\n"
    )
    assert out.read_text() == "C A F E\n\nB A D G E\n"
    assert result.returncode == 1 and "line 2: not translated" in result.stderr


def test_out_replaces_an_existing_file_only_with_force(invoke_cli, run, tmp_path):
    out = tmp_path / "corpus.tsv"
    out.write_text("a\tb\n")
    assert "--force" in invoke_cli("translate", run, "--out", out, stdin=b"cafe\n").stderr
    assert out.read_text() == "a\tb\n"
    invoke_cli("translate", run, "--out", out, "--force", "--n-best", 1, stdin=b"cafe\n")
    assert invoke_cli("translate", run, "--out", out, "--n-best", 1, stdin=b"badge\n").returncode == 0
    assert json.loads(out.read_text())[0]["text"] == "B A D G E"


def test_json_line_escapes_line_separators(invoke_cli, sentence_run):
    output = invoke_cli("translate", sentence_run, "--n-best", 1, stdin="1\u20282\n".encode()).stdout
    assert [json.loads(line)[0]["text"] for line in output.splitlines()] == ["1\u20282"]


def test_glossary_overrides_the_network_and_is_never_overwritten(invoke_cli, run, tmp_path):
    glossary = tmp_path / "terms.csv"
    glossary.write_text("source,target\ncafe,K A F\n")
    assert (
        invoke_cli("translate", run, "--glossary", glossary, stdin=b"cafe badge\n").stdout
        == "K A F B A D G E\n"
    )
    result = invoke_cli(
        "translate", run, "--glossary", glossary, "--out", glossary, "--force", stdin=b"cafe\n"
    )
    assert "would replace the input" in result.stderr


def test_document_keeps_its_structure_by_suffix_or_format(invoke_cli, run, tmp_path):
    path, template = tmp_path / "film.srt", "1\n00:00:01,000 --> 00:00:02,000\n{}\n"
    path.write_text(template.format("cafe"))
    assert invoke_cli("translate", run, path).stdout == template.format("C A F E")
    assert invoke_cli("translate", run, "--format", "srt", stdin=path.read_bytes()).stdout == template.format(
        "C A F E"
    )
    assert invoke_cli("translate", run, path, "--format", "text").stdout == "\n\nC A F E\n"
    assert "--format text" in invoke_cli("translate", run, path, "--n-best", 2).stderr
