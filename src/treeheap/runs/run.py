"""A run directory: the manifest `run.json`, and the files that it lists with their checksums.

Each stored file name contains the file's checksum, so only the manifest is ever overwritten. It is
replaced atomically, after the new files are on disk and before the old ones are deleted. An interrupted
save therefore leaves the previous save intact.
"""

import hashlib
import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import cast

from treeheap.config.conversion import convert_mapping
from treeheap.config.schema import Config
from treeheap.data.tokenizer import Tokenizer
from treeheap.errors import CorruptFileError, InputError, TreeheapError
from treeheap.runs.migrations import CURRENT_VERSION, MIGRATIONS
from treeheap.runs.records import CHRF_KEY, EXACT_KEY, NLL_KEY, CorpusStatistics, Progress, TrainingSummary
from treeheap.storage.directories import require_unused_directory
from treeheap.storage.files import TEMPORARY_SUFFIX, StrPath, remove_stale_file, write_file
from treeheap.storage.manifests import read_manifest, write_manifest
from treeheap.storage.versions import apply_migrations

logger = logging.getLogger(__name__)

FORMAT = "treeheap-run"
MANIFEST = "run.json"
MEMBERS_DIRECTORY = "ensemble-members"  # one run per member, until training ends

# The logical file names. docs/formats.md describes their contents.
TOKENIZER = "tokenizer.json"
TEXT_PROFILE = "profile.json"
LEXICON = "lexicon.bin"
CALIBRATION = "calibration.json"
WEIGHTS = "weights.safetensors"
CHECKPOINT = "checkpoint.safetensors"
ENCODE = "encode.onnx"
STEP = "step.onnx"
LINKS = "links.safetensors"
SHORTLIST = "shortlist.onnx"
SHORTLIST_STEP = "shortlist-step.onnx"
SOURCES = "sources.bin"  # written by format 1 only; the user may delete it
_FILE_NAMES = (
    TOKENIZER,
    TEXT_PROFILE,
    LEXICON,
    CALIBRATION,
    WEIGHTS,
    CHECKPOINT,
    ENCODE,
    STEP,
    LINKS,
    SHORTLIST,
    SHORTLIST_STEP,
    SOURCES,
)

_STORED_NAME = "|".join(name.replace(".", r"-[0-9a-f]{12}\.") for name in _FILE_NAMES)
_MANAGED_NAME = re.compile(rf"{_STORED_NAME}|\.({_STORED_NAME}|{MANIFEST})\.\d+{TEMPORARY_SUFFIX}")


class UntrainedRunError(TreeheapError):
    """A run was stopped before it stored any trained weights."""


