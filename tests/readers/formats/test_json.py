import json

import pytest

from treeheap.data.corpus import read_corpus
from treeheap.errors import InputError


@pytest.mark.parametrize("indent", [None, 1, "\t"])
@pytest.mark.parametrize("as_objects", [True, False])
def test_json_array_round_trips_across_chunks(indent, as_objects, read_pairs):
    pairs = [(f'a "{index}" ]' + "x" * 600, f"水{index}.") for index in range(2000)]
    records = [{"target": target, "source": source} for source, target in pairs] if as_objects else pairs
    assert read_pairs("a.json", json.dumps(records, indent=indent)) == pairs


def test_json_array_reports_the_first_line_of_each_record(write_file):
    reader = read_corpus(write_file("a.json", json.dumps([{"source": "a", "target": 1.5}] * 2, indent=1)))
    assert [(reader.line_number, pair) for pair in reader] == [(2, ("a", "1.5")), (6, ("a", "1.5"))]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[]", "no pair"),
        ('[["a", "b"],\n["c", "d"]', "line 2: not a JSON"),
        ('[["a", "b"]\n["c", "d"]]', "line 2: .*expected ','"),
        ('[["a", "b"]]\n[]', "text follows the array"),
        ('[{"a": "x",\n"b": }]', "line 2: not a JSON"),
        ('[["' + "a" * 2_000_000 + '"]]', "longer than the limit"),
        ('{\n"data": []\n}', "one array of objects"),
    ],
    ids=range(7),
)
def test_malformed_json_array_is_rejected(content, message, read_pairs):
    with pytest.raises(InputError, match=message):
        read_pairs("a.json", content)
