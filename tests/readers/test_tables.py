import csv
import io
import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from treeheap.data.corpus import read_corpus
from treeheap.errors import TreeheapError
from treeheap.readers.limits import MAX_LINE_LENGTH
from treeheap.readers.tables import read_table

PAIRS = [("It rains.", "Es regnet."), ("Yes, I do.", "Ja, gern.")]
TSV = "It rains.\tEs regnet.\nYes, I do.\tJa, gern.\n"
SEMICOLON_CSV = TSV.replace("\t", ";")
COMMA_CSV = 'It rains.,Es regnet.\n"Yes, I do.","Ja, gern."\n'


def format_rows(template):
    return "".join(
        template.format(source=source, target=target, n=n) + "\n"
        for n, (source, target) in enumerate(PAIRS, 1)
    )


def read_weighted_rows(path, **options):
    return [cells for _, cells in read_table(path, ("query", "item"), optional=("weight",), **options)]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.tsv", format_rows("{source}\t{target}\tCC-BY 2.0 #{n}")),
        ("a.txt", TSV),
        ("a", "source,target\n" + COMMA_CSV),
        ("a.CSV", TSV),
        ("a.csv", SEMICOLON_CSV),
        ("a.csv", COMMA_CSV),
        ("a.csv", "sep=;\n" + SEMICOLON_CSV),
        ("a.csv", "sep=|\n" + TSV.replace("\t", "|")),
        ("a.csv", format_rows('"{source}", "{target}"')),
        ("a.csv", "Phrases, spring;;\n;;\n;English;German\n" + format_rows(";{source};{target}") + ";;\n"),
        ("a.csv", "Phrases, spring\n\nsource,target\n" + COMMA_CSV),
        ("a.csv", "Made by:,me\nDate:,today\nsource,target\n" + COMMA_CSV),
        ("a.tsv", "My phrases\n\n" + TSV),
        ("a.tsv", format_rows(" {source} \t{target}\xa0\t")),
        ("a.tsv", TSV.replace("\n", "\t\n", 1)),
        ("a.tsv", "TARGET\tSource\n" + format_rows("{target}\t{source}")),
        ("a.tsv", "id\tsrc_text\ttgt_text\tnote\n" + format_rows("{n}\t{source}\t{target}\t")),
        ("a.tsv", "\ten\tde\n" + format_rows("{n}\t{source}\t{target}")),
        ("a.tsv", "en\tde\tid\n" + format_rows("{source}\t{target}\t{n}")),
        ("a.tsv", format_rows("en\tde\n{source}\t{target}")),
        ("a.tsv", "id\ten\tde\n" + format_rows("{n}\t{source}\t{target}")),
        ("a.tsv", "key\toriginal\ttranslation\n" + format_rows("menu.open\t{source}\t{target}")),
        ("a.tsv", "Output\tInput\n" + format_rows("{target}\t{source}")),
        ("a.tsv", "IPA\tword\tnotes\n" + format_rows("{target}\t{source}\tnew")),
        ("a.tsv", "Translation\tEnglish\tComment\n" + format_rows("{target}\t{source}\tnew")),
        ("a.tsv", "English\tGerman\tPronunciation\n" + format_rows("{source}\t{target}\tx")),
        ("a.jsonl", format_rows('{{"output": "{target}", "input": "{source}"}}')),
        ("a.jsonl", format_rows('{{"title": "{source}", "text": "{target}"}}')),
        ("a.tsv", '"source"\t"target"\n' + format_rows('"{source}"\t"{target}"')),
        ("a.jsonl", format_rows('{{"target": "{target}", "source": "{source}"}}')),
        ("a.jsonl", format_rows('{{"id": {n}, "question": "{source}", "answer": "{target}"}}')),
        (
            "a.jsonl",
            format_rows('{{"source": "web", "translation": {{"en": "{source}", "de": "{target}"}}}}'),
        ),
        ("a.jsonl", format_rows('["{source}", "{target}"]')),
        ("a", '{"en": "It rains.", "de": "Es regnet."}\n\n{"de": "Ja, gern.", "en": "Yes, I do."}'),
    ],
)
def test_read_corpus_returns_the_same_pairs_for_each_layout(name, content, write_file):
    assert list(read_corpus(write_file(name, content))) == PAIRS


