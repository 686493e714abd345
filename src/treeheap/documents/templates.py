"""Syntax that a site generator or a server evaluates before the page is parsed as HTML or Markdown.

The parsers read a copy of the document in which it is masked by characters of the same count. A `>` or a
space in a template tag then cannot end an element or a link, and all offsets remain valid.
"""

import re

from treeheap.documents.segments import Kind, Node

# No pattern scans past another opening delimiter, so the search takes linear time.
_CODE_BLOCK = (
    r"\{[{%][<-]? *+(?P<block>highlight|codeblock|comment|mermaid)\b"
    r"(?:(?!\{[{%][<-]? *+(?:end|/)?(?P=block)\b|```).)*+"
    r"\{[{%][<-]? *+(?:end|/)(?P=block)\b[^{}]*+\}\}?"
)
# Jinja, Liquid, Hugo and Handlebars. A closing tag, a code fence or a blank line shows that braces are text.
_TAG_LIMIT = r"</|```|~~~|\n\r?\n"
_BRACE_TAG = (
    rf"\{{\{{\{{?+(?:(?!\{{\{{|\}}\}}|{_TAG_LIMIT}).)*+\}}\}}\}}?"
    rf"|\{{(?P<sign>[%#])(?:(?!\{{(?P=sign)|(?P=sign)\}}|{_TAG_LIMIT}).)*+(?P=sign)\}}"
)
# ERB, EJS and JSP; PHP.
_SERVER_TAG = r"<%(?:(?!<%|%>|</script).)*+%>|<\?(?:php\b|=)(?:(?!<\?|\?>).)*+\?>"
# Markdown also writes plain brackets as `\(` and `\[`, so an operator or a line break must be present.
_TEX_MATH = (
    r"\\\((?=[^()\n]{0,200}?(?:[\^=+]|\\[A-Za-z]|\w_[{0-9]))(?:(?!\\[()]|\n).)*+\\\)"
    r"|\\\[(?=\s)(?:(?!\\[\[\]]|\n\r?\n).)*+\\\]"
)
TEMPLATE_TAG = re.compile(f"(?s:{_CODE_BLOCK}|{_BRACE_TAG}|{_TEX_MATH})")
HTML_TEMPLATE_TAG = re.compile(f"{TEMPLATE_TAG.pattern}|(?s:{_SERVER_TAG})")
_STATEMENT = re.compile(r"\{[%#]|\{\{[#/]|<%(?![=-])|<\?php(?!\s+echo\b)")
_FRONT_MATTER = re.compile(
    r"\s*+(---|\+\+\+)[ \t]*\r?\n(?!\1)(?:\S|\s*+(?:#|[\w\"'.-]+ ?[:=]))"  # YAML or TOML
    r"(?s:.*?)\n(?:\1|\.\.\.)[ \t]*(?=\r?\n|\Z)"
    r"|\{\s*+\"(?s:.*?)\n\}(?=\r?\n|\Z)"  # JSON
)


def mask_template_tags(text: str, pattern: re.Pattern[str]) -> str:
    """Return `text` with each match of `pattern` replaced by letters.

    Backticks remain, because they may delimit code that only quotes the delimiters of a tag.
    """
    return pattern.sub(lambda match: re.sub("[^`]", "x", match[0]), text)


def find_front_matter_end(text: str) -> int:
    """Return the offset after the metadata block at the start of `text`, or 0 if there is none."""
    match = _FRONT_MATTER.match(text)
    return match.end() if match else 0


def parse_template_tag(raw: str) -> Node:
    """Return an ordered MARK for a statement such as `{% if x %}`, and otherwise an OBJECT."""
    if _STATEMENT.match(raw):
        return Node(Kind.MARK, raw, is_ordered=True)
    return Node(Kind.OBJECT, raw)
