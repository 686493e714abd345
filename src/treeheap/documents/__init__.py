"""Translates the text of PO, SRT, WebVTT, HTML and Markdown documents, and keeps everything else."""

from treeheap.documents.document import DOCUMENT_FORMATS, detect_format, read_document, translate_document

__all__ = ["DOCUMENT_FORMATS", "detect_format", "read_document", "translate_document"]
