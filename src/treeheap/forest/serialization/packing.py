"""Conversion between arrays of non-negative integers and bytes.

Each integer is split into a one-byte token, which holds its bit length and its three leading bits, and its
low bits. Tokens are predictable and are compressed. Low bits are nearly random and are stored uncompressed.
"""

import lzma
import zlib

import numpy as np

from treeheap.errors import CorruptFileError
from treeheap.forest.arrays import IntArray

MAX_SHIFT = 33  # limits values to less than 2**36, so that their sums cannot overflow
MAX_INTEGERS = 2**26
MAX_UNCOMPRESSED_TOKENS = 16
DEFLATE, LZMA = 1, 2
_LZMA_FILTERS = [{"id": lzma.FILTER_LZMA2, "preset": 6, "dict_size": 2**20, "pb": 0}]


def check_format(condition: object, problem: str) -> None:
    """Raise CorruptFileError with the message `problem` unless `condition` is true."""
    if not condition:
        raise CorruptFileError(problem)


def compress_stream(data: bytes) -> bytes:
    """Return a method byte and a self-delimiting stream, using the method with the shorter result."""
    deflate = zlib.compressobj(9, wbits=-15, memLevel=9, strategy=zlib.Z_HUFFMAN_ONLY)
    streams = (
        bytes([DEFLATE]) + deflate.compress(data) + deflate.flush(),
        bytes([LZMA]) + lzma.compress(data, lzma.FORMAT_RAW, filters=_LZMA_FILTERS),
    )
    return min(streams, key=len)


def decompress_stream(data: bytes, max_bytes: int) -> tuple[bytes, bytes]:
    """Return the content of the stream at the start of `data`, and the bytes that follow the stream.

    Raises:
        CorruptFileError: The stream is invalid, or its content exceeds `max_bytes`.
    """
    check_format(data and data[0] in (DEFLATE, LZMA), "a stream is missing")
    decompressor = (
        zlib.decompressobj(-15)
        if data[0] == DEFLATE
        else lzma.LZMADecompressor(lzma.FORMAT_RAW, filters=_LZMA_FILTERS)
    )
    try:
        content = decompressor.decompress(data[1:], max_bytes + 1)
    except lzma.LZMAError, zlib.error:
        raise CorruptFileError("a stream cannot be decompressed") from None
    check_format(decompressor.eof, f"a stream is truncated, or longer than {max_bytes:,} bytes")
    return content, decompressor.unused_data


def compute_bit_lengths(values: IntArray) -> IntArray:
    return np.frexp(values)[1].astype(np.int64)


def pack_integers(values: IntArray) -> bytes:
    """Return the tokens of `values`, followed by their low bits in bit planes from bit 0."""
    if not len(values):
        return b""
    shifts = np.maximum(compute_bit_lengths(values) - 3, 0)
    assert values.min() >= 0 and shifts.max() <= MAX_SHIFT
    planes = [((values[shifts > plane] >> plane) & 1).astype(np.uint8) for plane in range(shifts.max() + 1)]
    tokens = (4 * shifts + (values >> shifts)).astype(np.uint8).tobytes()
    if len(tokens) > MAX_UNCOMPRESSED_TOKENS:
        tokens = compress_stream(tokens)
    return tokens + np.packbits(np.concatenate(planes)).tobytes()


class IntegerReader:
    """Reads consecutive outputs of `pack_integers`. The caller supplies each array's length."""

    def __init__(self, data: bytes) -> None:
        self.remaining_data = data
        self._integer_count = 0

    def read_array(self, length: int, upper_bound: int = 2**36) -> IntArray:
        """Read `length` integers. Raise CorruptFileError unless all exist and are less than `upper_bound`."""
        self._integer_count += length
        check_format(
            self._integer_count <= MAX_INTEGERS, f"it exceeds the limit of {MAX_INTEGERS:,} integers"
        )
        if length > MAX_UNCOMPRESSED_TOKENS:
            token_bytes, data = decompress_stream(self.remaining_data, length)
        else:
            token_bytes, data = self.remaining_data[:length], self.remaining_data[length:]
        tokens = np.frombuffer(token_bytes, np.uint8)
        shifts = np.maximum(tokens >> 2, 1) - 1
        byte_count = (int(shifts.sum()) + 7) // 8
        check_format(len(tokens) == length and len(data) >= byte_count, "an array is truncated")
        check_format(shifts.max(initial=0) <= MAX_SHIFT, "an integer is too large")
        bits = np.unpackbits(np.frombuffer(data[:byte_count], np.uint8))
        self.remaining_data = data[byte_count:]

        values = (tokens - 4 * shifts).astype(np.int64) << shifts
        indices = np.flatnonzero(shifts)  # of the values that have a bit in the current plane
        for plane in range(shifts.max(initial=0)):
            indices = indices[shifts[indices] > plane]
            values[indices] |= bits[: len(indices)].astype(np.int64) << plane
            bits = bits[len(indices) :]
        check_format(values.max(initial=-1) < upper_bound, "an integer is out of range")
        return values

    def read_integer(self, upper_bound: int) -> int:
        """Read an array of length 1, and return its element."""
        return int(self.read_array(1, upper_bound)[0])
