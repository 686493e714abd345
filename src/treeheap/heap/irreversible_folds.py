"""Three irreversible folds, as baselines for the lifting fold.

Each maps two siblings to their parent with the same weights at every level, and keeps no detail.
"""

import torch
from torch import Tensor, nn

from treeheap.heap.fold import Fold, Pairs


def _build_orthogonal_layer(dim: int, gain: float = 1.0) -> nn.Linear:
    """Return an orthogonally initialized projection, so that repeating it attenuates no direction."""
    layer = nn.Linear(dim, dim, bias=False)
    nn.init.orthogonal_(layer.weight, gain)
    return layer


class MeanFold(Fold):
    """parent = mean(H left, H right). It is invariant to the order of the siblings."""

    def __init__(self, dim: int) -> None:
        super().__init__(dim)
        self.project = _build_orthogonal_layer(dim)

    def forward(self, left: Pairs, right: Pairs) -> tuple[Pairs, Pairs]:
        parent = self.project((left + right) * 0.5)
        return parent, torch.zeros_like(parent)


class RNNFold(Fold):
    """parent = tanh(W right + U tanh(W left)): the state of a recurrent cell after both siblings."""

    def __init__(self, dim: int) -> None:
        super().__init__(dim)
        self.read = _build_orthogonal_layer(dim, 0.5**0.5)  # W
        self.carry = _build_orthogonal_layer(dim)  # U

    def forward(self, left: Pairs, right: Pairs) -> tuple[Pairs, Pairs]:
        parent = (self.read(right) + self.carry(self.read(left).tanh())).tanh()
        return parent, torch.zeros_like(parent)


def _split_two_heads(vectors: Tensor) -> Tensor:
    return vectors.unflatten(-1, (2, -1))


class AttentionFold(Fold):
    """parent = mean(softmax(Q Kᵀ / √size) V) over the two siblings, in two heads.

    Queries and keys include a learned embedding of each side; without it attention ignores their order.
    """

    def __init__(self, dim: int) -> None:
        super().__init__(dim)
        self.query = _build_orthogonal_layer(dim, 0.1)
        self.key = _build_orthogonal_layer(dim, 0.1)
        self.value = _build_orthogonal_layer(dim)
        self.out = _build_orthogonal_layer(dim)
        self.sides = nn.Parameter(torch.randn(2, dim))

    def forward(self, left: Pairs, right: Pairs) -> tuple[Pairs, Pairs]:
        first, second = left + self.sides[0], right + self.sides[1]
        # A softmax over two keys is a sigmoid of their difference, so no 2 by 2 matrix is needed.
        key_difference = _split_two_heads(self.key(first - second))

        def compute_left_weight(sibling: Pairs) -> Tensor:
            score = (_split_two_heads(self.query(sibling)) * key_difference).sum(-1)
            return (score * key_difference.shape[-1] ** -0.5).sigmoid()

        left_weight = (compute_left_weight(first) + compute_left_weight(second))[..., None] * 0.5
        left_value, right_value = _split_two_heads(self.value(left)), _split_two_heads(self.value(right))
        parent = self.out((right_value + left_weight * (left_value - right_value)).flatten(-2))
        return parent, torch.zeros_like(parent)
