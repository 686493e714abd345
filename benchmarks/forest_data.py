"""Tables and size baselines that the forest benchmarks share."""

import lzma
from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np

from treeheap.forest import Table
from treeheap.forest.bigrams import UNKNOWN_TOKEN, extract_bigrams
from treeheap.readers.text import read_lines

ARTIFACT_SYNSET = "00021939"
HYPONYM_POINTERS = ("~", "~i")


def get_size_without_names(forest):
    info = forest.info()
    return info["bytes"] - info["name_bytes"]


def read_wordnet_table(directory, root=None, add_prefixes=False, seed=0):
    """Return a table whose queries are noun synsets and whose items are the leaf synsets under them.

    `add_prefixes` adds a query for each prefix of 1 to 3 letters. Queries sort in WordNet's order. Item names
    start with a shuffled number, so item ids carry no information about the hierarchy.
    """
    words, children = {}, defaultdict(list)
    for line in (Path(directory) / "data.noun").read_text().splitlines():
        if not line.startswith(" "):
            fields = line.split(" | ")[0].split()
            words[fields[0]] = fields[4].lower()
            children[fields[0]] = [
                fields[i + 1] for i, field in enumerate(fields) if field in HYPONYM_POINTERS
            ]

    @cache
    def collect_subtree(synset):
        return frozenset([synset]).union(*map(collect_subtree, children[synset]))

    synsets = sorted(collect_subtree(root) if root else words)
    leaves = [synset for synset in synsets if not children[synset]]
    leaf_ids = np.random.default_rng(seed).permutation(len(leaves))
    item_names = {leaf: f"{leaf_id:05}.{words[leaf]}" for leaf, leaf_id in zip(leaves, leaf_ids, strict=True)}
    rows = [
        (f"{synset}.{words[synset]}", item_names[descendant])
        for synset in synsets
        if children[synset]
        for descendant in collect_subtree(synset)
        if descendant in item_names
    ]
    if add_prefixes:
        for leaf in leaves:
            rows += [
                (f"{prefix}-", item_names[leaf]) for prefix in {words[leaf][:size] for size in (1, 2, 3)}
            ]
    return Table.from_rows(rows)


def encode_varints(values):
    encoded = bytearray()
    for value in map(int, values):
        while value > 127:
            encoded.append(value & 127 | 128)
            value >>= 7
        encoded.append(value)
    return bytes(encoded)


def compute_xz_size(data):
    return len(lzma.compress(data, preset=9))


def compute_baseline_size(table, include_counts=False):
    """Return the xz -9 size of each query's delta-encoded item ids, in the smaller of two layouts."""
    is_row_start = np.diff(table.query_ids, prepend=-1) > 0
    gaps = np.where(is_row_start, table.item_ids, np.diff(table.item_ids, prepend=0) - 1)
    lengths = np.bincount(table.query_ids, minlength=len(table.queries))
    counts = encode_varints(table.weights - 1) if include_counts else b""
    separate = encode_varints(lengths) + encode_varints(gaps)
    interleaved = encode_varints(np.insert(gaps, np.cumsum(lengths) - lengths, lengths))
    return min(compute_xz_size(separate + counts), compute_xz_size(interleaved + counts))


def read_bigram_table(path):
    """Return the bigram counts of a lowercased text, with <unk> for words that occur once."""
    return Table.from_lines(map(str.lower, read_lines(path)), min_count=2)


def read_bigram_ids(path, table):
    """Return the bigrams of a held-out text as query ids and item ids of `table`."""
    query_ids = {name: index for index, name in enumerate(table.queries)}
    item_ids = {name: index for index, name in enumerate(table.items)}
    pairs = [
        (query_ids.get(first, query_ids[UNKNOWN_TOKEN]), item_ids.get(second, item_ids[UNKNOWN_TOKEN]))
        for line in read_lines(path)
        for first, second in extract_bigrams(line.lower())
    ]
    return np.array(pairs).T
