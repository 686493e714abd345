"""Selecting the subset of a corpus that an audit measures."""

import hashlib
import heapq
import json
import logging
from collections.abc import Iterable
from typing import NamedTuple

from treeheap.data.corpus import Pair
from treeheap.errors import LimitExceededError, TreeheapError
from treeheap.evidence.auditing.adapters import ModelAdapter

logger = logging.getLogger(__name__)

# The default sample ends at whichever limit it reaches first.
DEFAULT_MAX_SOURCES = 1000
DEFAULT_MAX_TOKENS = 100_000


class Sample(NamedTuple):
    pairs: list[Pair]  # in corpus order
    corpus_pair_count: int
    too_long_count: int
    source_count: int

    def compute_checksum(self) -> str:
        return hashlib.sha256(json.dumps(self.pairs).encode()).hexdigest()


def sample_pairs(adapter: ModelAdapter, pairs: Iterable[Pair], size: int | None, seed: int) -> Sample:
    """Select random sources, each with all its references.

    Args:
        adapter: The model, whose tokenizer and length limit apply.
        pairs: The corpus, which is read once.
        size: The number of sources, or None for the default limits.
        seed: The seed of the selection.

    Raises:
        TreeheapError: If fewer than 2 different sources are within the length limit.
    """
    candidates, corpus_pair_count = _select_by_hash(pairs, size or DEFAULT_MAX_SOURCES, seed)
    max_tokens = adapter.max_tokens
    selected: list[tuple[int, Pair]] = []
    sources: set[str] = set()
    tokenized_sources: set[tuple[int, ...]] = set()
    total_cost = too_long_count = 0
    for index, pair in candidates:
        if size is None and total_cost >= DEFAULT_MAX_TOKENS and len(sources) > 1:
            break
        tokenized = _tokenize_within_limit(adapter, pair)
        if tokenized is None:
            too_long_count += 1
            continue
        source_ids, target_ids = tokenized
        selected.append((index, pair))
        sources.add(pair[0])
        tokenized_sources.add(tuple(source_ids))
        # The product is the cost of every target token reading every node.
        total_cost += len(source_ids) + len(target_ids) + len(source_ids) * len(target_ids) // 64
    if too_long_count:
        logger.warning(f"skipped {too_long_count:,} of the pairs: more than {max_tokens:,} tokens on a side")
    if len(tokenized_sources) < 2:
        raise TreeheapError(f"an audit needs at least 2 different sources of at most {max_tokens:,} tokens")
    if len(selected) + too_long_count < corpus_pair_count:
        logger.info(
            f"auditing a random {len(selected):,} of {corpus_pair_count:,} pairs; "
            "`sample` sets the number of sources"
        )
    return Sample([pair for _, pair in sorted(selected)], corpus_pair_count, too_long_count, len(sources))


def _select_by_hash(pairs: Iterable[Pair], size: int, seed: int) -> tuple[list[tuple[int, Pair]], int]:
    """Return the (index, pair) rows of the `size` sources with the highest hashes, and the corpus size.

    The selection needs one pass, and depends on neither the model nor the order of `pairs`.
    """
    rows_by_source: dict[str, list[tuple[int, Pair]]] = {}
    min_heap: list[tuple[int, str]] = []
    pair_count = 0
    for pair_count, pair in enumerate(pairs, 1):
        source = pair[0]
        if source not in rows_by_source:
            digest = hashlib.blake2b(f"{seed} {source}".encode(), digest_size=8).digest()
            heapq.heappush(min_heap, (int.from_bytes(digest), source))
        rows_by_source.setdefault(source, []).append((pair_count, pair))
        if len(min_heap) > size:
            _, evicted_source = heapq.heappop(min_heap)
            del rows_by_source[evicted_source]
    return [row for _, source in sorted(min_heap, reverse=True) for row in rows_by_source[source]], pair_count


def _tokenize_within_limit(adapter: ModelAdapter, pair: Pair) -> tuple[list[int], list[int]] | None:
    try:
        tokenized = adapter.tokenize_pair(*pair)
    except LimitExceededError:  # the source exceeds the model's own limit
        return None
    return tokenized if max(map(len, tokenized)) <= adapter.max_tokens else None
