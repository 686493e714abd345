import bz2
import gzip
import io
import lzma
import os
import random
import tracemalloc
import zlib
from compression import zstd

import pyarrow as pa
import pytest

from treeheap.errors import LimitExceededError, TreeheapError
from treeheap.readers.limits import MAX_LINE_LENGTH
from treeheap.readers.text import read_line_groups, read_lines

COMPRESSORS = {
    ".gz": gzip.compress,
    ".bz2": lambda data: bz2.compress(data, 1),
    ".xz": lambda data: lzma.compress(data, preset=0),
    ".zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}
TEXT = "".join(f"line {n} of {n * n}\n" for n in range(300))


class ShortReadStream(io.BytesIO):
    """A stream that returns a few bytes at a time."""

    def read1(self, size):
        return super().read1(min(size, 1 + self.tell() % 5))


@pytest.mark.parametrize("seed", range(40))
def test_read_lines_round_trips_line_endings_boms_compression_and_chunking(seed, write_file):
    rng = random.Random(seed)
    alphabet = 'ab "\t\r\x0b\x0c\x1c\x85\u2028é水🚲'
    lines = ["".join(rng.choices(alphabet, k=rng.randrange(9))).rstrip("\r") for _ in range(9)] + ["end"]
    end = rng.choice(["\n", "\r\n"])
    text = end.join(lines) + rng.choice(["", end])
    data = rng.choice(
        [text.encode(), *(f"\ufeff{text}".encode(e) for e in ("utf-8", "utf-16-le", "utf-16-be"))]
    )
    suffix, compress = rng.choice([("", bytes), *COMPRESSORS.items()])
    assert list(read_lines(write_file(f"语料 1{suffix}", compress(data)))) == lines
    assert list(read_lines(ShortReadStream(data))) == lines


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_read_lines_reads_concatenated_streams_from_a_pipe(suffix):
    reader, writer = os.pipe()
    os.write(writer, COMPRESSORS[suffix]("\ufeffa\n".encode()) + COMPRESSORS[suffix]("\ufeffb\n".encode()))
    os.close(writer)
    with os.fdopen(reader, "rb") as pipe:
        assert list(read_lines(pipe)) == ["a", "b"]


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_read_lines_rejects_truncated_or_corrupt_compression(suffix, write_file):
    compressed = COMPRESSORS[suffix](TEXT.encode())
    for data in (
        b"",
        compressed[:3],
        compressed[: len(compressed) // 2],
        compressed[:-1],
        compressed + b"?" + compressed[1:],
    ):
        with pytest.raises(TreeheapError, match=rf"a\{suffix}.*again"):
            list(read_lines(write_file(f"a{suffix}", data)))


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_read_lines_rejects_a_decompression_bomb_in_bounded_memory(suffix, write_file):
    path = write_file(f"a{suffix}", COMPRESSORS[suffix](b"ok\n") + COMPRESSORS[suffix](b"a" * 2**20) * 2000)
    tracemalloc.start()
    try:
        with pytest.raises(TreeheapError, match="line 2: longer than the limit"):
            list(read_lines(path))
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("line_count", [2, MAX_LINE_LENGTH // 2])
def test_read_lines_splits_at_cr_in_a_file_without_lf(line_count, write_file):
    assert list(read_lines(write_file("a", "one\r" * line_count))) == ["one"] * line_count


def test_read_lines_accepts_exactly_max_line_length(write_file):
    assert list(read_lines(write_file("a", "水" * MAX_LINE_LENGTH + "\r\n"))) == ["水" * MAX_LINE_LENGTH]
    with pytest.raises(TreeheapError, match="line 1: longer"):
        list(read_lines(write_file("a", "a" * (MAX_LINE_LENGTH + 1) + "\n")))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"ok\n" * 50_000 + b"caf\xe9\n", "line 50001: not valid utf-8.*`encoding`"),
        ("a\n水".encode()[:-1], "line 2: not valid"),
        ("one\ntwo\n".encode("utf-16-le"), "NUL.*`encoding`"),
        ("one\ntwo\n".encode("utf-16-be"), "NUL.*`encoding`"),
        ("да\nнет\n".encode("utf-16-le"), "NUL.*`encoding`"),
        (b"PK\x03\x04....", "workbook"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_read_lines_rejects_invalid_text_and_names_the_cause(data, message, write_file):
    with pytest.raises(TreeheapError, match=message):
        list(read_lines(write_file("a", data)))


@pytest.mark.parametrize("encoding", ["gbk", "utf-16le", "cp932", "utf_32"])
def test_read_lines_uses_encoding_unless_a_bom_overrides_it(encoding, write_file):
    assert list(read_lines(write_file("a", "\ufeff水\n"), encoding)) == ["水"]
    data = b"\0\0\xfe\xff" + "水\n".encode("utf-32-be") if encoding == "utf_32" else "水\n".encode(encoding)
    assert list(read_lines(write_file("a", data), encoding)) == ["水"]


def test_read_lines_names_invalid_paths_and_encodings(tmp_path, write_file):
    for path, encoding, message in [
        (tmp_path, None, "is a directory"),
        (tmp_path / "missing", None, "missing: no such file"),
        (write_file("a", "a"), "zip", "unknown `encoding` 'zip'"),
    ]:
        with pytest.raises(TreeheapError, match=message):
            list(read_lines(path, encoding))


def test_read_line_groups_yields_full_groups_from_a_regular_file(write_file):
    assert [len(group) for group in read_line_groups(write_file("a", TEXT * 100), max_lines=7000)] == [
        7000
    ] * 4 + [2000]


class SeekablePipe(io.FileIO):
    """A pipe that claims to be seekable, as Windows pipes and macOS terminals do."""

    def seekable(self):
        return True


@pytest.mark.parametrize("pipe_class", [io.FileIO, SeekablePipe])
@pytest.mark.parametrize("is_buffered", [True, False])
def test_read_line_groups_yields_a_piped_line_immediately(pipe_class, is_buffered):
    reader, writer = os.pipe()
    os.set_blocking(reader, False)  # waiting for more would fail, not hang
    with pipe_class(reader) as pipe, os.fdopen(writer, "wb", buffering=0) as write_end:
        groups = read_line_groups(io.BufferedReader(pipe) if is_buffered else pipe)
        for line in ("a", "", "水"):
            write_end.write(f"{line}\n".encode())
            assert next(groups) == [line]
        assert not pipe.closed


def test_read_lines_reports_the_decompression_memory_limit(write_file):
    xz = bytearray(lzma.compress(b"a\n", preset=0))
    xz[16] = 36  # the dictionary size in the block header: 1 GiB
    xz[20:24] = zlib.crc32(xz[12:20]).to_bytes(4, "little")
    compressor = zstd.ZstdCompressor()
    zst = bytearray(compressor.compress(b"a\n") + compressor.flush())
    zst[5] = 20 << 3  # the window size in the frame header: 1 GiB
    for name, data, limit in [("a.xz", xz, 256), ("a.zst", zst, 128)]:
        with pytest.raises(LimitExceededError, match=f"memory limit of {limit} MiB"):
            list(read_lines(write_file(name, data)))
