"""Combines a config file, keyword settings and a parent or teacher run into the settings of a run."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from treeheap.config.conversion import convert_mapping, read_toml
from treeheap.config.schema import ARCHITECTURE_KEYS, MAX_LAYERS, Config
from treeheap.errors import ConfigError
from treeheap.models.registry import FOLDS, CustomClasses
from treeheap.runs.run import TEXT_PROFILE, Run
from treeheap.storage.files import StrPath

FINE_TUNING_RATE_DIVISOR = 3
_INHERITED_IF_GIVEN = ("lexicon", "placeholders", "beam")  # unlike the architecture, these may change
_TEXT_KEYS = ("tokenizer", "vocab_size", "max_length", "lexicon", "placeholders")
_LAYER_SHAPE_KEYS = [
    key for key in ARCHITECTURE_KEYS if key not in ("encoder_layers", "decoder_layers", "ensemble")
]
_WIDTH_KEYS = ("dim", "feed_forward", "heads")


@dataclass(frozen=True)
class Request:
    """What the user asked to train.

    Attributes:
        config: All settings, with the corpus-dependent defaults still unresolved.
        explicit: The settings that were given or derived from `parent` or `teacher`.
        custom: The user's model or fold class.
        parent: The run to fine-tune.
        teacher: The run to distill.
        warm_start: `teacher`, if the student starts from its tokenizer and weights.
    """

    config: Config
    explicit: dict[str, str | bool | int | float]
    custom: CustomClasses
    parent: Run | None
    teacher: Run | None
    warm_start: Run | None

    def list_differences(self, run: Run) -> list[str]:
        """Describe each setting that prevents this request from resuming `run`.

        A setting that neither command gave is not compared, because its default may have changed.
        """
        differences = []
        for key in self.explicit | run.requested:
            value, stored = getattr(self.config, key, None), getattr(run.config, key, None)
            if value != stored and (key not in run.requested or value != run.requested[key]):
                differences.append(f"{key} ({stored} there, {'unset' if value is None else value} now)")
        return differences


def build_request(
    config_path: StrPath | None, settings: Mapping[str, object], parent: Run | None, teacher: Run | None
) -> Request:
    """Merge the settings. In order of precedence: keywords, the config file, `parent`, `teacher`.

    Raises:
        ConfigError: A setting is invalid, or changes the architecture of `parent`.
    """
    values = read_toml(config_path) if config_path is not None else {}
    convert_mapping(Config, values, str(config_path))  # so that an error names the file
    custom = CustomClasses()
    for key, value in settings.items():
        if key in CustomClasses._fields and isinstance(value, type):
            custom = custom._replace(**{key: value})
            values[key] = value.__name__
        elif value is not None:
            values[key] = str(value) if isinstance(value, Path) else value
    if parent:
        values = _get_inherited_settings(parent, values) | values
    warm_start = None
    if teacher:
        if not parent and _can_start_from(teacher, values):
            warm_start = teacher
            shapes = {key: getattr(teacher.config, key) for key in _LAYER_SHAPE_KEYS}
            values = shapes | {"learning_rate": _get_fine_tuning_rate(teacher)} | values
        values = _get_student_settings(teacher, values) | values
    config = convert_mapping(Config, values, "the settings")
    explicit = {key: getattr(config, key) for key in values if getattr(config, key) is not None}
    return Request(config, explicit, custom, parent, teacher, warm_start)


def _get_inherited_settings(parent: Run, values: Mapping[str, object]) -> dict[str, object]:
    inherited = {key: getattr(parent.config, key) for key in ARCHITECTURE_KEYS}
    for key, value in inherited.items():
        if values.get(key, value) != value:
            raise ConfigError(
                f"{key} is {values[key]}, but {parent.directory} has {value}; omit `{key}` to fine-tune"
            )
    inherited |= {key: parent.requested[key] for key in _INHERITED_IF_GIVEN if key in parent.requested}
    # The tree is already trained.
    return inherited | {"learning_rate": _get_fine_tuning_rate(parent), "flat_fraction": 0.0}


def _get_fine_tuning_rate(run: Run) -> float:
    assert run.config.learning_rate
    return run.config.learning_rate / FINE_TUNING_RATE_DIVISOR


def _can_start_from(teacher: Run, values: Mapping[str, object]) -> bool:
    """Return whether `teacher` is a built-in TreeHeap, and the student's `values` keep its layers' shapes."""
    config = teacher.config
    is_built_in = config.model == Config.model and config.fold in FOLDS
    has_same_layers = all(values[key] == getattr(config, key) for key in _LAYER_SHAPE_KEYS if key in values)
    # A teacher of format 1 has an older network, and a tokenizer without placeholders.
    return (
        is_built_in and has_same_layers and values.get("ensemble", 1) == 1 and TEXT_PROFILE in teacher.files
    )


def _get_student_settings(teacher: Run, values: Mapping[str, object]) -> dict[str, object]:
    """Move all decoder layers but one to the encoder, which runs once per source and not once per token."""
    config = teacher.config
    assert config.encoder_layers is not None and config.decoder_layers
    settings: dict[str, object] = {
        "encoder_layers": min(config.encoder_layers + config.decoder_layers - 1, MAX_LAYERS),
        "decoder_layers": 1,
        "beam": 1,
    }
    if "dim" not in values:
        settings |= {key: getattr(config, key) for key in _WIDTH_KEYS}
    return settings | {key: teacher.requested[key] for key in _TEXT_KEYS if key in teacher.requested}
