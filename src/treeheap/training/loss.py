"""Cross-entropy with label smoothing, fused with the output projection."""

from typing import Any

import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import pad

from treeheap.data.tokenizer import PAD
from treeheap.models.base import pad_output_weights

CPU_CHUNK_ROWS = 512  # small enough that a chunk's logits stay in the cache
GPU_CHUNK_ROWS = 16_384
ROW_MULTIPLE = 64  # limits the number of distinct matmul shapes; see `round_lengths`
MAX_LOG_ODDS = 60  # keeps the sum of the odds finite in float32


def _add_consistency_term(x: Tensor, consistency: float) -> Tensor:
    """Add `consistency` times the difference between each row and its counterpart in the other half."""
    if not consistency:
        return x
    return x + consistency * (x - x.roll(len(x) // 2, 0))


class _FusedCrossEntropy(torch.autograd.Function):
    """Computes the gradients in the forward pass, so that the logits are never stored.

    The gradient of the logits is softmax minus target. The consistency loss adds a multiple of the
    difference between the two passes' softmaxes. That term is linear, so it is applied to the
    (tokens, dim) factors and not to the (tokens, vocabulary) logits.
    """

    @staticmethod
    def forward(
        ctx: Any, hidden: Tensor, weights: Tensor, target: Tensor, smoothing: float, consistency: float
    ) -> tuple[Tensor, Tensor]:
        cast_weights = pad_output_weights(weights.to(hidden.dtype))
        chunk_rows = CPU_CHUNK_ROWS if hidden.is_cpu else GPU_CHUNK_ROWS
        token_count = len(target)
        padding = -token_count % ROW_MULTIPLE  # rows of zeros do not change the weight gradient
        chunks = zip(
            pad(hidden, (0, 0, 0, padding)).split(chunk_rows),
            pad(_add_consistency_term(hidden, consistency), (0, 0, 0, padding)).split(chunk_rows),
            pad(target, (0, padding)).split(chunk_rows),
            strict=True,
        )
        weight_gradient, hidden_gradients, odds_sums = weights.new_zeros(cast_weights.shape), [], []
        for hidden_chunk, adjusted_chunk, target_chunk in chunks:
            target_index = torch.arange(len(hidden_chunk), device=hidden.device), target_chunk
            # Each token's probability relative to the target's. The factors are normalized instead.
            odds = hidden_chunk @ cast_weights.T
            odds.sub_(odds[target_index][:, None]).clamp_(max=MAX_LOG_ODDS).exp_()
            odds[:, len(weights) :] = 0
            odds_sum = odds.sum(1).to(weights.dtype)
            odds[target_index] = (1 - (1 - smoothing) * odds_sum).to(odds.dtype)
            hidden_gradients.append(odds @ cast_weights / odds_sum[:, None])
            weight_gradient += odds.T @ (adjusted_chunk / odds_sum[:, None]).to(odds.dtype)
            odds_sums.append(odds_sum)

        # The smoothing term is uniform over the vocabulary, so it needs only these two vectors.
        mean_weight, hidden_sum = weights.mean(0), hidden.sum(0, dtype=weights.dtype)
        hidden_gradient = _add_consistency_term(torch.cat(hidden_gradients)[:token_count], consistency)
        ctx.save_for_backward(
            hidden_gradient.sub_(smoothing * mean_weight).to(hidden.dtype),
            weight_gradient[: len(weights)].sub_(smoothing / len(weights) * hidden_sum),
        )
        nll = (torch.cat(odds_sums)[:token_count].log() * (target != PAD)).sum()
        ctx.mark_non_differentiable(nll)
        target_logit_sum = (hidden * cast_weights[target]).sum(dtype=weights.dtype)
        return nll + smoothing * (target_logit_sum - hidden_sum @ mean_weight), nll

    @staticmethod
    def backward(ctx: Any, *output_gradients: Tensor) -> tuple[Tensor, Tensor, None, None, None]:
        hidden_gradient, weight_gradient = ctx.saved_tensors
        scale = output_gradients[0]
        return hidden_gradient * scale, weight_gradient * scale, None, None, None


def cross_entropy(
    hidden: Float[Tensor, "tokens dim"],
    weights: Float[Tensor, "vocabulary dim"],
    target: Int[Tensor, " tokens"],
    smoothing: float,
    consistency: float = 0.0,
) -> tuple[Tensor, Tensor]:
    """Compute the cross-entropy of the logits `hidden @ weights.T`, ignoring padding.

    Args:
        hidden: The decoder's output vectors.
        weights: The output embedding.
        target: The expected token ids.
        smoothing: The probability mass that label smoothing spreads over the vocabulary.
        consistency: If positive, the two halves of the rows are two passes over the same targets, and the
            gradient includes, with this weight, each pass's cross-entropy against the other's prediction.

    Returns:
        The summed label-smoothed loss, and the summed NLL, which has no gradient.
    """
    if hidden.is_cpu:
        token_indices = (target != PAD).nonzero()[:, 0]
        hidden, target = hidden.index_select(0, token_indices), target[token_indices]
    else:  # a CUDA graph needs shapes that do not depend on the data
        hidden = hidden * (target != PAD)[:, None]
    with torch.autocast(hidden.device.type, enabled=False):
        return _FusedCrossEntropy.apply(hidden, weights, target, smoothing, consistency)
