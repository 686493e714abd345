"""Rendering of a subtree and its heads as text, Graphviz DOT or SVG."""

import html
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from treeheap.errors import ConfigError, format_unknown_name
from treeheap.forest.arrays import IntArray, argsort_descending
from treeheap.forest.heads import Marks
from treeheap.forest.names import escape_control_characters
from treeheap.forest.tree import Tree

MAX_DEPTH = 200
MAX_LINES = 100_000
MAX_HEADS_PER_LABEL = 6
# The prefix of each output format, which identifies an existing file as a drawing.
SIGNATURES = {
    "text": "● ",
    "dot": "digraph forest {",
    "svg": '<svg xmlns="http://www.w3.org/2000/svg" class="forest"',
}


class OutlineLine(NamedTuple):
    parent_index: int  # the index of the parent's line, or -1 for the first line
    depth: int
    is_last_child: bool
    label: str


class OutlineBuilder:
    """Lists the nodes of a stored tree in preorder, each labeled with the heads that mark it."""

    def __init__(
        self,
        marks: Marks,
        selected_head: int | None,
        query_names: list[str],
        item_names: list[str],
        is_smoothed: bool,
    ) -> None:
        self._tree = marks.tree
        self._selected_head = selected_head
        self._selected_nodes = marks.nodes[marks.head_ids == selected_head]
        self._query_names = query_names
        self._item_names = item_names
        self._is_smoothed = is_smoothed
        self._heads_by_node: defaultdict[int, set[int]] = defaultdict(set)
        for head, node in zip(marks.head_ids.tolist(), marks.nodes.tolist(), strict=True):
            self._heads_by_node[node].add(head)

    def build_lines(self, max_depth: int, max_children: int) -> list[OutlineLine]:
        """Return the outline below the lowest common ancestor of the selected head's marks, or the root.

        Raises:
            ConfigError: A limit is out of range, or the outline has more than `MAX_LINES` lines.
        """
        if not 0 <= max_depth <= MAX_DEPTH:
            raise ConfigError(f"`depth` must be from 0 to {MAX_DEPTH}, not {max_depth}")
        if max_children < 1:
            raise ConfigError(f"`width` must be at least 1, not {max_children}")
        tree = self._tree
        priorities = self._compute_priorities()
        lines: list[OutlineLine] = []

        def append_subtree(
            node: int, parent_index: int, depth: int, is_last_child: bool, enclosing_heads: set[int]
        ) -> None:
            if len(lines) >= MAX_LINES:
                raise ConfigError(f"the drawing exceeds {MAX_LINES:,} lines; reduce `depth` or `width`")
            index = len(lines)
            label = self._format_label(node, enclosing_heads)
            lines.append(OutlineLine(parent_index, depth, is_last_child, label))
            if depth == max_depth:
                return
            children = tree.get_children(node)
            children = children[argsort_descending(priorities[children])]
            child_heads = enclosing_heads ^ self._heads_by_node[node]
            for child in children[:max_children]:
                append_subtree(child, index, depth + 1, child == children[-1], child_heads)
            if len(children) > max_children:
                omitted_count = tree.sizes[children[max_children:]].sum()
                lines.append(OutlineLine(index, depth + 1, True, f"… {omitted_count:,} more items"))

        top_node = _find_common_ancestor(tree, self._selected_nodes)
        append_subtree(top_node, -1, 0, True, self._find_enclosing_heads(top_node))
        return lines

    def _compute_priorities(self) -> IntArray:
        """Rank nodes by size, after those that the selected head marks directly or at a leaf under them."""
        tree = self._tree
        is_selected = np.isin(np.arange(tree.node_count), self._selected_nodes)
        has_selected_leaf = tree.sum_subtrees(is_selected[: tree.item_count].astype(float)) > 0
        return tree.sizes + tree.item_count * (is_selected | has_selected_leaf)

    def _find_enclosing_heads(self, node: int) -> set[int]:
        """Return the heads with an odd number of marks on the ancestors of `node`."""
        heads: set[int] = set()
        while node != self._tree.root:
            node = self._tree.parents[node]
            heads ^= self._heads_by_node[node]
        return heads

    def _format_label(self, node: int, enclosing_heads: set[int]) -> str:
        tree = self._tree
        label = self._item_names[node] if node < tree.item_count else f"{tree.sizes[node]:,} items"
        heads = sorted(self._heads_by_node[node], key=lambda head: (head != self._selected_head, head))
        names = [self._format_head(head, head in enclosing_heads) for head in heads[:MAX_HEADS_PER_LABEL]]
        if len(heads) > MAX_HEADS_PER_LABEL:
            names.append(f"and {len(heads) - MAX_HEADS_PER_LABEL:,} more")
        if names:
            label += f"  [{', '.join(names)}]"
        return label

    def _format_head(self, head: int, excludes_subtree: bool) -> str:
        query_count = len(self._query_names)
        name = self._query_names[head] if head < query_count else f"(group {head - query_count})"
        if self._is_smoothed:
            return name
        return f"-{name}" if excludes_subtree else f"+{name}"


