"""A sorted list is the oracle of the search."""

from bisect import bisect_left, bisect_right

import numpy as np
import pytest
import torch
from rapidfuzz.distance import Prefix

from treeheap.data.batching import pad_batch
from treeheap.data.tokenizer import EOS
from treeheap.models.neighbors import AFFIX_LENGTH, NEIGHBOR_COUNT, NeighborEmbedding, compute_codes

IDS = [253, 254, 255, 300]  # the first two have the highest code and the lowest


def sample_words(rng, count):
    stem = rng.choice(IDS, AFFIX_LENGTH).tolist()
    words = [rng.choice(IDS, rng.integers(1, 7)).tolist() for _ in range(count)]
    return [*words, stem, stem + words[0], words[0] + stem, stem[:-1]]


def get_affix(word, direction):
    return tuple(compute_codes(np.array(word[:: 1 - 2 * direction], int))[:AFFIX_LENGTH].tolist())


def build_embedding(rng, words):
    """Return the embedding, and for each direction the random labels of each affix."""
    embedding, tables = NeighborEmbedding(len(words), 8), []
    for direction in range(2):
        affixes = sorted({get_affix(word, direction) for word in words})
        tables.append({affix: rng.integers(1, 256, len(affix)).tolist() for affix in affixes})
        sides = (
            torch.from_numpy(pad_batch(side, AFFIX_LENGTH)) for side in (affixes, [*tables[-1].values()])
        )
        embedding.store_rows(direction, *sides)
    return embedding, tables


def find_labels_naively(table, word, direction):
    key, affixes = get_affix(word, direction), list(table)
    before, after = affixes[: bisect_left(affixes, key)][::-1], affixes[bisect_right(affixes, key) :]
    rows = []
    for side in (before, after):
        for affix in (side + [()] * NEIGHBOR_COUNT)[:NEIGHBOR_COUNT]:
            shared = table.get(affix, [])[: Prefix.similarity(affix, key)]
            rows.append((shared + [0] * (len(word) - len(shared)))[:: 1 - 2 * direction])
    return rows


@pytest.mark.parametrize("word_count", [1, 7, 72, 73, 600])  # 72 fill a table exactly
def test_labels_are_those_of_the_adjacent_other_words(word_count):
    rng = np.random.default_rng(word_count)
    words = sample_words(rng, word_count)
    embedding, tables = build_embedding(rng, words)
    queries = [*words, *sample_words(rng, 30), [], [IDS[0]] * 20, [IDS[1]]]
    labels, gates = embedding.find_labels(torch.from_numpy(pad_batch([[*word, EOS] for word in queries])))
    assert torch.equal(labels > 0, gates > 0)
    for word, rows in zip(queries, labels, strict=True):
        expected = [find_labels_naively(table, word, direction) for direction, table in enumerate(tables)]
        assert rows[..., : len(word)].tolist() == expected
        assert not rows[..., len(word) :].any()


def test_word_has_the_same_neighbors_whether_or_not_it_is_stored():
    words = sample_words(np.random.default_rng(0), 40)
    source = torch.tensor([[*words[0], EOS]])
    gates = [
        build_embedding(np.random.default_rng(0), stored)[0].find_labels(source)[1]
        for stored in (words, [word for word in words if word != words[0]])
    ]
    assert gates[0].any() and torch.equal(*gates)


def test_gate_distinguishes_a_whole_neighbor():
    source = torch.tensor([[5, 6, 9, EOS]])
    whole, longer = (
        build_embedding(np.random.default_rng(0), [word])[0].find_labels(source)[1][0, 0, 0]
        for word in ([5, 6], [5, 6, 7])
    )
    assert len({*whole[:2].tolist(), *longer[:2].tolist()} - {0}) == 4
