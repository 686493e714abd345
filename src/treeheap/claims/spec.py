"""The schema of a claim file, and its fingerprint."""

import hashlib
import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from treeheap.claims.checks import Check
from treeheap.claims.experiments import EXPERIMENTS
from treeheap.config.conversion import convert_mapping, read_toml
from treeheap.config.schema import DEFAULT_BEAM, MAX_BEAM
from treeheap.errors import ConfigError, InputError, format_unknown_name
from treeheap.readers.text import read_lines
from treeheap.storage.versions import check_format_version

FORMAT_VERSION = 1
MAX_SEED_COUNT = 100
MAX_SEED = 2**32 - 1
_ARM_NAME = re.compile("[a-z][a-z0-9_]{0,39}")

RawSettings = dict[str, Any]  # a TOML table, validated later against `Config` or an experiment's settings


@dataclass(frozen=True)
class DataSpec:
    """The `[data]` table. Each split is one table or two text files in the directory `folder`."""

    train: str | list[str]
    test: str | list[str]
    valid: str | list[str] | None = None
    folder: str = "."  # relative to the claim file
    columns: str | None = None
    features: str | int | None = None
    encoding: str | None = None


@dataclass(frozen=True)
class Claim:
    """The keys of a claim file. It has either `data` and `arms`, or a built-in `experiment`."""

    claim: str
    prediction: str
    seeds: list[int]
    checks: dict[str, str]
    data: DataSpec | Literal["pronunciation"] | None = None
    arms: dict[str, RawSettings] = field(default_factory=dict)
    experiment: str | None = None
    settings: RawSettings = field(default_factory=dict)  # for every arm, or for the experiment
    beam: int = DEFAULT_BEAM
    version: Literal[1] = 1

    def __post_init__(self) -> None:
        if not (self.claim.strip() and self.prediction.strip() and self.parsed_checks):
            raise ConfigError("claim, prediction and [checks] must not be empty")
        if not 1 <= self.beam <= MAX_BEAM:
            raise ConfigError(f"beam is {self.beam}; use a value from 1 to {MAX_BEAM}")
        if self.has_setting("beam"):
            raise ConfigError("move beam above the first table; it applies to all arms")
        self._validate_seeds()
        if self.experiment is None:
            self._validate_arms()
        else:
            self._validate_experiment(self.experiment)

    @cached_property
    def parsed_checks(self) -> dict[str, Check]:
        """The checks, by label."""
        return {label: Check(text) for label, text in self.checks.items()}

    @cached_property
    def measure_names(self) -> list[str]:
        """Every measure that a check uses, in order of first occurrence."""
        names = (name for check in self.parsed_checks.values() for name in check.measure_names)
        return list(dict.fromkeys(names))

    def has_setting(self, key: str) -> bool:
        """Return whether `[settings]` or any arm sets `key`."""
        return any(key in settings for settings in (self.settings, *self.arms.values()))

    def _validate_seeds(self) -> None:
        if len(set(self.seeds)) != len(self.seeds) or not 2 <= len(self.seeds) <= MAX_SEED_COUNT:
            raise ConfigError(f"seeds must list 2 to {MAX_SEED_COUNT} distinct integers, as in [1, 2, 3]")
        if not all(0 <= seed <= MAX_SEED for seed in self.seeds):
            raise ConfigError(f"seeds must be from 0 to {MAX_SEED:,}")
        if self.has_setting("seed"):
            raise ConfigError("remove seed from the settings; every arm runs once for each value in seeds")

    def _validate_experiment(self, name: str) -> None:
        if name not in EXPERIMENTS:
            raise ConfigError(format_unknown_name("experiment", name, EXPERIMENTS))
        if self.data or self.arms:
            raise ConfigError(f"the {name} experiment has built-in data and arms; remove [data] and [arms]")
        for key in EXPERIMENTS[name].file_settings:
            if key in self.settings:
                raise ConfigError(f"remove {key}; in a claim, an experiment reads and writes no files")

    def _validate_arms(self) -> None:
        if not (self.data and self.arms):
            raise ConfigError(f"set [data] and [arms], or an experiment: {' or '.join(EXPERIMENTS)}")
        for arm in self.arms:
            if not _ARM_NAME.fullmatch(arm):
                raise ConfigError(f"rename the arm {arm!r}: use up to 40 of a-z, 0-9 and _, a letter first")
        used_arms = set()
        for name in self.measure_names:
            arm, _, measure = name.partition(".")
            if not measure:
                raise ConfigError(f"write {name} as ARM.MEASURE, as in {next(iter(self.arms))}.nll")
            if arm not in self.arms:
                raise ConfigError(format_unknown_name("arm", arm, self.arms))
            used_arms.add(arm)
        for arm in self.arms:
            if arm not in used_arms:
                raise ConfigError(f"no check uses the arm {arm}; add a check, or remove the arm")


def read_claim(path: Path) -> tuple[Claim, str]:
    """Read and validate a claim file.

    Returns:
        The claim, and the SHA-256 of its text without blank lines, trailing whitespace, carriage returns
        and byte-order mark.

    Raises:
        TreeheapError: The file is not a regular file, has a newer version, or is not a valid claim.
    """
    values = read_toml(path)
    if not path.is_file():
        raise InputError(f"{path} is not a regular file; save the claim in one, so that it can be verified")
    version = values.get("version")
    if isinstance(version, int) and version > FORMAT_VERSION:  # `convert_mapping` reports other bad values
        check_format_version(version, FORMAT_VERSION, path)
    normalized_text = "".join(f"{line.rstrip()}\n" for line in read_lines(path) if line.strip())
    return convert_mapping(Claim, values, str(path)), hashlib.sha256(normalized_text.encode()).hexdigest()
