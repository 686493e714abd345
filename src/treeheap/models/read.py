"""READ: each head walks down the tree with its query, and averages the nodes where it stops.

stop logit = q·(node W_s) + bias[height] - 2        left logit = exp(4 scale[height]) q·((left - right) W_k)
"""

from functools import partial
from typing import NamedTuple

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn

from treeheap.heap.addresses import (
    MAX_HEIGHT,
    compute_branch_heights,
    compute_branch_indices,
    compute_node_mask,
)
from treeheap.heap.onnx_operators import is_exporting, mark_read
from treeheap.heap.walk import MASKED_LOGIT, compute_walk_mass
from treeheap.models.base import AttentionHook, Hidden, ReadOptions
from treeheap.models.layers import (
    Attention,
    AttentionMemory,
    Heads,
    build_linear,
    merge_heads,
    normalize,
    split_heads,
)
from treeheap.models.location import MovePredictor, ReadSteps, apply_location_prior, read_all_nodes


class TreeLayout(NamedTuple):
    """The normalized nodes of a heap, gathered once for all decoder layers."""

    nodes: Float[Tensor, "batch nodes dim"]  # leaves, then branches
    branches: Float[Tensor, "batch branches dim"]
    child_differences: Float[Tensor, "batch branches dim"]  # left child minus right child
    branch_heights: Int[Tensor, " branches"]
    leaf_mask: Bool[Tensor, "batch leaves"]

    @classmethod
    def from_levels(
        cls, levels: Float[Tensor, "batch all dim"], mask: Bool[Tensor, "batch leaves"]
    ) -> TreeLayout:
        """Gather the layout from the concatenated `levels` of a heap."""
        width, device = mask.shape[1], mask.device
        levels = normalize(levels)
        branch_indices, left_indices = compute_branch_indices(width, device)
        branches = levels.index_select(1, branch_indices)
        child_differences = levels.index_select(1, left_indices) - levels.index_select(1, left_indices + 1)
        nodes = torch.cat((levels[:, :width], branches), dim=1)
        return cls(nodes, branches, child_differences, compute_branch_heights(width, device), mask)


class ReadMemory(NamedTuple):
    keys: Float[Tensor, "batch heads size keys"]  # stop keys, left keys, then any match keys
    biases: Float[Tensor, "batch heads 1 logits"]  # of the match keys too, with the location prior
    values: Float[Tensor, "batch heads nodes size"]


