import gzip
import random

import pytest

from treeheap.documents import detect_format, read_document
from treeheap.errors import ConfigError, InputError

HTML_FRAGMENTS = [
    "<p>",
    "</p>",
    "<b>",
    "</b>",
    "<a href=x>",
    "</a>",
    "<br>",
    "<code>",
    "&amp;",
    "&",
    "<",
    ">",
]
MARKDOWN_FRAGMENTS = ["*", "**", "_", "`", "[", "](u)", "]", "\\", "  \n", "> ", "- ", "# ", "|", "{{ x }}"]
TEXT_FRAGMENTS = ["\n", "\n\n", "\r\n", " ", " ", "word ", "é水", "dog", "."]
FRAGMENTS = HTML_FRAGMENTS + MARKDOWN_FRAGMENTS + TEXT_FRAGMENTS


@pytest.mark.parametrize(
    ("name", "expected"),
    [("a.PO", "po"), ("a.pot", "po"), ("a.htm.gz", "html"), ("a.md", "md"), ("a.txt", None)],
)
def test_detect_format_uses_the_suffix(name, expected):
    assert detect_format(name) == expected


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.srt", "é\r\n".encode("utf-16"), "\ufeffé\r\n"),
        ("a.md.gz", gzip.compress("é\n".encode()), "é\n"),
        (
            "a.po",
            b'"Content-Type: text/plain; charset=latin1"\xe9',
            '"Content-Type: text/plain; charset=latin1"é',
        ),
        ("a.html", b"", ""),
    ],
    ids=range(4),
)
def test_read_document_keeps_line_endings_and_the_bom(name, content, expected, tmp_path):
    (tmp_path / name).write_bytes(content)
    assert read_document(tmp_path / name) == expected


def test_read_document_rejects_an_undeclared_encoding(tmp_path):
    (tmp_path / "a.srt").write_bytes(b"1\n\xe9")
    with pytest.raises(InputError, match=r"line 2.*`encoding`"):
        read_document(tmp_path / "a.srt")


def test_translate_document_rejects_an_unknown_format(translate):
    with pytest.raises(ConfigError, match="did you mean 'html'"):
        translate("", "htlm")


@pytest.mark.parametrize("document_format", ["html", "md", "srt", "vtt"])
def test_copying_model_returns_random_documents_unchanged(document_format, translate):
    rng = random.Random(0)
    for _ in range(300):
        text = "\ufeff00:00:01.000 --> 00:00:02.000\n" + "".join(rng.choices(FRAGMENTS, k=rng.randrange(25)))
        assert translate(text, document_format, str) == text
