"""Retrieval: whether the vector of a sentence with a quarter of its words dropped finds the original."""

import math
from collections.abc import Iterable

import numpy as np

from treeheap.evidence.auditing.adapters import RunAdapter
from treeheap.evidence.auditing.dataset import AuditDataset, RandomStream, batch_by_length
from treeheap.evidence.vectors import (
    TokenSequences,
    bag_of_words,
    cosine_similarities,
    flat_embedding,
    info_nce,
    margins,
    mean_cosine,
    random_hash,
)

MAX_GALLERY_SIZE = 1000  # the number of sentences among which a query is searched
MIN_MARGIN = 1e-6  # anagrams tie, and rounding errors must not break the tie


def drop_words(text: str, rng: np.random.Generator) -> str:
    """Drop a quarter of the words of `text`, and at least one; of its characters, if it is a single word.

    Feature tags, which follow a tab, are kept.
    """
    text, tab, tags = text.strip().partition("\t")
    words = text.split()
    units, separator = (words, " ") if len(words) > 1 else (list(text), "")
    drop_count = max(round(len(units) / 4), 1)
    kept_indices = rng.permutation(len(units))[: max(len(units) - drop_count, 1)]
    return separator.join(units[index] for index in sorted(kept_indices)) + tab + tags


def embed_sentences(adapter: RunAdapter, method: str, sentences: TokenSequences, seed: int) -> np.ndarray:
    """Return one vector for each of `sentences`, computed by the retrieval `method`."""
    embedding = adapter.get_embedding()
    if method == "root":
        roots = np.empty((len(sentences), embedding.shape[1]), np.float32)
        for rows in batch_by_length(np.array([len(ids) for ids in sentences])):
            roots[rows] = adapter.build_heap([sentences[row] for row in rows]).root.cpu().numpy()
        return roots
    bodies = [ids[:-1] for ids in sentences]
    if method == "flat_embedding":
        return flat_embedding(bodies, embedding)
    dense_ids: dict[int, int] = {}  # so that the cost does not depend on the vocabulary size
    bodies = [[dense_ids.setdefault(token, len(dense_ids)) for token in ids] for ids in bodies]
    if method == "bag_of_words":
        return bag_of_words(bodies, len(dense_ids))
    return random_hash(bodies, len(dense_ids), embedding.shape[1], seed=seed)


def measure_retrieval(
    adapter: RunAdapter, dataset: AuditDataset, methods: Iterable[str]
) -> dict[str, np.ndarray]:
    """Return a (sum, count) table for each `SCORE.METHOD`. A repeated source counts in its first row only."""
    tables: dict[str, np.ndarray] = {}
    rng = dataset.create_rng(RandomStream.RETRIEVAL)
    gallery_count = math.ceil(len(dataset.unique_indices) / MAX_GALLERY_SIZE)
    for rows in np.array_split(rng.permutation(dataset.unique_indices), gallery_count):
        keys = [dataset.sources[row] for row in rows]
        pairs = [dataset.pairs[row] for row in rows]  # the target decides which spans become placeholders
        queries = [adapter.tokenize_pair(drop_words(source, rng), target)[0] for source, target in pairs]
        for method in methods:
            vectors = embed_sentences(adapter, method, queries + keys, dataset.seed)
            query_vectors, key_vectors = np.split(vectors, 2)
            similarities = cosine_similarities(query_vectors, key_vectors)
            query_margins = margins(similarities)
            scores = {
                "retrieval": query_margins > MIN_MARGIN,
                "margin": query_margins,
                "info_nce": info_nce(similarities),  # one value for the whole gallery, as is the next
                "mean_cosine": mean_cosine(key_vectors),
            }
            for score, values in scores.items():
                table = tables.setdefault(f"{score}.{method}", np.zeros((len(dataset), 2)))
                table[rows, 0], table[rows, 1] = values, 1
    return tables
