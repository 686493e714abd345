"""The first `flat_fraction` of training, in which READ is flat attention over the leaves.

Such a step skips FOLD and the walk. All the other weights do the same work in both reads, so the tree
needs only the rest of the schedule.
"""

import torch
from torch import Tensor, nn

from treeheap.config.schema import Config
from treeheap.models.base import Hidden, Ids, Model
from treeheap.models.treeheap import LeafReader, TreeHeap


def is_flat_phase(config: Config, schedule_fraction: float) -> bool:
    """Return whether the tree is skipped at `schedule_fraction`, from 0 to 1."""
    return schedule_fraction < (config.flat_fraction or 0)


class PhasedModel(nn.Module):
    """Runs `model`, or while `is_flat` a leaf reader that shares its parameters."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model, self.is_flat = model, False
        if model.config.flat_fraction:
            assert isinstance(model, TreeHeap)
            self.leaf_reader = _build_leaf_reader(model)

    def forward(self, source: Ids, previous: Ids) -> tuple[Hidden, dict[str, Tensor]]:
        return (self.leaf_reader if self.is_flat else self.model)(source, previous)


def _build_leaf_reader(model: TreeHeap) -> LeafReader:
    with torch.random.fork_rng(devices=[]):
        reader = LeafReader(model.config, model.vocabulary, type(model.fold)).to(model.device)
    weights = model.state_dict(keep_vars=True)
    reader.load_state_dict({name: weights[name] for name in reader.state_dict()}, assign=True)
    return reader
