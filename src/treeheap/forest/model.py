"""A fitted forest and its query interface."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, TypedDict

import numpy as np

from treeheap.errors import ConfigError, format_unknown_name
from treeheap.forest.arrays import FloatArray, argsort_descending
from treeheap.forest.codes import (
    CodeLengths,
    compute_code_lengths,
    count_echo_errors,
    decode_bits,
    encode_item,
)
from treeheap.forest.drawing import OutlineBuilder, render_outline
from treeheap.forest.heads import CountHeads
from treeheap.forest.names import NameIndex
from treeheap.forest.serialization.container import (
    MAGIC,
    deserialize_forest,
    get_name_section_size,
    read_forest_file,
)
from treeheap.forest.tree import BinaryTree
from treeheap.forest.walk import Step, walk_tree
from treeheap.forest.weights import parse_weight
from treeheap.storage.files import StrPath, write_file
from treeheap.storage.outputs import Output, check_outputs

if TYPE_CHECKING:
    from treeheap.forest.top_k import TopKSearch

OPERATORS: dict[str, Callable[..., FloatArray]] = {
    "mean": np.mean,
    "sum": np.sum,
    "max": np.max,
    "min": np.min,
}
MAX_COMPILED_K = 256  # for a larger k, sorting all weights is faster than insertion into a sorted list


@dataclass(frozen=True)
class Loss:
    """The three terms of the loss. The rate term consists of `entries` and `depth`."""

    query: float  # wrong cells or, for smoothed heads, nats per count
    echo: int  # items whose code does not decode to the same item
    entries: int  # stored marks and weights
    depth: float  # the mean length of an item's path


class ForestInfo(TypedDict):
    bytes: int
    name_bytes: int
    trees: int
    queries: int
    items: int
    entries: int
    smooth: bool


class Forest:
    """The result of `fit` or `load`. It is always parsed from its serialized form, so saving loses nothing.

    Every method that takes a query or an item raises InputError for an unknown name, and every method that
    takes a tree index raises ConfigError if it is out of range.

    Attributes:
        data: The content of the forest file.
        queries: The query names, sorted.
        items: The item names, sorted.
        loss: The loss on the training table, or None unless the forest is the result of `fit`.
    """

    def __init__(self, data: bytes, source: str = "the data") -> None:
        """Parse `data`. `source` names it in error messages."""
        self.data = data
        self.queries, self.items, self.heads = deserialize_forest(data, source)
        self.loss: Loss | None = None
        self._query_index = NameIndex("query", self.queries)
        self._item_index = NameIndex("item", self.items)
        self._binary_trees: dict[int, BinaryTree] = {}

    @property
    def tree_count(self) -> int:
        return len(self.heads.marks_by_tree)

    @property
    def is_smoothed(self) -> bool:
        return isinstance(self.heads, CountHeads)

    def info(self) -> ForestInfo:
        """Return the file size and the numbers of trees, queries, items and stored entries."""
        return ForestInfo(
            bytes=len(self.data),
            name_bytes=get_name_section_size(self.data),
            trees=self.tree_count,
            queries=len(self.queries),
            items=len(self.items),
            entries=self.heads.entry_count,
            smooth=self.is_smoothed,
        )

    def save(self, path: StrPath, *, force: bool = False) -> None:
        """Write the forest file atomically.

        Args:
            path: The destination. An existing forest is replaced.
            force: Also replace an existing file that is not a forest.

        Raises:
            OutputError: `path` is not writable, or is another type of file and `force` is false.
        """
        check_outputs(Output("path", path, MAGIC), force=force)
        write_file(path, self.data)

    def query(
        self,
        *queries: str | Sequence[str],
        state: Mapping[str, float] | Iterable[str] | None = None,
        operator: str = "mean",
        hard: bool = False,
        normalize: bool = False,
        top: int | None = None,
    ) -> dict[str, float]:
        """Apply the heads of `queries` in sequence.

        Args:
            *queries: One step each. A list of queries is a parallel step: its heads read the same state.
            state: The initial items, optionally with weights. Without it, the first head writes its weights.
                Every other head filters the current state.
            operator: How a parallel step combines its results: mean, sum, max or min.
            hard: Follow only the most probable action at each node, and keep the subtree where it stops.
            normalize: Divide the weights by their total over the whole result.
            top: The maximum number of items to return.

        Returns:
            The nonzero weights by item, in order of descending weight and then of name.

        Raises:
            ConfigError: A step is empty, `top` is negative or `operator` is unknown.
            InputError: A name is unknown, or a weight in `state` is invalid.
        """
        if not queries or not all(len(step) for step in queries):
            raise ConfigError("each step of `queries` needs at least one query")
        if top is not None and top < 0:
            raise ConfigError(f"`top` must be at least 0, not {top}")
        if operator not in OPERATORS:
            raise ConfigError(format_unknown_name("operator", operator, OPERATORS))
        weights = None if state is None else self._build_state(state)
        for step in queries:
            names = [step] if isinstance(step, str) else step
            weights = OPERATORS[operator]([self._apply_head(name, weights, hard) for name in names], axis=0)
        assert weights is not None
        item_ids = np.flatnonzero(weights)
        item_ids = item_ids[argsort_descending(weights[item_ids])[:top]]
        item_weights = weights[item_ids] / weights.sum() if normalize else weights[item_ids]
        return dict(zip([self.items[item] for item in item_ids.tolist()], item_weights.tolist(), strict=True))

    def top(self, query: str, k: int = 10) -> list[tuple[str, float]]:
        """Return the first `k` (item, weight) pairs of `query`'s result. The first call imports numba."""
        if not 0 < k <= MAX_COMPILED_K:
            return list(self.query(query, top=k).items())
        kernel, arrays = self._top_k_search
        item_ids, weights = kernel(self._query_index.get_id(query), k, *arrays)
        return list(zip(map(self.items.__getitem__, item_ids.tolist()), weights.tolist(), strict=True))

    def walk(self, query: str, *, hard: bool = False, floor: float = 0.0) -> list[Step]:
        """Return the nodes that a head reaches, in preorder, with the probabilities of their actions.

        Args:
            query: The head's name.
            hard: Follow only the most probable action at each node.
            floor: Unless `hard`, omit nodes whose reach probability is at most this value.
        """
        tree = self._get_binary_tree(self.tree_of(query))
        stop_weights = self.heads.compute_stop_weights(self._query_index.get_id(query), tree)
        return walk_tree(tree, stop_weights, self.items, hard, floor)

    def tree_of(self, query: str) -> int:
        """Return the index of the tree that the head of `query` marks."""
        return int(self.heads.tree_ids[self._query_index.get_id(query)])

    def code(self, item: str, tree: int = 0) -> str:
        """Return the prefix-free code of `item`, which is its path from the root of `tree`."""
        return encode_item(self._get_binary_tree(tree), self._item_index.get_id(item))

    def encode(self, items: Iterable[str], tree: int = 0) -> str:
        """Return the concatenated codes of `items` in `tree`, as a string of 0 and 1."""
        self._check_tree_index(tree)
        sequence = list(items)
        codes = {item: self.code(item, tree) for item in dict.fromkeys(sequence)}
        return "".join(codes[item] for item in sequence)

    def decode(self, bits: str, tree: int = 0) -> list[str]:
        """Return the items that `bits` encodes in `tree`. Raise InputError for an invalid encoding."""
        return [self.items[item] for item in decode_bits(self._get_binary_tree(tree), bits)]

    def code_lengths(self, items: Iterable[str], tree: int = 0) -> CodeLengths:
        """Return the mean code length of `items` in `tree` and in a Huffman code, and their entropy."""
        sequence = list(items)
        item_ids = [self._item_index.get_id(item) for item in sequence]
        return compute_code_lengths(item_ids, len(self.encode(sequence, tree)))

    def draw(
        self,
        query: str | None = None,
        *,
        tree: int = 0,
        depth: int = 4,
        width: int = 8,
        form: str = "text",
        escape: bool = True,
    ) -> str:
        """Return a drawing of a tree and the heads that mark it.

        Args:
            query: Draw only the subtree that contains this query's marks.
            tree: The index of the tree to draw if `query` is None.
            depth: The maximum number of levels below the top node.
            width: The maximum number of children of each node.
            form: The output format: text, dot or svg.
            escape: Whether the text format escapes control characters in names. DOT and SVG always do.

        Raises:
            ConfigError: An argument is out of range, or the drawing has too many lines.
        """
        head = None
        if query is not None:
            head, tree = self._query_index.get_id(query), self.tree_of(query)
        self._check_tree_index(tree)
        marks = self.heads.marks_by_tree[tree]
        builder = OutlineBuilder(marks, head, self.queries, self.items, self.is_smoothed)
        return render_outline(builder.build_lines(depth, width), form, escape)

    def compute_loss(self, query_loss: float) -> Loss:
        """Combine `query_loss` with the echo and rate terms, which do not depend on the table."""
        trees = [self._get_binary_tree(index) for index in range(self.tree_count)]
        depths = [
            np.average(tree.compute_leaf_depths(), weights=self.heads.item_frequencies) for tree in trees
        ]
        return Loss(
            query=query_loss,
            echo=sum(map(count_echo_errors, trees)),  # 0 by construction, and verified here
            entries=self.heads.entry_count,
            depth=float(np.mean(depths)),
        )

    def _apply_head(self, query: str, state: FloatArray | None, hard: bool) -> FloatArray:
        weights = self.heads.compute_weights(self._query_index.get_id(query))
        if hard:
            mask = np.zeros(len(weights), bool)
            if steps := self.walk(query, hard=True):
                mask[self._get_binary_tree(self.tree_of(query)).list_leaves(steps[-1].node)] = True
            weights *= mask
        return weights if state is None else self.heads.filter_state(state, weights)

    def _build_state(self, items: Mapping[str, float] | Iterable[str]) -> FloatArray:
        if isinstance(items, str):
            raise ConfigError(f"`state` must be a list of items or a mapping to weights, not {items!r}")
        pairs = items.items() if isinstance(items, Mapping) else [(item, 1) for item in items]
        state = np.zeros(len(self.items))
        for item, weight in pairs:
            state[self._item_index.get_id(item)] += parse_weight(weight, f"the state's item {item!r}")
        return state

    def _get_binary_tree(self, index: int) -> BinaryTree:
        if index not in self._binary_trees:
            self._check_tree_index(index)
            tree = self.heads.marks_by_tree[index].tree
            self._binary_trees[index] = BinaryTree(tree, self.heads.item_frequencies)
        return self._binary_trees[index]

    def _check_tree_index(self, index: int) -> None:
        if not 0 <= index < self.tree_count:
            raise ConfigError(f"there is no tree {index}; `tree` must be from 0 to {self.tree_count - 1}")

    @cached_property
    def _top_k_search(self) -> TopKSearch:
        from treeheap.forest.top_k import build_search

        return build_search(self.heads)


def load(path: StrPath) -> Forest:
    """Read a forest file and verify its version and checksum.

    Args:
        path: A file written by `Forest.save`.

    Returns:
        The forest.

    Raises:
        InputError: The file does not exist or is unreadable.
        CorruptFileError: The file is truncated, damaged or not a forest.
        UnsupportedVersionError: The file has a newer format version.
    """
    return Forest(read_forest_file(path), str(path))
