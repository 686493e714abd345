"""The constraints that a unit's placeholders put on the search, as token ids."""

from collections import Counter
from typing import NamedTuple

from treeheap.data.tokenizer import Tokenizer
from treeheap.text.symbols import SYMBOLS, TAG_SYMBOL_PAIRS
from treeheap.text.units import Unit


class Constraints(NamedTuple):
    """What an output must contain. Ids in `Tokenizer.placeholder_ids` that are not counted must not occur.

    Attributes:
        counts: The exact number of occurrences of each required token id.
        tag_pairs: The ids of opening and closing tags, which must be in that order and nest.
    """

    counts: dict[int, int]
    tag_pairs: tuple[tuple[int, int], ...]


def get_constraints(tokenizer: Tokenizer, unit: Unit) -> Constraints:
    """Return the constraints for `unit`, on its placeholder tokens or their stand-ins."""
    if not unit.placeholders:
        return Constraints({}, ())
    ids = {
        text: tokenizer.placeholder_ids[SYMBOLS.index(text)]
        if text in SYMBOLS
        else tokenizer.target.encode(text)[-1]
        for text in {placeholder.required_text for placeholder in unit.placeholders} - {""}
    }
    counts = Counter(ids[p.required_text] for p in unit.placeholders if p.required_text)
    tag_pairs = tuple((ids[pair[0]], ids[pair[1]]) for pair in TAG_SYMBOL_PAIRS if pair[0] in ids)
    return Constraints(dict(counts), tag_pairs)