@pytest.mark.parametrize(
    "header",
    [
        "English (US)\tGerman",
        "en_US\ten-GB",
        "eng_Latn\tdeu_Latn",
        "英文\t中文",
        "Englisch\tDeutsch",
        "it\tes",
        "Source\tGerman",
        "Word\tPronunciation",
        "question\tanswer",
        "word\tlemma",
        "key\ttranslation",
        "source_en\ttarget_de",
        "原文\t译文",
    ],
)
def test_read_corpus_skips_and_logs_a_header(header, write_file, caplog):
    assert list(read_corpus(write_file("a.tsv", f"{header}\n{TSV}"))) == PAIRS
    assert "skipped line 1 as a header" in caplog.text


@pytest.mark.parametrize(
    "first",
    [
        "no\tnein",
        "Hi\tHallo",
        "Hi.\tHi.",
        "so\tso",
        "German\tDeutsch",
        "or\tER",
        "source\tQuelle",
        "1\t2",
        "word\tWort",
        "original\toriginal",
        "from\tvon",
    ],
)
def test_read_corpus_keeps_a_first_pair_that_resembles_labels(first, write_file):
    assert list(read_corpus(write_file("a.tsv", f"{first}\n{TSV}"))) == [tuple(first.split("\t")), *PAIRS]


def test_read_corpus_requires_columns_for_codes_above_a_word_list(write_file):
    path = write_file("a.tsv", "it\tes\ndog\tHund\n")
    with pytest.raises(TreeheapError, match=r"`columns=it,es` for a header, or `columns=1,2`"):
        list(read_corpus(path))
    assert list(read_corpus(path, columns="it,es")) == [("dog", "Hund")]
    assert list(read_corpus(path, columns="1,2")) == [("it", "es"), ("dog", "Hund")]
    assert next(read_corpus(write_file("a.tsv", "it\tes\tCC-BY 2.0 #1\n"))) == ("it", "es")
    assert ("it", "es") in read_corpus(write_file("a.tsv", "dog\tHund\nit\tes\ncat\tKatze\n"))


@pytest.mark.parametrize("columns", ["front,BACK", "3,2", ["Front", 2]])
def test_read_corpus_selects_columns_by_name_or_number(columns, write_file):
    header = "" if columns == "3,2" else "Deck\nno\tBack\tFront\n"
    assert (
        list(
            read_corpus(write_file("a.tsv", header + format_rows("{n}\t{target}\t{source}")), columns=columns)
        )
        == PAIRS
    )


