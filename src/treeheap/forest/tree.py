"""Trees that assign each item to one leaf.

With n items, nodes 0 to n-1 are the leaves, node n is the root, and the other inner nodes follow. A forest
stores only the inner nodes that some head marks, so a node of a `Tree` can have many children. Walks and
codes use `BinaryTree`, which merges each node's children pairwise with Huffman's algorithm.
"""

import heapq
from functools import cached_property

import numpy as np

from treeheap.errors import CorruptFileError
from treeheap.forest.arrays import FloatArray, IntArray, segment_ids_to_offsets, sum_segments


class Tree:
    """A rooted tree whose nodes have any number of children.

    Attributes:
        parents: The parent of each node. The root is its own parent.
        inner_nodes: The inner nodes in breadth-first order, so each follows its parent.
        leaf_order: The items in depth-first order. The items under `node` are
            `leaf_order[leaf_starts[node]:leaf_stops[node]]`.
        sizes: The number of items under each node.
    """

    def __init__(self, parents: IntArray, item_count: int) -> None:
        """Index the tree. Raise CorruptFileError if a node is unreachable from the root."""
        self.parents = parents
        self.item_count = item_count
        self.root = item_count
        # An inner index is a node id minus `root`, so the root has the inner index 0.
        self._leaf_parents = parents[:item_count] - self.root
        inner_parents = parents[item_count:] - self.root
        order = _traverse_breadth_first(inner_parents)
        if len(order) < len(inner_parents):
            raise CorruptFileError("some nodes are unreachable from the root")
        self.inner_nodes = np.array(order) + self.root
        self._inner_edges = list(zip(order, inner_parents[order].tolist(), strict=True))[1:]
        self.sizes = self.sum_subtrees(np.ones(item_count)).astype(np.int64)

        # In `leaf_order`, a node's leaf children precede the subtrees of its inner children.
        next_offsets = np.bincount(self._leaf_parents, minlength=len(order)).tolist()
        inner_starts = [0] * len(order)
        inner_sizes = self.sizes[item_count:].tolist()
        for node, parent in self._inner_edges:
            inner_starts[node] = inner_starts[parent] + next_offsets[parent]
            next_offsets[parent] += inner_sizes[node]
        self.leaf_order = np.argsort(np.array(inner_starts)[self._leaf_parents], kind="stable")
        self.leaf_starts = np.concatenate((np.argsort(self.leaf_order), inner_starts))
        self.leaf_stops = self.leaf_starts + self.sizes

    @property
    def node_count(self) -> int:
        return len(self.parents)

    def sum_subtrees(self, item_values: FloatArray) -> FloatArray:
        """Return, for each node, the sum of `item_values` over the items under it."""
        inner_sums = sum_segments(self._leaf_parents, item_values, len(self.inner_nodes)).tolist()
        for node, parent in reversed(self._inner_edges):
            inner_sums[parent] += inner_sums[node]
        return np.concatenate((item_values, inner_sums))

    def accumulate_from_root(self, node_values: FloatArray) -> FloatArray:
        """Return, for each node, the sum of `node_values` over the node and its ancestors."""
        inner_sums = node_values[self.item_count :].tolist()
        for node, parent in self._inner_edges:
            inner_sums[node] += inner_sums[parent]
        leaf_sums = node_values[: self.item_count] + np.array(inner_sums)[self._leaf_parents]
        return np.concatenate((leaf_sums, inner_sums))

    @cached_property
    def adjacency(self) -> tuple[IntArray, IntArray]:
        """(offsets, children), where `node` has the children `children[offsets[node]:offsets[node + 1]]`."""
        nodes = np.delete(np.arange(self.node_count), self.root)
        parents = self.parents[nodes]
        return segment_ids_to_offsets(parents, self.node_count), nodes[np.argsort(parents, kind="stable")]

    def get_children(self, node: int) -> IntArray:
        offsets, children = self.adjacency
        return children[offsets[node] : offsets[node + 1]]

    def prune_unmarked(self, marked_nodes: IntArray) -> tuple[Tree, IntArray]:
        """Return a tree without the unmarked inner nodes, and the ids of `marked_nodes` in it.

        The remaining inner nodes are numbered in order of first occurrence in `marked_nodes`.
        """
        inner_nodes, first_indices = np.unique(marked_nodes[marked_nodes > self.root], return_index=True)
        kept_nodes = np.concatenate((np.arange(self.root + 1), inner_nodes[np.argsort(first_indices)]))
        new_ids = np.full(self.node_count, -1)
        new_ids[kept_nodes] = np.arange(len(kept_nodes))
        nearest_kept, parents = new_ids.tolist(), self.parents.tolist()
        for node in self.inner_nodes.tolist():
            if nearest_kept[node] < 0:
                nearest_kept[node] = nearest_kept[parents[node]]
        return Tree(np.array(nearest_kept)[self.parents[kept_nodes]], self.item_count), new_ids[marked_nodes]


