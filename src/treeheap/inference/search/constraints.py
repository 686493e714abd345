"""Constraints on the next token of a hypothesis, as immutable states of an automaton."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

from treeheap.data.tokenizer import EOS, PAD
from treeheap.inference.engines.base import Array

# A ban alone makes the model invent text. So a hypothesis that tries to end too early can emit a required
# token instead, and one that tries to loop can end instead, at this cost in nats.
FORCED_TOKEN_PENALTY = 2.0
STAND_IN_BONUS = 3.0  # nats; without it, a model translates a stand-in or spells it out


class Constraint(ABC):
    """The state of a constraint after some prefix of an output.

    Attributes:
        pending_ids: Required tokens that may come next.
        boosted_ids: Tokens that get `STAND_IN_BONUS`.
        banned_ids: Tokens that must not come next.
        ending_ids: Banned tokens in whose place the output may end.
        is_usually_met: Whether a search without the constraint mostly has the same result.
    """

    pending_ids: Sequence[int] = ()
    boosted_ids: Sequence[int] = ()
    banned_ids: Sequence[int] = ()
    ending_ids: Sequence[int] = ()
    is_usually_met = False

    @abstractmethod
    def advance(self, token_id: int) -> Constraint:
        """Return the state after `token_id`."""


class PlaceholderConstraint(Constraint):
    """Requires an exact count of some tokens, and that pairs of tags open, close and nest.

    Args:
        counts: How many more times each token must occur.
        opening_ids: Maps each closing tag to its opening tag.
        open_tags: The tags that are open, innermost last.
    """

    is_usually_met = True

    def __init__(
        self, counts: Mapping[int, int], opening_ids: Mapping[int, int], open_tags: tuple[int, ...] = ()
    ) -> None:
        self._counts, self._opening_ids, self._open_tags = counts, opening_ids, open_tags
        self.pending_ids = [
            token_id
            for token_id, count in counts.items()
            if count and (token_id not in opening_ids or open_tags[-1:] == (opening_ids[token_id],))
        ]
        self.banned_ids = [token_id for token_id in counts if token_id not in self.pending_ids]
        if any(counts.values()):
            self.banned_ids.append(EOS)

    def advance(self, token_id: int) -> PlaceholderConstraint:
        if token_id not in self.pending_ids:
            return self
        open_tags = self._open_tags
        if token_id in self._opening_ids:
            open_tags = open_tags[:-1]
        elif token_id in self._opening_ids.values():
            open_tags = (*open_tags, token_id)
        counts = {**self._counts, token_id: self._counts[token_id] - 1}
        return PlaceholderConstraint(counts, self._opening_ids, open_tags)


class StandInConstraint(Constraint):
    """Favors the ordinary tokens that stand in for spans, up to `counts` times each.

    A model without placeholder tokens would put a forced one after the sentence, so none is required. The
    text pipeline inserts a missing span at its relative position.
    """

    def __init__(self, counts: Mapping[int, int]) -> None:
        self._counts = counts
        self.boosted_ids = [token_id for token_id, count in counts.items() if count]
        self.banned_ids = [token_id for token_id, count in counts.items() if not count]

    def advance(self, token_id: int) -> StandInConstraint:
        if token_id not in self.boosted_ids:
            return self
        return StandInConstraint({**self._counts, token_id: self._counts[token_id] - 1})


def apply_constraints(log_probs: Array, constraints: Mapping[int, Constraint], reserved_ids: range) -> None:
    """Adjust `log_probs` in place and on its device. Padding and other forbidden tokens get -inf.

    Args:
        log_probs: The (rows, target_size) result of a step.
        constraints: The state of each row that has a constraint.
        reserved_ids: Tokens that are forbidden in every row whose constraint does not require them.
    """
    log_probs[:, PAD] = -math.inf  # label smoothing gives it some probability
    reserved_columns = slice(reserved_ids.start, reserved_ids.stop)
    if not constraints:
        log_probs[:, reserved_columns] = -math.inf
        return
    for row, constraint in constraints.items():
        if constraint.ending_ids:
            ending_score = log_probs[row, list(constraint.ending_ids)].max() - FORCED_TOKEN_PENALTY
            log_probs[row, EOS] = ending_score.clip(min=log_probs[row, EOS])
    if boosted := _flatten({row: constraint.boosted_ids for row, constraint in constraints.items()}):
        log_probs[boosted] = (log_probs[boosted] + STAND_IN_BONUS).clip(max=0)
    if pending := _flatten({row: constraint.pending_ids for row, constraint in constraints.items()}):
        pending_scores = log_probs[pending].clip(min=log_probs[pending[0], EOS] - FORCED_TOKEN_PENALTY)
    log_probs[:, reserved_columns] = -math.inf
    if banned := _flatten({row: constraint.banned_ids for row, constraint in constraints.items()}):
        log_probs[banned] = -math.inf
    if pending:
        log_probs[pending] = pending_scores


def is_unaffected(constraint: Constraint, ids: Sequence[int], reserved_ids: range) -> bool:
    """Return whether `apply_constraints` keeps each of `ids`, the most probable token of its step, the best.

    Other than by a bonus, it raises a score only to less than that of another token.
    """
    for token_id in ids:
        is_forbidden = token_id in constraint.banned_ids or token_id in reserved_ids
        if constraint.boosted_ids or (is_forbidden and token_id not in constraint.pending_ids):
            return False
        constraint = constraint.advance(token_id)
    return True


def _flatten(ids_by_row: Mapping[int, Sequence[int]]) -> tuple[list[int], list[int]] | None:
    """Return the row and column indices of all entries, or None if there are none."""
    rows = [row for row, ids in ids_by_row.items() for _ in ids]
    return (rows, [token_id for ids in ids_by_row.values() for token_id in ids]) if rows else None