@pytest.mark.parametrize(
    ("name", "content", "columns", "message"),
    [
        ("a.tsv", format_rows("{n}\t{source}\t{target}"), None, "`columns` SOURCE,TARGET"),
        ("a.tsv", format_rows("s00{n}\t{source}\t{target}"), None, "`columns`"),
        ("a.tsv", format_rows("train\t{source}\t{target}") * 2, None, "`columns`"),
        ("a.tsv", "id\ten\tde\n" + format_rows("Hujan\t{source}\t{target}"), None, "`columns`"),
        ("a.tsv", "text\ttranslation\tsource\n" + format_rows("{source}\t{target}\tweb"), None, "`columns`"),
        ("a.tsv", "word\tipa\ttranslation\n" + format_rows("{source}\tx\t{target}"), None, "`columns`"),
        ("a.tsv", "en\tde\tfr\n" + format_rows("{source}\t{target}\t{target}"), None, "3 'fr'"),
        ("a.tsv", "en\tde\n" + TSV, "en,fr", "no column 'fr'.*'de'"),
        ("a.tsv", "a\ta\tb\n", "a,b", "more than one column 'a'"),
        ("a.tsv", TSV, "1,3", "no column 3"),
        ("a.tsv", TSV, "0,1", "number from 1"),
        ("a.tsv", TSV + "source\ttarget\n" + TSV, None, "line 3 looks like a header"),
        ("a.tsv", TSV * 600 + "a\tb\tc\n", None, "line 1201 has 3 columns"),
        ("a.tsv", format_rows("{source}\t{target}\tcredit") + "a b\tcredit\n", None, "line 3 has 2 columns"),
        ("a.tsv", "a\tb\rc\td\n", None, "lone CR"),
        ("a.en", "Yes, I do.\nNo, I don't.\n", None, "pass the other file"),
        ("a.en", "one\ntwo\nthree\nfour\tfive\n", None, "line 1 has 1 column"),
        ("a.csv", 'a,b\n"c,d\ne,f\n', None, "line 2: a quote"),
        ("a.csv", 'a,b\n"c,d\ne,"f"\n', None, "line 2: a quote"),
        ("a.csv", '"' + "open cell\n" * 200_000, None, "line 1: a quote is still open"),
        ("a.csv", "a,b;c\n", None, "sep=;"),
        ("a.csv", "," * 20_000 + "a\n", None, "limit of 16,384"),
        ("a.csv", "source,target\n", None, "no pair"),
        ("a.jsonl", '{"a": "x", "b": "y"}\n{"a": "x"}', None, "line 2 has no field 'b'"),
        ("a.jsonl", '{"a": "x", "b": "y"}\n{"a": "x', None, "line 2: not a JSON"),
        ("a.jsonl", '{"a": "x", "b": "y", "a": "z"}', None, "twice"),
        ("a.jsonl", '{"a": "x", "b": "\\ud83d"}', None, "line 1.*surrogate"),
        ("a.jsonl", '{"a": "x", "b": ["y"]}', None, "a list"),
        ("a.jsonl", '{"a": "x", "b": "y", "c": "z"}', None, "`columns`"),
        ("a.jsonl", "[" * 102 + "]" * 102, None, "limit of 100 levels"),
        ("a.jsonl", "[" * 500_000, None, "limit of 100 levels"),
        ("a.parquet", TSV, None, "not a valid Parquet"),
    ],
    ids=lambda value: ascii(value)[:24],
)
def test_read_corpus_rejects_ambiguous_or_malformed_tables(name, content, columns, message, write_file):
    with pytest.raises(TreeheapError, match=message):
        list(read_corpus(write_file(name, content), columns=columns))


def test_read_corpus_accepts_numbers_under_a_language_label(write_file):
    assert list(read_corpus(write_file("a.csv", "English,German,note\nseven,7,\n"))) == [("seven", "7")]


def test_read_corpus_keeps_json_literals_and_reads_null_as_empty(write_file, caplog):
    lines = '{"source": 1.50, "target": 1e3}\n{"source": true, "target": -0}\n{"source": "a", "target": null}'
    assert list(read_corpus(write_file("a.jsonl", lines))) == [("1.50", "1e3"), ("true", "-0")]
    assert "dropped 1 pair with an empty side (line 3)" in caplog.text


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.csv", "Weight,item,query\n2,x,q\n", [("q", "x", "2")]),
        ("a.csv", "query,item\nq,x\n", [("q", "x", "")]),
        ("a.csv", "query,item,frequency\nq,x,12\n", [("q", "x", "12")]),
        ("a.csv", "id,query,item,\n1,q,x,12\n", [("q", "x", "12")]),
        ("a.csv", ",query,item\n0,q,x\n", [("q", "x", "")]),
        ("a.csv", "user,film,stars\n7,10,5\n", [("7", "10", "5")]),
        ("a.csv", "q,x,many\nq,y,2\n", [("q", "x", "many"), ("q", "y", "2")]),
        ("a.jsonl", '{"query": "q", "item": "x", "n": 2}', [("q", "x", "2")]),
        ("a.csv", "query,item,weight\nq,x\nq,y,3\n", [("q", "x", ""), ("q", "y", "3")]),
        ("a.csv", "q,x\nq,y\nq,z,3\n", [("q", "x", ""), ("q", "y", ""), ("q", "z", "3")]),
        ("a.csv", "q,x\nq,y,?\n", [("q", "x", ""), ("q", "y", "?")]),
        ("a.csv", "q;x;0,5\nr;y;1,5\n", [("q", "x", "0,5"), ("r", "y", "1,5")]),
        ("a.csv", "7,10,0.5\n7,11,2\n", [("7", "10", "0.5"), ("7", "11", "2")]),
        ("a.tsv", "en\tde\ta note\n", [("en", "de", "")]),
        (
            "a.jsonl",
            '{"item": "x", "query": 1}\n{"query": 1, "item": "y", "weight": 2}',
            [("1", "x", ""), ("1", "y", "2")],
        ),
    ],
)
def test_read_table_selects_the_optional_weight_column(name, content, expected, write_file):
    assert read_weighted_rows(write_file(name, content)) == expected


