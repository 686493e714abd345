"""The experiment's differentiable models: parameter trees read by a soft kernel, and lookup tables.

A tree is complete, with the root at index 0 and the children of node i at 2i+1 and 2i+2. Each item has an
address of one learned bit per level. At inner node i, the kernel reads the node's parameters and the state:

    (stop, left, right) = softmax(θ_i + (H_i, H_left, H_right) · W)      H_i = the state's weight under i

The output for item x is

    P(stop on the path to x) · (keep · H_x + (write + start · S) · value_x)

where S is 1 on the starting workspace and otherwise 0. All coefficients are learned. With keep = 0 a head
outputs a constant, so only its loss makes it a filter. A lookup table outputs gate_x · H_x + S · value_x.

The first axis of each parameter is the head. Heads share no parameter, except optionally one address tensor.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from treeheap.errors import ConfigError
from treeheap.forest.experiment.task import HEAD_COUNT, ITEMS, Examples
from treeheap.forest.trace import TraceWriter

INITIAL_STD = 0.1
LEARNING_RATE = 0.1
MIN_VISIT_PROBABILITY = 0.01
SCALE_BITS = 16
MIN_VALUE_BITS, MAX_VALUE_BITS = 2, 24

# A tree has the keys value, read (keep, write, start), node (θ), state (W) and address.
# A lookup table has the keys value and gate.
Parameters = dict[str, Tensor]


class Prediction(NamedTuple):
    states: Tensor  # (heads, cases, items)
    visit_counts: Tensor  # (heads, cases); the nodes and items reached


class QuantizedParameters(NamedTuple):
    parameters: Parameters
    byte_count: int


def initialize_trees(depth: int, generator: torch.Generator, share_addresses: bool = False) -> Parameters:
    """Return random parameters for one tree per head."""
    shapes = {
        "value": (HEAD_COUNT, len(ITEMS)),
        "read": (HEAD_COUNT, 3),
        "node": (HEAD_COUNT, 2**depth - 1, 3),
        "state": (HEAD_COUNT, 3, 3),
        "address": (1 if share_addresses else HEAD_COUNT, len(ITEMS), depth),
    }
    return {name: INITIAL_STD * torch.randn(shape, generator=generator) for name, shape in shapes.items()}


def initialize_tables(generator: torch.Generator) -> Parameters:
    """Return random parameters for one lookup table per head."""
    shape = (HEAD_COUNT, len(ITEMS))
    return {name: INITIAL_STD * torch.randn(shape, generator=generator) for name in ("value", "gate")}


def compute_subtree_membership(right_probabilities: Tensor) -> Tensor:
    """Convert (..., items, depth) probabilities of branching right to (..., items, nodes) memberships."""
    levels = [torch.ones_like(right_probabilities[..., :1])]
    for right in right_probabilities.split(1, dim=-1):
        levels.append(torch.stack((levels[-1] * (1 - right), levels[-1] * right), dim=-1).flatten(-2))
    return torch.cat(levels, dim=-1)


def apply_heads(parameters: Parameters, states: Tensor, start_flags: Tensor) -> Prediction:
    """Apply each head to its (cases, items) slice of `states`. Addresses must be probabilities."""
    if "gate" in parameters:
        return _apply_tables(parameters, states, start_flags)
    return _apply_trees(parameters, states, start_flags)


def _apply_tables(parameters: Parameters, states: Tensor, start_flags: Tensor) -> Prediction:
    outputs = parameters["gate"][:, None] * states + start_flags[..., None] * parameters["value"][:, None]
    return Prediction(outputs, torch.full(states.shape[:2], float(states.shape[-1])))


def _apply_trees(parameters: Parameters, states: Tensor, start_flags: Tensor) -> Prediction:
    depth, inner_count = parameters["address"].shape[-1], parameters["node"].shape[1]
    keep, write, start = parameters["read"][:, None, None].unbind(-1)
    values = keep * states + (write + start * start_flags[..., None]) * parameters["value"][:, None]
    membership = compute_subtree_membership(parameters["address"])
    node_weights = states @ membership
    features = torch.stack(
        (node_weights[..., :inner_count], node_weights[..., 1::2], node_weights[..., 2::2]), dim=-1
    )
    actions = (parameters["node"][:, None] + features @ parameters["state"][:, None]).softmax(-1)
    reach_by_level = [torch.ones_like(node_weights[..., :1])]
    for level_actions in actions.split([2**level for level in range(depth)], dim=2):
        reach_by_level.append((reach_by_level[-1][..., None] * level_actions[..., 1:]).flatten(-2))
    reach = torch.cat(reach_by_level, dim=-1)
    stop_probabilities = torch.cat((reach[..., :inner_count] * actions[..., 0], reach_by_level[-1]), dim=-1)
    gates = stop_probabilities @ membership.mT
    visit_counts = (reach > MIN_VISIT_PROBABILITY).sum(-1) + (gates > MIN_VISIT_PROBABILITY).sum(-1)
    return Prediction(gates * values, visit_counts.float())


def train_heads(
    initial_parameters: Parameters,
    examples: Examples,
    step_count: int,
    freeze_addresses: bool = False,
    write_trace: TraceWriter | None = None,
) -> Parameters:
    """Minimize each head's squared error with Adam, and return the trained parameters.

    The address logits are sharpened by a factor that rises from 1 to 100 in the second half of training.
    With `freeze_addresses`, the addresses keep the signs of their initial logits.
    """
    parameters = {name: tensor.clone().requires_grad_() for name, tensor in initial_parameters.items()}
    optimizer = torch.optim.Adam(parameters.values(), betas=(0.9, 0.95))
    for step in range(step_count):
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * min(1, 4 * (1 - step / step_count))
        relaxed = dict(parameters)
        if freeze_addresses:
            relaxed["address"] = (initial_parameters["address"] > 0).float()
        elif "address" in parameters:
            inverse_temperature = 100 ** max(0, 2 * step / step_count - 1)
            relaxed["address"] = (parameters["address"] * inverse_temperature).sigmoid()
        outputs = apply_heads(relaxed, examples.states, examples.start_flags).states
        item_losses = (outputs - examples.targets).square().mean(1)
        optimizer.zero_grad()
        item_losses.sum().backward()
        if write_trace is None:
            optimizer.step()
            continue
        nodes = parameters["node"]
        previous_nodes = nodes.detach().clone()
        optimizer.step()
        assert nodes.grad is not None
        subtree_losses = item_losses[:, None] @ compute_subtree_membership(relaxed["address"])
        write_trace(
            {
                "step": step,
                "loss": subtree_losses[:, 0, : nodes.shape[1]].tolist(),
                "gradient": nodes.grad.norm(dim=-1).tolist(),
                "change": (nodes - previous_nodes).norm(dim=-1).tolist(),
            }
        )
    return {name: tensor.detach() for name, tensor in parameters.items()}


def quantize_parameters(parameters: Parameters, budget: int) -> QuantizedParameters:
    """Round `parameters` to fit in `budget` bytes.

    An address takes one bit per level. Every other tensor takes a float16 scale, and the remaining bits are
    divided equally among their values.

    Raises:
        ConfigError: `budget` leaves fewer than `MIN_VALUE_BITS` bits for each value.
    """
    continuous = {name: tensor for name, tensor in parameters.items() if name != "address"}
    quantized = {name: (tensor > 0).float() for name, tensor in parameters.items() if name == "address"}
    fixed_bits = sum(tensor.numel() for tensor in quantized.values()) + SCALE_BITS * len(continuous)
    value_count = sum(tensor.numel() for tensor in continuous.values())
    value_bits = (8 * budget - fixed_bits) // value_count
    if value_bits < MIN_VALUE_BITS:
        min_budget = (fixed_bits + MIN_VALUE_BITS * value_count + 7) // 8
        raise ConfigError(f"`budget` must be at least {min_budget} bytes for these trees, not {budget}")
    max_level = 2 ** (min(value_bits, MAX_VALUE_BITS) - 1) - 1
    for name, tensor in continuous.items():
        scale = tensor.abs().max().half().float().clamp(min=1e-4) / max_level
        quantized[name] = (tensor / scale).round() * scale
    return QuantizedParameters(quantized, (fixed_bits + value_bits * value_count + 7) // 8)
