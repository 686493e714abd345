"""Fuzz the file readers: `python benchmarks/fuzz_readers.py --seconds 60`.

Each round writes random pairs in a random format. Reading must return those pairs; only a table without a
header may be rejected as ambiguous. The bytes are then corrupted, and reading must return well-formed rows or
raise an error that names the file. Corrupt gzip, bzip2, xz or zip data must never yield other pairs.
"""

import argparse
import bz2
import csv
import gzip
import io
import json
import logging
import lzma
import random
import sys
import tempfile
import time
import zipfile
from collections import Counter
from html import escape
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from treeheap.config.conversion import read_toml
from treeheap.data.corpus import read_corpus
from treeheap.errors import TreeheapError
from treeheap.readers.tables import read_table

WORDS = [
    "the",
    "Hund",
    "it",
    "es",
    "en",
    "NA",
    "007",
    "1,5",
    "well,",
    "so;",
    '"',
    '"hi"',
    "水",
    "🚲",
    "a\rb",
    "a\u2028b",
    "\\",
]
HEADERS = [("source", "target"), ("English", "German"), ("EN", "ZH"), ("en_US", "de-DE")]
INSERTIONS = [
    *(bytes([byte]) for byte in b'\t\n\r",;\0\xff{}[]:. '),
    b"\xef\xbb\xbf",
    b"\\ud800",
    b"null",
    b"sep=;\n",
    b"source",
    b"it\tes\n",
]
COMPRESSORS = {
    ".gz": lambda data: gzip.compress(data, mtime=0),
    ".bz2": lambda data: bz2.compress(data, 1),
    ".xz": lambda data: lzma.compress(data, preset=0),
    ".zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}
CHECKSUMMED_SUFFIXES = (".gz", ".bz2", ".xz", ".zip")
MAX_FAILURES = 10
TOML = b'name = "a"\nrate = 1e-3\n[arms.b]\nseeds = [1, 2]\nwhen = 2020-01-01\nshape = {width = 3}\n'


def generate_sentence(rng):
    return " ".join(rng.choices(WORDS, k=rng.randint(1, 6))) + rng.choice(".?!")


def format_delimited(rng, table_format, pairs, header):
    extra_cells = rng.choice([(), (), ("",), ("note",)])
    title_rows = rng.choice([[], [("My list", "", *[""] * len(extra_cells)), ()]])
    rows = title_rows + [(*row, *extra_cells) for row in ([header] if header else []) + pairs]
    # A single TSV row of quoted cells is indistinguishable from quoted speech.
    if table_format == "tsv" and (len(rows) == 1 or rng.random() < 0.5):
        return "".join("\t".join(row) + rng.choice(["\n", "\r\n"]) for row in rows)
    buffer = io.StringIO()
    delimiter = "\t" if table_format == "tsv" else rng.choice(",;\t")
    csv.writer(buffer, delimiter=delimiter, quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])).writerows(
        rows
    )
    return buffer.getvalue()


def format_bilingual(table_format, pairs):
    if table_format == "po":
        quoted_pairs = [[json.dumps(side, ensure_ascii=False) for side in pair] for pair in pairs]
        return "".join(f"msgid {source}\nmsgstr {target}\n\n" for source, target in quoted_pairs)
    escaped_pairs = [[escape(side).replace("\r", "&#13;") for side in pair] for pair in pairs]
    if table_format == "tmx":
        unit = '<tu><tuv xml:lang="de"><seg>{1}</seg></tuv><tuv xml:lang="en"><seg>{0}</seg></tuv></tu>\n'
        document = '<tmx><header srclang="en"/><body>{}</body></tmx>'
    else:
        unit = "<trans-unit><source>{0}</source><target>{1}</target></trans-unit>\n"
        document = "<xliff><file><body>{}</body></file></xliff>"
    return document.format("".join(unit.format(*pair) for pair in escaped_pairs))


