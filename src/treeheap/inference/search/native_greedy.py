"""Greedy search without Python between its steps.

Native code ignores constraints. An output that violates none is also the result of the constrained search.
"""

from collections.abc import Mapping

import numpy as np

from treeheap.data.tokenizer import EOS, PAD
from treeheap.inference.engines.base import Arrays
from treeheap.inference.engines.compiled_engine import CompiledEngine
from treeheap.inference.search.base import Hypothesis, SearchOptions, create_hypothesis
from treeheap.inference.search.constraints import Constraint, apply_constraints, is_unaffected

MAX_STEPS_PER_CALL = 64  # a call cannot be interrupted


def search_natively(
    engine: CompiledEngine,
    memory: Arrays,
    state: Arrays,
    limits: np.ndarray,
    options: SearchOptions,
    constraints: Mapping[int, Constraint],
) -> dict[int, Hypothesis]:
    """Return, by row, the hypotheses that their constraints do not change. `search` has the arguments."""
    rows, results, reserved_ids = engine.create_greedy_rows(state, limits), [], options.reserved_ids
    apply_constraints(rows.penalties, {}, reserved_ids)
    for row in constraints:
        rows.penalties[row, reserved_ids.start : reserved_ids.stop] = 0
    if not options.normalize_length:
        rows.penalties[:, EOS] = -np.inf
        results.append(engine.step_greedily(memory, rows, 1))
        rows.penalties[:, EOS] = 0
    while not results or rows.remaining_steps.any():
        results.append(engine.step_greedily(memory, rows, MAX_STEPS_PER_CALL))
    ids, scores = (np.hstack(parts) for parts in zip(*results, strict=True))
    totals, hypotheses = scores.cumsum(1, np.float64)[:, -1].tolist(), {}
    for row, length in enumerate((ids != PAD).sum(1).tolist()):
        row_ids = ids[row, :length].tolist()
        if row not in constraints or is_unaffected(constraints[row], row_ids, reserved_ids):
            read_mass = (
                rows.read_mass[row] if options.needs_read_mass and rows.read_mass is not None else None
            )
            hypotheses[row] = create_hypothesis(totals[row], row_ids, read_mass, options)
    return hypotheses