def _find_common_ancestor(tree: Tree, nodes: IntArray) -> int:
    """Return the lowest node whose subtree contains all `nodes`, or the root if `nodes` is empty."""
    if not len(nodes):
        return tree.root
    start, stop = tree.leaf_starts[nodes].min(), tree.leaf_stops[nodes].max()
    ancestor = int(nodes[tree.sizes[nodes].argmax()])
    while tree.leaf_starts[ancestor] > start or tree.leaf_stops[ancestor] < stop:
        ancestor = int(tree.parents[ancestor])
    return ancestor


def render_outline(lines: list[OutlineLine], output_format: str, escape_text: bool = True) -> str:
    """Return `lines` as a document. Raise ConfigError unless `output_format` is text, dot or svg.

    Control characters in labels are escaped, except in the text format without `escape_text`.
    """
    renderers = {"text": _render_text, "dot": _render_dot, "svg": _render_svg}
    if output_format not in renderers:
        raise ConfigError(format_unknown_name("form", output_format, renderers))
    if escape_text or output_format != "text":
        lines = [line._replace(label=escape_control_characters(line.label)) for line in lines]
    return "\n".join(renderers[output_format](lines)) + "\n"


def _render_text(lines: list[OutlineLine]) -> list[str]:
    rows, indents = [SIGNATURES["text"] + lines[0].label], [""]
    for line in lines[1:]:
        indent = indents[line.parent_index]
        rows.append(indent + ("└─ " if line.is_last_child else "├─ ") + line.label)
        indents.append(indent + ("   " if line.is_last_child else "│  "))
    return rows


def _render_dot(lines: list[OutlineLine]) -> list[str]:
    rows = [SIGNATURES["dot"], "  rankdir=LR; node [shape=box];"]
    for index, line in enumerate(lines):
        label = line.label.replace("\\", "\\\\").replace("&", "&amp;").replace('"', "&quot;")
        edge = f" n{line.parent_index} -> n{index};" if index else ""
        rows.append(f'  n{index} [label="{label}"];{edge}')
    return [*rows, "}"]


def _render_svg(lines: list[OutlineLine]) -> list[str]:
    width = max(24 * line.depth + 14 * len(line.label) for line in lines) + 24
    height = 22 * len(lines) + 12
    rows = [
        f'{SIGNATURES["svg"]} width="{width}" height="{height}" style="font: 14px sans-serif">',
        '<rect width="100%" height="100%" fill="white"/>',
    ]
    for index, line in enumerate(lines):
        x, y = 24 * line.depth + 8, 22 * index + 20
        if index:
            parent_y = 22 * line.parent_index + 25
            rows.append(f'<path d="M{x - 18} {parent_y}V{y - 5}h14" fill="none" stroke="gray"/>')
        rows.append(f'<text x="{x}" y="{y}">{html.escape(line.label)}</text>')
    return [*rows, "</svg>"]
