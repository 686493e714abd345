"""What PO, TMX and XLIFF share: the direction of a pair, and a streaming XML parser."""

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from treeheap.errors import ConfigError, InputError, LimitExceededError
from treeheap.readers.compression import read_chunks
from treeheap.readers.headers import resolve_column
from treeheap.readers.inputs import InputFile
from treeheap.readers.languages import parse_declared_language
from treeheap.readers.limits import MAX_BUFFERED_CHARACTERS, MAX_LINE_LENGTH, LineTooLongError
from treeheap.readers.spec import Column, ColumnSpec, LanguagePair, TableMetadata

if TYPE_CHECKING:
    from lxml.etree import _Element as Element

# Inline elements whose content is the markup of the original document.
_NATIVE_CODE_ELEMENTS = {"bpt", "ept", "it", "ut"}
_STANDALONE_ELEMENTS = {"ph", "x"}
_PLACEHOLDER = re.compile(r"[%$]|\{(?!\\)")  # %s or {name}, but not RTF's {\b
_REMOVED_CODE = "\0"  # XML cannot contain this character
# A standalone code between two words is a line break or a tab. Chinese and Japanese need no space for it.
_CODE_BETWEEN_WORDS = re.compile(r"(?<=[\w.,:;!?])(?<![\u2e80-\uffff])\0++(?=[^\W\u2e80-\uffff])| \0++ ")
_MAX_UNIT_SIZE = 4 * MAX_BUFFERED_CHARACTERS  # bytes of XML between the ends of two units


def find_language(code: str, languages: Sequence[str | None]) -> int | None:
    """Return the index of `code` in `languages`, or else of its only variety: `en` matches `en-US`."""
    tag = parse_declared_language(code) or code
    if tag in languages:
        return languages.index(tag)
    indices = [
        index
        for index, language in enumerate(languages)
        if language and (language.startswith(f"{tag}-") or tag.startswith(f"{language}-"))
    ]
    return indices[0] if len(indices) == 1 else None


def select_direction(languages: LanguagePair, spec: ColumnSpec, metadata: TableMetadata) -> tuple[int, int]:
    """Return the indices into (source, target) that `spec.columns` selects, and record their languages."""
    check_no_features(spec)

    def resolve_side(column: Column) -> int:
        index = find_language(column, languages) if isinstance(column, str) else None
        return resolve_column(column, ("source", "target"), spec.name) if index is None else index

    source_index, target_index = map(resolve_side, spec.columns or (1, 2))
    metadata.languages = (languages[source_index], languages[target_index])
    metadata.has_header = True
    return source_index, target_index


def check_no_features(spec: ColumnSpec) -> None:
    """Raise InputError if `spec` requests features."""
    if spec.features is not None:
        raise InputError(f"{spec.name} has no column of tags; remove `features`")


def parse_xml(
    file: InputFile, encoding: str | None, container_names: Sequence[str], unit_names: Sequence[str]
) -> Iterator[Element]:
    """Yield each container element at its start tag, and each unit at its end tag. Units are then freed.

    Entities are not resolved, and no DTD is loaded.

    Raises:
        InputError: The XML is malformed, or a unit exceeds the size limit.
    """
    from lxml import etree

    try:
        parser = etree.XMLPullParser(
            events=("start", "end"),
            tag=[f"{{*}}{name}" for name in (*container_names, *unit_names)],
            encoding=encoding,
            resolve_entities=False,
            load_dtd=False,
            no_network=True,
            remove_comments=True,
            remove_pis=True,
        )
    except LookupError:
        raise ConfigError(
            f"unknown `encoding` {encoding!r} for XML; omit it to use the declared one"
        ) from None
    pending_size = 0
    try:
        for chunk in read_chunks(file):
            parser.feed(chunk)
            pending_size += len(chunk)
            for event, element in parser.read_events():
                is_unit = get_local_name(element) in unit_names
                if event == ("end" if is_unit else "start"):
                    yield element
                if event == "end" and is_unit:
                    _free_element(element)
                    pending_size = 0
            if pending_size > _MAX_UNIT_SIZE:
                raise LimitExceededError(
                    f"{file.name} has no translation unit in {_MAX_UNIT_SIZE:,} bytes, the limit; "
                    "export it without embedded files"
                )
        parser.close()
    except etree.XMLSyntaxError as error:
        problem = " ".join(error.msg.split())
        raise InputError(
            f"{file.name} is not well-formed XML ({problem}); correct it there, or export it again"
        ) from None


def get_local_name(element: Element) -> str:
    """Return the element's name without its namespace."""
    return str(element.tag).rpartition("}")[2]


def extract_text(element: Element | None, name: str) -> str:
    """Return the text of a segment without formatting codes, or "" for None.

    Raises:
        InputError: The segment, in the file `name`, has a custom entity or exceeds the length limit.
    """
    if element is None:
        return ""
    text = "".join(_iterate_text(element, name))
    if _REMOVED_CODE in text:
        text = _CODE_BETWEEN_WORDS.sub(" ", text).replace(_REMOVED_CODE, "")
    text = text.strip()
    if len(text) > MAX_LINE_LENGTH:
        raise LineTooLongError.from_location(f"{name}, line {element.sourceline}")
    return text


def _iterate_text(element: Element, name: str) -> Iterator[str]:
    yield element.text or ""
    for child in element:
        if not isinstance(child.tag, str):
            raise InputError(
                f"{name}, line {element.sourceline}: the entity {child.text} is not resolved; "
                "replace it with its text"
            )
        local_name = get_local_name(child)
        if local_name in _STANDALONE_ELEMENTS:
            code = _get_native_code(child)
            yield code if _PLACEHOLDER.match(code) else _REMOVED_CODE
        elif local_name not in _NATIVE_CODE_ELEMENTS and child.get("mtype") != "x-sdl-deleted":
            yield from _iterate_text(child, name)
        yield child.tail or ""


def _get_native_code(element: Element) -> str:
    """Return the markup that a standalone element stands for: its content, or XLIFF's text equivalent."""
    return str(element.text or element.get("equiv-text") or element.get("disp") or "")


def _free_element(element: Element) -> None:
    element.clear()
    for node in (element, *element.iterancestors()):
        while node.getprevious() is not None and node.getparent() is not None:
            del node.getparent()[0]
