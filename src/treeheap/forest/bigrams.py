"""Word bigram counts of plain text."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from treeheap.forest.names import normalize_name

START_TOKEN, END_TOKEN, UNKNOWN_TOKEN = "<s>", "</s>", "<unk>"

# Each punctuation mark, kana and Chinese character is a separate token.
_TOKEN = re.compile(
    r"[^\s!-/:-@\[-`{-~¡«»¿\u2010-\u205e\u3001-\u30ff\u3400-\u9fff\uff01-\uff0f\uff1a-\uff20]+|\S"
)

Bigram = tuple[str, str]


def extract_bigrams(line: str) -> Iterator[Bigram]:
    """Yield each pair of adjacent tokens, from <s> to </s>. A blank line has none."""
    tokens = _TOKEN.findall(normalize_name(line))  # a combining mark must not become a separate token
    return pairwise([START_TOKEN, *tokens, END_TOKEN] if tokens else [])


def replace_rare_tokens(bigram_counts: Counter[Bigram], min_count: int) -> Counter[Bigram]:
    """Return the counts after replacing each token that occurs fewer than `min_count` times with <unk>."""
    token_counts = Counter({START_TOKEN: min_count, END_TOKEN: min_count})
    for (_, token), count in bigram_counts.items():
        token_counts[token] += count

    def replace_token(token: str) -> str:
        return token if token_counts[token] >= min_count else UNKNOWN_TOKEN

    result: Counter[Bigram] = Counter()
    for (first, second), count in bigram_counts.items():
        result[replace_token(first), replace_token(second)] += count
    return result
