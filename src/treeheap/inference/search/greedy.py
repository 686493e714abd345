"""Greedy search. It uses Python lists: array operations would add 20% to the latency of one sentence."""

from collections.abc import Container, Mapping

import numpy as np

from treeheap.data.tokenizer import EOS
from treeheap.inference.engines.base import Arrays, Engine
from treeheap.inference.search.base import (
    Hypothesis,
    SearchOptions,
    add_read_mass,
    create_hypothesis,
    should_compact,
)
from treeheap.inference.search.constraints import Constraint, apply_constraints
from treeheap.inference.search.selection import select_top_k


def search_greedy(
    engine: Engine,
    memory: Arrays,
    state: Arrays,
    limits: list[int],
    options: SearchOptions,
    constraints: Mapping[int, Constraint],
    skipped_rows: Container[int] = (),
) -> dict[int, Hypothesis]:
    """Return, by row, the hypothesis of each source but `skipped_rows`. `search` has the arguments."""
    output_ids: list[list[int]] = [[] for _ in limits]
    totals = [0.0] * len(limits)
    hypotheses = {}
    previous, read_mass, length = np.full((len(limits), 1), EOS), None, 0
    active = {row: row for row in range(len(limits)) if row not in skipped_rows}  # batch row -> source index
    constraints = dict(constraints)
    while active:
        if should_compact(engine, len(active), len(previous)):
            rows = np.array(list(active))
            memory, state = [part[rows] for part in memory], [part[rows] for part in state]
            read_mass = None if read_mass is None else read_mass[rows]
            previous, active = previous[rows], dict(enumerate(active.values()))
        log_probs, state = engine.step(memory, state, previous)
        read_mass, length = add_read_mass(read_mass, engine, state, options), length + 1
        row_constraints = {
            row: constraints[source] for row, source in active.items() if source in constraints
        }
        apply_constraints(log_probs, row_constraints, options.reserved_ids)
        if length == 1 and not options.normalize_length:
            log_probs[:, EOS] = -np.inf
        scores, previous = select_top_k(log_probs, 1)
        for row, constraint in row_constraints.items():
            constraints[active[row]] = constraint.advance(previous.item(row))
        for row, source in list(active.items()):
            token_id = previous.item(row)
            output_ids[source].append(token_id)
            totals[source] += scores.item(row)
            if token_id == EOS or length >= limits[source]:
                row_mass = None if read_mass is None else read_mass[row]
                hypotheses[source] = create_hypothesis(totals[source], output_ids[source], row_mass, options)
                del active[row]
    return hypotheses