@dataclass(frozen=True)
class Run:
    """A snapshot of a run's manifest, with access to the files that it lists."""

    directory: Path  # or a zip file, which is read-only
    config: Config
    requested: dict[str, str | bool | int | float]  # the settings that the user gave explicitly
    corpus: CorpusStatistics
    parameters: int
    started_from: str | None = None  # the checksum of the weights that were fine-tuned
    progress: Progress = field(default_factory=Progress)
    files: dict[str, str] = field(default_factory=dict)  # logical name -> SHA-256
    distilled_from: str | None = None  # the checksum of the teacher's weights

    @classmethod
    def open(cls, path: StrPath) -> Run:
        """Read a run directory or a zipped run of any format version, and verify all its files.

        This needs no write access and runs no code from the run. The weights of an unfinished run stay in
        memory, because its trainer may delete their file before they are read again.

        Raises:
            InputError: `path` is not a run.
            CorruptFileError: A file is missing or fails its checksum.
            UnsupportedVersionError: The run was written by a newer release.
        """
        run = cls._read_manifest(Path(path))
        try:
            for name in run.files:
                content = run.read(name)
                if name == WEIGHTS and not run.progress.finished:
                    run._snapshots[name] = content
        except CorruptFileError:
            if cls._read_manifest(Path(path)).files == run.files:
                raise
            return cls.open(path)  # a trainer saved in the meantime
        return run

    @classmethod
    def _read_manifest(cls, path: Path) -> Run:
        with _open_directory(path) as directory:
            manifest_path = directory / MANIFEST
            if not manifest_path.is_file():
                problem = f"has no {MANIFEST}" if path.exists() else "does not exist"
                raise InputError(f"{path} {problem}; name the output directory of `treeheap train`")
            version, content = read_manifest(manifest_path, FORMAT, CURRENT_VERSION)
            try:
                content = apply_migrations(content, version, CURRENT_VERSION, MIGRATIONS)
            except KeyError, TypeError, AttributeError, ValueError:
                raise CorruptFileError(f"{manifest_path} is not a valid format-{version} manifest") from None
            run = convert_mapping(cls, content | {"directory": path}, str(manifest_path))
            if SOURCES in run.files and not (directory / run.get_stored_name(SOURCES)).is_file():
                del run.files[SOURCES]
        return run

    def get_stored_name(self, name: str) -> str:
        """Return the name on disk of the logical file `name`."""
        stored_name = name.replace(".", f"-{self.files.get(name, '')[:12]}.")
        if not _MANAGED_NAME.fullmatch(stored_name):
            raise CorruptFileError(
                f"{self.directory / MANIFEST} lists no valid {name}; restore it from a copy"
            )
        return stored_name

    def read(self, name: str) -> bytes:
        """Return the content of the logical file `name`.

        Raises:
            CorruptFileError: The file is not listed, is missing, or fails its checksum.
        """
        if name in self._snapshots:
            return self._snapshots[name]
        with _open_directory(self.directory) as directory:
            path = directory / self.get_stored_name(name)
            try:
                content = path.read_bytes()
            except FileNotFoundError, IsADirectoryError:
                raise CorruptFileError(f"{path} is missing; copy the whole run directory again") from None
        if hashlib.sha256(content).hexdigest() != self.files[name]:
            raise CorruptFileError(f"{path} is damaged or truncated (wrong checksum); restore it from a copy")
        return content

    @cached_property
    def _snapshots(self) -> dict[str, bytes]:
        """Verified file contents by logical name. Not a field, so a copy of the run does not inherit it."""
        return {}

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer.from_bytes(self.read(TOKENIZER))

    def check_trained(self) -> None:
        """Check that the weights are usable, and log a warning if training has not ended.

        Raises:
            UntrainedRunError: No weights are stored yet, or they are still the initial ones.
        """
        remedy = "repeat its training command to resume it"
        if self.progress.step == 0:
            raise UntrainedRunError(f"{self.directory} has no trained weights yet; {remedy}")
        if not self.progress.ended:
            logger.warning(
                f"{self.directory} is unfinished (saved at step {self.progress.step:,}), so its output is "
                f"worse than the finished run's will be; if training has stopped, {remedy}"
            )

    def save(self, changes: Mapping[str, bytes | None]) -> Run:
        """Write the manifest in the current format, and return the updated run.

        Args:
            changes: The new content of logical files. None removes a file.
        """
        contents = {name: content for name, content in changes.items() if content is not None}
        files = {name: checksum for name, checksum in self.files.items() if name not in changes}
        files |= {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()}
        run = replace(self, files=files)
        for name, content in contents.items():
            write_file(self.directory / run.get_stored_name(name), content)
        manifest = asdict(run)
        del manifest["directory"]
        write_manifest(self.directory / MANIFEST, FORMAT, CURRENT_VERSION, manifest)
        listed_names = {run.get_stored_name(name) for name in files}
        for path in list(self.directory.iterdir()):
            if _MANAGED_NAME.fullmatch(path.name) and path.name not in listed_names:
                remove_stale_file(path)
        return run

    def get_weight_prefix(self, member: int) -> str:
        """Return what precedes the names of the stored weights of the ensemble's `member`."""
        return f"members.{member}." if self.config.ensemble > 1 else ""

    def get_summary(self) -> TrainingSummary:
        """Return the size, training time and validation result of the run."""
        progress, metrics = self.progress, self.progress.kept_metrics
        return TrainingSummary(
            run=str(self.directory),
            parameters=self.parameters,
            seconds=progress.seconds,
            steps=progress.step,
            tokens_per_second=progress.tokens / progress.seconds if progress.seconds else 0.0,
            valid_nll=metrics.get(NLL_KEY),
            valid_exact=metrics.get(EXACT_KEY),
            valid_chrf=metrics.get(CHRF_KEY),
            ended=progress.ended,
        )


@contextmanager
def _open_directory(path: Path) -> Iterator[Path]:
    """Yield the directory with a run's files: `path` itself, or a read-only view into the zip file `path`."""
    if not path.is_file():
        yield path
        return
    from treeheap.runs.archive import open_archive_directory  # zipfile would slow every cold start

    with open_archive_directory(path, MANIFEST) as directory:
        yield cast(Path, directory)


def get_weights_checksum(run: Run | None) -> str | None:
    """Return the value of `started_from` or `distilled_from` that identifies `run`."""
    return run.files[WEIGHTS] if run else None


def find_existing_run(directory: Path) -> Run | None:
    """Return the run in an output directory, or None if the directory is unused.

    Raises:
        OutputError: `directory` is a file, or contains something other than a run.
    """
    if (directory / MANIFEST).exists():
        return Run.open(directory)
    require_unused_directory(directory, "a run", _MANAGED_NAME.fullmatch)
    return None
