"""Each command of docs/walkthroughs.md runs, on small files and with a tiny model."""

import json
import re
import shlex
from pathlib import Path

import pytest

PAGE = (Path(__file__).parent.parent / "docs/walkthroughs.md").read_text(encoding="utf-8")
SECTIONS = {section.partition("\n")[0]: section for section in PAGE.split("\n## ")[1:]}
SENTENCES = [
    (f"The {noun} {verb} {location}.", f"Der {translation} {verb[::-1]} {location[::-1]}.")
    for noun, translation in (("dog", "Hund"), ("man", "Mann"), ("bird", "Vogel"), ("king", "König"))
    for verb in ("runs", "sings", "waits", "sits", "sleeps")
    for location in ("in a park", "near the river", "at home today", "on a bench")
]


def format_table(rows):
    return "".join("\t".join(row) + "\n" for row in rows)


@pytest.fixture
def run_section(invoke_cli, write_file, tmp_path, monkeypatch, tiny):
    """A function that writes `files`, runs a section's commands, and returns the last one's output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("treeheap.training.job.export_graph_files", lambda *_: {})
    write_file("tiny.toml", "".join(f"{key} = {value}\n" for key, value in tiny.items()))

    def run_commands(title, files, epochs=2):
        for name, content in files.items():
            write_file(name, content)
        for line in re.findall(r"^treeheap (.*)", SECTIONS[title], re.MULTILINE):
            arguments = shlex.split(line, comments=True)
            if arguments[0] in ("train", "distill"):
                arguments += ["--config", "tiny.toml", "--epochs", epochs]
            result = invoke_cli(*arguments)
            assert result.returncode == 0, (line, result.stderr)
        return result.stdout

    return run_commands


def test_lexicon_walkthrough_lists_known_and_new_words(run_section, pairs, tmp_path):
    (known_word, phones), (new_word, _) = pairs[0], pairs[-1]
    files = {
        "known.tsv": format_table(pairs[:300]),
        "held-out.tsv": format_table(pairs[300:320]),
        "words.txt": f"{known_word}\n{new_word}\n",
    }
    run_section("A pronunciation lexicon", files)
    first, second, *_ = (row.split("\t") for row in (tmp_path / "lexicon.dict").read_text().splitlines())
    assert (first[0], float(first[1]), first[2], second[0]) == (known_word, 1, phones, new_word)


def test_inflection_walkthrough_answers_each_request(run_section, pairs, tmp_path):
    suffixes = {"N;NOM;PL": "t", "N;IN+ESS;SG": "ssa"}
    rows = [(word, word + suffix, tags) for word, _ in pairs[:120] for tags, suffix in suffixes.items()]
    files = {
        "forms.tsv": format_table(rows[:220]),
        "forms-test.tsv": format_table(rows[220:]),
        "requests.tsv": format_table([rows[0][::2], rows[-1][::2]]),
    }
    n_best_lists = [json.loads(line) for line in run_section("Inflection", files).splitlines()]
    forms = (tmp_path / "forms.txt").read_text().splitlines()
    assert [n_best[0]["text"] for n_best in n_best_lists] == forms
    assert forms[0] == rows[0][1]


def test_document_walkthrough_keeps_markup_and_terms(run_section, tmp_path):
    units = "".join(
        f'<tu><tuv xml:lang="en"><seg>{source}</seg></tuv><tuv xml:lang="de"><seg>{target}</seg></tuv></tu>'
        for source, target in SENTENCES
    )
    files = {
        "memory.tmx": f'<tmx version="1.4"><header srclang="en"/><body>{units}</body></tmx>',
        "corrected.tsv": format_table(SENTENCES[::2]),
        "terms.tsv": "river\tStrom\n",
        "guide.md": "# The dog runs\n\nThe man waits near the river with `code`.\n",
        "messages.pot": 'msgid "The %s sings."\nmsgstr ""\n',
    }
    run_section("Translating your own documents", files, epochs=20)
    guide, catalog = ((tmp_path / name).read_text("utf-8") for name in ("guide.de.md", "de.po"))
    assert guide.startswith("# ") and "Strom" in guide and "`code`" in guide
    assert "fuzzy" in catalog and catalog.count("%s") == 2
    assert (tmp_path / "runs/docs-fast/run.json").exists()
