"""The geometry of the audit's plots, and the template environment that renders them."""

import math
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from treeheap.evidence.formatting import escape_unprintable
from treeheap.inference.alignment import Address, get_leaf_range, get_node_address

LEAF_SPACING, LEVEL_SPACING, LEFT_MARGIN, TOP_MARGIN = 34, 40, 50, 16  # in pixels


class Axis(NamedTuple):
    """A linear map from the range of `ticks` to the coordinates `start` to `end`."""

    ticks: list[float]
    start: float
    end: float

    @classmethod
    def from_values(cls, values: Iterable[float], start: float, end: float) -> Axis:
        """Return an axis with round ticks that covers `values`."""
        values = list(values)
        low, high = min(values), max(values)
        min_step = max(high - low, 0.01) / 5
        magnitude = 10.0 ** math.floor(math.log10(min_step))
        step = magnitude * next(factor for factor in (1, 2, 5, 10) if factor * magnitude >= min_step * 0.999)
        first_tick = math.floor(low / step + 0.01)
        last_tick = max(math.ceil(high / step), first_tick + 1)
        return cls([round(step * tick, 9) for tick in range(first_tick, last_tick + 1)], start, end)

    def __call__(self, value: float) -> float:
        fraction = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return round(self.start + fraction * (self.end - self.start), 1)


class NodeLayout(NamedTuple):
    address: Address
    x: float
    y: float
    parent: int | None
    subtree: list[int]  # this node and its descendants; a walk that stops at any of them passes through it


def compute_tree_layout(width: int) -> list[NodeLayout]:
    """Return the position of each leaf, then of each branch, in a tree with `width` leaves."""
    addresses = [get_node_address(node, width) for node in range(2 * width - 1)]
    nodes_by_address = {address: node for node, address in enumerate(addresses)}
    root_height = (width - 1).bit_length()
    layout = []
    for height, index in addresses:
        ancestors = [(upper, index >> (upper - height)) for upper in range(height + 1, root_height + 1)]
        parent = next((nodes_by_address[each] for each in ancestors if each in nodes_by_address), None)
        subtree = [
            node
            for (lower, lower_index), node in nodes_by_address.items()
            if lower <= height and lower_index >> (height - lower) == index
        ]
        leaves = get_leaf_range((height, index), width)
        x = LEFT_MARGIN + LEAF_SPACING * (leaves[0] + leaves[-1]) / 2
        y = TOP_MARGIN + LEVEL_SPACING * (root_height - height)
        layout.append(NodeLayout((height, index), x, y, parent, subtree))
    return layout


@cache
def get_template_environment() -> Environment:
    """Return the environment of the templates. It escapes every value, so a user's text stays text."""
    environment = Environment(
        loader=PackageLoader("treeheap.evidence.auditing"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(create_axis=Axis.from_values, compute_tree_layout=compute_tree_layout)
    environment.filters.update(format_as=format, escape_unprintable=escape_unprintable)
    return environment


def draw_walk(source: Sequence[str], mass: Sequence[float], output: Sequence[str], output_index: int) -> str:
    """Return an SVG image of the tree over `source`, with each node's stop `mass` for one `output` token."""
    template = get_template_environment().get_template("tree.svg")
    return template.render(source=source, mass=mass, output=output, output_index=output_index)
