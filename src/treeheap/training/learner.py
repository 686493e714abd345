"""One training step: forward and backward pass, parameter update and weight averaging."""

import copy
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from treeheap.config.schema import Config
from treeheap.data.batching import TokenizedDataset
from treeheap.data.substitution import substitute_copied_tokens
from treeheap.data.tokenizer import PAD
from treeheap.models.base import Model, shift_right
from treeheap.runtime.cuda_graphs import CudaGraphRunner, supports_cuda_graphs
from treeheap.runtime.devices import create_autocast
from treeheap.training.checkpoint import Checkpoint
from treeheap.training.distributed import ProcessGroup
from treeheap.training.flat_phase import PhasedModel, is_flat_phase
from treeheap.training.loss import cross_entropy
from treeheap.training.optimizer import Optimizer

AVERAGING_WINDOW = 0.1  # the moving average covers about this last fraction of the steps


def seed_device(device: torch.device, seed: int) -> None:
    """Seed the default generator of `device`, and of no other device."""
    if device.type == "cuda":
        with torch.cuda.device(device):
            torch.cuda.manual_seed(seed)
    else:
        torch.default_generator.manual_seed(seed)


class Learner:
    """A model in training, with its optimizer and the moving average of its weights.

    Attributes:
        model: The latest weights.
        averaged_model: The moving average, which is what gets validated and stored.
        checkpoint: Saves and restores all of the above.
    """

    def __init__(self, model: Model, config: Config, dataset: TokenizedDataset, group: ProcessGroup) -> None:
        self._config, self._dataset, self._group = config, dataset, group
        self.model = model.to(group.device).train()
        # Integer buffers, such as counters and tables, cannot be averaged, so both models share them.
        shared = {id(buffer): buffer for buffer in self.model.buffers() if not buffer.is_floating_point()}
        self.averaged_model = copy.deepcopy(self.model, shared).eval().requires_grad_(False)
        self._optimizer = Optimizer(self.model, config)
        self.checkpoint = Checkpoint(self.model, self.averaged_model, self._optimizer)
        self._phased_model = PhasedModel(self.model)
        self._forward = group.wrap_model(self._phased_model)
        self._weights, self._averaged_weights = map(_list_float_tensors, (self.model, self.averaged_model))
        self._loss_names: list[str] = []
        self._run_backward = self._create_backward_runner()

    def _create_backward_runner(self) -> Callable[..., tuple[Tensor, ...]]:
        if self._group.size == 1 and supports_cuda_graphs(self.model):
            return CudaGraphRunner(self._compute_gradients, self._group.device)
        return self._compute_gradients

    def train_batch(self, rows: np.ndarray, step: int, schedule_fraction: float) -> dict[str, float]:
        """Update the model on one batch. All randomness follows from the seed, `step` and the rank.

        Returns:
            This process's target token count as "tokens", and each loss summed over those tokens.

        Raises:
            DivergenceError: The loss or its gradient is not finite.
        """
        is_flat = is_flat_phase(self._config, schedule_fraction)
        if is_flat != self._phased_model.is_flat:  # a captured graph would replay the other phase
            self._phased_model.is_flat, self._run_backward = is_flat, self._create_backward_runner()
        group, device = self._group, self._group.device
        seed_sequence = np.random.SeedSequence([self._config.seed, step, group.rank])
        seed_device(device, int(seed_sequence.generate_state(1)[0]))
        token_count = int(self._dataset.lengths[rows, 1].sum())
        rows, shard_weight = group.shard_batch(rows)
        batch = self._dataset.get_batch(rows)
        if self._config.substitution:
            batch = substitute_copied_tokens(
                *batch, self._config.substitution, np.random.default_rng(seed_sequence)
            )
        source, target = (torch.from_numpy(side).to(device) for side in batch)
        # DistributedDataParallel averages over processes, and the loss must be a mean over tokens.
        scale = torch.full((), shard_weight * group.size / token_count, device=device)
        loss_plus_grad_norm, *sums = self._run_backward(source, target, scale)[0].tolist()
        self._optimizer.apply_gradients(loss_plus_grad_norm, schedule_fraction)
        torch._foreach_lerp_(self._averaged_weights, self._weights, 1 / (1 + AVERAGING_WINDOW * step))
        return {name: shard_weight * value for name, value in zip(self._loss_names, sums, strict=True)}

    def _compute_gradients(self, source: Tensor, target: Tensor, scale: Tensor) -> tuple[Tensor]:
        """Return one vector: the loss plus the gradient norm, then the sums that `_loss_names` names."""
        config = self._config
        consistency = config.consistency or 0.0
        pass_count = 2 if consistency else 1  # each pass has its own dropout mask
        source, target = source.repeat(pass_count, 1), target.repeat(pass_count, 1)
        with create_autocast(source.device):
            hidden, auxiliary_losses = self._forward(source, shift_right(target))
        loss, nll = cross_entropy(
            hidden.flatten(0, 1),
            self.model.output_weights,
            target.flatten(),
            config.label_smoothing or 0.0,
            consistency,
        )
        sums = {"tokens": (target != PAD).sum(dtype=torch.float32), "train_nll": nll}
        for name, mean_loss in auxiliary_losses.items():
            sums[f"{name}_loss"] = mean_loss * sums["tokens"]
            loss = loss + getattr(config, name, 1.0) * sums[f"{name}_loss"]
        self._loss_names = list(sums)
        loss_plus_grad_norm = self._optimizer.compute_gradients(loss * scale / pass_count)
        return (torch.stack([loss_plus_grad_norm, *sums.values()]).detach() / pass_count,)


def _list_float_tensors(model: Model) -> list[Tensor]:
    return [tensor for tensor in model.state_dict().values() if tensor.is_floating_point()]
