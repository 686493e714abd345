"""The meaning of a header cell or a field name: a role, a language, or metadata."""

import re
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache

from treeheap.readers.languages import parse_language_code, parse_language_name

MAX_LABEL_LENGTH = 60


class Strength(IntEnum):
    """How firmly a label names its role."""

    CONVENTIONAL = 1  # `word`: has the role only beside a label of the other role
    DIRECTIONAL = 2  # `input`: has the role beside any label
    EXPLICIT = 3  # `source`: also takes precedence over the others


_LABEL_GROUPS = (
    ("source", Strength.EXPLICIT, "source src"),
    ("target", Strength.EXPLICIT, "target tgt trg"),
    ("source", Strength.DIRECTIONAL, "input inputs original msgid ausgangstext 原文 源文本 源语言 输入"),
    (
        "target",
        Strength.DIRECTIONAL,
        "output outputs targets translation translations translated msgstr zieltext übersetzung traduction "
        "traducción tradução traduzione перевод 译文 譯文 翻译 訳文 目标文本 目标语言 输出",
    ),
    (
        "source",
        Strength.CONVENTIONAL,
        "word words headword term text sentence phrase token lemma grapheme graphemes spelling orthography "
        "orig historical raw noisy incorrect misspelling question prompt front before from "
        "quelle wort mot palabra origen оригинал слово 单词",
    ),
    (
        "target",
        Strength.CONVENTIONAL,
        "pronunciation pronunciations pron phoneme phonemes phones phonetic ipa arpabet transcription "
        "transliteration romanization pinyin form inflected inflection normalized normalised normalization "
        "norm modern "
        "corrected correction correct reference definition meaning answer response completion back after to "
        "ziel aussprache cible prononciation destino pronunciación 发音",
    ),
    ("query", Strength.EXPLICIT, "query"),
    ("item", Strength.EXPLICIT, "item"),
    ("weight", Strength.EXPLICIT, "weight count score"),
    ("features", Strength.EXPLICIT, "features feats msd morphology"),
    ("features", Strength.CONVENTIONAL, "tags tag"),
)
_ROLE_LABELS = {word: (role, strength) for role, strength, words in _LABEL_GROUPS for word in words.split()}
_METADATA_LABEL = re.compile(
    r"|id|identifier|keys?|index|idx|no|nr|row|line|location|unnamed: \d+|.*[ _-]id|date|year|timestamp"
    r"|notes?|comments?|context"
)
# Most short codes are also words: `it es` may be a header or an English-German pair. These are not.
_UNAMBIGUOUS_CODE = re.compile("(?i)en|eng|zh|zho|cmn|fr|ru|pt|nl|pl|cs|sv|tr|deu|jpn")
_NOUNS = "(?:text|sentence|word|form|string|segment|term|phrase|spelling|transcription)s?"
_GENERIC_AFFIX = re.compile(rf"^(?:text|sentence)[ _-]|^translation\.|[ _-]{_NOUNS}(?:/{_NOUNS})?$")
_CAMEL_CASE_BOUNDARY = re.compile("(?<=[a-z]{3})(?=[A-Z][a-z])")
_PARENTHESIZED = re.compile(r"(.+?) ?[(（\[](.+)[)）\]]")


@dataclass(frozen=True)
class Label:
    """The meaning of one header cell."""

    role: str | None = None
    strength: int = 0
    language: str | None = None  # a BCP 47 tag
    qualifier: str = ""  # "us" in `English (US)`
    is_metadata: bool = False  # an identifier or a note


def parse_label(cell: str) -> Label:
    """Interpret a cell such as `Source`, `tgt_text`, `Target (German)`, `en_US` or `中文` as a label."""
    return _parse_short_label(cell) if len(cell) <= MAX_LABEL_LENGTH else Label()


@lru_cache(maxsize=1024)
def _parse_short_label(cell: str) -> Label:
    text = " ".join(_CAMEL_CASE_BOUNDARY.sub(" ", cell).casefold().split()).removeprefix("#").strip(" :*")
    qualifier = ""
    if match := _PARENTHESIZED.fullmatch(text):
        text, qualifier = match.groups()
    text = _GENERIC_AFFIX.sub("", text)
    if text in _ROLE_LABELS:
        return Label(*_ROLE_LABELS[text], _parse_language(qualifier))
    words = re.split("[ _-]", text)
    if len(words) == 2:  # `source_en`, `German translation`
        for role_word, language_word in (words, words[::-1]):
            role, strength = _ROLE_LABELS.get(role_word, (None, 0))
            if strength > Strength.CONVENTIONAL and (language := _parse_language(language_word)):
                return Label(role, strength, language)
    is_metadata = bool(_METADATA_LABEL.fullmatch(text.removesuffix(".")))
    return Label(language=_parse_language(text), qualifier=qualifier, is_metadata=is_metadata)


def _parse_language(text: str) -> str | None:
    if not text or text[-1] in ".!?。！？":  # most files then never load the language names
        return None
    return parse_language_code(text) or parse_language_name(text)


def is_ambiguous_code(cell: str) -> bool:
    """Return whether a language label is short enough to be an entry of a word list."""
    return cell.isascii() and len(cell) <= 3 and not _UNAMBIGUOUS_CODE.fullmatch(cell)


def is_unambiguous_language(cell: str) -> bool:
    """Return whether `cell` names a language and is unlikely to be data."""
    return not is_ambiguous_code(cell) and parse_label(cell).language is not None
