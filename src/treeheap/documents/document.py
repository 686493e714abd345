"""Reads a document, and dispatches it to the module of its format."""

from functools import partial
from typing import BinaryIO

from treeheap.documents.translation import TranslateFunction, translate_segments
from treeheap.errors import ConfigError, LimitExceededError, format_unknown_name
from treeheap.readers.compression import get_format_suffix
from treeheap.readers.inputs import open_input
from treeheap.readers.text import BYTE_ORDER_MARK, check_no_binary_nuls, decode_bytes, read_bytes
from treeheap.storage.files import StrPath

DOCUMENT_FORMATS = ("po", "srt", "vtt", "html", "md")
MAX_DOCUMENT_SIZE = 1 << 26  # bytes
_FORMATS_BY_SUFFIX = {
    **{f".{document_format}": document_format for document_format in DOCUMENT_FORMATS},
    ".pot": "po",
    ".htm": "html",
    ".xhtml": "html",
    ".markdown": "md",
}
_BYTE_ORDER_MARKS = (b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff")


def detect_format(path: StrPath) -> str | None:
    """Return the document format that the suffix of `path` names, or None."""
    return _FORMATS_BY_SUFFIX.get(get_format_suffix(str(path)))


def read_document(source: StrPath | BinaryIO, encoding: str | None = None) -> str:
    """Return the whole text of a document, with its line endings and byte-order mark.

    Args:
        source: A path or a binary stream, optionally compressed.
        encoding: The encoding of a file without a byte-order mark. The default is UTF-8, or the charset
            that the header of a PO file declares.

    Raises:
        InputError: The file is missing, is not text in that encoding, or exceeds `MAX_DOCUMENT_SIZE`.
    """
    with open_input(source) as file:
        content = read_bytes(file, MAX_DOCUMENT_SIZE)
    if encoding is None and detect_format(file.name) == "po":
        from treeheap.readers.formats.po import find_declared_charset

        encoding = find_declared_charset(content)
    text = decode_bytes(content, encoding, file.name)
    if "\0" in text:
        check_no_binary_nuls(text.split("\n"), 1, file.name)
    return BYTE_ORDER_MARK + text if content.startswith(_BYTE_ORDER_MARKS) else text


def translate_document(
    text: str,
    format: str,
    translate: TranslateFunction,
    *,
    name: str = "the document",
    target_language: str | None = None,
) -> str:
    """Translate a document.

    Args:
        text: The document.
        format: One of `DOCUMENT_FORMATS`.
        translate: Maps one-line texts, and their line numbers in the document, to their translations. Inline
            markup appears as tags such as `<g1>`, `</g1>` and `<x2/>`. It is called a second time, with the
            text between the tags, for translations whose tags are invalid. An empty translation keeps the
            source text.
        name: The document's name in messages.
        target_language: A BCP 47 tag, which completes and validates the header of a PO file.

    Returns:
        The translated document, to be saved as UTF-8.

    Raises:
        ConfigError: `format` is unknown.
        InputError: The document is malformed or too large.
    """
    if format not in DOCUMENT_FORMATS:
        raise ConfigError(format_unknown_name("`format`", format, DOCUMENT_FORMATS))
    if len(text) > MAX_DOCUMENT_SIZE:
        raise LimitExceededError(
            f"{name} is larger than the limit of {MAX_DOCUMENT_SIZE >> 20} MiB; split it"
        )
    prefix = BYTE_ORDER_MARK if text.startswith(BYTE_ORDER_MARK) else ""
    text = text.removeprefix(prefix)
    translate_all = partial(translate_segments, translate=translate)
    if format == "po":
        from treeheap.documents.po import translate_po

        return translate_po(text, translate_all, name, target_language)  # msgfmt rejects a byte-order mark
    if format == "html":
        from treeheap.documents.html import translate_html

        return prefix + translate_html(text, translate_all)
    if format == "md":
        from treeheap.documents.markdown import translate_markdown

        return prefix + translate_markdown(text, translate_all)
    from treeheap.documents.subtitles import translate_subtitles

    return prefix + translate_subtitles(text, translate_all, name, is_webvtt=format == "vtt")
