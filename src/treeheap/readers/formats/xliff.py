"""XLIFF 1.2 and 2.x."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from treeheap.errors import InputError
from treeheap.readers.formats.bilingual import extract_text, get_local_name, parse_xml, select_direction
from treeheap.readers.inputs import InputFile
from treeheap.readers.languages import parse_declared_language
from treeheap.readers.reporting import LineCounter
from treeheap.readers.spec import ColumnSpec, LanguagePair, SelectedRow, TableMetadata

if TYPE_CHECKING:
    from lxml.etree import _Element as Element

_UNIT_NAMES = ("trans-unit", "segment")  # in versions 1.2 and 2
_PO_HEADER_TYPE = "x-gettext-domain-header"


def read_xliff(
    file: InputFile, spec: ColumnSpec, encoding: str | None, metadata: TableMetadata
) -> Iterator[SelectedRow]:
    """Yield the pair of each unit or segment, except those that are unfinished or not to be translated.

    Raises:
        InputError: The XML is malformed, or its <file> elements have different language pairs.
    """
    languages: LanguagePair = (None, None)
    direction = None
    skipped_units = LineCounter("skipped {} marked as unfinished or untranslatable", "unit")
    for element in parse_xml(file, encoding, ["xliff", "file"], _UNIT_NAMES):
        if get_local_name(element) not in _UNIT_NAMES:
            declared = _read_languages(element)
            if any(old and new and old != new for old, new in zip(languages, declared, strict=True)):
                raise InputError(
                    f"{spec.name}, line {element.sourceline}: the languages change from {languages} to "
                    f"{declared}; export one language pair"
                )
            languages = (languages[0] or declared[0], languages[1] or declared[1])
            continue
        direction = direction or select_direction(languages, spec, metadata)
        target = element.find("{*}target")
        if _is_excluded(element, target):
            skipped_units.add_line(element.sourceline)
            continue
        for sides in _align_segments(element, target):
            texts = [extract_text(side, spec.name) for side in sides]
            yield element.sourceline, (texts[direction[0]], texts[direction[1]])
    skipped_units.log_warning(spec.name)


def _align_segments(unit: Element, target: Element | None) -> list[tuple[Element | None, Element | None]]:
    """Pair the segments of an XLIFF 1.2 unit, some of which may be untranslated, or else its two sides."""
    sources, targets = _find_segments(unit.find("{*}seg-source")), _find_segments(target)
    if sources and targets:
        return [(source, targets.get(segment_id)) for segment_id, source in sources.items()]
    return [(unit.find("{*}source"), target)]


def _find_segments(side: Element | None) -> dict[str, Element]:
    markers = () if side is None else side.iter("{*}mrk")
    return {marker.get("mid"): marker for marker in markers if marker.get("mtype") == "seg"}


def _read_languages(element: Element) -> LanguagePair:
    return (
        parse_declared_language(element.get("srcLang") or element.get("source-language")),
        parse_declared_language(element.get("trgLang") or element.get("target-language")),
    )


def _is_excluded(unit: Element, target: Element | None) -> bool:
    state = unit.get("state") or ("" if target is None else target.get("state", ""))
    if state in ("new", "initial") or state.startswith("needs-") or unit.get("restype") == _PO_HEADER_TYPE:
        return True
    inherited_values = (node.get("translate") for node in (unit, *unit.iterancestors()))
    return next(filter(None, inherited_values), "yes") == "no"
