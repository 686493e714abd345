"""Several steps of greedy search in one native call, during which other threads can run Python."""

from typing import NamedTuple

import numpy as np

from treeheap.compiler.builder import ProgramBuilder
from treeheap.compiler.program import Instruction, Program, Slots
from treeheap.compiler.values import Record, Tensor, Value
from treeheap.data.tokenizer import EOS, PAD


class LoweredStep(NamedTuple):
    """The instructions that compute a decoder's next state, and its results, which they do not store."""

    instructions: list[Instruction]
    records: list[Record]  # the memory, the state, the previous token and the next state
    log_probs: Value  # (1, tokens)
    mass: Value | None  # what the layers read, if the model tracks it


class GreedyRows(NamedTuple):
    """The inputs of `GreedyProgram.run`, each with one row per source. It updates all but `penalties`."""

    state: np.ndarray
    previous: np.ndarray  # the last token id
    penalties: np.ndarray  # added to the log probabilities of each step
    read_mass: np.ndarray | None  # the sum over the steps, if the model tracks it
    remaining_steps: np.ndarray  # becomes 0 at EOS


class GreedyProgram:
    """A decoder step that also selects its most probable token."""

    def __init__(self, step: LoweredStep) -> None:
        instructions, records, log_probs, mass = step
        builder = ProgramBuilder(instructions)
        token, score, penalties, mass_sum, remaining = (Record() for _ in range(5))
        scores = builder.copy(
            builder.apply("Add", log_probs, penalties.add_field(log_probs.shape, np.float32))
        )
        best_score, token_id = _find_maximum(builder, scores)
        builder.store_field(score, best_score)
        is_end = builder.apply("Equal", builder.store_field(token, token_id), EOS, dtype=bool)
        step_count = remaining.add_field((1, 1), np.int64)
        builder.store(builder.apply("Where", is_end, 0, builder.apply("Sub", step_count, 1)), step_count)
        if mass is not None:
            total = mass_sum.add_field(mass.shape, np.float32)
            # A kernel may compute an element twice, so it cannot add in place.
            builder.store(builder.copy(builder.apply("Add", mass, total)), total)
        mass_records = [] if mass is None else [mass_sum]
        self._program = Program(
            builder.instructions, [*records, token, score, penalties, *mass_records, remaining]
        )

    def run(
        self, memory: np.ndarray, memory_rows: np.ndarray, rows: GreedyRows, step_count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the ids and the scores of the next tokens, both (rows, `step_count`), padded with 0."""
        states = np.stack((rows.state, rows.state))
        ids = np.full((step_count + 1, len(memory_rows)), PAD, np.int64)
        scores = np.zeros((step_count, len(memory_rows)), np.float32)
        ids[0] = rows.previous
        masses = [] if rows.read_mass is None else [rows.read_mass]
        arrays = [Slots(states), Slots(ids), Slots(states, 1), Slots(ids, 1), Slots(scores)]
        arrays += [Slots(array[None]) for array in (rows.penalties, *masses, rows.remaining_steps)]
        self._program.repeat([Slots(memory[None]), *arrays], memory_rows, step_count)
        rows.state[:], rows.previous[:] = states[step_count % 2], ids[-1]
        return ids[1:].T, scores.T


def _find_maximum(builder: ProgramBuilder, scores: Tensor) -> tuple[Value, Value]:
    """Return the highest of `scores`, and the first index that has it."""
    maximum = builder.reduce("Max", scores, -1)
    negated_indices = -np.arange(scores.shape[-1], dtype=np.float32)
    is_maximum = builder.apply("Equal", scores, maximum, dtype=bool)
    candidates = builder.apply("Where", is_maximum, negated_indices, negated_indices[-1].item())
    index = builder.apply("Sub", 0, builder.reduce("Max", candidates, -1))
    return maximum, builder.apply("ToInteger", index, dtype=np.int64)
