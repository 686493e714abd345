"""Resolves and validates the arms of a claim before any training. An arm is one model configuration."""

import hashlib
from dataclasses import asdict, dataclass, replace
from difflib import get_close_matches
from pathlib import Path

from treeheap.claims.comparability import require_distinct_arms, require_same_tokenizer
from treeheap.claims.spec import Claim, RawSettings
from treeheap.config.conversion import convert_mapping
from treeheap.config.defaults import CorpusSize, resolve_defaults
from treeheap.config.schema import Config
from treeheap.data.tokenizer import KINDS, learn_tokenizer
from treeheap.errors import ConfigError, TreeheapError, format_unknown_name
from treeheap.evidence.auditing.registry import ModelTraits, get_unsupported_reason, parse_measure
from treeheap.evidence.quality import METRICS

RUN_MEASURES = ("parameters", "seconds", "tokens_per_second")  # one value per run
CLAIM_MEASURES = (*METRICS, *RUN_MEASURES, "bits_per_byte")  # available in addition to the audit's measures


@dataclass(frozen=True)
class Arm:
    """A validated arm.

    Attributes:
        settings: The keyword arguments for `treeheap.train`, with absolute tokenizer paths.
        config: The same settings with each tokenizer path replaced by the hash of its file.
        measure_names: The measures that the checks use, without the arm's prefix.
    """

    settings: RawSettings
    config: Config
    measure_names: list[str]


def resolve_arms(claim: Claim, base_directory: Path) -> dict[str, Arm]:
    """Validate everything about the arms that needs no training.

    Args:
        claim: A claim with arms.
        base_directory: The directory that tokenizer paths are relative to.

    Raises:
        ConfigError: A setting, tokenizer, model or measure is invalid, or two arms are not comparable.
    """
    arms = {name: _resolve_arm(claim, name, base_directory) for name in claim.arms}
    require_same_tokenizer(
        claim, {name: {(arm.config.tokenizer, arm.config.vocab_size)} for name, arm in arms.items()}
    )
    require_distinct_arms(claim, {name: get_shared_settings(arm.config) for name, arm in arms.items()})
    for name, arm in arms.items():
        try:
            _validate_model(arm)
            for measure_name in arm.measure_names:
                _validate_measure(measure_name, arm.config)
        except TreeheapError as error:
            raise ConfigError(f"arms.{name}: {error}") from None
    return arms


def get_shared_settings(settings: Config | RawSettings) -> RawSettings:
    """Return the settings that all runs of an arm have in common, which is all but `seed`."""
    values = asdict(settings) if isinstance(settings, Config) else settings
    return {key: value for key, value in values.items() if key != "seed"}


def _resolve_arm(claim: Claim, name: str, base_directory: Path) -> Arm:
    settings = claim.settings | claim.arms[name]
    config = convert_mapping(Config, settings, f"the settings of {name}")
    tokenizers = [_resolve_tokenizer(side.strip(), base_directory) for side in config.tokenizer.split(",")]
    prefix = f"{name}."
    return Arm(
        settings=settings | {"tokenizer": ",".join(argument for argument, _ in tokenizers)},
        config=replace(config, tokenizer=",".join(identifier for _, identifier in tokenizers)),
        measure_names=[full.removeprefix(prefix) for full in claim.measure_names if full.startswith(prefix)],
    )


def _resolve_tokenizer(name: str, base_directory: Path) -> tuple[str, str]:
    """Return the value to train with and the value to record: for a file, its path and its hash."""
    if name in KINDS:
        return name, name
    path = (base_directory / name).resolve()
    if not path.is_file():
        choices = [*KINDS, "the path of a SentencePiece model"]
        raise ConfigError(format_unknown_name("tokenizer", name, choices))
    return str(path), hashlib.sha256(path.read_bytes()).hexdigest()


def _validate_model(arm: Arm) -> None:
    """Build the model for a minimal corpus, which rejects bad names, tokenizer files and sizes."""
    import torch

    from treeheap.models.loading import build_model

    tokenizer = learn_tokenizer(["a b"], ["a b"], arm.settings["tokenizer"], arm.config.vocab_size)
    config = resolve_defaults(arm.config, CorpusSize(target_tokens=1, target_vocab_size=1))
    with torch.random.fork_rng(devices=[]):
        build_model(config, tokenizer)


def _validate_measure(name: str, config: Config) -> None:
    if name in CLAIM_MEASURES:
        return
    try:
        measure = parse_measure(name)
    except TreeheapError as error:
        if get_close_matches(name.lower(), CLAIM_MEASURES, cutoff=0.7):
            raise ConfigError(format_unknown_name("measure", name, CLAIM_MEASURES)) from None
        raise ConfigError(f"{error}. A claim may also use {', '.join(CLAIM_MEASURES)}") from None
    if reason := get_unsupported_reason(measure, ModelTraits.from_config(config)):
        raise ConfigError(f"cannot measure {name}: {reason}")
