"""Trained routing, for vectors that axis-aligned splits cannot separate.

Each node has a hyperplane, and a vector goes right if `x · direction ≥ threshold`. The loss is the squared
error of predicting a vector's target by the mean of each node on its path. The left/right decision has no
gradient, so training uses the straight-through estimator: a step function forward, the identity backward.
"""

import numpy as np
import torch
from jaxtyping import Float
from numpy.typing import ArrayLike
from torch import Tensor, nn

from treeheap.config.schema import Config
from treeheap.echo.limits import check_range
from treeheap.echo.vectors import Vectors, iterate_chunks, validate_vectors
from treeheap.errors import InputError
from treeheap.evidence.vectors import normalize_vectors
from treeheap.training.optimizer import fit_module

MAX_DEPTH = 10  # a training step scores all 2^depth - 1 nodes
DEFAULT_STEPS = 400
BATCH_SIZE = 512
GRADIENT_MARGIN = 0.5  # in standard deviations. Without a margin, all vectors collapse into one leaf
OPTIMIZER_CONFIG = Config(learning_rate=0.1)


def binarize_scores(scores: Tensor) -> Tensor:
    """Return 1 (right) where `scores` >= 0, else 0. Gradients pass only within `GRADIENT_MARGIN` of 0."""
    clamped = scores.clamp(-GRADIENT_MARGIN, GRADIENT_MARGIN)
    return (scores >= 0).to(scores.dtype) + (clamped - clamped.detach())


class TrainedRouting(nn.Module):
    """Hyperplane splits, trained on construction.

    Args:
        vectors: The vectors to fit.
        depth: The number of splits from the root to a leaf.
        targets: One row per vector, which should vary little within a leaf. Defaults to `vectors`.
        steps: The number of training steps.
        seed: Seeds the initial hyperplanes and the batches.

    Raises:
        TreeheapError: `depth` is not from 1 to `MAX_DEPTH`, or `targets` is invalid.
    """

    def __init__(
        self,
        vectors: Vectors,
        depth: int,
        targets: ArrayLike | None = None,
        steps: int = DEFAULT_STEPS,
        seed: int = 0,
    ) -> None:
        super().__init__()
        check_range("`depth` for trained routing", depth, 1, MAX_DEPTH)
        self.depth = depth
        self._center, self._scale = _compute_center_and_scale(vectors)
        inputs = self._standardize_vectors(vectors).float()
        expected = inputs
        if targets is not None:
            targets = validate_vectors(targets, "`targets`")
            if len(targets) != len(vectors):
                raise InputError(
                    f"`targets` has {len(targets):,} rows for {len(vectors):,} vectors; pass one per vector"
                )
            center, scale = _compute_center_and_scale(targets)
            expected = torch.from_numpy((targets - center) / scale).float()

        # Node 0 is the root, and node i has the children 2i + 1 and 2i + 2.
        node_count = 2**depth - 1
        rng = np.random.default_rng(seed)
        directions = rng.normal(size=(node_count, inputs.shape[1]))
        self.directions = nn.Parameter(torch.from_numpy(directions).float())
        self.thresholds = nn.Parameter(torch.zeros(node_count))

        def compute_batch_loss(_schedule_fraction: float) -> Tensor:
            rows = rng.choice(len(inputs), min(len(inputs), BATCH_SIZE), replace=False)
            return self._compute_loss(inputs[rows], expected[rows])

        fit_module(self, compute_batch_loss, steps, OPTIMIZER_CONFIG)
        self.paths = self.route(vectors)

    @torch.no_grad()
    def route(self, vectors: Vectors) -> np.ndarray:
        """Return the path of each vector."""
        directions = normalize_vectors(self.directions).double()
        paths = []
        for rows in iterate_chunks(len(vectors)):
            inputs = self._standardize_vectors(vectors[rows])
            nodes = torch.zeros(len(inputs), dtype=torch.long)
            for _ in range(self.depth):
                is_right = (inputs * directions[nodes]).sum(1) >= self.thresholds[nodes]
                nodes = 2 * nodes + 1 + is_right
            paths.append(nodes.numpy() - len(directions))
        return np.concatenate(paths)

    def _standardize_vectors(self, vectors: Vectors) -> Tensor:
        return torch.from_numpy((vectors - self._center) / self._scale)

    def _compute_loss(
        self, inputs: Float[Tensor, "batch dim"], targets: Float[Tensor, "batch target_dim"]
    ) -> Tensor:
        decisions = binarize_scores(inputs @ normalize_vectors(self.directions).T - self.thresholds)
        membership = torch.ones(len(inputs), 1)  # (batch, nodes): 1 for the node that holds each input
        means = targets.mean(0, keepdim=True)
        total = torch.zeros(())
        for is_right in decisions.split([2**level for level in range(self.depth)], dim=1):
            membership = torch.stack((membership * (1 - is_right), membership * is_right), dim=2).flatten(1)
            with torch.no_grad():
                # The parent's mean counts as one member, so that an empty node has a mean too.
                sums = membership.T @ targets + means.repeat_interleave(2, 0)
                means = sums / (membership.sum(0)[:, None] + 1)
                squared_errors = torch.cdist(targets, means).square()
            total = total + (membership * squared_errors).sum()
        return total / (targets.numel() * self.depth)


def _compute_center_and_scale(vectors: Vectors) -> tuple[np.ndarray, float]:
    """Return the mean, and a single scale for all dimensions, which preserves distance ratios."""
    scale = float(vectors.var(0, dtype=np.float64).mean() ** 0.5)
    return vectors.mean(0, dtype=np.float64), scale or 1.0