@pytest.mark.parametrize(
    "content",
    [
        "0,q,5\n1,q,6\n2,r,7\n",
        "0,q,x\n1,q,y\n",
        "item,weight\nx,1\n",
        "query,item,a,b\nq,x,1,2\n",
        "q,x,0,5\nq,y,0,25\n",
    ],
)
def test_read_table_requires_columns_for_ambiguous_weights(content, write_file):
    with pytest.raises(TreeheapError, match=r"`columns` QUERY,ITEM\[,WEIGHT\]"):
        read_weighted_rows(write_file("a.csv", content))


def test_read_table_yields_the_first_line_number_of_each_row(write_file, caplog):
    path = write_file("a.csv", 'sep=,\nTitle\n\nsource,target\n"a\nb",c\n\nd,e\n')
    assert list(read_table(path, ("source", "target"))) == [(5, ("a\nb", "c")), (8, ("d", "e"))]
    assert "span several lines (the first on line 5)" in caplog.text


@pytest.mark.parametrize("seed", range(60))
def test_read_corpus_round_trips_random_pairs(seed, write_file, tmp_path):
    rng = random.Random(seed)

    def generate_cell(extra):
        return "".join(rng.choices('a1",;\\é水🚲', k=1) + rng.choices(' a",;\r\x85\u2028' + extra, k=5)) + "."

    pairs = [(generate_cell(""), generate_cell("")) for _ in range(rng.randint(1, 9))]
    assert (
        list(read_corpus(write_file("a.tsv", "".join(f"{source}\t{target}\n" for source, target in pairs))))
        == pairs
    )

    pairs = [(generate_cell("\t\n").replace("\r\n", ""), generate_cell("\t")) for _ in pairs]
    text = io.StringIO()
    quoting = rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
    csv.writer(text, delimiter=rng.choice(",;\t"), quoting=quoting).writerows([("source", "target"), *pairs])
    assert list(read_corpus(write_file("a.csv", text.getvalue()))) == pairs

    records = [
        {"id": n, "translation": {"en": source, "zh": target}} for n, (source, target) in enumerate(pairs)
    ]
    lines = "\n".join(json.dumps(record, ensure_ascii=seed % 2) for record in records)
    assert list(read_corpus(write_file("a.jsonl", lines))) == pairs

    pq.write_table(pa.Table.from_pylist(records), tmp_path / "a.parquet", row_group_size=4)
    assert list(read_corpus(tmp_path / "a.parquet")) == pairs
    assert list(read_corpus(tmp_path / "a.parquet", columns="zh,translation.en")) == [
        pair[::-1] for pair in pairs
    ]


def test_read_table_converts_parquet_numbers_nulls_and_categories_to_text(tmp_path):
    columns = {"query": pa.array(["q", "q"]).dictionary_encode(), "item": [7, 8], "weight": [0.5, None]}
    pq.write_table(pa.table({**columns, "tags": [["a"], []], "raw": [b"\xff", b""]}), tmp_path / "a.parquet")
    assert read_weighted_rows(tmp_path / "a.parquet") == [("q", "7", "0.5"), ("q", "8", "")]


