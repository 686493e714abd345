import html
import random
import re

import pyromark
import pytest

OPTIONS = pyromark.Options.ENABLE_TABLES | pyromark.Options.ENABLE_STRIKETHROUGH


def render_html(text):
    return pyromark.html(text, options=OPTIONS)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("---\ntitle: a\n---\n# é b {#c}\n", "---\ntitle: a\n---\n# É B {#c}\n"),
        (
            "a `b` **c** [d](e 'f') ![g](h) <http://i.j> $k$",
            "A `b` **C** [D](e 'f') ![g](h) <http://i.j> $k$",
        ),
        ("```py\na\n```\n\n    b\n\nc", "```py\na\n```\n\n    b\n\nC"),
        ("> - [x] a\r\n>   b  \r\n>   c\r\n", "> - [x] A B  \r\n>   C\r\n"),
        ("| a | b \\| c |\n|---|---|\n| 1 | d |\n", "| A | B \\| C |\n|---|---|\n| 1 | D |\n"),
        ("a [b] [c][] [d][b]\n\n[b]: u\n[c]: v\n", "A [B][b] [C][c] [D][b]\n\n[b]: u\n[c]: v\n"),
        ("a [b][]\n\n[b]: u\n", "A [B][b]\n\n[b]: u\n"),
        ("---\rb: c\r---\r# a\r\r**b**\r", "---\rb: c\r---\r# A\r\r**B**\r"),
        ("a[^n]\n\n[^n]: b\n", "A[^n]\n\n[^n]: B\n"),
        ("\\*a\\* &lt; http://b.c/d_/e. :tada:", "\\*A\\* \\< http://b.c/d_/e. :tada:"),
        ("a <kbd>b</kbd> <u>c</u>", "A <kbd>b</kbd> <u>C</u>"),
        ('<p align="center">\n  a\n</p>\n', '<p align="center">\n  A\n</p>\n'),
        (":::note\na\nb\n:::\n", ":::note\nA B\n:::\n"),
        ("> [!NOTE]\n> a\n", "> [!NOTE]\n> A\n"),
    ],
)
def test_markdown_translates_only_text(text, expected, translate):
    assert translate(text, "md") == expected


def test_markdown_emphasis_survives_new_neighbors(translate):
    result = translate("a _b_ **c** d", "md", lambda _: "水<g1>火</g1>木<g2>“金”</g2>土")
    assert render_html(result) == "<p>水<em>火</em>木<strong>“金”</strong>土</p>\n"


@pytest.mark.parametrize("template", ["{}", "# {}", "- {}", "> {}", "| {} |\n|-|", "[{}](u)", "**{}**"])
def test_markdown_escapes_random_translations(template, translate):
    rng = random.Random(0)
    expected_tags = re.findall("<[^>]*>", render_html(template.format("x")))
    for _ in range(300):
        symbols = rng.choices([*"\\`*_[]()<>|~#+-=!&.:a ", "1.", "&amp;", "<b>"], k=rng.randint(1, 6))
        output = " ".join("".join(symbols).split()) or "a"
        rendered = render_html(translate(template.format("x"), "md", lambda _, output=output: output))
        assert re.findall("<[^>]*>", rendered) == expected_tags, output
        assert html.unescape(re.sub("<[^>]*>", "", rendered)).strip() == output


@pytest.mark.parametrize(
    "template",
    [
        "import Tabs from '@theme/Tabs';\n\n¤\n",
        '!!! note "Title"\n\n    ¤\n\n=== "Tab"\n\n    ¤\n\n¤\n\n    code\n',
        "{% highlight ruby %}\ndef f\n\nend\n{% endhighlight %}\n\n¤\n",
        "{{< highlight go >}}\nfunc f\n{{< /highlight >}}\n¤\n",
        '[¤]({{< ref "x.md" >}}) ¤ [¤]({{ site.url }}/x_y)\n',
        "| ¤ | ¤ |\n:-|:-\n| {{ x | y }} ¤ | ¤ |\n",
        "```php\n<?php {{ x\n```\n¤ }} `{{` ¤ `}}`\n",
        '¤\n{: .note}\n\n[¤](u){:target="_blank"} ¤ ![x](u){ width=50% }\n',
        "¤\n: ¤\n\n:::note\n¤\n:::\n\n¤\n\n:tada: ¤\n",
        '*[HTML]: Hypertext\n\n--8<-- "x.md"\n\n¤ {ref}`intro` ¤ [@smith, p. 3]\n',
        "¤ \\(x+y\\)\n\n\\[\nx = y\n\\]\n",
        "---\n\ntitle: x\n---\n¤\n",
        '{\n  "title": "x"\n}\n\n¤\n',
        '¤ <span translate="no">x <span>y</span> z</span> ¤\n',
    ],
)
def test_markdown_keeps_the_syntax_of_site_generators(template, translate):
    assert translate(template.replace("¤", "word"), "md") == template.replace("¤", "WORD")


def test_markdown_footnote_stays_attached_to_its_word(translate):
    assert translate("a[^1] b\n\n[^1]: 2\n", "md", lambda _: "c <wbr 1/> d") == "c[^1] d\n\n[^1]: 2\n"


@pytest.mark.parametrize(
    "template",
    [
        "@\n\n---\n## @\n@\n\n---\n@\n",
        "---\ntitle: a\n---\n@\n\n---\n@: @\n\n---\n",
        "\n---\npage title: a\n...\n@\n",
        "+++\n[extra]\nkey = 'a'\n+++\n@\n",
        "---\n---\n@\n\n---\n",
    ],
)
def test_markdown_keeps_front_matter_and_translates_between_thematic_breaks(template, translate):
    assert translate(template.replace("@", "word"), "md") == template.replace("@", "WORD")
