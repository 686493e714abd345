"""A corpus stored in a temporary file while a run is prepared."""

import hashlib
from array import array
from collections.abc import Iterable, Iterator
from itertools import compress

import numpy as np

from treeheap.data.corpus import CorpusReader, Pair
from treeheap.data.split import hash_source
from treeheap.data.temporary import TemporaryFile

MAX_SAMPLE_BYTES = 20_000_000  # of text that a tokenizer is learned from

# Neither byte occurs in UTF-8.
_SEPARATOR, _ESCAPED_NEWLINE = b"\xff", b"\xfe"


class CorpusCache:
    """Pairs in a temporary file: a corpus may be a pipe, or larger than memory, and is read several times.

    Attributes:
        byte_count: The size of the temporary file.
        sha256: The hexadecimal digest of the pairs, in order.
        source_hashes: `hash_source` of each pair's source, as uint64.
        source_case: "lower" or "upper" if no source has a letter of the other case, else "mixed".
        source_ids: For each pair, an integer that is equal for identical sources, within this process.
        pair_ids: Likewise for identical pairs.
        has_features: Sources are `text<TAB>tags`, according to the reader.
        languages: The source and target language, where the reader found them.

    Raises:
        OutputError: The temporary directory is full.
    """

    def __init__(self, pairs: Iterable[Pair]) -> None:
        self._file = TemporaryFile()
        digest, source_hashes = hashlib.sha256(), array("Q")
        source_ids, pair_ids = array("q"), array("q")
        has_upper = has_lower = False
        for source, target in pairs:
            line = (source.encode() + _SEPARATOR + target.encode()).replace(b"\n", _ESCAPED_NEWLINE) + b"\n"
            self._file.write(line)
            digest.update(line)
            source_hashes.append(hash_source(source))
            source_ids.append(hash(source))
            pair_ids.append(hash(line))
            has_upper = has_upper or source != source.lower()
            has_lower = has_lower or source != source.upper()
        self._file.flush()
        self.byte_count = self._file.file.tell()
        self.source_ids, self.pair_ids = np.array(source_ids, np.int64), np.array(pair_ids, np.int64)
        self.has_features = isinstance(pairs, CorpusReader) and pairs.has_features
        self.languages = pairs.languages if isinstance(pairs, CorpusReader) else (None, None)
        self.sha256 = digest.hexdigest()
        self.source_hashes = np.array(source_hashes, np.uint64)
        if has_upper == has_lower:
            self.source_case = "mixed"
        else:
            self.source_case = "upper" if has_upper else "lower"

    def __len__(self) -> int:
        return len(self.source_hashes)

    def read_pairs(self, mask: np.ndarray | None = None) -> Iterator[Pair]:
        """Yield every pair, or those for which the boolean array `mask` is true."""
        file = self._file.file
        file.seek(0)
        for line in file if mask is None else compress(file, mask):
            source, target = line[:-1].replace(_ESCAPED_NEWLINE, b"\n").split(_SEPARATOR)
            yield source.decode(), target.decode()

    def sample_texts(self, mask: np.ndarray) -> tuple[list[str], list[str]]:
        """Return the sources and targets of a uniform sample of `mask`, of about MAX_SAMPLE_BYTES at most."""
        fraction = MAX_SAMPLE_BYTES / self.byte_count
        sample_mask = mask & (np.random.default_rng(0).random(len(mask)) < fraction)
        pairs = list(self.read_pairs(sample_mask if sample_mask.any() else mask))
        return [source.strip() for source, _ in pairs], [target for _, target in pairs]

    def close(self) -> None:
        self._file.close()
