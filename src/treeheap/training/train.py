"""`treeheap.train`: starts a run, resumes it, or fine-tunes another."""

from pathlib import Path

from treeheap.data.corpus import CorpusLike
from treeheap.runs.records import TrainingSummary
from treeheap.storage.files import StrPath
from treeheap.training.invocation import TrainingOptions, start_invocation


def train(
    corpus: CorpusLike,
    out: StrPath,
    *,
    valid: CorpusLike | None = None,
    config: StrPath | None = None,
    start_from: StrPath | None = None,
    columns: str | None = None,
    features: str | int | None = None,
    encoding: str | None = None,
    threads: int | None = None,
    device: str | None = None,
    export: bool = True,
    tensorboard: StrPath | None = None,
    **settings: object,
) -> TrainingSummary:
    """Train a model into the directory `out`, or resume the run that is there.

    Args:
        corpus: The path of a table, the paths of two line-aligned text files, or (source, target) pairs.
        out: The run directory. It must be new, empty, or hold a run of the same data and settings.
        valid: The validation corpus. By default, pairs are held out from `corpus`.
        config: A TOML file of settings.
        start_from: A run to fine-tune.
        columns: The source and target columns of a table, as "SOURCE,TARGET".
        features: The column of tags such as N;DAT;SG, by name or 1-based number.
        encoding: The text encoding of the files, if it is not UTF-8.
        threads: The number of CPU threads. By default, one per core.
        device: "cpu", "cuda" or "cuda:N". By default, a GPU if there is one.
        export: Whether to export ONNX graphs. Without them, the run translates through PyTorch.
        tensorboard: A directory for TensorBoard logs. Needs the `tensorboard` extra.
        **settings: Fields of `Config`, which override `config`. `model` and `fold` may also be subclasses
            of `Model` and `Fold`.

    Returns:
        The size, training time and validation result of the run.

    Raises:
        TreeheapError: A corpus or setting is invalid, `out` holds something else, or training diverged.
        KeyboardInterrupt: Training was interrupted. The run is saved and can be resumed.
    """
    options = TrainingOptions(
        valid, config, start_from, columns, features, encoding, threads, device, export, tensorboard
    )
    with start_invocation(Path(out), options, settings) as invocation:
        train_cache, valid_cache = invocation.read_corpora(corpus)
        summary = invocation.find_finished_summary(train_cache.sha256, valid_cache)
        return summary or invocation.train_run(train_cache, valid_cache)
