"""Query and item names: normalization, lookup and display."""

import re
import unicodedata
from functools import cached_property

from treeheap.errors import InputError, format_unknown_name

_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]")
_MAX_COMPARED_LENGTH = 200
_MAX_CANDIDATES = 41  # one more than an error message lists, so that the message shows the truncation


def normalize_name(name: str) -> str:
    """Return the NFC form of `name`, in which canonically equivalent strings are equal."""
    return unicodedata.normalize("NFC", name)


def _build_lookup_key(name: str) -> str:
    return " ".join(normalize_name(name).split())


def escape_control_characters(text: str) -> str:
    """Replace line breaks, terminal control characters and noncharacters with backslash escapes."""
    return _CONTROL_CHARACTER.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


class NameIndex:
    """Maps names to their indices in `names`. `kind` is "query" or "item", for error messages."""

    def __init__(self, kind: str, names: list[str]) -> None:
        self._kind = kind
        self._names = names

    def get_id(self, name: str) -> int:
        """Return the index of `name`. Raise InputError, with the closest names, if it is unknown.

        An exact match takes precedence, because a stored forest can have several Unicode forms of one name.
        Otherwise differences in Unicode form and in whitespace, such as a no-break space, are ignored.
        """
        name_id = self._ids.get(name)
        if name_id is None and isinstance(name, str):
            name_id = self._normalized_ids.get(_build_lookup_key(name))
        if name_id is None:
            raise InputError(self._format_unknown_name(str(name)[:_MAX_COMPARED_LENGTH]))
        return name_id

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self._names)}

    @cached_property
    def _normalized_ids(self) -> dict[str, int]:
        ids = {_build_lookup_key(name): index for index, name in enumerate(self._names)}
        return ids | self._ids

    def _format_unknown_name(self, name: str) -> str:
        from rapidfuzz import fuzz, process

        # `format_unknown_name` compares in pure Python, which is too slow for millions of names.
        matches = process.extract(
            name, self._names, scorer=fuzz.ratio, processor=str.lower, limit=_MAX_CANDIDATES
        )
        message = format_unknown_name(self._kind, name, [match[0] for match in matches])
        return escape_control_characters(message)