@pytest.mark.parametrize("count", [1, 5000])
def test_read_corpus_rejects_an_oversized_parquet_cell_before_expanding_it(count, tmp_path):
    oversized = pa.DictionaryArray.from_arrays([0] * count, ["a" * 6 * MAX_LINE_LENGTH])
    pq.write_table(
        pa.table({"source": oversized, "target": oversized}), tmp_path / "a.parquet", store_schema=False
    )
    with pytest.raises(TreeheapError, match="column 'source': longer than the limit"):
        list(read_corpus(tmp_path / "a.parquet"))


def test_read_corpus_rejects_truncated_parquet(tmp_path, write_file):
    pq.write_table(pa.table({"source": ["a"], "target": ["b"]}), tmp_path / "a.parquet")
    with pytest.raises(TreeheapError, match=r"b\.parquet is not a valid"):
        list(read_corpus(write_file("b.parquet", (tmp_path / "a.parquet").read_bytes()[:-9])))


def test_read_corpus_keeps_conventional_labels_below_data(read_pairs):
    assert ("question", "answer") in read_pairs("a.tsv", "cause\teffect\nquestion\tanswer\n")


@pytest.mark.parametrize(("content", "expected"), [("q;x;1\n", ";"), ("q,x,1\n", ","), ("q\tx\t1\n", "\t")])
def test_read_table_reports_the_delimiter(content, expected, write_file):
    reader = read_table(write_file("a.csv", content), ("query", "item"), optional=("weight",))
    assert next(reader) == (1, ("q", "x", "1"))
    assert reader.metadata.delimiter == expected


def test_read_corpus_skips_only_rare_malformed_tokens_in_running_text(read_pairs, caplog):
    sentences = "vnd\tund\nſo\tso\n.\t.\n\n" * 300
    assert len(read_pairs("a.tsv", f"{sentences}.\t.I.\tI.\n{sentences}dann\n")) == 1800
    assert "skipped 2 tokens with the wrong number of columns (the first on line 1201)" in caplog.text
    with pytest.raises(TreeheapError, match="line 1203 has 1 column"):
        read_pairs("a.tsv", sentences + "dann\n" * 3)


def test_read_corpus_reads_ambiguous_codes_above_running_text_as_data(read_pairs):
    assert read_pairs("a.tsv", "de\tda\n" + "ſo\tso\nbil\tbil\n.\t.\n\n" * 9)[0] == ("de", "da")


@pytest.mark.parametrize(
    "header",
    [
        "sourceText\ttargetText",
        "Source Language\tTarget Language",
        "Source term\tTarget term",
        "English words/sentences\tFrench words/sentences",
        "Word\tIPA transcription",
        "translation.en\ttranslation.de",
        "sentence1\tsentence2",
        "Column1\tColumn2",
        "0\t1",
    ],
)
def test_read_corpus_skips_compound_and_generated_labels(header, read_pairs):
    assert read_pairs("a.tsv", f"{header}\n{TSV}") == PAIRS


def test_read_corpus_keeps_0_and_1_above_numbers(read_pairs):
    assert read_pairs("a.tsv", "0\t1\n5\t6\n") == [("0", "1"), ("5", "6")]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.tsv", format_rows("{source}\t{target}\ten\tde")),
        ("a.tsv", "identifier\tsource_phrase\ttranslation\n" + format_rows("menu.open\t{source}\t{target}")),
        ("a.csv", "en|de\n" + TSV.replace("\t", "|")),
    ],
)
def test_read_corpus_reads_the_exports_of_translation_tools(name, content, read_pairs):
    assert read_pairs(name, content) == PAIRS


