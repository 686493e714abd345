"""Size limits that the readers enforce, and the checks that several readers share."""

from treeheap.errors import LimitExceededError

MAX_LINE_LENGTH = 1_000_000  # characters in a line, a CSV row, a JSON record or a cell
MAX_BUFFERED_CHARACTERS = 4 * MAX_LINE_LENGTH  # a group or sample of lines ends once it exceeds this
MAX_COLUMN_COUNT = 16_384  # the width of a spreadsheet
MAX_FIELD_COUNT = 1000  # leaf fields in JSON or Parquet records
MAX_NESTING_DEPTH = 100  # levels in a JSON record or a TOML file


class LineTooLongError(LimitExceededError):
    """A line, record or cell exceeds `MAX_LINE_LENGTH`."""

    @classmethod
    def from_location(cls, location: str) -> LineTooLongError:
        """Build the error for the text at `location`, such as "a.tsv, line 3"."""
        return cls(f"{location}: longer than the limit of {MAX_LINE_LENGTH:,} characters; split or remove it")


def exceeds_max_depth(value: object) -> bool:
    """Return whether the dicts and lists in `value` nest more than `MAX_NESTING_DEPTH` levels deep."""
    level = [value]
    for _ in range(MAX_NESTING_DEPTH + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return False
        level = []
        for container in containers:
            level.extend(container.values() if isinstance(container, dict) else container)
    return True


def check_field_count(field_count: int, name: str) -> None:
    """Raise LimitExceededError if the records of the file `name` have more than `MAX_FIELD_COUNT` fields."""
    if field_count > MAX_FIELD_COUNT:
        raise LimitExceededError(
            f"{name} has more fields than the limit of {MAX_FIELD_COUNT:,}; export only the required fields"
        )
