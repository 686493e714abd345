"""Fitting the repair kernel to a trained model whose other weights stay frozen."""

from dataclasses import replace
from itertools import cycle

import numpy as np
import torch

from treeheap.data.batching import TokenizedDataset
from treeheap.heap.repair import compute_kernel_loss
from treeheap.models.base import Model
from treeheap.models.treeheap import TreeHeap
from treeheap.training.optimizer import fit_module

BATCH_TOKENS = 512
MAX_BATCHES = 100  # whose heaps are computed once and reused
MAX_STEPS = 200
LEARNING_RATE = 0.01


def fit_repair(model: Model, train: TokenizedDataset, seed: int) -> None:
    """Attach a repair kernel to `model`, and fit it to the heaps of a sample of `train`'s sources.

    Does nothing if the model has no reversible fold, or if its kernel was trained jointly.
    """
    if not isinstance(model, TreeHeap) or not model.fold.reversible or model.config.repair:
        return
    batches = train.build_batches(BATCH_TOKENS, np.random.default_rng(seed))[:MAX_BATCHES]
    sources = (torch.from_numpy(train.get_batch(rows)[0]).to(model.device) for rows in batches)
    with torch.no_grad():
        heaps = cycle([model.eval().build_heap(source) for source in sources])
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        model.attach_repair_kernel()
    assert model.repair is not None
    kernel = model.repair.requires_grad_()
    config = replace(model.config, learning_rate=LEARNING_RATE, weight_decay=0.0)
    step_count = min(MAX_STEPS, 10 * len(batches))
    fit_module(kernel, lambda _: compute_kernel_loss(kernel, next(heaps), min_height=1), step_count, config)
    kernel.requires_grad_(False).zero_grad()