def _traverse_breadth_first(parents: IntArray) -> list[int]:
    """Return the nodes that are reachable from node 0, in breadth-first order."""
    children = (np.argsort(parents[1:], kind="stable") + 1).tolist()
    offsets = segment_ids_to_offsets(parents[1:], len(parents)).tolist()
    queue = [0]
    for node in queue:
        queue.extend(children[offsets[node] : offsets[node + 1]])
    return queue


class BinaryTree:
    """The binarization of a `Tree`. Leaves keep their ids, and children have lower ids than their parent.

    Attributes:
        child_pairs: The left and right child of node `item_count + index`, for each index.
        node_map: For each node of the original tree, the node that has the same items under it.
    """

    def __init__(self, tree: Tree, item_frequencies: FloatArray) -> None:
        self.item_count = tree.item_count
        self.child_pairs: list[tuple[int, int]] = []
        # The total frequency and the binary node of each node in `tree`.
        subtrees = [(frequency, item) for item, frequency in enumerate(item_frequencies.tolist())]
        subtrees += [(0.0, 0)] * len(tree.inner_nodes)
        for node in tree.inner_nodes[::-1].tolist():
            heap = sorted(subtrees[child] for child in tree.get_children(node).tolist())
            while len(heap) > 1:
                right_frequency, right = heapq.heappop(heap)
                left_frequency, left = heapq.heappop(heap)
                merged_node = self.item_count + len(self.child_pairs)
                heapq.heappush(heap, (right_frequency + left_frequency, merged_node))
                self.child_pairs.append((left, right))
            subtrees[node] = heap[0]
        self.node_map = np.array([node for _, node in subtrees])
        self.node_count = 2 * self.item_count - 1
        self.root = self.node_count - 1
        self.parents = [self.root] * self.node_count
        for node, (left, right) in enumerate(self.child_pairs, self.item_count):
            self.parents[left] = self.parents[right] = node

    def is_leaf(self, node: int) -> bool:
        return node < self.item_count

    def get_children(self, node: int) -> tuple[int, int]:
        """Return the left and right child of an inner node."""
        return self.child_pairs[node - self.item_count]

    def sum_subtrees(self, values: FloatArray) -> FloatArray:
        """Return the sum of `values` in each node's subtree. `values` covers all nodes or only the leaves."""
        sums = values.tolist() + [0.0] * (self.node_count - len(values))
        for node, (left, right) in enumerate(self.child_pairs, self.item_count):
            sums[node] += sums[left] + sums[right]
        return np.array(sums)

    def compute_leaf_depths(self) -> IntArray:
        """Return the length of each item's path."""
        depths = [0] * self.node_count
        for node in reversed(range(self.root)):
            depths[node] = depths[self.parents[node]] + 1
        return np.array(depths[: self.item_count])

    def get_path(self, node: int) -> str:
        """Return the branches from the root to `node`, with 0 for left and 1 for right."""
        bits = []
        while node != self.root:
            parent = self.parents[node]
            left, _ = self.get_children(parent)
            bits.append("0" if node == left else "1")
            node = parent
        return "".join(reversed(bits))

    def list_leaves(self, node: int) -> list[int]:
        """Return the items under `node`."""
        queue = [node]
        for descendant in queue:
            if not self.is_leaf(descendant):
                queue.extend(self.get_children(descendant))
        return [descendant for descendant in queue if self.is_leaf(descendant)]
