"""The two functions that inference engines run and the exporter traces."""

from jaxtyping import Float, Int
from torch import Tensor

from treeheap.models.base import Model, ReadOptions, Tensors


def encode_source(model: Model, source: Int[Tensor, "batch width"]) -> tuple[Tensors, Tensors]:
    """Return the memory of `source` and the initial decoder state."""
    memory = model.encode(source)
    return memory, model.start(memory)


def decode_step(
    model: Model,
    memory: Tensors,
    state: Tensors,
    previous: Int[Tensor, "rows 1"],
    options: ReadOptions | None = None,
) -> tuple[Float[Tensor, "rows tokens"], Tensors]:
    """Return the log probabilities of the token that follows `previous` in each row, and the new state."""
    hidden, state = model.step_with_options(memory, state, previous, options)
    return model.compute_log_probs(hidden.flatten(0, 1)), state
