"""Greedy search and beam search, for every model and engine."""

from collections.abc import Mapping

import numpy as np

from treeheap.inference.engines.base import Arrays, Engine
from treeheap.inference.engines.compiled_engine import CompiledEngine
from treeheap.inference.search.base import Hypothesis, SearchOptions
from treeheap.inference.search.beam import search_beam
from treeheap.inference.search.constraints import Constraint
from treeheap.inference.search.greedy import search_greedy
from treeheap.inference.search.native_greedy import search_natively

__all__ = ["Hypothesis", "SearchOptions", "search"]


def search(
    engine: Engine,
    memory: Arrays,
    state: Arrays,
    limits: np.ndarray,
    beam: int,
    options: SearchOptions | None = None,
    constraints: Mapping[int, Constraint] | None = None,
) -> list[list[Hypothesis]]:
    """Decode a batch of encoded sources. A source's result does not depend on the other sources.

    Args:
        engine: Runs the decoder.
        memory: The encoder's output, with one row per source.
        state: The initial decoder state, with one row per source.
        limits: The maximum number of output tokens of each source.
        beam: The beam width; 1 selects greedy search.
        options: Ranking, pruning and reserved tokens.
        constraints: The initial constraint of each source that has one, by source index.

    Returns:
        From 1 to `beam` hypotheses for each source, best first.
    """
    options, constraints = options or SearchOptions(), constraints or {}
    if beam > 1:
        return search_beam(engine, memory, state, limits.tolist(), beam, options, constraints)
    hypotheses = {}
    if isinstance(engine, CompiledEngine) and all(
        constraint.is_usually_met for constraint in constraints.values()
    ):
        hypotheses = search_natively(engine, memory, state, limits, options, constraints)
    hypotheses |= search_greedy(engine, memory, state, limits.tolist(), options, constraints, hypotheses)
    return [[hypotheses[row]] for row in range(len(limits))]
