"""An evidence directory: `evidence.json`, and the per-case result files that it lists with checksums.

`evidence.json` is replaced atomically and last, so an interrupted claim keeps every result that it lists.
"""

import hashlib
import io
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Required, TypedDict

import numpy as np

from treeheap.claims.checks import CheckResult, SeedSummary, Verdict
from treeheap.claims.corpora import Fingerprint
from treeheap.claims.environment import Environment
from treeheap.claims.spec import RawSettings
from treeheap.config.conversion import convert_mapping
from treeheap.errors import CorruptFileError
from treeheap.storage.directories import require_unused_directory
from treeheap.storage.files import TEMPORARY_SUFFIX, write_file
from treeheap.storage.manifests import JsonObject, read_manifest, write_manifest

FORMAT_NAME = "treeheap-evidence"
FORMAT_VERSION = 1
MANIFEST_NAME = "evidence.json"
CASES_DIRECTORY = "cases"
RUNS_DIRECTORY = "runs"


class MeasureSummary(SeedSummary):
    cases: int


class JobRecord(TypedDict, total=False):
    """One entry of `results`. Only a trained model has the keys from `run` onward."""

    arm: Required[str]
    seed: Required[int]
    cases_sha256: str
    run: str
    parameters: int
    seconds: float
    steps: int
    tokens_per_second: float
    valid_nll: float | None
    ended: str | None
    precision: str
    settings: RawSettings
    tokenizer_sha256: str
    weights_sha256: str
    seen_in_training: int | None


@dataclass
class Evidence:
    """The keys of `evidence.json`, which docs/claims.md describes."""

    claim: str
    prediction: str
    claim_sha256: str
    registered: str
    seeds: list[int]
    verdict: Verdict | None = None  # None until every job has a result
    checks: dict[str, CheckResult] = field(default_factory=dict)
    measures: dict[str, MeasureSummary] = field(default_factory=dict)
    data: dict[str, Fingerprint] = field(default_factory=dict)
    trained_before_registration: list[str] = field(default_factory=list)
    environments: list[Environment] = field(default_factory=list)
    results: dict[str, JobRecord] = field(default_factory=dict)

    def to_json(self) -> JsonObject:
        """Return the content of `evidence.json`, without its checksum."""
        return {"format": FORMAT_NAME, "format_version": FORMAT_VERSION, **asdict(self)}

    def save(self, directory: Path) -> None:
        """Write `evidence.json` atomically."""
        write_manifest(directory / MANIFEST_NAME, FORMAT_NAME, FORMAT_VERSION, asdict(self))

    def add_result(
        self, directory: Path, key: str, tables: Mapping[str, np.ndarray], record: JobRecord
    ) -> None:
        """Write the per-case `tables` of the job `key`, and then the manifest that lists them."""
        buffer = io.BytesIO()
        np.savez_compressed(buffer, allow_pickle=False, **tables)
        content = buffer.getvalue()
        write_file(directory / CASES_DIRECTORY / f"{key}.npz", content)
        self.results[key] = {**record, "cases_sha256": hashlib.sha256(content).hexdigest()}
        self.save(directory)

    def read_tables(self, directory: Path, key: str) -> dict[str, np.ndarray]:
        """Return the per-case tables of the job `key`. Raise CorruptFileError if their checksum differs."""
        path = directory / CASES_DIRECTORY / f"{key}.npz"
        content = path.read_bytes() if path.is_file() else b""
        if hashlib.sha256(content).hexdigest() != self.results[key]["cases_sha256"]:
            raise CorruptFileError(f"{path} is missing, damaged or truncated; restore it, or use a new `out`")
        return dict(np.load(io.BytesIO(content), allow_pickle=False))


def find_existing_evidence(directory: Path) -> Evidence | None:
    """Return the evidence in `directory`, or None if the directory is absent or empty.

    Raises:
        TreeheapError: The manifest is corrupt or has a newer version, or the directory has other content.
    """
    path = directory / MANIFEST_NAME
    if path.exists():
        return convert_mapping(Evidence, read_manifest(path, FORMAT_NAME, FORMAT_VERSION).content, str(path))
    require_unused_directory(directory, "evidence", _is_temporary_manifest)
    return None


def _is_temporary_manifest(name: str) -> bool:
    return Path(name).match(f".{MANIFEST_NAME}.*{TEMPORARY_SUFFIX}")
