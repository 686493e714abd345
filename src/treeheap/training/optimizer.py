"""Muon for weight matrices and AdamW for all other parameters, on one learning-rate schedule."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from treeheap.config.schema import BASE_LEARNING_RATE, BASE_WEIGHT_DECAY, Config
from treeheap.errors import DivergenceError
from treeheap.models.base import group_parameters
from treeheap.runtime.cuda_graphs import CudaGraphRunner, supports_cuda_graphs
from treeheap.runtime.devices import get_compute_dtype

MOMENTUM = 0.9
NEWTON_SCHULZ_STEPS = 3  # the customary five give no better validation loss
EMBEDDING_RATE_FACTOR = 2.5  # an embedding row is rarely updated, and benefits from larger steps
MIN_RATE_FRACTION = 0.01


def orthogonalize(matrices: Tensor) -> Tensor:
    """Move the singular values of a stack of matrices toward 1 by Newton-Schulz iteration."""
    is_tall = matrices.shape[1] > matrices.shape[2]
    x = matrices / (torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True) + 1e-7)
    x = x.to(get_compute_dtype(x.device))
    x = x.mT.contiguous() if is_tall else x
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.mT if is_tall else x


def compute_learning_rate(config: Config, schedule_fraction: float) -> float:
    """Return the rate of a linear warm-up and linear decay, at a `schedule_fraction` from 0 to 1."""
    if schedule_fraction < config.warmup:
        fraction = schedule_fraction / config.warmup
    else:
        fraction = (1 - schedule_fraction) / (1 - config.warmup)
    return (config.learning_rate or BASE_LEARNING_RATE) * max(fraction, MIN_RATE_FRACTION)


def check_finite(loss: float, config: Config) -> None:
    """Raise DivergenceError if `loss` is NaN or infinite."""
    if not math.isfinite(loss):
        rate = config.learning_rate or BASE_LEARNING_RATE
        raise DivergenceError(
            f"the loss became NaN or infinite at a learning rate of {rate:g}. "
            "The best weights so far are kept. Train into a new directory with a lower `learning_rate`"
        )


class _MuonGroup:
    """Matrices of one shape, which are orthogonalized as a batch."""

    def __init__(self, matrices: Mapping[str, nn.Parameter], weight_decay: float) -> None:
        self._matrices: list[Tensor] = list(matrices.values())
        self._weight_decay = weight_decay
        self._gradients = self._matrices[0].new_zeros(len(matrices), *self._matrices[0].shape)
        self._momentum = torch.zeros_like(self._gradients)
        for matrix, gradient in zip(self._matrices, self._gradients, strict=True):
            matrix.grad = gradient
        self.gradients = [self._gradients]
        self.state = {f"{name}.momentum": row for name, row in zip(matrices, self._momentum, strict=True)}

    def update_parameters(self, rate: Tensor) -> None:
        self._momentum.lerp_(self._gradients, 1 - MOMENTUM)
        updates = self._gradients.copy_(orthogonalize(self._gradients.lerp_(self._momentum, MOMENTUM)))
        # This scale gives the update the RMS of an AdamW update, so that one learning rate serves both.
        updates.mul_(rate * 0.2 * max(self._matrices[0].shape) ** 0.5)
        torch._foreach_mul_(self._matrices, 1 - rate * self._weight_decay)
        torch._foreach_sub_(self._matrices, updates.unbind())


@dataclass
class _AdamWGroup:
    parameters: Mapping[str, nn.Parameter]
    weight_decay: float
    rate_factor: float = 1.0

    def __post_init__(self) -> None:
        self.gradients: list[Tensor] = []
        self.state: dict[str, Tensor] = {}
        for name, parameter in self.parameters.items():
            parameter.grad = torch.zeros_like(parameter)
            self.gradients.append(parameter.grad)
            self.state[f"{name}.exp_avg"] = torch.zeros_like(parameter)
            self.state[f"{name}.exp_avg_sq"] = torch.zeros_like(parameter)
            self.state[f"{name}.step"] = torch.zeros((), device=parameter.device)

    def update_parameters(self, rate: Tensor) -> None:
        adamw(
            params=list(self.parameters.values()),
            grads=self.gradients,
            exp_avgs=self._get_state("exp_avg"),
            exp_avg_sqs=self._get_state("exp_avg_sq"),
            max_exp_avg_sqs=[],
            state_steps=self._get_state("step"),
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.98,
            lr=self.rate_factor * rate,
            weight_decay=self.weight_decay,
            eps=1e-9,
            maximize=False,
        )

    def _get_state(self, kind: str) -> list[Tensor]:
        return [self.state[f"{name}.{kind}"] for name in self.parameters]


class Optimizer:
    """Updates the parameters of a module, with the gradient norm clipped to 1.

    The gradient buffers are allocated once, so that CUDA graphs can refer to their addresses.

    Attributes:
        state: All mutable state, keyed by parameter name and kind. Write into the tensors to restore it.
    """

    def __init__(self, module: nn.Module, config: Config) -> None:
        self._config = config
        weight_decay = BASE_WEIGHT_DECAY if config.weight_decay is None else config.weight_decay
        groups = group_parameters(module)
        matrices_by_shape: dict[torch.Size, dict[str, nn.Parameter]] = defaultdict(dict)
        for name, matrix in groups.matrices.items():
            matrices_by_shape[matrix.shape][name] = matrix
        self._groups: list[_MuonGroup | _AdamWGroup] = [
            *(_MuonGroup(matrices, weight_decay) for matrices in matrices_by_shape.values()),
            _AdamWGroup(groups.embeddings, weight_decay, EMBEDDING_RATE_FACTOR),
            _AdamWGroup(groups.vectors, weight_decay=0.0),
        ]
        self._gradients = [gradient for group in self._groups for gradient in group.gradients]
        self.state = {name: tensor for group in self._groups for name, tensor in group.state.items()}
        self._update: Callable[[Tensor], object] = self._update_parameters
        if supports_cuda_graphs(module):
            self._update = CudaGraphRunner(self._update_parameters, self._gradients[0].device)

    def step(self, loss: Tensor, schedule_fraction: float) -> None:
        """Compute the gradients of `loss` and apply them."""
        self.apply_gradients(self.compute_gradients(loss).item(), schedule_fraction)

    def compute_gradients(self, loss: Tensor) -> Tensor:
        """Store the clipped gradients of `loss`, and return the loss plus the unclipped gradient norm."""
        torch._foreach_zero_(self._gradients)
        loss.backward()
        norm = nn.utils.get_total_norm(self._gradients, foreach=True)
        torch._foreach_mul_(self._gradients, (1 / (norm + 1e-6)).clamp(max=1))
        return norm + loss.detach()

    def apply_gradients(self, loss_plus_grad_norm: float, schedule_fraction: float) -> None:
        """Update the parameters with the stored gradients.

        Raises:
            DivergenceError: `loss_plus_grad_norm` is not finite. No parameter has changed.
        """
        check_finite(loss_plus_grad_norm, self._config)
        rate = compute_learning_rate(self._config, schedule_fraction)
        self._update(self._gradients[0].new_full((), rate, dtype=torch.float32))

    @torch.no_grad()
    def _update_parameters(self, rate: Tensor) -> tuple[()]:
        for group in self._groups:
            group.update_parameters(rate)
        return ()


def fit_module(module: nn.Module, loss: Callable[[float], Tensor], steps: int, config: Config) -> list[float]:
    """Train any module in memory, without a run directory.

    Args:
        module: The module whose parameters are updated.
        loss: Computes the loss of one step, given the schedule fraction from 0 to 1.
        steps: The number of updates.
        config: Supplies `learning_rate`, `warmup` and `weight_decay`.

    Returns:
        The loss of each step.

    Raises:
        DivergenceError: A loss or gradient is not finite.
    """
    optimizer, losses = Optimizer(module, config), []
    for step in range(steps):
        step_loss = loss(step / steps)
        optimizer.step(step_loss, step / steps)
        losses.append(step_loss.item())
    return losses
