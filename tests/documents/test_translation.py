import pytest

from treeheap.documents import translate_document

SENTENCE = '<p>A <a href="x">red <b>dog</b></a> saw <code>y</code>.</p>'


def test_inline_markup_is_presented_as_tags_and_may_be_reordered(translate, sources):
    result = translate(SENTENCE, "html", lambda _: "<x3/> sah <g1> <g2>Hund</g2> rot </g1>an")
    assert sources == ["A <g1>red <g2>dog</g2></g1> saw <x3/>."]
    assert result == '<p><code>y</code> sah <a href="x"><b>Hund</b> rot</a> an</p>'


@pytest.mark.parametrize(
    "output",
    [
        "no tags",
        "<g1>a <g2>b</g2></g1> <x3/><x3/>",
        "<g1>a <g2>b</g1></g2> <x3/>",
        "</g1>a <g2>b</g2><g1> <x3/>",
        "<g1>a</g1> <g2>b</g2> <x3/>",
        "<g1>a <g2> </g2></g1> <x3/>",
    ],
)
def test_invalid_tags_fall_back_to_translating_fragments(output, translate):
    result = translate(SENTENCE, "html", lambda text: output if "<" in text else text.upper())
    assert result == '<p>A <a href="x">RED <b>DOG</b></a> SAW <code>y</code>.</p>'


def test_enclosing_markup_and_menu_links_are_not_presented(translate, sources):
    text = (
        "<p><b><i> Hello </i></b>!<br></p><nav><a href=1>Home</a> | <a href=2>About</a></nav><p>42</p><p>Home"
    )
    assert translate(text, "html") == text.replace("Hello", "HELLO").replace("Home", "HOME").replace(
        "About", "ABOUT"
    )
    assert sources == ["Hello", "Home", "About"]


def test_text_that_resembles_a_tag_stays_text(translate):
    assert translate("<p>Use <b>it</b> &lt;g1&gt;</p>", "html") == "<p>USE <b>IT</b> &lt;g1&gt;</p>"


def test_empty_translation_keeps_the_source(translate):
    assert translate(SENTENCE, "html", lambda _: "") == SENTENCE


def test_deep_nesting_does_not_recurse(translate):
    assert translate("<b>" * 5000 + "x" + "</b>" * 5000, "html") == "<b>" * 5000 + "X" + "</b>" * 5000


@pytest.mark.parametrize(
    ("document_format", "text", "expected"),
    [
        ("html", "<p>\n\nOne</p>\n<p>Two", [3, 4]),
        ("md", "# One\n\n<div>\n<p>Two</p>\n</div>\n", [1, 4]),
        ("srt", "1\n00:00:01,000 --> 00:00:02,000\n- One\n- Two\n", [3, 4]),
        ("po", '# note\nmsgid "One"\nmsgstr ""\n\nmsgid "Two"\nmsgstr ""\n', [2, 5]),
    ],
)
def test_translate_function_receives_line_numbers(document_format, text, expected):
    calls = []
    translate_document(text, document_format, lambda lines, numbers: calls.append((lines, numbers)) or lines)
    assert calls == [(["One", "Two"], expected)]


@pytest.mark.parametrize(("document_format", "image"), [("html", "<img src=x>"), ("md", "![a](x)")])
def test_image_is_not_presented_as_a_word(document_format, image, translate, sources):
    assert translate(f"{image} b {image} c", document_format) == f"{image} B {image} C"
    assert sources == ["b <wbr 1/> c"]