@pytest.mark.parametrize(
    "prefix", ["eng\tdeu", "English\tGerman", "https://example.org/en\thttps://example.org/de", "menu.open"]
)
def test_read_corpus_requires_columns_after_languages_urls_or_keys(prefix, read_pairs):
    content = format_rows(prefix + "\t{source}\t{target}")
    with pytest.raises(TreeheapError, match="`columns` SOURCE,TARGET"):
        read_pairs("a.tsv", content)
    source_number = prefix.count("\t") + 2
    assert read_pairs("a.tsv", content, columns=[source_number, source_number + 1]) == PAIRS


def test_read_corpus_rejects_xml_with_an_unknown_suffix(read_pairs):
    with pytest.raises(TreeheapError, match=r"is XML.*\.tmx"):
        read_pairs("a.xml", '<?xml version="1.0"?>\n' + "\t<tu>\t<seg/>\n" * 3)


@pytest.mark.parametrize(
    "content",
    ["q,,1\nr,,2\n", ",x,1\n,y,2\n", "q,x,note,0.5\nr,y,text,2\n", ",x,y\nq,0.5,0.6\nr,0,1\n"],
    ids=["empty-items", "empty-queries", "note-before-weight", "matrix"],
)
def test_read_table_requires_columns_if_weights_would_be_lost(content, write_file):
    with pytest.raises(TreeheapError, match=r"`columns` QUERY,ITEM\[,WEIGHT\]"):
        read_weighted_rows(write_file("a.csv", content))


@pytest.mark.parametrize("weights", [("0,50 €", "1,20 €"), ("$5", "$7"), ("NA", "2"), ("3 kg", "4 kg")])
def test_read_table_selects_a_weight_column_with_units_or_missing_values(weights, write_file):
    path = write_file("a.tsv", "query\titem\tamount\nq\tx\t{}\nq\ty\t{}\n".format(*weights))
    assert tuple(cells[2] for cells in read_weighted_rows(path)) == weights


@pytest.mark.parametrize("header", ["tag,product", "Parent,Child", "category,item", "Column1,Column2"])
def test_read_table_skips_a_forest_header_without_weights(header, write_file):
    assert read_weighted_rows(write_file("a.csv", f"{header}\nq,x\n")) == [("q", "x", "")]


def test_read_corpus_reports_that_it_skipped_an_empty_column(read_pairs, caplog):
    assert read_pairs("a.tsv", format_rows("{source}\t\t{target}")) == PAIRS
    assert "target is column 3" in caplog.text


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.tsv", "well, yes\tnun, ja\r\r\ncat\tKatze\r\r\n"),
        ("a.csv", '"well, yes","nun, ja"\r\r\ncat,Katze\r\r\n'),
        ("a.csv", '"well, yes" , "nun, ja"  \n"cat" ,Katze\n'),
        ("a.csv", '"well, yes" ; "nun, ja" \n"cat" ; "Katze"\n'),
    ],
)
def test_read_corpus_removes_extra_crs_and_spaces_after_quotes(name, content, read_pairs):
    assert read_pairs(name, content) == [("well, yes", "nun, ja"), ("cat", "Katze")]


def test_read_corpus_keeps_spaces_after_quotes_inside_a_cell(read_pairs):
    content = 'sep=,\n"a ""b"" , c"" \nd"" , e" ,5" \n'
    assert read_pairs("a.csv", content) == [('a "b" , c" \nd" , e', '5"')]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", 'sep=,\n"a" "b" ,c\n', "a quote is not closed"),
        ("a.csv", 'dog,Hund\r"a\nb",c\rcat,Katze\r', "lone CR"),
        ("a.tsv", "a\tb\nc\td\ne\tf\rg\th\n", "line 3 .* lone CR"),
        ("a.json", '{"data": [{"en": "dog", "de": "Hund"}]}', "one object on each line"),
        ("a.po", 'msgid "for"\nmsgstr "f\\374r"\n', "line 2: an octal escape is not valid UTF-8"),
    ],
)
def test_read_corpus_names_the_cause_of_a_malformed_file(name, content, message, read_pairs):
    with pytest.raises(TreeheapError, match=message):
        read_pairs(name, content)
