"""Teacher forcing: scoring a known target under a model."""

from collections.abc import Iterator

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from treeheap.data.batching import TokenizedDataset
from treeheap.data.tokenizer import PAD
from treeheap.models.base import Hidden, Ids, Model, ReadOptions, Tensors, shift_right

BATCH_TOKENS = 2048
CHUNK_STEPS = 256  # of one decoder call, which bounds the memory of attention
CHUNK_TOKENS = 512  # of one call of the output layer


def run_teacher_forcing(
    model: Model, memory: Tensors, target: Ids, options: ReadOptions | None = None
) -> Hidden:
    """Return the vector that predicts each token of `target`, given `memory` and the tokens before it."""
    state, chunks = model.start(memory), []
    for previous in shift_right(target).split(CHUNK_STEPS, dim=1):
        hidden, state = model.step_with_options(memory, state, previous, options)
        chunks.append(hidden)
    return torch.cat(chunks, dim=1)


def compute_target_nll(model: Model, hidden: Hidden, target: Ids) -> Float[Tensor, " rows"]:
    """Return the negative log likelihood of each row of `target`, summed over its tokens and its EOS."""
    mask = target != PAD
    chunks = zip(hidden[mask].split(CHUNK_TOKENS), target[mask][:, None].split(CHUNK_TOKENS), strict=True)
    log_probs = torch.cat([model.compute_log_probs(vectors).gather(1, ids)[:, 0] for vectors, ids in chunks])
    return -log_probs.new_zeros(target.shape).masked_scatter(mask, log_probs).sum(1)


def iterate_batches(
    pairs: TokenizedDataset, device: torch.device
) -> Iterator[tuple[np.ndarray, Tensor, Tensor]]:
    """Yield the row indices, sources and targets of each batch of one pass over `pairs`."""
    for rows in pairs.build_batches(BATCH_TOKENS):
        source, target = pairs.get_batch(rows)
        yield rows, torch.from_numpy(source).to(device), torch.from_numpy(target).to(device)


@torch.no_grad()
def compute_sentence_nll(
    model: Model, pairs: TokenizedDataset, options: ReadOptions | None = None
) -> np.ndarray:
    """Return the summed NLL of each pair's target. `pairs.lengths[:, 1]` has the token counts."""
    sums = np.zeros(len(pairs))
    for rows, source, target in iterate_batches(pairs, model.device):
        hidden = run_teacher_forcing(model, model.encode(source), target, options)
        sums[rows] = compute_target_nll(model, hidden, target).cpu().numpy()
    return sums
