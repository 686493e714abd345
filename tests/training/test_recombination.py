import random

import pytest

from treeheap import Config
from treeheap.training.recombination import recombine_sources, select_recombined_count


@pytest.mark.parametrize(
    ("sources", "expected"),
    [
        (
            ["A dog in snow.", "Two men in a very old boat."],
            {"A dog in a very old boat.", "Two men in snow."},
        ),
        (["我喜欢猫。", "他的狗很大吗？", "你的书。"], {"他的书。", "你的狗很大吗？"}),
        (["Ab in c.", "Abcdef in.", "No shared word"], {"Ab in.", "Abcdef in c."}),
        (["Ab in cd.", "Abcde in."], {"Ab in."}),  # the other recombination is longer than every source
        (["One dog.", "Two cats."], set()),
    ],
)
def test_sources_are_joined_at_a_shared_word(sources, expected):
    assert set(recombine_sources(sources, 50, seed=1)) == expected


def test_recombinations_are_new_distinct_and_determined_by_the_seed():
    rng = random.Random(0)
    sources = [" ".join(rng.choices("abcdefgh", k=8)) for _ in range(100)]
    results = recombine_sources(sources, 300, seed=1)
    assert len(set(results) - set(sources)) == len(results) == 300
    assert results == recombine_sources(sources, 300, seed=1) != recombine_sources(sources, 300, seed=2)


@pytest.mark.parametrize(
    ("source_count", "settings", "teacher_parameter_count", "expected"),
    [
        (1000, {}, 10**6, 3000),
        (100_000, {}, 10**6, 20_000),
        (10**6, {}, 10**6, 0),
        (1000, {"epochs": 5}, 10**6, 0),
        (10_000, {"minutes": 2}, 10**6, 4000),
        (10_000, {"minutes": 2}, 5 * 10**6, 0),
    ],
)
def test_count_shrinks_with_the_budget(source_count, settings, teacher_parameter_count, expected):
    assert select_recombined_count(source_count, Config(**settings), teacher_parameter_count) == expected
