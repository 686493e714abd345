"""The experiment's measures."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from treeheap.forest.codes import decode_bits, encode_item
from treeheap.forest.experiment.learners import Prediction, compute_subtree_membership
from treeheap.forest.experiment.task import (
    FOOD,
    FRUIT,
    HEAD_COUNT,
    HEAD_WEIGHTS,
    ITEMS,
    HeldOutStates,
    build_article_states,
)
from treeheap.forest.tree import BinaryTree, Tree

MAX_CORRECT_ERROR = 0.05  # half of the smallest target weight

# Takes states (heads, cases, items) and start flags (heads, cases).
Predictor = Callable[[Tensor, Tensor], Prediction]


def score_predictor(predict: Predictor, held_out: HeldOutStates) -> dict[str, list[float]]:
    """Return the correctness and maximum absolute error of each test case, and the visit counts."""
    head_weights = torch.tensor(HEAD_WEIGHTS)
    is_member = head_weights[:, None] > 0

    def apply_both_heads(states: Tensor, is_start: bool = False) -> Prediction:
        start_flags = torch.full((HEAD_COUNT, len(states)), float(is_start))
        return predict(states.expand(HEAD_COUNT, -1, -1), start_flags)

    empty_state, article_states = torch.zeros(1, len(ITEMS)), build_article_states()
    start_outputs = apply_both_heads(empty_state, is_start=True).states
    first_step = apply_both_heads(held_out.composition)
    second_step = apply_both_heads(first_step.states[FOOD])
    outputs_and_targets = {
        "trained_query": (start_outputs, head_weights[:, None]),
        "empty_state": (apply_both_heads(empty_state).states, empty_state),
        "unseen_state": (apply_both_heads(held_out.single_head).states, held_out.single_head * is_member),
        "article_states": (apply_both_heads(article_states).states[FRUIT], article_states * is_member[FRUIT]),
        "article_composition": (
            apply_both_heads(start_outputs[FOOD]).states[FRUIT],
            head_weights[FOOD] * is_member[FRUIT],
        ),
        "unseen_composition": (
            second_step.states[FRUIT],
            held_out.composition * is_member[FOOD] * is_member[FRUIT],
        ),
    }
    errors = {
        name: (outputs - targets).abs().amax(-1).flatten()
        for name, (outputs, targets) in outputs_and_targets.items()
    }
    scores = {name: values <= MAX_CORRECT_ERROR for name, values in errors.items()}
    scores |= {f"{name}_error": values for name, values in errors.items()}
    scores["visits"] = first_step.visit_counts[FOOD] + second_step.visit_counts[FRUIT]
    return {name: values.float().tolist() for name, values in scores.items()}


def score_codes(addresses: Tensor) -> dict[str, list[float]]:
    """Return each item's echo result and code length, for each head's binary `addresses`.

    A code is the address without its uninformative branches, plus a suffix if items share the address.
    """
    item_count = len(ITEMS)
    echo_results, code_lengths = [], []
    for membership in compute_subtree_membership(addresses):
        # Node i of the complete tree is node `item_count + i` of the `Tree`.
        deepest_nodes = np.array([np.flatnonzero(row)[-1] for row in membership.numpy()])
        inner_parents = np.maximum(np.arange(membership.shape[1]) - 1, 0) // 2
        complete_tree = Tree(np.concatenate((deepest_nodes, inner_parents)) + item_count, item_count)
        pruned_tree, _ = complete_tree.prune_unmarked(np.flatnonzero(membership.any(0)) + item_count)
        tree = BinaryTree(pruned_tree, np.ones(item_count))
        for item in range(item_count):
            code = encode_item(tree, item)
            echo_results.append(float(decode_bits(tree, code) == [item]))
            code_lengths.append(float(len(code)))
    return {"echo": echo_results, "code_length": code_lengths}
