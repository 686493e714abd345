"""Source terms with required translations."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

import regex

from treeheap.errors import InputError
from treeheap.text.masking import MARKER_PATTERN, TERM, SpanMatch
from treeheap.text.normalization import compose_text
from treeheap.text.scripts import UNSPACED

# Terms match whole tokens: words, or single characters of punctuation and unspaced scripts.
_TOKEN = regex.compile(rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{UNSPACED}]]+|\S", regex.V1)
_TOKEN_VARIANTS = str.maketrans("’‘ʼ‐‑İı", "'''--ii")


@dataclass
class _TrieNode:
    children: dict[str, _TrieNode] = field(default_factory=dict)
    targets: dict[str, str] = field(default_factory=dict)  # by source term; these differ in case or spacing


class Glossary:
    """Terms that are matched as whole words, longest first.

    A term in lower case matches in any case. A term with capitals matches as it is written, or in capitals.

    Args:
        terms: Source term to required target term, as a mapping or as pairs.

    Raises:
        InputError: A term is not a non-empty string, or a source term has two different targets.
    """

    def __init__(self, terms: Mapping[str, str] | Iterable[tuple[str, str]]) -> None:
        self._root = _TrieNode()
        for source, target in terms.items() if isinstance(terms, Mapping) else terms:
            if not all(isinstance(term, str) and term.strip() for term in (source, target)):
                raise InputError(
                    f"a `glossary` entry needs two non-empty strings, not {(source, target)!r:.80}"
                )
            source, target = compose_text(" ".join(source.split())), " ".join(target.split())
            node = self._root
            for token in _TOKEN.findall(source):
                node = node.children.setdefault(_fold_token(token), _TrieNode())
            if node.targets.setdefault(source, target) != target:
                raise InputError(
                    f"`glossary` maps {source!r} to both {node.targets[source]!r} and {target!r}; keep one"
                )

    def find_terms(self, text: str) -> Iterator[SpanMatch]:
        """Yield the terms in `text`, from left to right."""
        tokens = list(_TOKEN.finditer(text))
        keys = [_fold_token(token[0]) for token in tokens]
        index = 0
        while index < len(tokens):
            longest, next_index = None, index + 1
            node, start = self._root, tokens[index].start()
            for last in range(index, len(tokens)):
                if keys[last] not in node.children or MARKER_PATTERN.match(keys[last]):
                    break
                node, end = node.children[keys[last]], tokens[last].end()
                if target := _select_target(node.targets, text[start:end]):
                    longest, next_index = SpanMatch(start, end, TERM, "glossary", target), last + 1
            if longest:
                yield longest
            index = next_index

    def get_target(self, text: str) -> str | None:
        """Return the required target if the whole of `text` is one term, else None."""
        match = next(self.find_terms(text), None)
        return match.target if match and (match.start, match.end) == (0, len(text)) else None


def _fold_token(token: str) -> str:
    return token.translate(_TOKEN_VARIANTS).casefold()


def _select_target(targets: dict[str, str], text: str) -> str | None:
    capitals = list(filter(str.isupper, text))
    for source, target in targets.items():
        if list(filter(str.isupper, source)) == capitals:
            return target
    for source, target in targets.items():
        if text.isupper() or source == source.lower():
            return target
    return None
