import csv
import io
import random

import pytest

FILLER = [("It rains.", "Es regnet.")]


def write_quoted(rows, quoting=csv.QUOTE_MINIMAL):
    buffer = io.StringIO()
    csv.writer(buffer, dialect="excel-tab", quoting=quoting).writerows(rows)
    return buffer.getvalue()


@pytest.mark.parametrize("filler_count", [0, 2, 1500])
@pytest.mark.parametrize(
    "pair", [('Say "no".', 'Sag "nein".'), ('"Go."', "Geh."), ('"', '"'), ("a\nb", "c"), ("a\tb", "c")]
)
def test_tsv_from_a_csv_writer_is_unquoted(pair, filler_count, read_pairs):
    pairs = [*FILLER * filler_count, pair, *FILLER]
    assert read_pairs("a.tsv", write_quoted(pairs)) == pairs


def test_tsv_with_all_cells_quoted_is_unquoted(read_pairs):
    assert read_pairs("a.tsv", write_quoted(FILLER * 2, csv.QUOTE_ALL)) == FILLER * 2


def test_tsv_with_commas_quoted_as_in_excel_is_unquoted(read_pairs):
    content = 'Go.\tGeh.\n"Yes, sir."\t"Ja, Herr."\n"No, never."\tNie.\n'
    assert read_pairs("a.txt", content) == [
        ("Go.", "Geh."),
        ("Yes, sir.", "Ja, Herr."),
        ("No, never.", "Nie."),
    ]


@pytest.mark.parametrize(
    "pairs",
    [
        [('"Go."', '"Geh."')],
        [('"Yes, sir."', '"Ja, Herr."')],
        [('"Go," he said.', '"Geh", sagte er.')],
        [('"Wait', "Warte"), ('he said"', "sagte er")],
        [('"', '"'), ("a", "b"), ('"', '"')],
        [('""', '""')],
        [('"Go."', "Geh."), ('an empty ""', "leer")],
    ],
)
@pytest.mark.parametrize("position", [0, 1])
def test_plain_tsv_keeps_its_quotes(pairs, position, read_pairs):
    pairs = [*FILLER * position, *pairs, *FILLER * (1 - position)]
    assert read_pairs("a.tsv", "".join(f"{source}\t{target}\n" for source, target in pairs)) == pairs


@pytest.mark.parametrize("seed", range(40))
def test_tsv_round_trips_random_cells_through_a_csv_writer(seed, read_pairs):
    rng = random.Random(seed)
    cells = ["".join(["x", *rng.choices('a ,"\t\n', k=rng.randrange(5)), "."]) for _ in range(20)]
    pairs = list(zip(cells[::2], cells[1::2], strict=True))
    assert read_pairs("a.tsv", write_quoted(pairs)) == pairs


def test_tsv_from_r_has_row_numbers_and_backslash_escapes(read_pairs):
    content = '"en"\t"de"\n"1"\t"Go."\t"Geh."\n"2"\t"Say \\"no\\"."\t"Sag \\"nein\\""\n"3"\t"Hi."\t"Hallo."\n'
    assert read_pairs("a.tsv", content) == [("Go.", "Geh."), ('Say "no".', 'Sag "nein"'), ("Hi.", "Hallo.")]
