"""The training entries that a word-level run stores."""

import zlib
from bisect import bisect_right
from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

from treeheap.errors import CorruptFileError

# Neither byte occurs in UTF-8.
_FIELD_END, _RECORD_END = b"\xff", b"\xfe"
BLOCK_BYTES = 2048  # of the records that a lookup scans


class Entry(NamedTuple):
    """An output, and the number of training pairs that have it."""

    text: str
    count: int  # type: ignore[assignment]


class Lexicon:
    """Targets by source, with an index of blocks, so that a lookup parses only one record.

    The stored form is a zlib stream of records that are sorted by source. A record is the source and then
    each target and its decimal count, in UTF-8; 0xFF separates the fields, and 0xFE ends the record.
    """

    def __init__(self, records: bytes) -> None:
        self._records = records

    @classmethod
    def from_counts(cls, counts: Mapping[str, Counter[str]]) -> Lexicon:
        """Build a lexicon from the target counts of each source. Of equal counts, the first wins."""
        records = []
        for source in sorted(counts):  # UTF-8 preserves the order of code points
            fields = [source]
            for target, count in counts[source].most_common():
                fields += [target, str(count)]
            records.append(_FIELD_END.join(map(str.encode, fields)) + _RECORD_END)
        return cls(b"".join(records))

    @classmethod
    def from_bytes(cls, data: bytes) -> Lexicon:
        """Invert `to_bytes`. Raise CorruptFileError if `data` is not a zlib stream."""
        try:
            return cls(zlib.decompress(data))
        except zlib.error as error:
            raise CorruptFileError(f"the run's lexicon is invalid: {error}") from None

    def to_bytes(self) -> bytes:
        """Return the content of a run's lexicon file."""
        return zlib.compress(self._records)

    def to_counts(self) -> dict[str, Counter[str]]:
        """Invert `from_counts`."""
        records = (record.split(_FIELD_END) for record in self._records.split(_RECORD_END)[:-1])
        return {key.decode(): Counter(dict(_parse_entries(fields))) for key, *fields in records}

    def to_targets(self) -> dict[str, list[str]]:
        """Return the targets of each source, with the sources in sorted order."""
        text, field_end, record_end = (
            data.decode(errors="surrogateescape") for data in (self._records, _FIELD_END, _RECORD_END)
        )
        records = [record.split(field_end) for record in text.split(record_end)[:-1]]
        return {fields[0]: fields[1::2] for fields in records}

    def __len__(self) -> int:
        return self._records.count(_RECORD_END)

    def get_entries(self, source: str) -> tuple[Entry, ...]:
        """Return the entries of `source`, most frequent first; () if there are none."""
        key, records, (block_keys, offsets) = source.encode(), self._records, self._block_index
        block = bisect_right(block_keys, key)
        if not block:
            return ()
        start, prefix = offsets[block - 1], key + _FIELD_END
        if key != block_keys[block - 1]:
            start = records.find(_RECORD_END + prefix, start, offsets[block]) + 1
            if not start:
                return ()
        return _parse_entries(
            records[start + len(prefix) : records.index(_RECORD_END, start)].split(_FIELD_END)
        )

    @cached_property
    def _block_index(self) -> tuple[list[bytes], list[int]]:
        """The first source of each block of records, and the offsets that bound the blocks."""
        records, keys, offsets = self._records, [], [0]
        while (start := offsets[-1]) < len(records):
            keys.append(records[start : records.find(_FIELD_END, start)])
            offsets.append(records.find(_RECORD_END, start + BLOCK_BYTES) + 1 or len(records))
        return keys, offsets


def _parse_entries(fields: list[bytes]) -> tuple[Entry, ...]:
    return tuple(map(Entry, map(bytes.decode, fields[::2]), map(int, fields[1::2]), strict=True))
