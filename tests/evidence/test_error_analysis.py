import random

import pytest

from treeheap.evidence.error_analysis import (
    EvaluatedSource,
    count_confusions,
    find_errors,
    is_error_table,
    write_error_table,
)
from treeheap.evidence.quality import quality

ITEMS = [
    EvaluatedSource(1, "cat", "K AH T", ["K AE T"], False),
    EvaluatedSource(2, "dog", "D AO G", ["D AA G", "D AO G"], False),
    EvaluatedSource(4, "hats", "HH AH T", ["HH EY T IH Z", "HH AE T S"], True),
    EvaluatedSource(6, "=it", "IH T S", ["IH T"], None),
]


def test_count_confusions_counts_edits_against_the_closest_reference():
    assert count_confusions(find_errors(ITEMS)) == [
        {"reference": "AE", "output": "AH", "count": 2},
        {"reference": "S", "output": None, "count": 1},
        {"reference": None, "output": "S", "count": 1},
    ]


@pytest.mark.parametrize("separator", [" ", ""])
def test_find_errors_agrees_with_the_error_rates(separator):
    rng = random.Random(0)
    outputs, references = ([separator.join(rng.choices("ab", k=3)) for _ in range(50)] for _ in range(2))
    errors = find_errors(
        [EvaluatedSource(1, "", a, [b], None) for a, b in zip(outputs, references, strict=True)]
    )
    scores = quality([[output] for output in outputs], [[reference] for reference in references])
    assert len(errors) / 50 == pytest.approx(1 - scores["exact"])
    assert sum(len(error.edits) for error in errors) / 150 == pytest.approx(scores["symbol_error_rate"])


def test_write_error_table_lists_each_wrong_output_with_its_references(tmp_path):
    write_error_table(path := tmp_path / "errors.tsv", find_errors(ITEMS), has_features=False)
    assert path.read_text(encoding="utf-8").splitlines() == [
        "\ufeffline\tsource\toutput\tedit_distance\tseen\treference\treference_2",
        "1\tcat\tK AH T\t1\tno\tK AE T\t",
        "4\thats\tHH AH T\t2\tyes\tHH EY T IH Z\tHH AE T S",
        "6\t'=it\tIH T S\t1\t\tIH T\t",
    ]
    assert is_error_table(path.read_bytes()) and not is_error_table(b"line\tsource\ttarget\n")


def test_write_error_table_puts_features_in_their_own_column(tmp_path):
    errors = find_errors([EvaluatedSource(1, "go\tV;PST", "goed", ["went"], False)])
    write_error_table(path := tmp_path / "errors.tsv", errors, has_features=True)
    assert path.read_text(encoding="utf-8").splitlines()[1] == '1\tgo\t"V;PST"\tgoed\t4\tno\twent'
    assert is_error_table(path.read_bytes())
