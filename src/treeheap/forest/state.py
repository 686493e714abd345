"""State files, which have the output format of `treeheap forest query`."""

import math
import re

from treeheap.errors import InputError
from treeheap.forest.weights import WeightColumn
from treeheap.readers.text import read_lines
from treeheap.storage.files import StrPath

_QUOTED_CELL = re.compile('".*"')


def read_state(path: StrPath, encoding: str | None = None, *, decimal: str | None = None) -> dict[str, float]:
    """Read the items and weights of a state.

    Args:
        path: A file whose lines have an item, optionally followed by a tab and a weight.
        encoding: The text encoding, if it is not UTF-8.
        decimal: The decimal separator of the weights, "." or ",". By default it is inferred.

    Returns:
        The total weight of each item.

    Raises:
        InputError: The file is unreadable, or a weight is invalid or ambiguous.
    """
    items: list[str] = []
    line_numbers = []
    column = WeightColumn(str(path), "line", decimal)
    for line_number, line in enumerate(read_lines(path, encoding), 1):
        item, weight = _split_line(line)
        is_header = not items and item.strip().lower() == "item" and weight.strip()[:1].isalpha()
        if is_header or not line.strip():
            continue
        if not item.strip():
            raise InputError(f"{path}, line {line_number}: the item before the tab is empty")
        items.append(item)
        line_numbers.append(line_number)
        column.append_cell(weight, line_number)
    state: dict[str, float] = {}
    weights = column.resolve_weights("\t").tolist()
    for item, line_number, item_weight in zip(items, line_numbers, weights, strict=True):
        if math.isnan(item_weight):
            raise InputError(f"{path}, line {line_number}: a state needs a number as its weight, not '?'")
        state[item] = state.get(item, 0) + item_weight
    return state


def _split_line(line: str) -> tuple[str, str]:
    """Return a line's item and weight. The item may contain tabs, and the weight may be empty."""
    item, tab, weight = line.rstrip("\t").rpartition("\t")
    if not tab:
        return weight, ""
    # Quotes are normally part of a name, but a quoted weight shows that a CSV writer quoted every cell.
    if _QUOTED_CELL.fullmatch(weight) and _QUOTED_CELL.fullmatch(item):
        return item[1:-1].replace('""', '"'), weight[1:-1]
    return item, weight
