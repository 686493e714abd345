import re

import pytest

from treeheap.documents import translate_document


def convert_to_uppercase(text):
    return "".join(part if part.startswith("<") else part.upper() for part in re.split("(<[^<>]*>)", text))


@pytest.fixture
def sources():
    """The texts that the `translate` fixture has passed to the model."""
    return []


@pytest.fixture
def translate(sources):
    """A function that translates a document with `model`, by default one that uppercases all but tags."""

    def translate_text(text, document_format, model=convert_to_uppercase, **options):
        def translate_lines(lines, line_numbers):
            assert len(lines) == len(line_numbers) == len(set(lines))
            assert not any("\n" in line for line in lines)
            sources.extend(lines)
            return [model(line) for line in lines]

        return translate_document(text, document_format, translate_lines, **options)

    return translate_text
