import gzip
import os
import subprocess
import sys
import threading

import pytest

from treeheap.data.corpus import read_corpus
from treeheap.errors import TreeheapError

INFLECTIONS = [("Haus\tN;DAT;PL", "Häusern"), ("gehen\tV;PST;3;SG", "ging")]


def format_inflections(template):
    rows = [(*source.split("\t"), form) for source, form in INFLECTIONS]
    return "".join(template.format(lemma=lemma, tags=tags, form=form) + "\n" for lemma, tags, form in rows)


def test_read_corpus_aligns_two_files_and_drops_pairs_with_an_empty_side(write_file, caplog):
    files = [
        write_file("a.en", "a\tb \r\n\r\nc\rd\r\ndropped"),
        write_file("a.de.gz", gzip.compress(b"A\ndropped\nC\n \n\n")),
    ]
    assert list(read_corpus(files)) == [("a\tb", "A"), ("c\rd", "C")]
    assert "dropped 2 pairs with an empty side (the first on line 2)" in caplog.text
    assert "skipped 1 empty line at the end" in caplog.text


@pytest.mark.parametrize(("source", "target"), [(3, 1200), (1200, 3)])
def test_read_corpus_reports_unequal_line_counts(source, target, write_file):
    with pytest.raises(TreeheapError, match=rf"a\.en has {source:,} lines but .*a\.de has {target:,};"):
        list(read_corpus([write_file("a.en", "a\n" * source), write_file("a.de", "b\n" * target)]))


def test_read_corpus_filters_python_pairs():
    assert list(read_corpus(iter([("a", "b"), ["c", "d"], ("e", " ")]))) == [("a", "b"), ("c", "d")]


@pytest.mark.parametrize(
    ("corpus", "message"),
    [
        ([], "no pair"),
        ([("a", "b"), ("a", None)], "pair 2 must be two strings"),
        ([{"source": "a", "target": "b"}], "pair 1 must be two strings"),
        (["a", "b", "c"], "got 3 files"),
        (["train.tsv", "valid.tsv"], "suffix of a table"),
    ],
)
def test_read_corpus_rejects_invalid_arguments(corpus, message):
    with pytest.raises(TreeheapError, match=message):
        list(read_corpus(corpus))


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_read_corpus_reads_a_table_from_a_named_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "63")
    threading.Thread(target=pipe.write_text, args=["source,target\n" + "a,b\n" * 30_000], daemon=True).start()
    assert list(read_corpus(pipe)) == [("a", "b")] * 30_000


def test_importing_the_readers_loads_no_heavy_library():
    code = "import sys, treeheap.data.corpus, treeheap.config.conversion; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "numpy", "pyarrow", "babel", "lxml", "translate", "python_calamine"} & set(loaded)


@pytest.mark.parametrize(
    ("name", "header", "template", "features"),
    [
        ("a.tsv", "", "{lemma}\t{form}\t{tags}", 3),
        ("a.tsv", "", "{lemma}\t{tags}\t{form}", "2"),
        ("a.csv", "", "{lemma},{form},{tags}", 3),
        ("a.csv", "", '{lemma};{form};"{tags}"', 3),
        ("a.tsv", "lemma\tform\tfeatures\n", "{lemma}\t{form}\t{tags}", "Features"),
        ("a.tsv", "base\tsurface\ttags\n", "{lemma}\t{form}\t{tags}", "tags"),
        ("a.jsonl", "", '{{"msd": "{tags}", "form": "{form}", "lemma": "{lemma}"}}', "msd"),
    ],
)
@pytest.mark.parametrize("is_explicit", [True, False])
def test_read_corpus_appends_features_to_the_source(
    name, header, template, features, is_explicit, write_file
):
    path = write_file(name, header + format_inflections(template))
    reader = read_corpus(path, features=features if is_explicit else None)
    assert list(reader) == INFLECTIONS
    assert reader.has_features


def test_read_corpus_accepts_tags_in_tuples_and_json_lists(write_file):
    expected = [("go\tV;PST", "went")]
    assert list(read_corpus([("go", "went", "V;PST")])) == expected
    assert (
        list(read_corpus(write_file("a.jsonl", '{"a": "go", "b": "went", "tags": ["V", "PST"]}'))) == expected
    )


@pytest.mark.parametrize(
    ("tags", "options"),
    [("V;PST", {"columns": "1,2"}), ("V;PST", {"infer_features": False}), ("VERB", {}), ("v,pst", {})],
)
def test_read_corpus_warns_about_an_ignored_tag_column(tags, options, write_file, caplog):
    reader = read_corpus(write_file("a.tsv", f"go\twent\t{tags}\n"), **options)
    assert list(reader) == [("go", "went")]
    assert not reader.has_features
    assert "column 3 looks like tags, but is ignored" in caplog.text


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("go\twent\n", {"features": 3}, "no column 3"),
        ("go\twent\n", {"features": 2}, "needs a column for `features`"),
        ("go\twent\tV\n", {"features": 0}, "number from 1"),
        ("go\twent\tV\n", {"features": "tags"}, "no column 'tags'"),
        ("go\twent\tV\n", {"features": 2, "columns": "1,2"}, "both select"),
        ("go\twent\tV;PST\n" * 2 + "do\tV;PST\n", {}, "line 3 has 2 columns"),
    ],
)
def test_read_corpus_rejects_invalid_features(content, options, message, write_file):
    with pytest.raises(TreeheapError, match=message):
        list(read_corpus(write_file("a.tsv", content), **options))


@pytest.mark.parametrize(
    ("names", "content", "columns", "expected"),
    [
        (["a.tsv"], "English\tDeutsch\ndog\tHund\n", None, ("en", "de")),
        (["a.tsv"], "eng\tpt_br\ndog\tcão\n", "pt_br,eng", ("pt-BR", "en")),
        (["a.tsv"], "Source (French)\ttarget\nchien\tHund\n", None, ("fr", None)),
        (["a.jsonl"], '{"translation": {"en": "dog", "zh": "狗"}}', None, ("en", "zh")),
        (["train.en-zh.tsv"], "dog\t狗\n", None, ("en", "zh")),
        (["train.en-zh.tsv"], "dog\t狗\n", "2,1", ("zh", "en")),
        (["words.pt-br.tsv"], "dog\tcão\n", None, (None, None)),
        (["train.en", "train.de"], "a\n", None, ("en", "de")),
        (["train.src", "train.mt"], "a\n", None, (None, None)),
        (["a.txt", "b.txt"], "a\n", None, (None, None)),
    ],
)
def test_corpus_reader_reports_named_languages(names, content, columns, expected, write_file):
    reader = read_corpus([write_file(name, content) for name in names], columns=columns)
    next(reader)
    assert reader.languages == expected


def test_corpus_reader_reports_the_line_of_each_pair(write_file):
    reader = read_corpus(write_file("a.csv", 'source,target\n\n"a\nb",c\nd,\ne,f\n'))
    assert [reader.line_number for _ in reader] == [3, 6]
    assert reader.format_location(6).endswith("a.csv, line 6")
