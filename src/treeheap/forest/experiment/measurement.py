"""Builds the experiment's arms and scores them."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypedDict, Unpack

import torch
from torch import Tensor

from treeheap.config.conversion import convert_mapping
from treeheap.errors import ConfigError
from treeheap.forest.experiment.learners import (
    Parameters,
    Prediction,
    QuantizedParameters,
    apply_heads,
    initialize_tables,
    initialize_trees,
    quantize_parameters,
    train_heads,
)
from treeheap.forest.experiment.scoring import Predictor, score_codes, score_predictor
from treeheap.forest.experiment.task import HEAD_COUNT, ITEMS, Examples, sample_states
from treeheap.forest.trace import describe_trace_output, open_trace
from treeheap.storage.files import StrPath
from treeheap.storage.outputs import check_outputs

RECALL_VALUE_BITS = 4
_START_MISMATCH_DISTANCE = 10  # exceeds the distance between any two states
_MAX_SETTINGS = {"depth": 8, "steps": 100_000, "examples": 10_000, "cases": 10_000, "budget": 1_000_000}


@dataclass(frozen=True)
class Settings:
    """The settings of `measure`.

    Attributes:
        depth: The depth of each tree.
        steps: The number of gradient steps.
        examples: The number of training states for each head.
        cases: The number of held-out states.
        budget: The bytes available to both heads together, in each arm.
        trace: A JSON Lines file that receives each node's loss, gradient norm and parameter change.
    """

    depth: int = 3
    steps: int = 400
    examples: int = 64
    cases: int = 64
    budget: int = 128
    trace: str | None = None

    def __post_init__(self) -> None:
        for name, max_value in _MAX_SETTINGS.items():
            value = getattr(self, name)
            if not 1 <= value <= max_value:
                raise ConfigError(f"`{name}` must be from 1 to {max_value:,}, not {value}")


class SettingsArguments(TypedDict, total=False):
    """The fields of `Settings` as keyword arguments. None selects the default."""

    depth: int | None
    steps: int | None
    examples: int | None
    cases: int | None
    budget: int | None
    trace: StrPath | None


class Arm(NamedTuple):
    predict: Predictor
    byte_count: int


def measure(
    seed: int, *, force: bool = False, **settings: Unpack[SettingsArguments]
) -> dict[str, list[float]]:
    """Run the experiment once. docs/forest.md lists the arms and the measures.

    Args:
        seed: The seed for sampling states and initializing parameters.
        force: Let `trace` replace an existing file that is not a trace.
        **settings: The fields of `Settings`.

    Returns:
        The value of each case, by "ARM.MEASURE". Equal indices in different arms are the same case.

    Raises:
        ConfigError: A setting is unknown or out of range.
        OutputError: `trace` is not writable, or would replace other data.
    """
    overrides = {name: value for name, value in settings.items() if value is not None}
    config = convert_mapping(Settings, overrides, "the forest experiment's settings")
    check_outputs(describe_trace_output(config.trace), force=force)
    generator = torch.Generator().manual_seed(seed)
    examples, held_out = sample_states(config.examples, config.cases, generator)
    models = _train_models(config, examples, generator)
    forest = models["forest"]
    for name, parameters in _build_ablations(forest.parameters, generator).items():
        models[name] = QuantizedParameters(parameters, forest.byte_count)
    arms = {
        name: Arm(partial(apply_heads, model.parameters), model.byte_count) for name, model in models.items()
    }
    arms["recall"] = _build_recall_arm(examples, config.budget)

    results = {f"forest.{name}": values for name, values in score_codes(forest.parameters["address"]).items()}
    for arm_name, arm in arms.items():
        for name, values in score_predictor(arm.predict, held_out).items():
            results[f"{arm_name}.{name}"] = values
        results[f"{arm_name}.bytes"] = [float(arm.byte_count)]
    return results


def _train_models(
    config: Settings, examples: Examples, generator: torch.Generator
) -> dict[str, QuantizedParameters]:
    """Return the forest, its trained controls and its initialization, each quantized to the budget."""
    initial_trees = initialize_trees(config.depth, generator)
    untrained = quantize_parameters(initial_trees, config.budget)  # validates the budget before training
    with open_trace(config.trace) as write_trace:
        trained = {"forest": train_heads(initial_trees, examples, config.steps, write_trace=write_trace)}
    trained["tables"] = train_heads(initialize_tables(generator), examples, config.steps)
    shared_trees = initialize_trees(config.depth, generator, share_addresses=True)
    trained["shared"] = train_heads(shared_trees, examples, config.steps)
    random_trees = initialize_trees(config.depth, generator)
    trained["shuffled"] = train_heads(random_trees, examples, config.steps, freeze_addresses=True)
    models = {name: quantize_parameters(parameters, config.budget) for name, parameters in trained.items()}
    return models | {"untrained": untrained}


def _build_ablations(parameters: Parameters, generator: torch.Generator) -> dict[str, Parameters]:
    """Return the trees with nodes zeroed, nodes permuted, or the root's subheaps swapped. Addresses stay."""
    nodes = parameters["node"]
    node_ids = torch.arange(nodes.shape[1])
    ids_by_level = node_ids.split([2**level for level in range(parameters["address"].shape[-1])])
    swapped_ids = torch.cat([ids.roll(len(ids) // 2) for ids in ids_by_level])
    cycle = torch.randperm(len(node_ids), generator=generator)
    shuffled_ids = cycle.roll(1)[cycle.argsort()]  # a cyclic permutation, which moves every node
    return {
        "clear_nodes": parameters | {"node": torch.zeros_like(nodes)},
        "shuffle_nodes": parameters | {"node": nodes[:, shuffled_ids]},
        "swap_subheaps": parameters | {"node": nodes[:, swapped_ids]},
    }


def _build_recall_arm(examples: Examples, budget: int) -> Arm:
    """Return a nearest-neighbor lookup over as many quantized examples as fit in `budget` bytes."""
    row_bits = HEAD_COUNT * (2 * RECALL_VALUE_BITS * len(ITEMS) + 1)  # a state, a target and a start flag
    row_count = min(max(1, 8 * budget // row_bits), examples.states.shape[1])
    max_level = 2**RECALL_VALUE_BITS - 1
    stored = Examples(*((tensor[:, :row_count] * max_level).round() / max_level for tensor in examples))

    def predict_nearest(states: Tensor, start_flags: Tensor) -> Prediction:
        start_mismatches = start_flags[..., None] != stored.start_flags[:, None]
        distances = torch.cdist(states, stored.states) + _START_MISMATCH_DISTANCE * start_mismatches
        nearest = distances.argmin(-1)
        outputs = stored.targets[torch.arange(HEAD_COUNT)[:, None], nearest]
        return Prediction(outputs, torch.full(nearest.shape, float(row_count * len(ITEMS))))

    return Arm(predict_nearest, (row_count * row_bits + 7) // 8)
