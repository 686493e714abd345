"""The mass that READ's walks leave at each heap node while the decoder writes a given output.

Nodes are in the order of `treeheap.heap.addresses`: the leaves, then the branches.
"""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from treeheap.data.batching import pad_batch
from treeheap.data.tokenizer import EOS
from treeheap.inference.engines.onnx_engine import OnnxEngine

if TYPE_CHECKING:
    from torch import Tensor

    from treeheap.models.base import Model, ReadOptions, Tensors

CHUNK_TOKENS = 64  # output tokens per chunk, which bounds the memory that a long line needs


def compute_leaf_mass(mass: np.ndarray) -> np.ndarray:
    """Distribute each node's mass evenly over its leaves: (..., nodes) to (..., leaves)."""
    width = (mass.shape[-1] + 1) // 2
    leaf_mass = mass[..., :width].astype(np.float64)
    for height in range(1, (width - 1).bit_length() + 1):
        span = 1 << height
        branch_mass = mass[..., width - 1 + span // 2 :: span]
        leaf_counts = np.minimum(span, width - span * np.arange(branch_mass.shape[-1]))
        leaf_mass[..., : leaf_counts.sum()] += np.repeat(branch_mass / leaf_counts, leaf_counts, axis=-1)
    return leaf_mass


def iterate_model_mass(
    model: Model, memory: Tensors, outputs: Sequence[Sequence[int]], read_options: ReadOptions | None
) -> Iterator[np.ndarray]:
    """Force `outputs` in PyTorch, and yield chunks (batch, time, nodes) of the mean over layers and heads."""
    import torch

    from treeheap.models.base import ReadOptions

    layer_masses: list[Tensor] = []
    options = (read_options or ReadOptions())._replace(
        attention_hook=lambda mass: layer_masses.append(mass.mean(1))
    )
    state = model.start(memory)
    for previous in _split_inputs(outputs):
        layer_masses.clear()
        with torch.no_grad():
            _, state = model.step_with_options(
                memory, state, torch.tensor(previous, device=model.device), options
            )
        yield torch.stack(layer_masses).mean(0).cpu().numpy()


def iterate_onnx_mass(
    engine: OnnxEngine, sources: np.ndarray, outputs: Sequence[Sequence[int]]
) -> Iterator[np.ndarray]:
    """Like `iterate_model_mass`, but without PyTorch, for a graph whose state holds the mass."""
    memory, state = engine.encode(sources)
    for previous in _split_inputs(outputs):
        masses = []
        for column in previous.T:
            _, state = engine.step(memory, state, column[:, None].copy())
            masses.append(np.mean([state[index] for index in engine.mass_state_indices], axis=(0, 2)))
        yield np.stack(masses, axis=1)


def _split_inputs(outputs: Sequence[Sequence[int]]) -> list[np.ndarray]:
    previous = pad_batch([[EOS, *ids[:-1]] for ids in outputs])
    return [previous[:, start : start + CHUNK_TOKENS] for start in range(0, previous.shape[1], CHUNK_TOKENS)]
