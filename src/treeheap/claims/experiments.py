"""The registry of built-in experiments that a claim file can name. Each is imported on first use."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple


class ExperimentApi(NamedTuple):
    settings_class: type  # a dataclass that validates the settings
    measure: Callable[..., Mapping[str, Sequence[float]]]  # (seed, **settings) -> each measure's cases


class ExperimentEntry(NamedTuple):
    load: Callable[[], ExperimentApi]
    file_settings: tuple[str, ...]  # settings that name a file, which a claim may not use


def _load_forest_experiment() -> ExperimentApi:
    from treeheap.forest.experiment import Settings, measure

    return ExperimentApi(Settings, measure)


def _load_echo_experiment() -> ExperimentApi:
    from treeheap.echo.experiment import Settings, measure

    return ExperimentApi(Settings, measure)


EXPERIMENTS = {
    "forest": ExperimentEntry(_load_forest_experiment, file_settings=("trace",)),
    "echo": ExperimentEntry(_load_echo_experiment, file_settings=("vectors",)),
}
