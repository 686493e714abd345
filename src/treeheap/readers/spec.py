"""What a caller requests from a table, and what the reader learns about it."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from treeheap.errors import ConfigError, InputError
from treeheap.readers.limits import MAX_BUFFERED_CHARACTERS
from treeheap.readers.reporting import format_column_list

type Column = str | int  # a name, or a 1-based number
type Columns = str | Sequence[Column] | None  # a string is a comma-separated list
type Row = tuple[int, list[str]]  # the line number, and all cells
type SelectedRow = tuple[int, tuple[str, ...]]  # the line number, and the selected cells
type ColumnIndices = list[int | None]  # one for each role; None for an absent optional column
type LanguagePair = tuple[str | None, str | None]  # BCP 47 tags of the source and the target

SAMPLE_SIZE = 1000  # rows from which the layout is inferred
CORPUS_ROLES = ("source", "target")


@dataclass(frozen=True)
class ColumnSpec:
    """The columns that a caller requests from the table `name`."""

    name: str
    roles: tuple[str, ...]
    optional_roles: tuple[str, ...] = ()
    columns: tuple[Column, ...] = ()  # empty if the columns are to be inferred
    features: Column | None = None
    infer_features: bool = False

    def __post_init__(self) -> None:
        is_count_valid = len(self.roles) <= len(self.columns) <= len(self.all_roles)
        if self.columns and (not is_count_valid or "" in self.columns or 0 in self.columns):
            value = ",".join(map(str, self.columns))
            raise ConfigError(f"expected {self.usage}, by name or number from 1, not {value!r}")
        if self.features in ("", 0):
            raise ConfigError(f"`features` must be a column name or a number from 1, not {self.features!r}")

    @property
    def all_roles(self) -> tuple[str, ...]:
        """The required roles, then the optional ones."""
        return self.roles + self.optional_roles

    @property
    def is_corpus(self) -> bool:
        """Whether the table holds sources and targets, as opposed to a forest's queries and items."""
        return self.roles == CORPUS_ROLES

    @property
    def column_names(self) -> list[str]:
        """The columns that are requested by name, and must therefore be in a header."""
        return [column for column in (*self.columns, self.features) if isinstance(column, str)]

    @property
    def usage(self) -> str:
        """The syntax of the `columns` parameter, for messages."""
        optional = "".join(f"[,{role}]" for role in self.optional_roles)
        return "`columns` " + (",".join(self.roles) + optional).upper()


@dataclass
class TableMetadata:
    """Properties of a table, which the reader fills in before it yields the first row."""

    delimiter: str | None = None  # None unless the format is delimited text
    languages: LanguagePair = (None, None)
    has_features: bool = False  # if true, each row ends with a cell of tags
    has_header: bool = False
    column_indices: Sequence[int | None] = ()
    row_unit: str = "line"  # what the line numbers count: "line" or "row"


class AmbiguousColumnsError(InputError):
    """The columns of a table cannot be inferred."""

    @classmethod
    def from_cells(cls, spec: ColumnSpec, cells: Sequence[str]) -> AmbiguousColumnsError:
        """Build the error, listing `cells`: the header or the first row."""
        return cls(
            f"{spec.name}: cannot tell which columns hold the {' and the '.join(spec.all_roles)}; "
            f"select them with {spec.usage} from {format_column_list(cells)}"
        )


def parse_column(column: Column) -> Column:
    """Convert a string of digits to a column number, and strip a column name."""
    text = str(column).strip()
    return int(text) if re.fullmatch("[0-9]{1,9}", text) else text


def parse_columns(columns: Columns) -> tuple[Column, ...]:
    """Split and convert the value of the `columns` parameter."""
    if columns is None:
        return ()
    return tuple(map(parse_column, columns.split(",") if isinstance(columns, str) else columns))


def take_sample[T](items: Iterator[T], get_size: Callable[[T], int]) -> list[T]:
    """Consume the first `SAMPLE_SIZE` items, or fewer if their sizes exceed `MAX_BUFFERED_CHARACTERS`."""
    sample = []
    total_size = 0
    for item in items:
        sample.append(item)
        total_size += get_size(item)
        if len(sample) == SAMPLE_SIZE or total_size > MAX_BUFFERED_CHARACTERS:
            break
    return sample