def encode_table(rng, pairs, header):
    """Return a file name, and the bytes of `pairs` in a random format, encoding and compression."""
    table_format = rng.choice(["tsv", "tsv", "csv", "csv", "jsonl", "json", "parquet", "po", "tmx", "xlf"])
    records = [dict(zip(header or HEADERS[0], pair, strict=True)) for pair in pairs]
    if rng.random() < 0.5:
        records = [{"id": number, "translation": record} for number, record in enumerate(records)]
    buffer = io.BytesIO()
    if table_format == "parquet":
        pq.write_table(pa.Table.from_pylist(records), buffer, compression=rng.choice(["none", "snappy"]))
        return "a.parquet", buffer.getvalue()
    if table_format in ("tsv", "csv"):
        text = format_delimited(rng, table_format, pairs, header)
    elif table_format == "jsonl":
        text = "".join(json.dumps(record) + rng.choice(["\n", "\r\n"]) for record in records)
    elif table_format == "json":
        text = json.dumps(records, indent=rng.choice([None, 2]))
    else:
        text = format_bilingual(table_format, pairs)
    data = text.encode(rng.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16"]))
    suffix = rng.choice([*COMPRESSORS, ".zip", *[""] * 12])
    if suffix == ".zip":
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(f"a.{table_format}", data)
        return "a.zip", buffer.getvalue()
    return f"a.{table_format}{suffix}", COMPRESSORS.get(suffix, bytes)(data)


def corrupt_bytes(rng, data):
    for _ in range(rng.randint(1, 4)):
        offset = rng.randrange(len(data) + 1)
        edits = [(rng.choice(INSERTIONS), 0), (rng.randbytes(1), 1), (b"", rng.choice([1, 9, 999]))]
        inserted, deleted_count = rng.choice(edits)
        data = data[:offset] + inserted + data[offset + deleted_count :]
    return data


def try_reading(path, read):
    """Return the result of `read`, or None if it raises an error that names `path`."""
    try:
        return read()
    except TreeheapError as error:
        assert path.name in str(error), error
        return None


def fuzz_table(rng, pairs, directory, counts):
    header = rng.choice([None, None, *HEADERS])
    name, data = encode_table(rng, pairs, header)
    path = directory / name
    path.write_bytes(data)
    result = try_reading(path, lambda: list(read_corpus(path)))
    assert result == pairs or (result is None and not header), (name, data, result)
    counts["valid files read" if result else "valid files without a header rejected"] += 1

    path.write_bytes(corrupt_bytes(rng, data))
    result = try_reading(path, lambda: list(read_corpus(path)))
    assert result in (None, pairs) or path.suffix not in CHECKSUMMED_SUFFIXES, name
    assert all(side.encode() for pair in result or [] for side in pair)
    counts["corrupt files read" if result else "corrupt files rejected"] += 1
    columns = rng.choice([None, None, "2,1", "1,2,3", "source,target", "en,2"])
    rows = try_reading(
        path, lambda: list(read_table(path, ("query", "item"), optional=("weight",), columns=columns))
    )
    assert all(len(cells) == 3 and all(isinstance(cell, str) for cell in cells) for _, cells in rows or [])


def fuzz_aligned_files(rng, pairs, directory):
    paths = [directory / "a.en", directory / "a.de"]
    for path, lines in zip(paths, zip(*pairs, strict=True), strict=True):
        path.write_bytes("\n".join(lines).encode() + b"\n")
    assert list(read_corpus(paths)) == pairs
    paths[1].write_bytes(corrupt_bytes(rng, paths[1].read_bytes()))
    result = try_reading(paths[1], lambda: list(read_corpus(paths))) or []
    assert {source for source, _ in result} <= dict(pairs).keys()


def fuzz_toml(rng, directory):
    path = directory / "a.toml"
    path.write_bytes(corrupt_bytes(rng, TOML))
    assert isinstance(try_reading(path, lambda: read_toml(path)), dict | None)


def run_round(rng, directory, counts):
    pairs = [(generate_sentence(rng), generate_sentence(rng)) for _ in range(rng.randint(1, 12))]
    fuzz_table(rng, pairs, directory, counts)
    fuzz_aligned_files(rng, pairs, directory)
    fuzz_toml(rng, directory)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="CPU time to spend")
    parser.add_argument("--seed", type=int, default=0, help="the first round's seed")
    options = parser.parse_args()
    logging.disable()
    counts, seed = Counter(), options.seed
    with tempfile.TemporaryDirectory() as directory:
        while time.process_time() < options.seconds and counts["failures"] < MAX_FAILURES:
            try:
                run_round(random.Random(seed), Path(directory), counts)
            except Exception as error:
                counts["failures"] += 1
                print(f"seed {seed}: {error!r:.600}", file=sys.stderr)
            seed += 1
    print(f"{seed - options.seed:,} rounds")
    for outcome in sorted({*counts, "failures"}):
        print(f"{counts[outcome]:>9,} {outcome}")
    sys.exit(bool(counts["failures"]))


if __name__ == "__main__":
    main()
