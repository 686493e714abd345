"""The stop/left/right walk.

    mass(node) = P(stop there) * the product, over the branches above it, of P(continue) * P(this side)

A leaf always stops, so the masses sum to one. Products are sums of logs in float32: a path has a
dozen factors, and bfloat16 would lose the small masses.
"""

from functools import cache

import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import embedding_bag, logsigmoid, pad

from treeheap.heap.addresses import compute_path_indices
from treeheap.heap.onnx_operators import create_scalar, gather_rows, is_exporting, split_halves

MASKED_LOGIT = -1e4  # its probability is exactly 0, and sums and gradients stay finite
MAX_DENSE_WIDTH = 96  # up to this leaf count, a matrix product sums the paths faster than a gather does

Logits = Float[Tensor, "*rows branches"]


def _compute_action_log_probs(stop_logits: Logits, left_logits: Logits) -> tuple[Logits, Logits, Logits]:
    """Return the log probabilities of stop, left and right."""
    stop = logsigmoid(stop_logits)
    left = stop - stop_logits + logsigmoid(left_logits)  # log σ(-x) = log σ(x) - x
    return stop, left, left - left_logits


def _sum_paths(
    action_log_probs: Float[Tensor, "*rows actions"], path_indices: Tensor
) -> Float[Tensor, "*rows nodes"]:
    # With the rows on the last axis, the gather copies contiguous memory.
    columns = pad(action_log_probs.flatten(0, -2), (1, 0)).T.contiguous()
    return embedding_bag(path_indices.T, columns, mode="sum").T.reshape(*action_log_probs.shape[:-1], -1)


@cache
def _build_path_matrix(width: int, device: torch.device) -> Tensor:
    with torch.inference_mode(False):
        identity = torch.eye(3 * (width - 1), device=device)
        return _sum_paths(identity, compute_path_indices(width, device)).contiguous()


def compute_walk_mass(
    logits: Float[Tensor, "*rows logits"],
    path_indices: Int[Tensor, "depth nodes"],
    match_scores: Tensor | None = None,
) -> Float[Tensor, "*rows nodes"]:
    """Return the probability that the walk stops at each leaf and branch.

    Args:
        logits: The stop logit of every branch, then the left logit of every branch.
        path_indices: The result of `compute_path_indices` for this tree.
        match_scores: If given, each mass is multiplied by exp(score) and the masses are renormalized.
    """
    if is_exporting():
        return _multiply_paths(logits, path_indices, match_scores)
    branch_count = logits.shape[-1] // 2
    if not branch_count:
        return logits.new_ones(*logits.shape[:-1], 1)
    action_log_probs = torch.cat(_compute_action_log_probs(*logits.float().tensor_split(2, dim=-1)), dim=-1)
    if branch_count < MAX_DENSE_WIDTH:
        with torch.autocast(logits.device.type, enabled=False):
            log_mass = action_log_probs @ _build_path_matrix(branch_count + 1, logits.device)
    else:
        log_mass = _sum_paths(action_log_probs, path_indices)
    if match_scores is not None:
        log_mass = log_mass + match_scores
    return log_mass.softmax(-1)


def _multiply_paths(logits: Tensor, path_indices: Tensor, match_scores: Tensor | None) -> Tensor:
    """Compute the walk without logarithms, for export.

    ONNX Runtime's Log rounds the last elements of a tensor differently, so results would depend on the batch.
    """
    stop, left_if_continuing = split_halves(logits.movedim(-1, 0).sigmoid())
    continuing = create_scalar(1, stop) - stop
    left = continuing * left_if_continuing
    no_action_padding = (0, 0) * (logits.ndim - 1) + (1, 0)
    action_probs = pad(torch.cat((stop, left, continuing - left)), no_action_padding, value=1.0)
    mass = gather_rows(action_probs, path_indices).prod(0).movedim(0, -1)
    if match_scores is None:
        return mass
    mass = mass * torch.where(mass > 0, match_scores, MASKED_LOGIT).softmax(-1)
    return mass / mass.sum(-1, keepdim=True)
