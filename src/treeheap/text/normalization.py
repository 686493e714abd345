"""Unicode normalization, and the fallback from an unseen character to the nearest known one."""

import re
import unicodedata
from collections.abc import Container, Iterator
from itertools import pairwise

from treeheap.text.profile import TextProfile
from treeheap.text.scripts import CJK_SPACES

# Typographic variants of one another. Within a group, earlier characters are preferred.
_VARIANT_GROUPS = (
    "'’‘ʼ‛‚´`′ʹʻ‹›",
    '"“”„‟«»″「」『』',
    "-‐‑‒–—―−",
    ".。",
    ",，、،",
    "?？؟",
    ";；؛",
)
_VARIANTS = {character: group for group in _VARIANT_GROUPS for character in group}
# Letters that keyboards and encodings exchange for one another.
_LETTER_VARIANTS = {
    letter: group for group in ("یيى", "کك", "șş", "ȘŞ", "țţ", "ȚŢ", "σς") for letter in group
}
# Letters that have no Unicode decomposition.
_BASE_LETTERS = {
    **{"ß": "ss", "æ": "ae", "œ": "oe", "þ": "th"},
    **{"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ħ": "h", "ŧ": "t", "ı": "i", "ŋ": "n"},
}
_FULL_WIDTH_OFFSET = 0xFEE0

# Soft hyphen, zero-width space, word joiner, byte order mark, and directional formatting.
_INVISIBLE = (
    "\u00ad\u200b\u2060\ufeff\u061c\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"
)
_SPACES = "\v\f\r\x1c\x1d\x1e\x1f\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(
    map(chr, range(0x2000, 0x200B))
)
_SPACE_RUN = re.compile(" {2,}")
_INNER_WHITESPACE = re.compile(r"(?<=\S)\s++(?=\S)")
_MARK_RUN = re.compile(r"[^\w\s]{64}")


def compose_text(text: str) -> str:
    """Return `text` in NFC, in linear time.

    Canonical ordering is quadratic in the length of a run of combining marks, so runs that are far longer
    than any script needs are normalized in parts.
    """
    if text.isascii():
        return text
    offsets = [0, *(match.end() for match in _MARK_RUN.finditer(text)), len(text)]
    parts = (text[start:end] for start, end in pairwise(offsets))
    return "".join(unicodedata.normalize("NFC", part) for part in parts)


def find_fallback(character: str, alphabet: Container[str]) -> str | None:
    """Return the nearest text to `character` that is written in `alphabet`, or None if there is none.

    The result is "" for a character without a glyph of its own, such as a control or a combining mark.
    """
    for candidate in _generate_candidates(character):
        if candidate != character and all(part in alphabet for part in candidate):
            return candidate
    return None


def _generate_candidates(character: str) -> Iterator[str]:
    if character.isspace():
        yield " "
        return
    yield unicodedata.normalize("NFD", character)  # a format-1 run may have been trained on decomposed text
    yield from _VARIANTS.get(character, "")
    yield from _LETTER_VARIANTS.get(character, "")
    compatible = unicodedata.normalize("NFKC", character)
    category = unicodedata.category(character)
    if category[0] in "LP" or category == "Nd" or unicodedata.east_asian_width(character) == "F":
        yield compatible  # not for symbols: ², ½ and ™ would change their meaning
        yield from _VARIANTS.get(compatible, "")
    if "!" <= character <= "~":
        yield chr(ord(character) + _FULL_WIDTH_OFFSET)
    if category == "Nd":
        yield str(unicodedata.decimal(character))
    if category[0] == "L":
        for base in _generate_base_letters(compatible):
            yield base
            if len(base.swapcase()) == len(base):  # not ß, whose capital is SS
                yield from (base.lower(), base.upper())
    if category in ("Mn", "Me", "Cf", "Cc") or character == "\u0640":  # Arabic tatweel only stretches
        yield ""


def _generate_base_letters(letter: str) -> Iterator[str]:
    """Yield `letter`, then `letter` with one more of its diacritics removed each time."""
    yield letter
    parts = unicodedata.normalize("NFD", letter)
    while len(parts) > 1 and unicodedata.category(parts[-1]) == "Mn":
        parts = parts[:-1]
        yield unicodedata.normalize("NFC", parts)
    if base := _BASE_LETTERS.get(parts.lower()):
        yield base if parts.islower() else base.capitalize()


class _Alphabet:
    """The known characters. If the tokenizer decomposes, these include any whose parts are known."""

    def __init__(self, characters: str, is_decomposed: bool) -> None:
        self._characters = frozenset(characters)
        self._parts = frozenset(unicodedata.normalize("NFD", characters) if is_decomposed else "")

    def __contains__(self, character: object) -> bool:
        if character in self._characters:
            return True
        return self._parts.issuperset(unicodedata.normalize("NFD", str(character)))


class Normalizer:
    """Maps text to the characters and spacing of a profile.

    Args:
        profile: Supplies the alphabet.
        markers: Characters that stand for spans, and pass through unchanged.
    """

    def __init__(self, profile: TextProfile, markers: str = "") -> None:
        self._drops_cjk_spaces = profile.drops_cjk_spaces
        self._keeps_space_runs = profile.keeps_space_runs
        self._characters = frozenset(profile.alphabet + markers + " ")
        self._alphabet = _Alphabet(profile.alphabet + markers + " ", profile.is_decomposed)
        replacements = dict.fromkeys(_INVISIBLE, "") | dict.fromkeys(_SPACES, " ")
        self._cleaning_table = {
            ord(character): replacement
            for character, replacement in replacements.items()
            if character not in self._characters
        }
        self._fallbacks: dict[str, str | None] = {}  # a cache, bounded by the size of Unicode

    def clean_text(self, text: str) -> str:
        """Return `text` in NFC, without unseen invisible characters and with unseen spaces as U+0020.

        Tabs and line feeds stay, since they may separate units.
        """
        if text.isascii() and text.isprintable():
            return text
        return compose_text(text.translate(self._cleaning_table))

    def collapse_spaces(self, text: str) -> str:
        """Replace the whitespace between two words with one space, unless the corpus has it as it is."""
        if self._keeps_space_runs or (text.isprintable() and "  " not in text):
            return text
        return _INNER_WHITESPACE.sub(lambda match: self._replace_whitespace(match[0]), text)

    def _replace_whitespace(self, whitespace: str) -> str:
        return whitespace if any(c != " " and c in self._characters for c in whitespace) else " "

    def replace_unseen(self, text: str) -> str:
        """Replace each unseen character that has a fallback, and collapse and trim spaces."""
        if not self._characters.issuperset(text):
            fallbacks = ((character, self._get_fallback(character)) for character in text)
            text = "".join(character if fallback is None else fallback for character, fallback in fallbacks)
        if not self._keeps_space_runs and "  " in text:
            text = _SPACE_RUN.sub(" ", text)
        if self._drops_cjk_spaces:
            text = CJK_SPACES.sub("", text)
        return text.strip()

    def find_unknown(self, text: str) -> set[str]:
        """Return the characters of `text` that are unseen and have no fallback."""
        if self._characters.issuperset(text):
            return set()
        return {character for character in set(text) if self._get_fallback(character) is None}

    def _get_fallback(self, character: str) -> str | None:
        if character not in self._fallbacks:
            is_known = character in self._alphabet
            self._fallbacks[character] = character if is_known else find_fallback(character, self._alphabet)
        return self._fallbacks[character]
