"""The search over each source's shortlist, in which a token is an index into that shortlist."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from treeheap.data.batching import pad_batch
from treeheap.data.tokenizer import PAD
from treeheap.export.links import ShortlistSelector, compute_shortlist_size, parse_links
from treeheap.inference.engines.base import Arrays, Engine
from treeheap.inference.search import Hypothesis, SearchOptions, search
from treeheap.inference.search.constraints import Constraint

type ShortlistEncoder = Callable[[np.ndarray, np.ndarray], tuple[Engine, Arrays, Arrays]]


class Shortlist:
    """Decodes with the files of `treeheap.export.shortlist`. It is thread-safe.

    Args:
        links: The serialized link table.
        encode: Maps sources and their shortlists to the engine that scores those, its memory and its state.
    """

    def __init__(self, links: bytes, encode: ShortlistEncoder) -> None:
        table, self._size_factor = parse_links(links)
        self._selector, self._encode = ShortlistSelector(table), encode
        self._target_size = len(table.frequencies)

    def get_size(self, width: int) -> int | None:
        """Return the shortlist size for a source of `width` ids, or None if it is too long for one."""
        return compute_shortlist_size(self._size_factor, width, self._target_size)

    def search(
        self,
        source: np.ndarray,
        limits: np.ndarray,
        beam: int,
        options: SearchOptions,
        constraints: Mapping[int, Constraint],
    ) -> list[list[Hypothesis]]:
        """Encode and decode the padded batch `source`. `search` documents the other arguments."""
        seed_ids = _select_seed_ids(source, options.reserved_ids, constraints)
        ids = self._selector.select_ids(seed_ids, self.get_size(source.shape[1]) or self._target_size)
        engine, memory, state = self._encode(source, ids)
        constraints = {
            row: _IndexConstraint.from_ids(constraint, ids[row].tolist())
            for row, constraint in constraints.items()
        }
        # A shortlist has a reserved token only if a constraint governs it.
        options = options._replace(reserved_ids=range(0))
        results = search(engine, memory, state, limits, beam, options, constraints)
        return [
            [hypothesis._replace(ids=row_ids.take(hypothesis.ids).tolist()) for hypothesis in hypotheses]
            for row_ids, hypotheses in zip(ids, results, strict=True)
        ]


def _select_seed_ids(
    source: np.ndarray, reserved_ids: range, constraints: Mapping[int, Constraint]
) -> np.ndarray:
    """Return the ids that each shortlist starts from: its unreserved source ids and its constraint's ids."""
    source = np.where((source >= reserved_ids.start) & (source < reserved_ids.stop), PAD, source)
    if not constraints:
        return source
    rows: list[list[int]] = [[] for _ in source]
    for row, constraint in constraints.items():
        rows[row] = [*constraint.pending_ids, *constraint.boosted_ids, *constraint.banned_ids]
    return np.hstack((source, pad_batch(rows)))


class _IndexConstraint(Constraint):
    """A constraint on token ids, expressed in indices into the shortlist `ids`."""

    def __init__(self, constraint: Constraint, ids: Sequence[int], index_by_id: Mapping[int, int]) -> None:
        self._constraint, self._ids, self._index_by_id = constraint, ids, index_by_id
        self.is_usually_met = constraint.is_usually_met
        self.pending_ids = self._find_indices(constraint.pending_ids)
        self.boosted_ids = self._find_indices(constraint.boosted_ids)
        self.banned_ids = self._find_indices(constraint.banned_ids)
        self.ending_ids = self._find_indices(constraint.ending_ids)

    @classmethod
    def from_ids(cls, constraint: Constraint, ids: Sequence[int]) -> Constraint:
        return cls(constraint, ids, {token_id: index for index, token_id in enumerate(ids)})

    def advance(self, token_id: int) -> Constraint:
        constraint = self._constraint.advance(self._ids[token_id])
        if constraint is self._constraint:
            return self
        return _IndexConstraint(constraint, self._ids, self._index_by_id)

    def _find_indices(self, token_ids: Sequence[int]) -> list[int]:
        return [self._index_by_id[token_id] for token_id in token_ids if token_id in self._index_by_id]
