"""Character classes that depend on the script."""

import regex

# Bodies of character classes.
CJK = r"\p{Han}\p{Hiragana}\p{Katakana}ー"
CJK_PUNCTUATION = r"\u3000-\u303f\uff01-\uff0f\uff1a-\uff20"
UNSPACED = CJK + r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"  # written without spaces between words

# A word of a script that has capitals.
CASED_WORD = regex.compile(r"[\p{Lu}\p{Ll}\p{Lt}][\p{Lu}\p{Ll}\p{Lt}\p{M}]*")

# A word, one character of an unspaced script, or a noncharacter that stands for a span.
WORD = regex.compile(rf"[{UNSPACED}]\p{{M}}*|[[\w'’\-]--[{UNSPACED}]]+|[\ufdd0-\ufdec]", regex.V1)

# Spaces next to a Chinese or Japanese character.
CJK_SPACES = regex.compile(f"(?<=[{CJK}{CJK_PUNCTUATION}]) +|(?<! ) ++(?=[{CJK}{CJK_PUNCTUATION}])")

_LETTER = regex.compile(r"\p{L}")
_CJK_CHARACTER = regex.compile(f"[{CJK}{CJK_PUNCTUATION}]")
_UNSPACED_CHARACTER = regex.compile(f"[{UNSPACED}{CJK_PUNCTUATION}]")


def has_letter(text: str) -> bool:
    """Return whether `text` contains a letter of any script."""
    return text[:1].isalpha() or _LETTER.search(text) is not None


def is_cjk(character: str) -> bool:
    """Return whether `character` is a Chinese or Japanese letter or punctuation mark; False for ""."""
    return _CJK_CHARACTER.match(character) is not None


def is_unspaced(character: str) -> bool:
    """Return whether `character` belongs to a script without spaces between words; False for ""."""
    return _UNSPACED_CHARACTER.match(character) is not None


def is_spaced_alphanumeric(character: str) -> bool:
    """Return whether `character` is a digit, or a letter of a script with spaces between words."""
    return character.isalnum() and not is_unspaced(character)


def estimate_word_count(text: str) -> float:
    """Count the words between spaces, taking 2 CJK or 5 other unspaced characters as one word."""
    cjk_count = len(_CJK_CHARACTER.findall(text))
    other_count = len(_UNSPACED_CHARACTER.findall(text)) - cjk_count
    return max(len(text.split()), cjk_count / 2 + other_count / 5)
