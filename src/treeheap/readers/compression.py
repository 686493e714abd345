"""Incremental decompression, so that memory use does not depend on the compression ratio."""

import bz2
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from functools import partial
from pathlib import PurePath

from treeheap.errors import InputError, LimitExceededError
from treeheap.readers.inputs import CHUNK_SIZE, InputFile

type Decompressor = bz2.BZ2Decompressor | lzma.LZMADecompressor | zstd.ZstdDecompressor

MEMORY_LIMITS = {
    ".xz": 1 << 28,  # four times what `xz -9` needs
    ".zst": 1 << 27,  # the library's default
}
COMPRESSION_SIGNATURES = {
    ".gz": rb"\x1f\x8b",
    ".bz2": rb"BZh[1-9](1AY&SY|\x17rE8P\x90)",
    ".xz": rb"\xfd7zXZ\x00",
    ".zst": rb"\x28\xb5\x2f\xfd|\x50\x2a\x4d\x18",
}
_BINARY_SIGNATURES = {
    rb"PK\x03\x04": "a workbook or an archive, not text; pass a table alone and uncompressed",
    rb"\xd0\xcf\x11\xe0": "a legacy or encrypted Office document; save it as .xlsx, CSV UTF-8 or plain text",
    rb"PAR1\x15": "a Parquet table; pass it alone, uncompressed, with the suffix .parquet",
    rb"(?s).{257}ustar(  )?\x00": "a tar archive; extract it first",
}


def strip_compression_suffix(name: str) -> PurePath:
    """Return the file name without a compression or zip suffix: `a.tsv` for `data/a.tsv.gz`."""
    path = PurePath(name)
    is_compressed = path.suffix.lower() in (*COMPRESSION_SIGNATURES, ".zip")
    return PurePath(path.stem if is_compressed else path.name)


def get_format_suffix(name: str) -> str:
    """Return the suffix that identifies the format: `.tsv` for both `a.TSV` and `a.tsv.gz`."""
    return strip_compression_suffix(name).suffix.lower()


def read_chunks(file: InputFile) -> Iterator[bytes]:
    """Yield the decompressed content of `file` as it arrives.

    The first bytes identify the compression, because a pipe has no suffix.

    Raises:
        InputError: The content is a binary format, is corrupt, or exceeds `MEMORY_LIMITS`.
    """
    compression = _match_compression(file.first_bytes)
    suffix = PurePath(file.name).suffix
    if compression is None and suffix in COMPRESSION_SIGNATURES:
        raise InputError(
            f"{file.name} lacks the signature of a {suffix} file; "
            "download it again, or rename it if it is plain text"
        )
    if not file.first_bytes:
        return
    if file.is_workbook:
        raise InputError(f"{file.name} is a workbook, but a text file is required; save it as plain text")
    if compression:
        chunks = _decompress(file, compression)
    else:
        chunks = iter(partial(file.stream.read1, CHUNK_SIZE), b"")
    if first_chunk := next(chunks, b""):
        for signature, description in _BINARY_SIGNATURES.items():
            if re.match(signature, first_chunk):
                raise InputError(f"{file.name} is {description}")
        yield first_chunk
        yield from chunks


def _match_compression(first_bytes: bytes) -> str | None:
    for suffix, signature in COMPRESSION_SIGNATURES.items():
        if re.match(signature, first_bytes):
            return suffix
    return None


def _decompress(file: InputFile, compression: str) -> Iterator[bytes]:
    try:
        if compression == ".gz":
            yield from iter(partial(gzip.GzipFile(fileobj=file.stream).read1, CHUNK_SIZE), b"")
        elif compression == ".zst":
            yield from _decompress_streams(file.stream, zstd.ZstdDecompressor)
        elif compression == ".xz":
            create_decompressor = partial(lzma.LZMADecompressor, lzma.FORMAT_XZ, MEMORY_LIMITS[".xz"])
            yield from _decompress_streams(file.stream, create_decompressor)
        else:
            yield from _decompress_streams(file.stream, bz2.BZ2Decompressor)
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError) as error:
        # Neither library has an error code for its memory limit.
        if compression in MEMORY_LIMITS and "memory" in str(error).lower():
            raise LimitExceededError(
                f"{file.name} needs more than the memory limit of {MEMORY_LIMITS[compression] >> 20} MiB to "
                "decompress; decompress it first, or compress it with a smaller window"
            ) from None
        raise InputError(
            f"{file.name} is truncated or corrupt ({error}); download or compress it again"
        ) from None


def _decompress_streams(
    stream: io.BufferedReader, create_decompressor: Callable[[], Decompressor]
) -> Iterator[bytes]:
    """Decompress concatenated streams. `bz2.open` and `lzma.open` treat a corrupt later stream as the end."""
    compressed = stream.read1(CHUNK_SIZE)
    while compressed:
        compressed = compressed.lstrip(b"\0")  # padding between streams
        if compressed:
            decompressor = create_decompressor()
            while not decompressor.eof:
                if decompressor.needs_input and not compressed:
                    compressed = stream.read1(CHUNK_SIZE)
                    if not compressed:
                        raise EOFError("it ends in the middle of the compressed data")
                if chunk := decompressor.decompress(compressed, CHUNK_SIZE):
                    yield chunk
                compressed = b""
            compressed = decompressor.unused_data
        compressed = compressed or stream.read1(CHUNK_SIZE)
