import io
import os
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from treeheap.errors import InputError
from treeheap.readers.text import read_lines


def build_zip(members, compression=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def test_zip_yields_its_only_data_file_in_that_files_format(read_pairs):
    members = {"data/": "", "data/a.csv": "dog,Hund\n", "__MACOSX/data/._a.csv": "x", "README.md": "x"}
    assert read_pairs("a.zip", build_zip(members)) == [("dog", "Hund")]
    assert list(read_lines(io.BytesIO(build_zip(members)))) == ["dog,Hund"]


def test_zip_may_contain_parquet(read_pairs):
    buffer = io.BytesIO()
    pq.write_table(pa.table({"source": ["dog"], "target": ["Hund"]}), buffer)
    assert read_pairs("a.zip", build_zip({"a.parquet": buffer.getvalue()})) == [("dog", "Hund")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (build_zip({"a.tsv": "a\tb", "b.tsv": "c\td"}), r"has 2 \('a.tsv', 'b.tsv'\)"),
        (build_zip({"README": "x"}), "has 0"),
        (build_zip({"[Content_Types].xml": "", "word/document.xml": ""}), "office document"),
        (build_zip({"a.zip": build_zip({"a.tsv": "a\tb"})}), "inside an archive"),
        (build_zip({"a.tsv": "a\tb"})[:-30], "truncated"),
        (build_zip({"a.tsv": "dog\tHund"}, zipfile.ZIP_STORED).replace(b"dog", b"cat"), "corrupt"),
    ],
    ids=range(6),
)
def test_zip_without_one_intact_data_file_is_rejected(content, message, read_pairs):
    with pytest.raises(InputError, match=message):
        read_pairs("a.zip", content)


def test_zip_from_a_pipe_is_rejected():
    read_end, write_end = os.pipe()
    os.write(write_end, build_zip({"a.txt": "a"}))
    os.close(write_end)
    with os.fdopen(read_end, "rb") as pipe, pytest.raises(InputError, match="from a pipe"):
        list(read_lines(pipe))