class Read(nn.Module):
    """One layer's READ.

    Args:
        dim: The model width.
        head_count: The number of independent walks.
        match_rate: The fraction of training reads in which a node's mass is also multiplied by
            exp(q·(node W_k)). Above 0, every read in evaluation is.
        has_prior: Whether to use the location prior.
    """

    def __init__(self, dim: int, head_count: int, match_rate: float, has_prior: bool) -> None:
        super().__init__()
        self.head_count, self.match_rate = head_count, match_rate
        self.query, self.stop, self.key, self.value = (build_linear(dim, dim) for _ in range(4))
        self.out = build_linear(dim, dim, zero=True)
        # These are increments over the height below, so a height unseen in training repeats the last one.
        self.bias_steps = nn.Parameter(torch.zeros(head_count, MAX_HEIGHT))
        self.scale_steps = nn.Parameter(torch.zeros(head_count, MAX_HEIGHT))
        self.prior = MovePredictor(dim, head_count) if has_prior else None

    def project_memory(self, tree: TreeLayout) -> ReadMemory:
        """Return the keys, biases and values of `tree`."""
        batch_size, head_size = tree.nodes.shape[0], tree.nodes.shape[2] // self.head_count

        def project_heads(layer: nn.Module, nodes: Tensor) -> Heads:
            return split_heads(layer(nodes), batch_size, self.head_count)

        bias = self.bias_steps.cumsum(1).index_select(1, tree.branch_heights - 1)
        scale = self.scale_steps.cumsum(1).index_select(1, tree.branch_heights - 1)
        left_keys = project_heads(self.key, tree.child_differences)
        keys = [
            project_heads(self.stop, tree.branches),
            left_keys * (4 * scale).exp()[..., None].to(left_keys.dtype),
        ]
        if self.match_rate:
            keys.append(project_heads(self.key, tree.nodes))
        elif self.prior:
            keys.append(split_heads(torch.zeros_like(tree.nodes), batch_size, self.head_count))
        # At a node without a right child the walk never stops, and always goes left.
        mask = tree.leaf_mask[:, None, 1:]
        biases = [
            torch.where(mask, bias - 2, MASKED_LOGIT),
            torch.where(mask, torch.zeros_like(bias), -MASKED_LOGIT),
        ]
        if self.prior:  # unlike the walk, a move can reach the padding
            node_mask = compute_node_mask(tree.leaf_mask)[:, None].expand(-1, self.head_count, -1)
            biases.append(torch.where(node_mask, 0.0, MASKED_LOGIT))
        values = project_heads(self.value, tree.nodes).contiguous()
        return ReadMemory(
            (torch.cat(keys, dim=2) * head_size**-0.5).mT, torch.cat(biases, dim=2)[:, :, None], values
        )

    def forward(
        self,
        x: Hidden,
        memory: ReadMemory,
        path_indices: Tensor,
        previous_mass: Tensor | None,
        options: ReadOptions,
    ) -> tuple[Hidden, Tensor | None]:
        """Return what the heads read, and with the location prior the mass of the last step."""
        batch_size = memory.keys.shape[0]
        query = split_heads(self.query(x), batch_size, self.head_count)
        moves = self.prior(x, batch_size) if self.prior else None
        inputs = {"query": query, **memory._asdict()}
        if moves is not None and previous_mass is not None:
            inputs |= {"moves": moves, "previous_mass": previous_mass}
        if options.walk_width is not None:
            read, last_mass = _read_bounded(inputs, options.walk_width, options.attention_hook)
        else:
            compute_mass = partial(self._compute_mass, memory, path_indices[0])
            steps = ReadSteps(query, moves, self._sample_match_mask(query))
            read, last_mass = read_all_nodes(compute_mass, steps, memory.values, previous_mass, options)
        if is_exporting():
            if last_mass is None:
                [read] = mark_read(inputs, {"read": read})
            else:
                read, last_mass = mark_read(inputs, {"read": read, "tracked": last_mass})
        return self.out(merge_heads(read, x)), last_mass

    def _sample_match_mask(self, query: Heads) -> Tensor | None:
        """Return which reads use matching. Dropping it at times forces the walk itself to learn to route."""
        if not (self.training and 0 < self.match_rate < 1):
            return None
        return torch.rand_like(query[..., :1]) < self.match_rate

    def _compute_mass(
        self, memory: ReadMemory, path_indices: Tensor, steps: ReadSteps, previous_mass: Tensor | None
    ) -> Tensor:
        scores, biases = steps.query @ memory.keys, memory.biases
        if not (self.match_rate or self.prior):
            return compute_walk_mass(scores + biases, path_indices)
        node_count = memory.values.shape[2]
        sizes = node_count - 1, node_count
        if steps.moves is None or previous_mass is None:
            logits, match_scores = scores.split(sizes, dim=-1)
            if steps.match_mask is not None:
                match_scores = match_scores * steps.match_mask
            return compute_walk_mass(logits + biases, path_indices, match_scores)
        logits, match_scores = (scores + biases).split(sizes, dim=-1)
        if steps.match_mask is not None:
            match_scores = torch.where(steps.match_mask, match_scores, biases[..., node_count - 1 :])
        restart_mass, match_weights = compute_walk_mass(logits, path_indices), match_scores.softmax(-1)
        return apply_location_prior(
            restart_mass, match_weights, steps.moves, previous_mass, has_branches=True
        )


def _read_bounded(
    inputs: dict[str, Tensor], walk_width: int, attention_hook: AttentionHook | None
) -> tuple[Heads, Tensor | None]:
    from treeheap.heap.bounded import read_bounded  # numba is slow to import

    query = inputs["query"]
    arrays = {role: tensor.float().numpy(force=True) for role, tensor in inputs.items()}
    arrays["keys"] = arrays["keys"].mT
    result = read_bounded(**arrays, walk_width=walk_width, return_mass=attention_hook is not None)
    if attention_hook:
        attention_hook(torch.from_numpy(result.mass).to(query.device))
    tracked = torch.from_numpy(result.tracked).to(query.device) if "moves" in inputs else None
    return torch.from_numpy(result.read).to(query), tracked


class FlatRead(Attention):
    """Attention over a flat list of nodes. With the location prior, a restart is uniform over them."""

    def __init__(self, dim: int, head_count: int, has_prior: bool) -> None:
        super().__init__(dim, head_count)
        self.prior = MovePredictor(dim, head_count) if has_prior else None

    def forward(  # type: ignore[override]
        self,
        x: Hidden,
        memory: AttentionMemory,
        bias: Tensor,
        previous_mass: Tensor | None,
        options: ReadOptions,
    ) -> tuple[Hidden, Tensor | None]:
        if self.prior is None:
            return super().forward(x, memory, bias), None

        def compute_mass(steps: ReadSteps, previous_mass: Tensor | None) -> Tensor:
            assert steps.moves is not None and previous_mass is not None
            match_weights = (steps.query @ memory.keys + bias).softmax(-1)
            restart_mass = bias.softmax(-1).expand_as(match_weights)
            return apply_location_prior(restart_mass, match_weights, steps.moves, previous_mass, False)

        batch_size = memory.keys.shape[0]
        steps = ReadSteps(split_heads(self.query(x), batch_size, self.head_count), self.prior(x, batch_size))
        read, last_mass = read_all_nodes(compute_mass, steps, memory.values, previous_mass, ReadOptions())
        return self.out(merge_heads(read, x)), last_mass
