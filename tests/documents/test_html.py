import pytest


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<!DOCTYPE html><title>a &amp; b</title>", "<!DOCTYPE html><title>A &amp; B</title>"),
        ("<P CLASS=x title='t'>\r\n  a\r\n  b\r\n</P>", "<P CLASS=x title='t'>\r\n  A B\r\n</P>"),
        ("<script>if (a<b) c</script><style>p{}</style><pre>a <b>b</b></pre>c", "{0}C"),
        (
            'a <span translate="no">b <span>c</span> d</span> e',
            'A <span translate="no">b <span>c</span> d</span> E',
        ),
        ("<ul><li class=notranslate>a<li>b</ul>", "<ul><li class=notranslate>a<li>B</ul>"),
        ("<div><p translate=no>a</div>b", "<div><p translate=no>a</div>B"),
        ("<html translate=no><p>a<img alt=b><!-- c -->", "<html translate=no><p>A<img alt=b><!-- c -->"),
        ("{% if a %}b {{ c }}{% endif %}", "{% if a %}B {{ c }}{% endif %}"),
        ("<meta charset=latin1><p>caf&eacute;", "<meta charset=utf-8><p>CAFÉ"),
    ],
)
def test_html_translates_only_text(text, expected, translate):
    assert translate(text, "html") == expected.replace("{0}", text[:-1])


def test_html_translates_a_sentence_across_line_breaks(translate, sources):
    assert translate("<p>a dog\n runs<br>home</p>", "html") == "<p>A DOG RUNS<br>HOME</p>"
    assert sources == ["a dog runs <br 1/> home"]


def test_html_escapes_the_translation(translate):
    result = translate("<p>a</p>", "html", lambda _: "<script>x</script> &amp;")
    assert result == "<p>&lt;script&gt;x&lt;/script&gt; &amp;amp;</p>"


@pytest.mark.parametrize(
    "template",
    [
        "<?php if ($x->y) { echo 'z'; } ?><p>@</p>",
        "<p>@ <%= user.name %> @</p><% if x %>@<% end %>",
        "<p>{% if x<y %}@{% endif %} {# note #} @ {{ x | f({'y': 1}) }}</p>",
        "<a {% if x > 1 %}class=y{% endif %}>@</a>",
        "<code>{{</code> @ <code>}}</code>",
        "---\nlayout: default\n---\n<p>@</p>",
        '<i class="material-icons">home</i> @ \\(x+y\\)',
    ],
)
def test_html_keeps_template_syntax_and_icon_names(template, translate):
    assert translate(template.replace("@", "word"), "html") == template.replace("@", "WORD")


def test_html_updates_the_xml_encoding(translate):
    text = '<?xml version="1.0" encoding="{}"?><p>{}</p>'
    assert translate(text.format("iso-8859-1", "é"), "html") == text.format("utf-8", "É")
