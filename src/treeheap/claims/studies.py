"""A study produces the measures of a claim, one job at a time. A job is one arm with one seed."""

from collections.abc import Iterable
from typing import NamedTuple, Protocol

import numpy as np

from treeheap.claims.experiments import EXPERIMENTS
from treeheap.claims.spec import Claim
from treeheap.claims.store import JobRecord
from treeheap.config.conversion import convert_mapping
from treeheap.errors import ConfigError, format_unknown_name


class Job(NamedTuple):
    arm: str
    seed: int

    @property
    def key(self) -> str:
        """The job's name in `results`, and the stem of its cases file."""
        return f"{self.arm}-{self.seed}"


class JobResult(NamedTuple):
    tables: dict[str, np.ndarray]  # for each measure, one row of sufficient statistics per case
    record: JobRecord


class Study(Protocol):
    def is_trained(self, job: Job) -> bool:
        """Return whether a finished run for `job` already exists."""

    def run_job(self, job: Job) -> JobResult:
        """Train if necessary, and compute the measures of the job's arm."""

    def check_comparable(self, records: Iterable[JobRecord]) -> None:
        """Raise ConfigError if the results with these records, and the remaining jobs, cannot be compared."""


def list_jobs(claim: Claim) -> list[Job]:
    """Return the jobs with arms interleaved, so that a change in machine load affects all arms alike."""
    arms = [claim.experiment] if claim.experiment else list(claim.arms)
    return [Job(arm, seed) for seed in claim.seeds for arm in arms]


class ExperimentStudy:
    """Runs a built-in experiment. Construction raises ConfigError if its settings are invalid."""

    def __init__(self, claim: Claim, experiment_name: str) -> None:
        self._claim = claim
        self._experiment = EXPERIMENTS[experiment_name].load()
        convert_mapping(self._experiment.settings_class, claim.settings, "settings")

    def is_trained(self, job: Job) -> bool:
        return False

    def check_comparable(self, records: Iterable[JobRecord]) -> None:
        """An experiment has a single arm, and records no settings."""

    def run_job(self, job: Job) -> JobResult:
        cases = self._experiment.measure(job.seed, **self._claim.settings)
        tables = {}
        for name in self._claim.measure_names:
            if name not in cases:
                raise ConfigError(format_unknown_name("measure", name, cases))
            tables[name] = np.array([(value, 1.0) for value in cases[name]])
        return JobResult(tables, {"arm": job.arm, "seed": job.seed})
