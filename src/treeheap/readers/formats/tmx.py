"""TMX translation memories."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from treeheap.errors import InputError
from treeheap.readers.formats.bilingual import (
    check_no_features,
    extract_text,
    find_language,
    get_local_name,
    parse_xml,
)
from treeheap.readers.headers import resolve_column
from treeheap.readers.inputs import InputFile
from treeheap.readers.languages import parse_declared_language
from treeheap.readers.spec import AmbiguousColumnsError, ColumnSpec, SelectedRow, TableMetadata

if TYPE_CHECKING:
    from lxml.etree import _Element as Element

type Variant = tuple[str, str]  # a language and its text

_XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
_MAX_LISTED_LANGUAGES = 100


def read_tmx(
    file: InputFile, spec: ColumnSpec, encoding: str | None, metadata: TableMetadata
) -> Iterator[SelectedRow]:
    """Yield the pair of each translation unit. `srclang` names the source, unless `spec.columns` is given.

    Raises:
        InputError: The XML is malformed, a requested language is absent, or there are over two languages.
    """
    check_no_features(spec)
    metadata.has_header = True
    declared_source = None
    selected: list[str] = []
    all_languages: dict[str, None] = {}
    for element in parse_xml(file, encoding, ["header"], ["tu"]):
        declared_source = declared_source or parse_declared_language(element.get("srclang"))
        if get_local_name(element) == "header":
            continue
        variants = _read_variants(element, spec.name)
        languages = list(dict.fromkeys(language for language, _ in variants))
        if len(all_languages) < _MAX_LISTED_LANGUAGES:
            all_languages |= dict.fromkeys(languages)
        if (
            not selected
            and len(languages) > 1
            and (selected := _select_languages(languages, declared_source, spec))
        ):
            metadata.languages = (selected[0], selected[1])
        indices = [find_language(code, languages) for code in selected]
        if selected and not spec.columns and len(languages) > len(set(indices) - {None}):
            raise AmbiguousColumnsError.from_cells(spec, list(all_languages))
        if not indices or None in indices or indices[0] == indices[1]:
            yield element.sourceline, ("", "")
            continue
        source_language, target_language = (languages[index] for index in indices if index is not None)
        source = next(text for language, text in variants if language == source_language)
        for language, target in variants:  # a unit may hold alternative translations
            if language == target_language:
                yield element.sourceline, (source, target)
    for column in spec.columns if all_languages and not selected else ():
        if find_language(str(column), list(all_languages)) is None:
            resolve_column(column, list(all_languages), spec.name)  # raises, listing the languages


def _read_variants(unit: Element, name: str) -> list[Variant]:
    variants = []
    for variant in unit.iterchildren("{*}tuv"):
        code = variant.get(_XML_LANG) or variant.get("lang")  # the latter in TMX 1.1
        if not code:
            raise InputError(f"{name}, line {variant.sourceline}: <tuv> has no xml:lang attribute; add it")
        text = extract_text(next(variant.iterchildren("{*}seg"), None), name)
        variants.append((parse_declared_language(code) or code, text))
    return variants


def _select_languages(languages: list[str], declared_source: str | None, spec: ColumnSpec) -> list[str]:
    """Return the source and target languages, or [] if this unit lacks a requested language."""
    if not spec.columns:
        if len(languages) > 2:
            raise AmbiguousColumnsError.from_cells(spec, languages)
        is_reversed = declared_source is not None and find_language(declared_source, languages) == 1
        return languages[::-1] if is_reversed else languages
    selected = []
    for column in spec.columns:
        if isinstance(column, int):
            selected.append(languages[resolve_column(column, languages, spec.name)])
        elif find_language(column, languages) is not None:
            selected.append(parse_declared_language(column) or column)
    return selected if len(selected) == 2 else []
