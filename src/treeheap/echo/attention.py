"""One self-attention layer, trained with an MSE loss to reproduce its input.

    weights = softmax(sharpness · cos(x W_q, x W_k))        output = weights · x

Scores are cosines because, with a dot product, a short vector cannot score itself above a longer parallel
one. Values are not projected: with a W_v, training keeps the attention matrix nearly uniform and amplifies
its small variations, which lowers the loss without converging to the diagonal.
"""

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import pad

from treeheap.config.schema import Config
from treeheap.echo.limits import check_range
from treeheap.echo.vectors import Vectors
from treeheap.evidence.vectors import cosine_similarities, mse
from treeheap.training.optimizer import fit_module

MAX_TOKENS = 2048
DEFAULT_STEPS = 1500
OPTIMIZER_CONFIG = Config(learning_rate=0.03)


class _CosineAttention(nn.Module):
    def __init__(self, dim: int, generator: torch.Generator) -> None:
        super().__init__()
        self.query = nn.Parameter(nn.init.orthogonal_(torch.empty(dim + 1, dim + 1), generator=generator))
        self.key = nn.Parameter(nn.init.orthogonal_(torch.empty(dim + 1, dim + 1), generator=generator))
        self.log_sharpness = nn.Parameter(torch.zeros(()))

    def forward(
        self, queries: Float[Tensor, "queries dim"], keys: Float[Tensor, "keys dim"]
    ) -> Float[Tensor, "queries keys"]:
        # The appended column of ones gives W_q and W_k a bias.
        queries = pad(queries, (0, 1), value=1)
        keys = pad(keys, (0, 1), value=1)
        scores = cosine_similarities(queries @ self.query, keys @ self.key)
        return (self.log_sharpness.exp() * scores).softmax(-1)


class SelfAttention:
    """A structure that trains an attention layer on the vectors that it stores.

    Attributes:
        initial_weights: The attention matrix before training. `store` sets all three attributes.
        final_weights: The attention matrix after training.
        diagonal_masses: The mean diagonal weight before each step, and after the last.
    """

    def __init__(self, steps: int = DEFAULT_STEPS, seed: int = 0) -> None:
        self.steps = steps
        self.seed = seed

    def store(self, vectors: Vectors) -> None:
        """Train the layer. Raise TreeheapError if there are more than `MAX_TOKENS` vectors."""
        check_range("the number of tokens for attention", len(vectors), 1, MAX_TOKENS)
        # The inputs are whitened, so that one learning rate suits any embedding.
        self._center = vectors.mean(0, dtype=np.float64)
        _, singular_values, axes = np.linalg.svd(vectors - self._center, full_matrices=False)
        rank = max(1, int((singular_values > 1e-6 * singular_values[0]).sum()))
        self._basis = axes[:rank] * singular_values[:rank, None] / len(vectors) ** 0.5
        self._stored = self._whiten_vectors(vectors)
        self._layer = _CosineAttention(rank, torch.Generator().manual_seed(self.seed))
        self.initial_weights = self._compute_weights()
        self.diagonal_masses: list[float] = []

        def compute_loss(_schedule_fraction: float) -> Tensor:
            weights = self._layer(self._stored, self._stored)
            self.diagonal_masses.append(weights.diagonal().mean().item())
            return mse(weights @ self._stored, self._stored)

        fit_module(self._layer, compute_loss, self.steps, OPTIMIZER_CONFIG)
        self.final_weights = self._compute_weights()
        self.diagonal_masses.append(float(self.final_weights.diagonal().mean()))

    @torch.no_grad()
    def recall(self, vectors: Vectors) -> Vectors:
        """Return the attention output for each query."""
        weights = self._layer(self._whiten_vectors(vectors), self._stored)
        return (weights @ self._stored).numpy() @ self._basis + self._center

    def _whiten_vectors(self, vectors: Vectors) -> Float[Tensor, "tokens rank"]:
        return torch.from_numpy((vectors - self._center) @ np.linalg.pinv(self._basis)).float()

    @torch.no_grad()
    def _compute_weights(self) -> np.ndarray:
        return self._layer(self._stored, self._stored).numpy()
