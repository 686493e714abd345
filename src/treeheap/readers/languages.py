"""Language names and codes, as they appear in headers, metadata and file names."""

import re
from functools import cache

from treeheap.readers.compression import strip_compression_suffix
from treeheap.readers.spec import LanguagePair

# The locales whose names for other languages are recognized.
NAME_LOCALES = ("en", "zh", "zh_Hant", "de", "fr", "es", "pt", "it", "nl", "pl", "ru", "ja", "ko")
_TAG = re.compile(r"([a-z]{2,3})((?:[_-](?:[a-z]{2}|\d{3}|latn|cyrl|arab|deva|han[st]|jpan|hang))*)")
# Common file suffixes that are also language codes.
_GENERIC_SUFFIXES = {"src", "in", "mt", "tok", "raw", "new", "old", "bin", "doc", "lat", "rom"}


def parse_language_code(code: str) -> str | None:
    """Return the BCP 47 tag for a code such as `DE`, `deu` or `pt_BR`, or None if it is unknown."""
    match = _TAG.fullmatch(code.strip().lower())
    if not match or match[1] not in _load_codes():
        return None
    subtags = [
        subtag.title() if len(subtag) == 4 else subtag.upper() for subtag in re.findall(r"[^_-]+", match[2])
    ]
    language = _load_codes()[match[1]].replace("_", "-")
    return "-".join([language.partition("-")[0], *subtags]) if subtags else language


def parse_language_name(name: str) -> str | None:
    """Return the BCP 47 tag for a case-folded name such as `german`, `deutsch` or `中文`, or None."""
    code = _load_names().get(name) or _load_names().get(name.replace("文", "语"))
    return code.replace("_", "-") if code else None


def parse_declared_language(code: str | None) -> str | None:
    """Return the tag for a code that a file's metadata declares. An unknown but well-formed code is kept."""
    code = (code or "").partition("@")[0]  # gettext's modifier, as in `sr@latin`
    if not re.fullmatch(r"[A-Za-z]{2,3}([_-][A-Za-z0-9]{1,8}){0,4}", code):
        return None
    return parse_language_code(code) or code.replace("_", "-")


def parse_suffix_languages(source_name: str, target_name: str) -> LanguagePair:
    """Return the languages of two files such as `train.en` and `train.de.gz`, if both name one."""
    source, target = _parse_suffix_language(source_name), _parse_suffix_language(target_name)
    return (source, target) if source and target and source != target else (None, None)


def parse_file_name_languages(name: str) -> LanguagePair:
    """Return the two languages in a file name such as `train.en-zh.tsv`, in that order."""
    for part in strip_compression_suffix(name).stem.lower().split("."):
        if match := re.fullmatch(r"([a-z]{2})-([a-z]{2})", part):
            from babel.languages import get_official_languages

            first, second = parse_language_code(match[1]), parse_language_code(match[2])
            is_locale = first in get_official_languages(match[2].upper(), regional=True, de_facto=True)
            if first and second and first != second and not is_locale:  # `pt-br` is not Portuguese to Breton
                return first, second
    return None, None


def _parse_suffix_language(name: str) -> str | None:
    code = strip_compression_suffix(name).name.lower().removesuffix(".txt").rpartition(".")[2]
    return None if code in _GENERIC_SUFFIXES else parse_language_code(code)


@cache
def _load_codes() -> dict[str, str]:
    """Map each language code, including ISO 639-2 codes and other aliases, to its canonical form."""
    from babel.core import Locale, get_global

    codes = {str(code): str(code) for code in Locale("en").languages}
    aliases = get_global("language_aliases")
    return codes | {alias: code for alias, code in aliases.items() if code in codes}


@cache
def _load_names() -> dict[str, str]:
    from babel import Locale

    names = {"mandarin": "zh", "farsi": "fa", "bengali": "bn", "tagalog": "fil", "汉语": "zh"}
    for locale in NAME_LOCALES:
        for code, name in Locale.parse(locale).languages.items():
            names.setdefault(name.casefold(), code)
    return names
