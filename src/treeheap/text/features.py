"""Sources of the form `text<TAB>tags`."""

import re

_TAG = re.compile(r"[^;|,\s]+")


def split_features(source: str) -> tuple[str, list[str]]:
    """Return the text and the tags of `source`. Tags follow the last tab, between `;`, `|`, `,` or spaces."""
    text, tab, tags = source.rpartition("\t")
    return (text.strip(), _TAG.findall(tags)) if tab else (source.strip(), [])


def join_features(text: str, tags: list[str]) -> str:
    """Invert `split_features`."""
    return f"{text}\t{';'.join(tags)}" if tags else text
