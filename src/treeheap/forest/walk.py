"""A head's walk. At each node, stop, left and right are proportional to the weight that they lead to."""

from typing import NamedTuple

import numpy as np

from treeheap.forest.arrays import FloatArray
from treeheap.forest.tree import BinaryTree


class Step(NamedTuple):
    """One node of a walk, with the probabilities of the three actions."""

    node: int
    path: str
    reach: float  # the product of the branch probabilities on `path`
    stop: float
    left: float
    right: float
    items: int  # the number of items under the node
    item: str | None  # the item's name, if the node is a leaf


def walk_tree(
    tree: BinaryTree, stop_weights: FloatArray, item_names: list[str], hard: bool, min_reach: float
) -> list[Step]:
    """Return the steps of a walk in preorder, or no steps if all `stop_weights` are zero.

    Args:
        tree: The tree to walk.
        stop_weights: The weight that stops at each node.
        item_names: The name of each leaf.
        hard: Follow only the most probable action at each node.
        min_reach: Unless `hard`, visit only nodes whose reach probability exceeds this value.
    """
    subtree_weights = tree.sum_subtrees(stop_weights)
    if not subtree_weights[tree.root]:
        return []
    sizes = tree.sum_subtrees(np.ones(tree.item_count))
    steps = []
    stack = [(tree.root, "", 1.0)]
    while stack:
        node, path, reach = stack.pop()
        if tree.is_leaf(node):
            steps.append(Step(node, path, reach, 1.0, 0.0, 0.0, 1, item_names[node]))
            continue
        children = tree.get_children(node)
        stop = float(stop_weights[node] / subtree_weights[node])
        left, right = (float(subtree_weights[child] / subtree_weights[node]) for child in children)
        steps.append(Step(node, path, reach, stop, left, right, int(sizes[node]), None))
        actions = [stop, left, right]
        best_action = actions.index(max(actions))
        for bit in (1, 0):  # the left child is pushed last, so it is visited first
            child_reach = reach * actions[1 + bit]
            is_visited = (best_action == 1 + bit) if hard else (child_reach > min_reach)
            if is_visited:
                stack.append((children[bit], f"{path}{bit}", child_reach))
    return steps
