"""Weight columns: labels, decimal separators and digit grouping."""

import json
import random

import pytest

from treeheap.errors import ConfigError, InputError
from treeheap.forest import Table, read_state


@pytest.fixture
def read_weights(tmp_path):
    """Return a function that writes `cells` as the weight column of a table, and reads the weights back."""

    def write_and_read(cells, delimiter=";", label="weight", **options):
        rows = [("query", "item", label), *(("food", f"x{index}", cell) for index, cell in enumerate(cells))]
        quoted_rows = [[f'"{cell}"' if delimiter in cell else cell for cell in row] for row in rows]
        path = tmp_path / ("table.tsv" if delimiter == "\t" else "table.csv")
        path.write_text("".join(delimiter.join(row) + "\n" for row in quoted_rows), "utf-8")
        return Table.read(path, **options).weights.tolist()

    return write_and_read


@pytest.mark.parametrize("delimiter", [";", ",", "\t"])
@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["0,5", "0,25", "3"], [0.5, 0.25, 3]),
        (["1,250", "0,125", "2,5E-3"], [1.25, 0.125, 0.0025]),
        (["1.250", "0.125"], [1.25, 0.125]),
        (["1.200", "950", "0,5"], [1200, 950, 0.5]),
        (["1,200", "950", "0.5"], [1200, 950, 0.5]),
        (["1.001", "1.234.567"], [1001, 1234567]),
        (["1,200", "12,34,567"], [1200, 1234567]),
        (["1.234,5", "2,125"], [1234.5, 2.125]),
        (["1,234.5", "2.125"], [1234.5, 2.125]),
        (["1 200", "1\xa0200,5", "1\u202f000\u202f000"], [1200, 1200.5, 1e6]),
        (["1'200.5", "1’200"], [1200.5, 1200]),
        (["０．５", "１，２００", "５０％"], [0.5, 1200, 0.5]),
        (["7%", "12,5 %", "1,125%"], [0.07, 0.125, 0.01125]),
    ],
)
def test_read_infers_the_number_format(read_weights, delimiter, cells, expected):
    assert read_weights(cells, delimiter) == expected


@pytest.mark.parametrize("seed", range(10))
def test_read_inverts_locale_formatting(read_weights, seed):
    rng = random.Random(seed)
    expected = [rng.randrange(1, 10 ** rng.randint(1, 9)) / rng.choice((1, 1000)) for _ in range(8)] + [0.5]
    english_cells = [f"{value:,.3f}".rstrip("0").rstrip(".") for value in expected]
    for separators in (",.", ".,", " ,", "'."):
        cells = [cell.translate(str.maketrans(",.", separators)) for cell in english_cells]
        assert read_weights(cells) == expected


@pytest.mark.parametrize("label", ["frequency", "n", "Gewicht", "频率"])
def test_read_uses_a_numeric_column_under_any_label(read_weights, label):
    assert read_weights(["1200", "0,5"], label=label) == [1200, 0.5]


@pytest.mark.parametrize(
    ("delimiter", "cell"),
    [(";", "1.200"), (";", "1.234"), ("\t", "1.200"), (";", "1,200"), (",", "1,200"), ("\t", "1,234")],
)
def test_read_rejects_an_ambiguous_weight_unless_decimal_is_set(read_weights, delimiter, cell):
    with pytest.raises(InputError, match=f"line 3: the weight {cell} may mean"):
        read_weights(["950", cell], delimiter)
    integer = int(cell[0] + cell[2:])
    other_separator = "," if cell[1] == "." else "."
    assert read_weights(["950", cell], delimiter, decimal=cell[1]) == [950, integer / 1000]
    assert read_weights(["950", cell], delimiter, decimal=other_separator) == [950, integer]


def test_read_defaults_to_a_decimal_point_outside_semicolon_tables(read_weights, caplog):
    assert read_weights(["1.200", "950"], ",") == [1.2, 950]
    assert read_weights(["1.200", "3.125"], "\t") == [1.2, 3.125]
    assert "decimal point" not in caplog.text
    assert read_weights(["1.125", "2"], "\t") == [1.125, 2]
    assert "line 2: read the point in 1.125 as a decimal point" in caplog.text


def test_read_rejects_conflicting_separators(read_weights):
    with pytest.raises(InputError, match=r"line 3: the weight 0,25 .* but 0\.5 on line 2"):
        read_weights(["0.5", "0,25"])
    with pytest.raises(InputError, match=r"line 2: the weight 0\.5 .* but `decimal` is ','"):
        read_weights(["0.5"], decimal=",")
    with pytest.raises(ConfigError, match="`decimal` must be"):
        read_weights(["1"], decimal="comma")


@pytest.mark.parametrize("cell", ["1,2,3", "1.2.3", "12 34", "1,234,5", "01.02.2024", "%", "-0,5", "1e-999%"])
def test_read_rejects_a_malformed_weight(read_weights, cell):
    with pytest.raises(InputError, match="line 3: the weight") as error:
        read_weights(["1", cell])
    assert cell in str(error.value)


def test_read_rejects_a_weight_split_by_an_unquoted_comma(tmp_path):
    path = tmp_path / "split.csv"
    path.write_text("food,rice,0,5\nfood,mango,0,25\n")
    with pytest.raises(InputError, match=r"split\.csv"):
        Table.read(path)


def test_typed_numbers_are_never_read_as_grouped(tmp_path):
    def read_records(*weights):
        records = [
            {"query": "food", "item": f"x{index}", "n": weight} for index, weight in enumerate(weights)
        ]
        (tmp_path / "table.jsonl").write_text("\n".join(map(json.dumps, records)))
        return Table.read(tmp_path / "table.jsonl").weights.tolist()

    assert read_records(1.234, 950) == [1.234, 950]
    with pytest.raises(InputError, match=r"the weight 1\.234 implies"):
        read_records(1.234, "0,5")
    assert Table.from_rows([("food", "a", 1.234), ("food", "b", "0,5")]).weights.tolist() == [1.234, 0.5]


def test_read_state_parses_weights_like_a_table(tmp_path):
    path = tmp_path / "state"
    path.write_text("\nItem\tFrequency\nrice\t0,5\t\nmango\nrice\t1.200\n")
    assert read_state(path) == {"rice": 1200.5, "mango": 1}
    path.write_text('"item"\t"weight"\n"5"" nail"\t"0.5"\n"quoted"\t2\n')
    assert read_state(path) == {'5" nail': 0.5, '"quoted"': 2}
    path.write_text("rice\t1\n\t2\n")
    with pytest.raises(InputError, match="line 2: the item before the tab is empty"):
        read_state(path)
    path.write_text("rice\t1\nmango\t?\n")
    with pytest.raises(InputError, match="line 2: a state needs a number"):
        read_state(path)
