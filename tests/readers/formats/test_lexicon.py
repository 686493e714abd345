import pytest

EXPECTED = [("tear", "T EH1 R"), ("tear", "T IH1 R"), ("a", "AH0")]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.dict", "tear T EH1 R\ntear(2) T IH1 R # noun\na AH0\n"),
        ("cmudict-0.7b", ";;; comment\ntear  T EH1 R\ntear(1)  T IH1 R\na  AH0\n"),
        ("words", ";;; comment\ntear  T EH1 R\ntear(1)  T IH1 R\na  AH0\n"),
        ("lexiconp.txt", "tear 1.0 T EH1 R\ntear 0.5 T IH1 R\na\t1.0 AH0\n"),
        ("a.dict", "tear\t0.99\t0.1\t1\t1.0\tT EH1 R\ntear\t1e-3\tT IH1 R\n\na\tAH0\n"),
        ("a.lex", "word\tpronunciation\ntear\tT EH1 R\ntear\tT IH1 R\na\tAH0\n"),
        ("a.dic", "tear T EH1 R\ntear(2) T IH1 R\na AH0\n"),
        ("speech-lexicon.txt", "tear  T EH1 R\ntear\tT IH1 R\na  AH0\n"),
        ("a.dict", "tear 1 T EH1 R\ntear 0.5 T IH1 R\na 1 AH0\n"),
        ("a.dict", "tear [tear] T EH1 R\ntear [tear] T IH1 R\na [] AH0\n"),
        ("a.dict", "tear\tT\tEH1\tR\ntear\tT\tIH1\tR\na\tAH0\n"),
        ("lexicon.txt", "tear\tT EH1 R\tto rip\ntear\tT IH1 R\ta drop\na\tAH0\tone\n"),
        ("a.csv", "tear(1), T EH1 R\ntear(2), T IH1 R\na, AH0\n"),
        ("a.tsv", "tear\tT EH1 R\ntear(2)\tT IH1 R\na\tAH0\n"),
    ],
)
def test_lexicon_layouts_yield_words_and_phones(name, content, read_pairs):
    assert read_pairs(name, content) == EXPECTED


def test_lexicon_keeps_digit_phones_and_punctuation_words(read_pairs):
    content = "eux 2 z\n#hash HH AE1 SH\n;semi S EH1 M IY0\nice cream\ta # k\n"
    expected = [("eux", "2 z"), ("#hash", "HH AE1 SH"), (";semi", "S EH1 M IY0"), ("ice cream", "a # k")]
    assert read_pairs("a.dict", content) == expected


@pytest.mark.parametrize("pair", [("f(2)", "f of two"), ("g(2)", "G"), ("f(2)", "f(2)")])
def test_table_keeps_parenthesized_numbers_that_are_not_variants(pair, read_pairs):
    assert read_pairs("a.tsv", "f\tf\n" + "\t".join(pair)) == [("f", "f"), pair]
