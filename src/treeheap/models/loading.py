"""Building a model from a configuration, and loading a run's weights into it."""

import re
from collections.abc import Mapping
from dataclasses import replace

import safetensors.torch
import torch
from torch import Tensor

from treeheap.config.schema import MAX_PARAMETERS, Config
from treeheap.data.tokenizer import Tokenizer
from treeheap.errors import LimitExceededError, TreeheapError
from treeheap.models.base import Model, Vocabulary
from treeheap.models.ensemble import Ensemble, TreeHeapEnsemble
from treeheap.models.registry import CustomClasses, get_fold_class, get_model_class
from treeheap.models.treeheap import TreeHeap
from treeheap.runs.run import WEIGHTS, Run

_REPAIR_WEIGHT = re.compile(r"(members\.\d+\.)?repair\.")


def build_model(config: Config, tokenizer: Tokenizer, custom: CustomClasses | None = None) -> Model:
    """Return a randomly initialized model, or an ensemble of `config.ensemble` of them.

    Args:
        config: A configuration whose corpus-dependent defaults are resolved.
        tokenizer: Provides the vocabulary sizes.
        custom: Classes that replace the built-in model or fold.

    Raises:
        TreeheapError: If the model or fold is unknown, or the model exceeds `MAX_PARAMETERS`.
    """
    vocabulary = Vocabulary(tokenizer.vocab_size, tokenizer.target_size)
    member_config, custom = replace(config, ensemble=1), custom or CustomClasses()
    _check_parameter_count(config, vocabulary, custom)
    members = [_build_member(member_config, vocabulary, custom) for _ in range(config.ensemble)]
    if len(members) == 1:
        return members[0]
    trees = [member for member in members if isinstance(member, TreeHeap)]
    return TreeHeapEnsemble(config, trees) if trees else Ensemble(config, members)


def _build_member(config: Config, vocabulary: Vocabulary, custom: CustomClasses) -> Model:
    model_class = custom.model or get_model_class(config.model, config.read)
    if issubclass(model_class, TreeHeap):
        return model_class(config, vocabulary, custom.fold or get_fold_class(config.fold))
    return model_class(config, vocabulary)


def _check_parameter_count(config: Config, vocabulary: Vocabulary, custom: CustomClasses) -> None:
    """Count the parameters without allocating them.

    A custom class may not support the meta device, so the default class of the same size stands in for it.
    """
    if custom.model:
        config = replace(config, model=Config.model)
    if custom.fold:
        config = replace(config, fold=Config.fold)
    with torch.device("meta"):
        count = config.ensemble * _build_member(config, vocabulary, CustomClasses()).count_parameters()
    if count > MAX_PARAMETERS:
        raise LimitExceededError(
            f"this model would have about {count:,} parameters, and the limit is {MAX_PARAMETERS:,}; "
            "lower `dim`, `feed_forward` or the layer counts"
        )


def load_model(run: Run, device: torch.device, custom: CustomClasses | None = None) -> Model:
    """Return the model of `run` with its best weights, frozen and in evaluation mode on `device`."""
    weights = safetensors.torch.load(run.read(WEIGHTS))
    with torch.random.fork_rng(devices=[]):
        model = build_model(run.config, run.tokenizer, custom)
        if isinstance(model, TreeHeap) and any(map(_REPAIR_WEIGHT.match, weights)):
            model.attach_repair_kernel()
    _assign_weights(model, weights, run)
    return model.to(device).eval().requires_grad_(False)


def load_weights(model: Model, run: Run, member: int = 0) -> None:
    """Copy the best weights of `run`, or of one `member` of its ensemble, into the single model `model`.

    The repair kernel is copied only if both have one, because fine-tuning may add or drop it.

    Raises:
        TreeheapError: If the weights do not match the model's parameters.
    """
    weights = _read_member_weights(run, member)
    if isinstance(model, TreeHeap):
        initial = {name: weight for name, weight in model.state_dict().items() if _REPAIR_WEIGHT.match(name)}
        weights = initial | {
            name: weight for name, weight in weights.items() if initial or not _REPAIR_WEIGHT.match(name)
        }
    _assign_weights(model, weights, run)


def load_shared_weights(model: Model, run: Run) -> None:
    """Copy the weights of `run`, or of its first member, into the layers of `model` that it also has."""
    weights = _read_member_weights(run, 0)
    _assign_weights(
        model, {name: weights.get(name, initial) for name, initial in model.state_dict().items()}, run
    )


def _read_member_weights(run: Run, member: int) -> dict[str, Tensor]:
    prefix, stored = run.get_weight_prefix(member), safetensors.torch.load(run.read(WEIGHTS))
    return {name.removeprefix(prefix): stored[name] for name in stored if name.startswith(prefix)}


def _assign_weights(model: Model, weights: Mapping[str, Tensor], run: Run) -> None:
    try:
        model.load_state_dict(weights)
    except RuntimeError as error:
        raise TreeheapError(
            f"the weights in {run.directory} do not match this model; "
            f"pass the classes that trained them. {error}"
        ) from None


def serialize_tensors(tensors: Mapping[str, Tensor]) -> bytes:
    """Return `tensors` in the safetensors format. They are copied, because it rejects shared storage."""
    copies = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    return safetensors.torch.save(copies)
