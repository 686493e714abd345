"""Maps tokens to character offsets in a line, although normalization, case and placeholders changed them."""

import unicodedata
from collections import defaultdict, deque
from collections.abc import Sequence
from difflib import SequenceMatcher

from treeheap.data.tokenizer import EOS, FIRST_BYTE, FIRST_TOKEN, TextCodec
from treeheap.text.placeholders import Placeholder
from treeheap.text.symbols import SYMBOL_NAMES

_CONTINUATION_BYTE_IDS = range(FIRST_BYTE + 0x80, FIRST_BYTE + 0xC0)


def format_tokens(
    codec: TextCodec, ids: Sequence[int], placeholders: Sequence[Placeholder], is_target: bool
) -> list[str]:
    """Return a string for each of `ids`, with each placeholder shown as the text of its span."""
    texts: dict[str, deque[str]] = defaultdict(deque)
    for placeholder in placeholders:
        text = placeholder.target if is_target else placeholder.source
        texts[SYMBOL_NAMES[placeholder.symbol]].append(
            f" {text}" if placeholder.before in ("", " ") else text
        )
    return [texts[token].popleft() if texts.get(token) else token for token in codec.get_tokens(ids)]


def _is_visible(character: str) -> bool:
    return not character.isspace() and unicodedata.category(character) != "Cf"


class TokenLocator:
    """Finds the tokens of a line's units in the line. Units must be passed in order."""

    def __init__(self, line: str) -> None:
        self._offsets = [offset for offset, character in enumerate(line) if _is_visible(character)]
        self._visible_line = "".join(line[offset] for offset in self._offsets)
        self._cursor = 0  # into `_visible_line`

    def locate_tokens(self, unit_text: str, ids: Sequence[int], tokens: Sequence[str]) -> list[int | None]:
        """Return the offset in the line at which each token starts, or None if the line has no trace of it.

        Args:
            unit_text: The unit as the line has it.
            ids: The unit's token ids.
            tokens: The result of `format_tokens` for `ids`.
        """
        visible_unit = "".join(filter(_is_visible, unit_text))
        start = max(self._visible_line.find(visible_unit, self._cursor), self._cursor)
        self._cursor = min(start + len(visible_unit), len(self._offsets))
        parts = list(map(_get_visible_text, ids, tokens, strict=True))
        indices = _match_characters("".join(parts), self._visible_line[start : self._cursor])
        character_offsets = [None if index is None else self._offsets[start + index] for index in indices]
        token_offsets: list[int | None] = []
        position = 0
        for token_id, part in zip(ids, parts, strict=True):
            previous = character_offsets[position - 1] if position else None
            if part:
                matched = (
                    offset
                    for offset in character_offsets[position : position + len(part)]
                    if offset is not None
                )
                token_offsets.append(next(matched, None))
            elif token_id in _CONTINUATION_BYTE_IDS:
                token_offsets.append(previous)
            elif previous is not None:  # whitespace
                token_offsets.append(previous + 1)
            else:
                token_offsets.append(next(iter(character_offsets[position:]), None))
            position += len(part)
        return token_offsets


def _get_visible_text(token_id: int, token: str) -> str:
    if token_id == EOS or token_id in _CONTINUATION_BYTE_IDS:
        return ""
    if _CONTINUATION_BYTE_IDS.stop <= token_id < FIRST_TOKEN:  # the first byte of a character
        return "?"
    return "".join(filter(_is_visible, token))


def _match_characters(text: str, other: str) -> Sequence[int | None]:
    """Return the index in `other` that corresponds to each character of `text`, or None."""
    if len(text) == len(other):
        return range(len(text))
    folded, other_folded = ([character.casefold() for character in string] for string in (text, other))
    indices: list[int | None] = []
    for _, start, end, other_start, other_end in SequenceMatcher(
        None, folded, other_folded, False
    ).get_opcodes():
        if other_start == other_end:
            indices += [None] * (end - start)
        else:
            indices += [min(other_start + step, other_end - 1) for step in range(end - start)]
    return indices
