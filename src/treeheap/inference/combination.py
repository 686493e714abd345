"""Combines the n-best lists of a line's units into the line's n-best list."""

import heapq
from collections.abc import Sequence


def select_combinations(costs: Sequence[Sequence[float]], count: int) -> list[dict[int, int]]:
    """Return the `count` cheapest ways to choose one alternative for each unit, in time linear in the units.

    Args:
        costs: For each unit, the ascending cost of each alternative, starting with 0 for the best.
        count: The maximum number of results.

    Returns:
        Cheapest first, maps from unit index to the rank of its alternative. Units at rank 0 are omitted.
    """
    # Changing any other unit costs more than each of `count - 1` single changes among these.
    changeable = (index for index, unit_costs in enumerate(costs) if len(unit_costs) > 1)
    combinations: list[tuple[float, dict[int, int]]] = [(0.0, {})]
    for index in heapq.nsmallest(count - 1, changeable, key=lambda index: costs[index][1]):
        combinations += [
            (total + cost, {**ranks, index: rank})
            for position, (total, ranks) in enumerate(combinations, 1)
            for rank, cost in enumerate(costs[index][1 : count // position], 1)
        ]
        combinations = sorted(combinations, key=lambda combination: combination[0])[:count]
    return [ranks for _, ranks in combinations]
