"""The input of fitting: a sparse table of query, item and weight."""

import logging
from array import array
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice

import numpy as np
from numpy.typing import ArrayLike

from treeheap.errors import InputError, LimitExceededError
from treeheap.forest.arrays import BoolArray, FloatArray, IntArray
from treeheap.forest.bigrams import Bigram, extract_bigrams, replace_rare_tokens
from treeheap.forest.names import normalize_name
from treeheap.forest.weights import MAX_WEIGHT, MIN_WEIGHT, WeightColumn
from treeheap.readers.reporting import LineCounter
from treeheap.readers.text import read_lines
from treeheap.storage.files import StrPath

logger = logging.getLogger(__name__)

MAX_NAMES = 2_000_000
MAX_NAME_BYTES = 2**27
MAX_ROWS = 20_000_000
_NUL_MESSAGE = "a name cannot contain a NUL character; remove it or, for a UTF-16 file, pass `encoding`"

Row = Sequence[str | float | None]


@dataclass(frozen=True, eq=False)
class Table:
    """Cells as parallel arrays, sorted by query and then by item.

    An id is an index into the sorted, NFC-normalized names. An absent cell has weight 0, and NaN marks an
    unknown cell.

    Every constructor sums repeated cells, and raises InputError for an invalid, empty or oversized table.
    """

    queries: list[str]
    items: list[str]
    query_ids: IntArray
    item_ids: IntArray
    weights: FloatArray

    @cached_property
    def is_known(self) -> BoolArray:
        return ~np.isnan(self.weights)

    @classmethod
    def read(
        cls,
        path: StrPath,
        *,
        columns: str | None = None,
        encoding: str | None = None,
        decimal: str | None = None,
    ) -> Table:
        """Read rows of query, item and an optional weight.

        Args:
            path: A table in any format that `treeheap.readers` supports.
            columns: "QUERY,ITEM" or "QUERY,ITEM,WEIGHT", as names or 1-based numbers.
            encoding: The text encoding, if it is not UTF-8.
            decimal: The decimal separator of the weights, "." or ",". By default it is inferred.
        """
        from treeheap.readers.tables import read_table  # slow to import, and unnecessary for queries

        rows = read_table(path, ("query", "item"), optional=("weight",), columns=columns, encoding=encoding)
        first_rows = list(islice(rows, 1))  # reading a row fills in the metadata
        collector = _RowCollector(str(path), rows.metadata.row_unit, decimal)
        collector.add_rows(chain(first_rows, rows))
        return collector.build_table(rows.metadata.delimiter)

    @classmethod
    def from_rows(cls, rows: Iterable[Row], *, decimal: str | None = None) -> Table:
        """Build a table from (query, item) or (query, item, weight). A weight of None or "?" is unknown.

        `decimal` is the decimal separator of the weights that are strings, as in `read`.
        """
        collector = _RowCollector("the table", "row", decimal)
        collector.add_rows(enumerate(rows, 1))
        return collector.build_table()

    @classmethod
    def from_text(cls, path: StrPath, *, min_count: int = 1, encoding: str | None = None) -> Table:
        """Count the word bigrams of a text file. The query is a word, and the item is its successor.

        Args:
            path: A text file with one sentence on each line.
            min_count: Words that occur fewer times become <unk>.
            encoding: The text encoding, if it is not UTF-8.
        """
        return cls.from_lines(read_lines(path, encoding), min_count=min_count, source=str(path))

    @classmethod
    def from_lines(cls, lines: Iterable[str], *, min_count: int = 1, source: str = "the text") -> Table:
        """Count the word bigrams of `lines`, as `from_text` does. `source` names them in error messages."""
        if isinstance(lines, str):
            raise InputError("`lines` is one string; pass its lines, or read a file with `Table.from_text`")
        counts: Counter[Bigram] = Counter()
        for line_number, line in enumerate(lines, 1):
            if "\0" in line:
                raise InputError(f"{source}, line {line_number}: {_NUL_MESSAGE}")
            counts.update(extract_bigrams(line))
            _check_limit(source, "distinct word pairs", len(counts), MAX_ROWS)
        if not counts:
            raise InputError(f"{source} has no words")
        rows = ((*bigram, count) for bigram, count in replace_rare_tokens(counts, min_count).items())
        collector = _RowCollector(source, "pair")
        collector.add_rows(enumerate(rows, 1))
        return collector.build_table()

    @classmethod
    def from_arrays(
        cls,
        queries: Sequence[str],
        items: Sequence[str],
        query_ids: ArrayLike,
        item_ids: ArrayLike,
        weights: ArrayLike,
    ) -> Table:
        """Build a table from parallel arrays.

        Args:
            queries: The distinct query names.
            items: The distinct item names.
            query_ids: Each cell's index into `queries`.
            item_ids: Each cell's index into `items`.
            weights: Each cell's weight, or NaN if it is unknown.
        """
        rows, columns, values = np.asarray(query_ids), np.asarray(item_ids), np.asarray(weights, float)
        if not rows.size or not rows.shape == columns.shape == values.shape == (rows.size,):
            raise InputError(
                "`query_ids`, `item_ids` and `weights` must be nonempty 1-D arrays of one length"
            )
        _check_limit("the table", "rows", rows.size, MAX_ROWS)
        is_unknown = np.isnan(values)
        if not np.all(is_unknown | (values == 0) | ((values >= MIN_WEIGHT) & (values <= MAX_WEIGHT))):
            raise InputError(f"a weight must be 0, NaN for unknown, or from {MIN_WEIGHT} to {MAX_WEIGHT}")
        queries, rows = _index_names("queries", queries, rows)
        items, columns = _index_names("items", items, columns)
        keys, cell_ids = np.unique(rows * len(items) + columns, return_inverse=True)
        if repeat_count := len(cell_ids) - len(keys):
            logger.info("%s repeated rows: their weights were summed", f"{repeat_count:,}")
        totals = np.bincount(cell_ids, np.where(is_unknown, 0, values))
        totals[np.bincount(cell_ids, ~is_unknown) == 0] = np.nan
        keys, totals = keys[totals != 0], totals[totals != 0]
        return cls(queries, items, keys // len(items), keys % len(items), totals)


class _RowCollector:
    """Validates rows and interns their names. `row_unit` is what the row numbers count, such as "line"."""

    def __init__(self, source: str, row_unit: str, decimal: str | None = None) -> None:
        self._source = source
        self._row_unit = row_unit
        self._queries: dict[str, int] = {}
        self._items: dict[str, int] = {}
        self._query_ids, self._item_ids = array("q"), array("q")
        self._weights = WeightColumn(source, row_unit, decimal)
        self._dropped_rows = LineCounter("dropped {} with an empty query or item", "row")

    def add_rows(self, rows: Iterable[tuple[int, Row]]) -> None:
        queries, items = self._queries, self._items
        for row_number, row in rows:
            try:
                query, item = row[0], row[1]
                has_valid_shape = not isinstance(row, str) and len(row) <= 3
            except TypeError, LookupError:
                query = item = None
                has_valid_shape = False
            if not (has_valid_shape and isinstance(query, str) and isinstance(item, str)):
                raise InputError(
                    f"{self._source}, {self._row_unit} {row_number}: expected a sequence of a query and an "
                    f"item as strings, and an optional weight, not {row!r:.80}"
                )
            if not query.strip() or not item.strip():
                self._dropped_rows.add_line(row_number)
                continue
            if "\0" in query or "\0" in item:
                raise InputError(f"{self._source}, {self._row_unit} {row_number}: {_NUL_MESSAGE}")
            self._weights.append_cell(row[2] if len(row) == 3 else "", row_number)
            self._query_ids.append(queries.setdefault(query, len(queries)))
            self._item_ids.append(items.setdefault(item, len(items)))
            _check_limit(self._source, "rows", len(self._query_ids), MAX_ROWS)
            _check_limit(self._source, "queries or items", max(len(queries), len(items)), MAX_NAMES)

    def build_table(self, delimiter: str | None = None) -> Table:
        """Return the table. `delimiter` is the column delimiter, if the rows are from delimited text."""
        source, empty_count = self._source, self._weights.empty_count
        self._dropped_rows.log_warning(source, self._row_unit)
        if not self._query_ids:
            raise InputError(f"{source} has no row with both a query and an item")
        weights = self._weights.resolve_weights(delimiter)
        if empty_count and np.any((weights > 0) & (weights != 1)):
            logger.warning("%s: %s rows have no weight and count as 1", source, f"{empty_count:,}")
        return Table.from_arrays(
            list(self._queries), list(self._items), self._query_ids, self._item_ids, weights
        )


def _check_limit(source: str, quantity: str, count: int, max_count: int) -> None:
    if count > max_count:
        raise LimitExceededError(
            f"{source} has more than {max_count:,} {quantity}, the limit of one forest; split it"
        )


def _index_names(parameter: str, names: Sequence[str], ids: IntArray) -> tuple[list[str], IntArray]:
    """Validate, normalize and sort `names`, and return them with `ids` mapped to the resulting list."""
    _check_limit("the table", parameter, len(names), MAX_NAMES)
    if len(set(names)) < len(names):
        raise InputError(f"`{parameter}` must not contain duplicate names")
    if ids.dtype.kind not in "iu" or not 0 <= ids.min() <= ids.max() < len(names):
        raise InputError(f"each id must be an integer index into `{parameter}`")
    normalized_names = [normalize_name(name) for name in names]
    sorted_names = sorted(set(normalized_names))
    byte_count = 0
    for name in sorted_names:
        if "\0" in name:
            raise InputError(f"the name {name[:40]!r} has a NUL character; remove it")
        try:
            byte_count += len(name.encode()) + 1
        except UnicodeEncodeError:
            raise InputError(f"the name {name[:40]!r} has a lone surrogate, which is not text") from None
    _check_limit("the table", f"bytes in the names of its {parameter}", byte_count, MAX_NAME_BYTES)
    sorted_ids = {name: index for index, name in enumerate(sorted_names)}
    return sorted_names, np.array([sorted_ids[name] for name in normalized_names])[ids]
