"""The experiment's items, its two queries, and the sampling of training and test states."""

from typing import NamedTuple

import torch
from torch import Tensor

ITEMS = ("rice plant", "rice milk", "rice", "mango", "apple", "banana", "pear", "stone", "car")
FOOD, FRUIT = 0, 1
HEAD_COUNT = 2
HEAD_WEIGHTS = ((0.1, 0.3, 0.5, 0.6, 0, 0, 0, 0, 0), (0, 0, 0, 0.6, 0.4, 0.7, 0.2, 0, 0))
ARTICLE_STATES = (("apple", "stone", "mango"), ("rice plant", "rice", "mango"), ("banana", "car", "pear"))
START_EXAMPLE_INTERVAL = 8  # one training example in eight is the starting workspace


class Examples(NamedTuple):
    states: Tensor  # (heads, examples, items)
    start_flags: Tensor  # (heads, examples); 1 for the starting workspace, otherwise 0
    targets: Tensor  # (heads, examples, items)


class HeldOutStates(NamedTuple):
    single_head: Tensor  # (cases, items), for testing each head separately
    composition: Tensor  # (cases, items), for testing fruit after food


def build_article_states() -> Tensor:
    """Return the article's three test states as a (states, items) indicator matrix."""
    return torch.tensor([[float(item in state) for item in ITEMS] for state in ARTICLE_STATES])


def sample_states(
    example_count: int, case_count: int, generator: torch.Generator
) -> tuple[Examples, HeldOutStates]:
    """Sample each head's training examples, and test states whose item sets are not among them."""
    head_weights = torch.tensor(HEAD_WEIGHTS)
    bitmasks = torch.arange(1, 2 ** len(ITEMS))[:, None]
    subsets = ((bitmasks >> torch.arange(len(ITEMS))) & 1).float()
    # Exclude each set that a head could output, and the article's three states.
    is_possible_output = (subsets @ (head_weights == 0).float().T == 0).any(1)
    is_article_state = (torch.cdist(subsets, build_article_states(), p=1) == 0).any(1)
    subsets = subsets[~is_possible_output & ~is_article_state]
    train_subsets, test_subsets = subsets[torch.randperm(len(subsets), generator=generator)].tensor_split(2)

    def sample_weighted_subsets(candidates: Tensor, *shape: int) -> Tensor:
        selected = candidates[torch.randint(len(candidates), shape, generator=generator)]
        return selected * (0.2 + 0.8 * torch.rand(selected.shape, generator=generator))

    states = sample_weighted_subsets(train_subsets, HEAD_COUNT, example_count)
    start_flags = (torch.arange(example_count) % START_EXAMPLE_INTERVAL == 0).float().expand(HEAD_COUNT, -1)
    states = states * (1 - start_flags[..., None])  # the starting workspace is all zeros
    targets = states * (head_weights[:, None] > 0) + start_flags[..., None] * head_weights[:, None]
    # Each composition state contains mango, so an all-zero output is never correct.
    composition_subsets = test_subsets[test_subsets[:, ITEMS.index("mango")] > 0]
    held_out = HeldOutStates(
        single_head=sample_weighted_subsets(test_subsets, case_count),
        composition=sample_weighted_subsets(composition_subsets, case_count),
    )
    return Examples(states, start_flags, targets), held_out
