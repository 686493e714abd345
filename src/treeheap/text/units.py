"""A line as the units that a model translates."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from treeheap.text.case import CaseStyle
from treeheap.text.lexicon import Entry
from treeheap.text.placeholders import Placeholder

Origin = Literal["network", "lexicon", "glossary", "copy", "unknown"]


class TextWarning(NamedTuple):
    """A problem with a line. `message` does not name the line."""

    kind: Literal["unknown_characters", "copied_line", "unknown_tags", "missing_features"]
    message: str


@dataclass(frozen=True, slots=True)
class Unit:
    """One sentence, clause or word.

    Attributes:
        text: The model's input.
        source: The part of the line that it comes from, in NFC.
        placeholders: The spans that `text` leaves out, in source order.
        style: The case to restore in the output; "title" capitalizes its first letter.
        is_fragment: The output must not gain final punctuation.
        entries: Final outputs, best first, if the network is not needed.
        origin: Where the output comes from.
    """

    text: str
    source: str
    placeholders: tuple[Placeholder, ...] = ()
    style: CaseStyle = "plain"
    is_fragment: bool = False
    entries: tuple[Entry, ...] = ()
    origin: Origin = "network"


@dataclass(frozen=True, slots=True)
class Line:
    """The units of a line, and the len(units) + 1 `separators` that are copied around their outputs."""

    units: tuple[Unit, ...]
    separators: tuple[str, ...]
    warnings: tuple[TextWarning, ...] = ()


def format_characters(characters: set[str]) -> str:
    """List at most five of `characters` for a warning, with control characters escaped."""
    listed = ", ".join(map(repr, sorted(characters)[:5]))
    return f"{listed} and {len(characters) - 5:,} more" if len(characters) > 5 else listed
