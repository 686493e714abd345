"""Reads (source, target) pairs from one table, from two line-aligned files, or from Python."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, zip_longest
from pathlib import Path

from treeheap.errors import ConfigError, InputError
from treeheap.readers.compression import get_format_suffix
from treeheap.readers.formats.json import SURROGATE
from treeheap.readers.formats.lexicon import strip_variant_numbers
from treeheap.readers.languages import parse_file_name_languages, parse_suffix_languages
from treeheap.readers.limits import MAX_LINE_LENGTH, LineTooLongError
from treeheap.readers.reporting import LineCounter, format_count
from treeheap.readers.spec import CORPUS_ROLES, Column, Columns, LanguagePair, SelectedRow, TableMetadata
from treeheap.readers.tables import TABLE_SUFFIXES, read_table
from treeheap.readers.text import PADDING, read_lines
from treeheap.storage.files import StrPath

logger = logging.getLogger(__name__)

Pair = tuple[str, str]
CorpusLike = StrPath | Sequence[StrPath] | Iterable[Pair] | Iterable[tuple[str, str, str]]

_CORPUS_DEFINITION = "a corpus is one table or two line-aligned text files, source first"


class CorpusReader:
    """A lazy iterator of (source, target) pairs. `read_corpus` documents its arguments.

    Attributes:
        name: The file names, for messages.
        line_number: The line or row of the pair that was yielded last.
    """

    def __init__(
        self,
        corpus: CorpusLike,
        columns: Columns,
        features: Column | None,
        infer_features: bool,
        encoding: str | None,
    ) -> None:
        self._paths = _get_paths(corpus)
        self.name = " and ".join(self._paths) or "the corpus"
        self.line_number = 0
        self._metadata = TableMetadata()
        rows: Iterator[SelectedRow]
        if len(self._paths) == 1:
            table = read_table(
                self._paths[0],
                CORPUS_ROLES,
                columns=columns,
                features=features,
                infer_features=infer_features,
                encoding=encoding,
            )
            self._metadata = table.metadata
            rows = strip_variant_numbers(table, self.name)
        elif self._paths:
            rows = _read_aligned_files(self._paths, columns, features, encoding)
        else:
            assert isinstance(corpus, Iterable)
            self._metadata.row_unit = "pair"
            rows = _validate_tuples(corpus, features is not None, self._metadata)
        self._pairs = self._build_pairs(rows)

    def __iter__(self) -> Iterator[Pair]:
        return self._pairs

    def __next__(self) -> Pair:
        return next(self._pairs)

    @property
    def has_features(self) -> bool:
        """Whether each source is `text<TAB>tags`. Valid once a pair has been read."""
        return self._metadata.has_features

    @property
    def languages(self) -> LanguagePair:
        """The BCP 47 tags that the corpus names, or None for each. Valid once a pair has been read."""
        if len(self._paths) == 2:
            return parse_suffix_languages(*self._paths)
        if self._paths and not self._metadata.has_header:
            first, second = parse_file_name_languages(self._paths[0])
            match self._metadata.column_indices[:2]:
                case [0, 1]:
                    return first, second
                case [1, 0]:
                    return second, first
        return self._metadata.languages

    def format_location(self, line_number: int) -> str:
        """Return a location for messages, such as "test.tsv, line 7"."""
        return f"{self.name}, {self._metadata.row_unit} {line_number}"

    def _build_pairs(self, rows: Iterable[SelectedRow]) -> Iterator[Pair]:
        dropped_pairs = LineCounter("dropped {} with an empty side", "pair")
        for line_number, cells in rows:
            source, target = cells[0], cells[1]
            if not source.strip() or not target.strip():
                dropped_pairs.add_line(line_number)
                continue
            if len(cells) > 2:
                tags = cells[2].strip().replace("\t", " ")
                source = f"{source}\t{tags}"
            self.line_number = line_number
            yield source, target
        dropped_pairs.log_warning(self.name, self._metadata.row_unit)
        if not self.line_number:
            raise InputError(f"{self.name}: found no pair with text on both sides")


def read_corpus(
    corpus: CorpusLike,
    *,
    columns: Columns = None,
    features: Column | None = None,
    encoding: str | None = None,
    infer_features: bool = True,
) -> CorpusReader:
    """Read a corpus lazily. Pairs with an empty side are dropped and counted in a warning.

    Args:
        corpus: The path of a table, the paths of two line-aligned files, or (source, target) tuples, which
            may have tags as a third item.
        columns: The table's source and target columns, by name or 1-based number.
        features: The table's column of tags, such as `N;DAT;SG`. Each source is then `text<TAB>tags`.
        encoding: The encoding of files that have no byte-order mark. The default is UTF-8.
        infer_features: Whether to use a column of standard tags if `features` and `columns` are not given.

    Returns:
        An iterator of (source, target) pairs.

    Raises:
        ConfigError: An argument is invalid.
        InputError: During iteration: the corpus is malformed or has no pair.
    """
    return CorpusReader(corpus, columns, features, infer_features, encoding)


def _get_paths(corpus: CorpusLike) -> list[str]:
    """Return the corpus's paths, or [] if it consists of tuples."""
    if isinstance(corpus, str | os.PathLike):
        return [os.fspath(corpus)]
    if isinstance(corpus, Sequence):
        paths = [os.fspath(item) for item in corpus if isinstance(item, str | os.PathLike)]
        if len(paths) == len(corpus):
            return paths
    return []


