"""Error analysis: the wrong outputs of an evaluation, and the symbol confusions in them."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple, TypedDict

from rapidfuzz.distance import Levenshtein

from treeheap.evidence.formatting import format_spreadsheet_row
from treeheap.evidence.preprocessing import split_source
from treeheap.evidence.quality import find_closest_reference, has_exact_match
from treeheap.evidence.writing_systems import select_symbol_splitter
from treeheap.storage.files import StrPath, open_atomic

MAX_CONFUSIONS = 10
BYTE_ORDER_MARK = "\ufeff"  # without it, Excel reads the file in a legacy encoding
_HEADER_PATTERN = re.compile(
    f"(?:{BYTE_ORDER_MARK})?line\tsource\t(?:features\t)?output\tedit_distance\tseen\treference[\t\n]".encode()
)

type Edit = tuple[str | None, str | None]  # a reference symbol and an output symbol; None where one is absent


class EvaluatedSource(NamedTuple):
    line_number: int  # of its first pair in the corpus
    source: str
    output: str
    references: list[str]
    is_seen: bool | None  # whether the run was trained on it; None if unknown


class WrongOutput(NamedTuple):
    """An output that equals none of its references."""

    item: EvaluatedSource
    edits: list[Edit]  # from the closest reference to the output


class Confusion(TypedDict):
    reference: str | None  # None for an insertion
    output: str | None  # None for a deletion
    count: int


def find_errors(items: Sequence[EvaluatedSource]) -> list[WrongOutput]:
    """Return the wrong outputs among `items`. Symbols and edits are those of the symbol error rate."""
    split = select_symbol_splitter(list(chain.from_iterable(item.references for item in items)))
    errors = []
    for item in items:
        if has_exact_match([item.output], item.references):
            continue
        output = split(item.output)
        _, reference = find_closest_reference(output, list(map(split, item.references)))
        edits: list[Edit] = [
            (
                None if operation.tag == "insert" else reference[operation.src_pos],
                None if operation.tag == "delete" else output[operation.dest_pos],
            )
            for operation in Levenshtein.editops(reference, output)
        ]
        errors.append(WrongOutput(item, edits))
    return errors


def count_confusions(errors: Iterable[WrongOutput]) -> list[Confusion]:
    """Return the `MAX_CONFUSIONS` most frequent edits of `errors`, most frequent first."""
    counts = Counter(edit for error in errors for edit in error.edits)
    return [
        Confusion(reference=reference, output=output, count=count)
        for (reference, output), count in counts.most_common(MAX_CONFUSIONS)
    ]


def is_error_table(header: bytes) -> bool:
    """Return whether a file that starts with `header` was written by `write_error_table`."""
    return _HEADER_PATTERN.match(header) is not None


def write_error_table(path: StrPath, errors: Sequence[WrongOutput], has_features: bool) -> None:
    """Write `errors` as a TSV with one column per reference. With `has_features`, tags get a column too."""
    source_columns = ["source", "features"] if has_features else ["source"]
    reference_count = max((len(error.item.references) for error in errors), default=1)
    reference_columns = ["reference", *(f"reference_{number}" for number in range(2, reference_count + 1))]
    header = ["line", *source_columns, "output", "edit_distance", "seen", *reference_columns]
    with open_atomic(path) as file:
        file.write((BYTE_ORDER_MARK + format_spreadsheet_row(header)).encode())
        for item, edits in errors:
            source_cells = split_source(item.source) if has_features else [item.source]
            seen = {True: "yes", False: "no", None: ""}[item.is_seen]
            references = item.references + [""] * (reference_count - len(item.references))
            cells: list[str | int] = [item.line_number, *source_cells, item.output, len(edits), seen]
            file.write(format_spreadsheet_row([*cells, *references]).encode())
