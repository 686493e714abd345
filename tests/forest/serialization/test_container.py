"""Round trips of forest files, and rejection of invalid ones."""

import random
from pathlib import Path

import numpy as np
import pytest

from treeheap.errors import CorruptFileError, InputError, OutputError, TreeheapError, UnsupportedVersionError
from treeheap.forest import Forest, fit, load
from treeheap.forest.serialization import container
from treeheap.forest.serialization.container import (
    join_sections,
    serialize_forest,
    serialize_names,
    split_sections,
)
from treeheap.forest.serialization.packing import compress_stream, pack_integers

FIXTURES = Path(__file__).parents[1] / "fixtures"
DATA = (FIXTURES / "sets.v1.forest").read_bytes()


def test_load_reads_version_1_sets():
    forest = load(FIXTURES / "sets.v1.forest")
    expected = {
        f"{prefix}{size}.{group}": {
            f"x{item}": 1 for item in range(256) if item * stride % 256 // size == group
        }
        for prefix, stride in (("a", 1), ("b", 77))
        for size in (4, 16, 64)
        for group in range(256 // size)
    }
    expected |= {"食物": {"芒果": 0.6, "米饭": 0.5, "x1": 1e-7}, "水果": {"芒果": 250}, "none": {}}
    assert forest.tree_count == 2
    assert {query: forest.query(query) for query in forest.queries} == expected
    assert forest.decode("000000001010011001011") == ["芒果", "x7", "x200"]


def test_load_reads_version_1_counts():
    forest = load(FIXTURES / "counts.v1.forest")
    assert (len(forest.queries), len(forest.items)) == (40, 40)
    assert [forest.top(f"w{n}", 1)[0][0] for n in range(40)] == [f"w{(n + 1) % 40}" for n in range(40)]
    assert forest.query("w0", top=2) == pytest.approx({"w1": 0.65960594, "w2": 0.09428817})


@pytest.mark.parametrize("seed", range(12))
def test_save_and_load_preserve_names_and_results(seed, tmp_path):
    rng = random.Random(seed)
    names = ["".join(rng.choices('a "\t\n\\芒🥭\u2028', k=3)) + "z" for _ in range(25)]
    rows = [(rng.choice(names), rng.choice(names), rng.randint(1, 4)) for _ in range(rng.randint(1, 200))]
    forest = fit(rows, smooth=bool(seed % 2))
    forest.save(tmp_path / "我的 forest")
    loaded = load(tmp_path / "我的 forest")
    assert (loaded.queries, loaded.items) == tuple(sorted({row[column] for row in rows}) for column in (0, 1))
    assert all(loaded.query(query) == forest.query(query) for query in forest.queries)
    assert serialize_forest(serialize_names(loaded.queries, loaded.items), loaded.heads) == forest.data


def test_load_reports_a_missing_file_or_a_directory(tmp_path):
    with pytest.raises(InputError, match=r"missing\.forest: no such file"):
        load(tmp_path / "missing.forest")
    with pytest.raises(InputError, match="is a directory, not a forest file"):
        load(tmp_path)


def test_forest_rejects_every_truncation_and_bit_flip():
    for size in range(len(DATA)):
        with pytest.raises(CorruptFileError, match="sample is truncated"):
            Forest(DATA[:size], "sample")
    for bit in range(8 * len(DATA)):
        flipped = bytearray(DATA)
        flipped[bit // 8] ^= 1 << bit % 8
        with pytest.raises(TreeheapError, match=r"sample .*damaged"):
            Forest(bytes(flipped), "sample")


def test_forest_rejects_a_newer_version(monkeypatch):
    sections = split_sections(DATA, "sample")
    with monkeypatch.context() as patch:
        patch.setattr(container, "FORMAT_VERSION", 2)
        newer_data = join_sections(*sections)
    with pytest.raises(UnsupportedVersionError, match=r"sample has format version 2, .* upgrade treeheap$"):
        Forest(newer_data, "sample")


def test_mutated_content_with_a_valid_checksum_is_consistent_or_rejected():
    rng, rejected_count = random.Random(0), 0
    for fixture in ("sets", "counts") * 150:
        names, integers = split_sections((FIXTURES / f"{fixture}.v1.forest").read_bytes(), fixture)
        index = rng.randrange(len(integers))
        try:
            forest = Forest(join_sections(names, integers[:index] + rng.randbytes(1) + integers[index + 1 :]))
        except CorruptFileError:
            rejected_count += 1
        else:
            query = rng.choice(forest.queries)
            assert forest.top(query, 3) == list(forest.query(query, top=3).items())
    assert 50 < rejected_count < 290


def test_forest_rejects_oversized_arrays_before_decompressing_them():
    names = split_sections(DATA, "sample").names
    for item_count, message in ((2**30, "out of range"), (99, "longer than 100 bytes")):
        prefix = b"".join(pack_integers(np.array([value])) for value in (1, 0, item_count, 0, 0))
        with pytest.raises(CorruptFileError, match=message):
            Forest(join_sections(names, prefix + compress_stream(bytes(10**6))))


def test_save_replaces_only_a_forest_unless_forced(tmp_path):
    (tmp_path / "old").write_bytes(DATA[:50])
    (tmp_path / "notes").write_text("text")
    Forest(DATA).save(tmp_path / "old")
    with pytest.raises(OutputError, match="notes exists"):
        Forest(DATA).save(tmp_path / "notes")
    assert [path.read_bytes() for path in sorted(tmp_path.iterdir())] == [b"text", DATA]
    Forest(DATA).save(tmp_path / "notes", force=True)
    assert (tmp_path / "notes").read_bytes() == DATA