def _read_aligned_files(
    paths: list[str], columns: Columns, features: Column | None, encoding: str | None
) -> Iterator[SelectedRow]:
    _check_aligned_paths(paths)
    if features is not None:
        raise ConfigError(f"`features` selects a column of a table, but got two files ({', '.join(paths)})")
    if columns is not None:
        logger.warning("`columns` applies only to tables; %s is the source and %s the target", *paths)
    rows = enumerate(zip_longest(read_lines(paths[0], encoding), read_lines(paths[1], encoding)), 1)
    for line_number, (source, target) in rows:
        if source is not None and target is not None:
            yield line_number, (source.strip(PADDING), target.strip(PADDING))
            continue
        longer_index = 1 if source is None else 0
        extra_lines = chain([source or target or ""], (lines[longer_index] for _, lines in rows))
        _check_extra_lines(extra_lines, line_number - 1, longer_index, paths)


def _check_aligned_paths(paths: list[str]) -> None:
    if len(paths) > 2:
        raise InputError(f"got {len(paths)} files ({', '.join(paths[:5])}), but {_CORPUS_DEFINITION}")
    for path in paths:
        if get_format_suffix(path) in TABLE_SUFFIXES:
            raise InputError(
                f"{path} has the suffix of a table, but {_CORPUS_DEFINITION}; "
                "pass it alone, or rename it .txt if it holds one side"
            )
    if paths[0] == paths[1] and Path(paths[0]).is_fifo():
        raise InputError(f"{paths[0]} is a pipe, which can be read only once; use one for each side")


def _check_extra_lines(
    extra_lines: Iterable[str], common_count: int, longer_index: int, paths: list[str]
) -> None:
    """Accept the extra lines of the longer file only if they are all empty."""
    line_counts = [common_count, common_count]
    has_text = False
    for line in extra_lines:
        line_counts[longer_index] += 1
        has_text = has_text or bool(line.strip())
    if has_text:
        raise InputError(
            f"{paths[0]} has {format_count(line_counts[0], 'line')} but {paths[1]} has {line_counts[1]:,}; "
            "the two files must be aligned line by line"
        )
    extra_count = line_counts[longer_index] - common_count
    logger.warning("%s: skipped %s at the end", paths[longer_index], format_count(extra_count, "empty line"))


def _validate_tuples(
    items: Iterable[object], requires_features: bool, metadata: TableMetadata
) -> Iterator[SelectedRow]:
    for number, item in enumerate(items, 1):
        cells = tuple(item) if isinstance(item, Iterable) and not isinstance(item, str | dict | set) else ()
        if number == 1:
            metadata.has_features = requires_features or len(cells) == 3
        expected_length = 3 if metadata.has_features else 2
        is_text = all(isinstance(cell, str) and not SURROGATE.search(cell) for cell in cells)
        if len(cells) != expected_length or not is_text:
            expected = (
                "three strings, (source, target, tags)"
                if metadata.has_features
                else "two strings, (source, target)"
            )
            raise InputError(f"pair {number} must be {expected}, not {item!r:.80}")
        if max(map(len, cells)) > MAX_LINE_LENGTH:
            raise LineTooLongError.from_location(f"pair {number}")
        yield number, cells
