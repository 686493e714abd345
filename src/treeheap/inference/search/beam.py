"""Beam search with threshold pruning.

A hypothesis is a *contender* while it stays within `prune_margin` of the best one, and the best finished
contender is the result. If alternatives are needed, other hypotheses fill the rows that the contenders leave
free. They never displace a contender, so an n-best list always starts with the 1-best result.

Pruning leaves a few candidates per source, for which Python lists are faster than array operations.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from treeheap.data.tokenizer import EOS
from treeheap.inference.engines.base import Array, Arrays, Engine
from treeheap.inference.search.base import (
    Hypothesis,
    SearchOptions,
    add_read_mass,
    create_hypothesis,
    get_rank_key,
    should_compact,
)
from treeheap.inference.search.candidates import Candidate, select_candidates
from treeheap.inference.search.constraints import Constraint, apply_constraints
from treeheap.inference.search.selection import gather_rows

# ONNX Runtime's matrix product rounds differently with one row. So after the first step every padded
# source has at least two rows, and its result does not depend on how many rows the other sources need.
MIN_WIDTH = 2


class _Prefix(NamedTuple):
    """An unfinished hypothesis."""

    total: float  # its log probability
    is_contender: bool
    ids: tuple[int, ...]  # after an initial EOS, which marks the start
    constraint: Constraint | None
    state_row: int  # the row of the last step's state that it continues from


_PADDING = _Prefix(-math.inf, False, (EOS,), None, 0)


class _Beam:
    """The hypotheses of one source. Its search is over when `prefixes` is empty."""

    def __init__(
        self, row: int, limit: int, size: int, options: SearchOptions, constraint: Constraint | None
    ) -> None:
        self._limit, self._size, self._options = limit, size, options
        self._margin = options.prune_margin or 0.0
        self._keeps_alternatives = options.needs_alternatives or options.prune_margin is None
        self.prefixes = [_Prefix(0.0, options.prune_margin is not None, (EOS,), constraint, row)]
        self._finished: list[Hypothesis] = []
        self._best_contender: Hypothesis | None = None

    def extend(
        self, candidates: list[Candidate], parents: Sequence[_Prefix], read_mass: Array | None
    ) -> None:
        """Replace the prefixes by the best of `candidates`. `parents` has the prefix of each row."""
        length, self.prefixes = len(self.prefixes[0].ids), []
        contenders, others = self._split_contenders(sorted(candidates), parents)
        for rank, (negated_total, row, token_id) in enumerate((contenders + others)[: self._size]):
            _, _, ids, constraint, _ = parents[row]
            is_contender = rank < len(contenders)
            if token_id == EOS or length >= self._limit:
                row_mass = None if read_mass is None else read_mass[row]
                output_ids = [*ids[1:], token_id]
                self._finish(
                    create_hypothesis(-negated_total, output_ids, row_mass, self._options, is_contender)
                )
            else:
                constraint = constraint and constraint.advance(token_id)
                self.prefixes.append(_Prefix(-negated_total, is_contender, (*ids, token_id), constraint, row))
        if self._finished:
            self._drop_hopeless(length if self._options.normalize_length else 1)

    def rank_finished(self) -> list[Hypothesis]:
        """Return the results, best first."""
        hypotheses, best = sorted(self._finished, key=get_rank_key), self._best_contender
        if best is None:
            return hypotheses[: self._size]
        if not (self._keeps_alternatives or self._options.needs_contenders):
            return [best]
        # A pruned hypothesis that would have outranked the result is a search error like any other.
        worse = [other for other in hypotheses if get_rank_key(other) > get_rank_key(best)]
        if self._options.needs_contenders:  # the beam size must not cut a contender for an alternative
            worse.sort(key=lambda other: not other.is_contender)
        return [best, *sorted(worse[: self._size - 1], key=get_rank_key)]

    def _split_contenders(
        self, candidates: list[Candidate], parents: Sequence[_Prefix]
    ) -> tuple[list[Candidate], list[Candidate]]:
        if not self._keeps_alternatives:  # every parent is a contender
            if len(candidates) == 1:
                return candidates, []
            max_cost = candidates[0][0] + self._margin
            return [candidate for candidate in candidates[: self._size] if candidate[0] <= max_cost], []
        eligible = [candidate for candidate in candidates if parents[candidate[1]].is_contender][: self._size]
        contenders = [candidate for candidate in eligible if candidate[0] <= eligible[0][0] + self._margin]
        return contenders, [
            candidate for candidate in candidates[: self._size] if candidate not in contenders
        ]

    def _finish(self, hypothesis: Hypothesis) -> None:
        self._finished.append(hypothesis)
        if hypothesis.is_contender:
            self._best_contender = min(self._best_contender or hypothesis, hypothesis, key=get_rank_key)

    def _drop_hopeless(self, length: int) -> None:
        """Drop the prefixes that cannot affect the results. A score is a total divided by `length`."""
        if self._best_contender:
            min_total = self._best_contender.score * length
            # Unlike a total, a mean or a reranked score can still rise.
            if self._options.normalize_length or self._options.needs_contenders:
                min_total -= self._margin
            if self._keeps_alternatives:
                self.prefixes = [
                    prefix if prefix.total > min_total else prefix._replace(is_contender=False)
                    for prefix in self.prefixes
                ]
            else:
                self.prefixes = [prefix for prefix in self.prefixes if prefix.total > min_total]
        if self._keeps_alternatives and len(self._finished) >= self._size:
            min_score = sorted(hypothesis.score for hypothesis in self._finished)[-self._size]
            if not any(prefix.is_contender or prefix.total / length > min_score for prefix in self.prefixes):
                self.prefixes = []


def search_beam(
    engine: Engine,
    memory: Arrays,
    state: Arrays,
    limits: list[int],
    beam_size: int,
    options: SearchOptions,
    constraints: Mapping[int, Constraint],
) -> list[list[Hypothesis]]:
    """Return each source's hypotheses, best first. `search` documents the arguments."""
    beams = [_Beam(row, limit, beam_size, options, constraints.get(row)) for row, limit in enumerate(limits)]
    batch, read_mass, is_first_step = beams, None, True
    varies_width = engine.supports_compaction and options.prune_margin is not None
    margin = None if options.needs_alternatives else options.prune_margin
    while active := [position for position, beam in enumerate(batch) if beam.prefixes]:
        if should_compact(engine, len(active), len(batch)):
            memory, batch = [part[active] for part in memory], [batch[position] for position in active]
        min_width = (1 if is_first_step else MIN_WIDTH) if varies_width else beam_size
        row_memory, prefixes, counts = _arrange_rows(engine, batch, memory, min_width)
        totals, _, ids, row_constraints, state_rows = zip(*prefixes, strict=True)
        rows, previous = np.array(state_rows), np.array([row_ids[-1] for row_ids in ids])[:, None]
        log_probs, state = engine.step(row_memory, [gather_rows(part, rows) for part in state], previous)
        read_mass = None if read_mass is None else gather_rows(read_mass, rows)
        read_mass = add_read_mass(read_mass, engine, state, options)
        constraints = {row: constraint for row, constraint in enumerate(row_constraints) if constraint}
        apply_constraints(log_probs, constraints, options.reserved_ids)
        if is_first_step and not options.normalize_length:
            log_probs[:, EOS] = -math.inf
        candidates = select_candidates(log_probs, np.array(totals), counts, beam_size, margin)
        for beam, beam_candidates in zip(batch, candidates, strict=True):
            if beam.prefixes:
                beam.extend(beam_candidates, prefixes, read_mass)
        is_first_step = False
    return [beam.rank_finished() for beam in beams]


def _arrange_rows(
    engine: Engine, batch: Sequence[_Beam], memory: Arrays, min_width: int
) -> tuple[Arrays, list[_Prefix], list[int]]:
    """Return the memory of a step, the prefix of each row, and the row count of each source."""
    counts = [len(beam.prefixes) for beam in batch]
    if engine.supports_ragged_rows:
        positions = np.arange(len(batch)).repeat(counts)
        return (
            [part[positions] for part in memory],
            [prefix for beam in batch for prefix in beam.prefixes],
            counts,
        )
    width = max(min_width, *counts)
    prefixes = [prefix for beam in batch for prefix in (beam.prefixes + [_PADDING] * width)[:width]]
    return memory, prefixes, [width] * len(batch)
