"""The tensors that resuming needs: the latest weights, their moving average and the optimizer state."""

from collections import defaultdict

import safetensors.torch
import torch
from torch import Tensor, nn

from treeheap.errors import CorruptFileError
from treeheap.models.loading import serialize_tensors
from treeheap.runs.run import CHECKPOINT, Run
from treeheap.training.optimizer import Optimizer

_OPTIMIZER_PREFIX = "optimizer."
_FORMAT_1_PREFIX = "optimiser."
_FORMAT_1_ADAMW_KINDS = {"mean": "exp_avg", "square": "exp_avg_sq", "count": "step"}


class Checkpoint:
    """Saves and restores the live tensors of a trainer, by name."""

    def __init__(self, model: nn.Module, averaged_model: nn.Module, optimizer: Optimizer) -> None:
        self._model = model
        self._tensors = {
            **model.state_dict(prefix="model."),
            **averaged_model.state_dict(prefix="averaged."),
            **{_OPTIMIZER_PREFIX + name: tensor for name, tensor in optimizer.state.items()},
        }

    def serialize(self) -> bytes:
        return serialize_tensors(self._tensors)

    def restore(self, run: Run) -> None:
        """Copy the checkpoint of `run` into the live tensors.

        Raises:
            CorruptFileError: The checkpoint belongs to a model with other parameters.
        """
        stored = safetensors.torch.load(run.read(CHECKPOINT))
        error = CorruptFileError(
            f"the checkpoint in {run.directory} does not match this model; pass the classes that trained it"
        )
        if any(name.startswith(_FORMAT_1_PREFIX) for name in stored):
            try:
                stored |= _name_format_1_state(stored, self._model)
            except KeyError, ValueError:
                raise error from None
            # A custom model's parameter may now be in another group, where its state starts from zero.
            stored = self._tensors | stored
        for name, tensor in self._tensors.items():
            if name not in stored or stored[name].shape != tensor.shape:
                raise error
            tensor.copy_(stored[name])


def _name_format_1_state(stored: dict[str, Tensor], model: nn.Module) -> dict[str, Tensor]:
    """Return format 1's optimizer state by parameter name.

    Format 1 numbered one momentum stack per matrix shape, and then the AdamW state of the embeddings
    followed by that of the remaining parameters, each in registration order.
    """
    embedding_ids = {id(module.weight) for module in model.modules() if isinstance(module, nn.Embedding)}
    matrices_by_shape: dict[torch.Size, list[str]] = defaultdict(list)
    embeddings, vectors = [], []
    for name, parameter in model.named_parameters():
        if not parameter.requires_grad:
            continue
        if id(parameter) in embedding_ids:
            embeddings.append(name)
        elif parameter.ndim == 2 and name.rpartition(".")[2].split("_")[0] == "weight":
            matrices_by_shape[parameter.shape].append(name)
        else:
            vectors.append(name)
    state = {}
    for index, names in enumerate(matrices_by_shape.values()):
        for name, momentum in zip(names, stored[f"{_FORMAT_1_PREFIX}momentum.{index}"], strict=True):
            state[f"{_OPTIMIZER_PREFIX}{name}.momentum"] = momentum
    for index, name in enumerate(embeddings + vectors):
        for old_kind, kind in _FORMAT_1_ADAMW_KINDS.items():
            state[f"{_OPTIMIZER_PREFIX}{name}.{kind}"] = stored[f"{_FORMAT_1_PREFIX}{old_kind}.{index}"]
    return state
