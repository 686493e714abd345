"""The checks that precede training, shared by `train` and `distill`. They need no PyTorch."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from treeheap.data.cache import CorpusCache
from treeheap.data.corpus import CorpusLike, Pair, read_corpus
from treeheap.errors import MissingDependencyError, OutputError
from treeheap.runs.records import HELD_OUT, TrainingSummary
from treeheap.runs.run import TEXT_PROFILE, Run, find_existing_run, get_weights_checksum
from treeheap.runs.text import load_pipeline
from treeheap.runtime.devices import select_device
from treeheap.storage.files import StrPath
from treeheap.storage.outputs import check_directory_writable
from treeheap.training.clock import ActiveClock, run_clock
from treeheap.training.settings import Request, build_request

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingOptions:
    """The keywords of `treeheap.train` that are not settings of the run."""

    valid: CorpusLike | None = None
    config: StrPath | None = None
    start_from: StrPath | None = None
    columns: str | None = None
    features: str | int | None = None
    encoding: str | None = None
    threads: int | None = None
    device: str | None = None
    export: bool = True
    tensorboard: StrPath | None = None


@dataclass(frozen=True)
class Invocation:
    """One call of `train` or `distill`, with valid settings and a usable output directory."""

    directory: Path
    options: TrainingOptions
    request: Request
    existing: Run | None  # the run that is already in `directory`
    clock: ActiveClock
    stack: ExitStack  # closes the corpus caches

    def cache_pairs(self, pairs: Iterable[Pair]) -> CorpusCache:
        """Store `pairs` in a temporary file until the invocation ends."""
        return self.stack.enter_context(closing(CorpusCache(pairs)))

    def read_corpora(self, corpus: CorpusLike) -> tuple[CorpusCache, CorpusCache | None]:
        """Return the training corpus, and the validation corpus if there is one."""
        options, base_run = self.options, self.existing or self.request.parent or self.request.teacher

        def cache_corpus(pairs: CorpusLike, infer_features: bool) -> CorpusCache:
            reader = read_corpus(
                pairs,
                columns=options.columns,
                features=options.features,
                encoding=options.encoding,
                infer_features=infer_features,
            )
            return self.cache_pairs(reader)

        train = cache_corpus(corpus, not base_run or load_pipeline(base_run).profile.has_features)
        return train, None if options.valid is None else cache_corpus(options.valid, train.has_features)

    def find_finished_summary(self, train_hash: str, valid: CorpusCache | None) -> TrainingSummary | None:
        """Return the summary of the existing run if it is finished, or None if there is training to do.

        Raises:
            OutputError: The existing run has other settings or data.
        """
        if self.existing is None:
            return None
        _check_resumable(self.existing, self.request, train_hash, HELD_OUT if valid is None else valid.sha256)
        if not self.existing.progress.finished:
            return None
        logger.info(
            f"{self.directory} is finished and was not changed. To train it further, use `start_from`."
        )
        return self.existing.get_summary()

    def train_run(
        self, train: CorpusCache, valid: CorpusCache | None, lexicon_pairs: CorpusCache | None = None
    ) -> TrainingSummary:
        """Train until the run is finished. It stores the entries of `lexicon_pairs`, or else of `train`."""
        from treeheap.training.job import Job  # imports PyTorch, which takes seconds

        options = self.options
        tensorboard_directory = None if options.tensorboard is None else Path(options.tensorboard)
        job = Job(self.directory, self.request, self.clock, options.export, tensorboard_directory)
        device = select_device(options.device, options.threads)
        return job.run_job(self.existing, train, valid, lexicon_pairs, device).get_summary()


@contextmanager
def start_invocation(
    directory: Path, options: TrainingOptions, settings: Mapping[str, object], teacher: Run | None = None
) -> Iterator[Invocation]:
    """Validate everything that does not depend on the corpus, and start the clock of `minutes`.

    Raises:
        TreeheapError: A setting or `start_from` is invalid, or an output directory cannot be used.
    """
    with run_clock() as clock, ExitStack() as stack:
        parent = None if options.start_from is None else Run.open(options.start_from)
        if parent:
            parent.check_trained()
        request = build_request(options.config, settings, parent, teacher)
        existing = find_existing_run(directory)
        if not (existing and existing.progress.finished):
            check_directory_writable(directory, f"`out` {directory}")
        if options.tensorboard is not None:
            _check_tensorboard(Path(options.tensorboard))
        yield Invocation(directory, options, request, existing, clock, stack)


def _check_tensorboard(directory: Path) -> None:
    if find_spec("tensorboard") is None:
        raise MissingDependencyError(
            '`tensorboard` needs an extra; in the source directory, run: pip install ".[tensorboard]"'
        )
    check_directory_writable(directory, f"`tensorboard` {directory}")


def _check_resumable(run: Run, request: Request, train_hash: str, valid_hash: str) -> None:
    has_same_teacher = get_weights_checksum(request.teacher) == run.distilled_from
    has_same_data = (train_hash, valid_hash) == (run.corpus.train_hash, run.corpus.valid_hash)
    differences = request.list_differences(run)
    if not has_same_teacher:
        differences.append("the teacher")
    elif train_hash != run.corpus.train_hash:  # a student's hash also covers its teacher
        differences.append("the training data")
    if valid_hash != run.corpus.valid_hash:
        differences.append("the validation data")
    if get_weights_checksum(request.parent) != run.started_from:
        differences.append("`start_from`")
    if not differences:
        return
    remedy = "Repeat its command to resume it, or choose"
    if TEXT_PROFILE not in run.files and not has_same_data:
        remedy = (
            "An earlier release started it, and may have read the same files differently, for example a "
            "header as a pair. If the files are unchanged, the run cannot be resumed, so choose"
        )
    raise OutputError(
        f"{run.directory} holds a run that differs in {', '.join(differences)}. {remedy} a new `out`; "
        f"add `start_from` {run.directory} to start from its weights"
    )
