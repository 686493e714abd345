"""The options, results and helpers that greedy search and beam search share."""

from typing import NamedTuple

from treeheap.data.tokenizer import EOS
from treeheap.inference.engines.base import Array, Arrays, Engine

# Compaction copies the memory, so it waits until at most this fraction of the batch is active.
COMPACTION_THRESHOLD = 0.7


class SearchOptions(NamedTuple):
    """The settings of a search, other than its beam width.

    Attributes:
        normalize_length: Rank by log probability per token. If False, rank by log probability, and exclude
            the empty output, which that ranking favors.
        prune_margin: Drop hypotheses that are this many nats behind the best one. None disables pruning.
        needs_alternatives: Continue until there are `beam` results, although the best one is known.
        needs_contenders: Finish and return every contender of a pruned search, so that they can be reranked.
        reserved_ids: Tokens that may be emitted only where a constraint requires them.
        needs_read_mass: Sum `Hypothesis.read_mass`, if the engine tracks it.
    """

    normalize_length: bool = True
    prune_margin: float | None = None
    needs_alternatives: bool = True
    needs_contenders: bool = False
    reserved_ids: range = range(0)
    needs_read_mass: bool = False


class Hypothesis(NamedTuple):
    """One output of the search."""

    score: float  # what hypotheses are ranked by; see `SearchOptions.normalize_length`
    log_probability: float
    ids: list[int]  # without EOS
    complete: bool  # False if it was truncated at the length limit
    read_mass: Array | None = None  # (heads, nodes), summed over layers and steps; on the engine's device
    is_contender: bool = False  # whether a pruned beam search kept it within its margin at every step


def get_rank_key(hypothesis: Hypothesis) -> tuple[bool, float]:
    """A repetition loop has a high score per token, so truncated hypotheses rank after complete ones."""
    return not hypothesis.complete, -hypothesis.score


def create_hypothesis(
    log_probability: float,
    ids: list[int],
    read_mass: Array | None,
    options: SearchOptions,
    is_contender: bool = False,
) -> Hypothesis:
    """Create the hypothesis for `ids`, which end in EOS unless they were truncated."""
    complete = ids[-1] == EOS
    score = log_probability / len(ids) if options.normalize_length else log_probability
    return Hypothesis(
        score, log_probability, ids[:-1] if complete else ids, complete, read_mass, is_contender
    )


def add_read_mass(
    read_mass: Array | None, engine: Engine, state: Arrays, options: SearchOptions
) -> Array | None:
    """Return a new array: `read_mass` plus the mass that each layer read in the step that gave `state`."""
    for index in engine.mass_state_indices if options.needs_read_mass else ():
        read_mass = state[index] + (0 if read_mass is None else read_mass)
    return read_mass


def should_compact(engine: Engine, active_count: int, source_count: int) -> bool:
    """Return whether removing the finished sources from the batch is worth copying its memory."""
    if engine.supports_ragged_rows:
        return active_count < source_count
    return engine.supports_compaction and active_count <= COMPACTION_THRESHOLD * source_count
