"""The copy task: train a model to copy random sequences, and measure exact match on unseen ones.

With the recursive read, this tests the whole model. With the root read it tests the fold, because
everything that reaches the decoder has then passed through every level.
"""

import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypedDict

import numpy as np

from treeheap.data.corpus import Pair
from treeheap.data.split import hash_source
from treeheap.echo.limits import check_range
from treeheap.errors import ConfigError
from treeheap.inference.options import DecodingOptions
from treeheap.inference.translator import Translator, load
from treeheap.storage.cleanup import remove_on_exit
from treeheap.storage.files import StrPath
from treeheap.training.train import train

type Split = Literal["train", "valid", "test"]
type TrainingSettings = Mapping[str, Any]  # keyword arguments of `treeheap.train`, which validates them

SYMBOL_COUNT = 100
MAX_TRAIN_LENGTH = 1000
MAX_TEST_LENGTH = 4096
MAX_TOKEN_BUDGET = 100_000_000
MIN_TRAIN_SEQUENCES = 1000
VALIDATION_SEQUENCES = 100
TEST_SEQUENCES = 500  # per length
# A sequence's hash selects its split, so even the shortest test sequences never occur in training.
HASH_BUCKET_COUNT = 10
HASH_BUCKETS: dict[Split, range] = {"test": range(1), "valid": range(1, 2), "train": range(2, 10)}

TASK_SETTINGS: TrainingSettings = {
    "tokenizer": "symbols",
    "epochs": 1,
    "export": False,
    # The network must do the copying, so nothing is memorized in a lexicon or replaced by a placeholder.
    "lexicon": False,
    "placeholders": False,
}
SMALL_MODEL: TrainingSettings = {
    "dim": 64,
    "encoder_layers": 1,
    "decoder_layers": 1,
    "batch_tokens": 1024,
    "learning_rate": 0.015,
    "repair": 0.0,
}


class Stage(NamedTuple):
    """One stage of training, on about `token_budget` tokens in sequences of 1 to `max_length`."""

    max_length: int
    token_budget: int


class CopyScore(TypedDict):
    """The fraction of distinct test sequences that were copied exactly, and their number."""

    exact: float
    sequences: int


class CopyReport(CopyScore):
    """The object that `treeheap echo model --json` prints. `exact` covers the lengths up to `longest`."""

    longest: int
    parameters: int
    steps: int
    cpu_seconds: float
    by_length: dict[str, CopyScore]


def generate_sequences(
    count: int, min_length: int, max_length: int, split: Split, rng: np.random.Generator
) -> list[str]:
    """Return `count` space-separated random sequences from `split`, with uniformly distributed lengths."""
    symbols = np.array([str(symbol) for symbol in range(SYMBOL_COUNT)], dtype=object)

    def sample_sequence(length: int) -> str:
        while True:
            sequence = " ".join(symbols[rng.integers(SYMBOL_COUNT, size=length)])
            if hash_source(sequence) % HASH_BUCKET_COUNT in HASH_BUCKETS[split]:
                return sequence

    return [sample_sequence(length) for length in rng.integers(min_length, max_length + 1, count)]


def generate_stage_pairs(stage: Stage, rng: np.random.Generator) -> tuple[list[Pair], list[Pair]]:
    """Return the training and validation pairs of `stage`."""
    train_count = max(2 * stage.token_budget // (stage.max_length + 1), MIN_TRAIN_SEQUENCES)
    train_sequences = generate_sequences(train_count, 1, stage.max_length, "train", rng)
    valid_sequences = generate_sequences(VALIDATION_SEQUENCES, 1, stage.max_length, "valid", rng)
    return [(text, text) for text in train_sequences], [(text, text) for text in valid_sequences]


def score_copies(translator: Translator, sequences: Sequence[str], walk: int | None = None) -> CopyScore:
    """Score greedy search on the distinct `sequences`, with the network alone and no warnings."""
    unique_sequences = list(dict.fromkeys(sequences))
    options = DecodingOptions(beam=1, batch_size=256, walk=walk, raw=True, lexicon=False)
    results = translator.translate_lines(unique_sequences, options)
    match_count = sum(result.text == text for result, text in zip(results, unique_sequences, strict=True))
    return {"exact": match_count / len(unique_sequences), "sequences": len(unique_sequences)}


def run_copy_task(
    stages: Sequence[Stage],
    test_lengths: Sequence[int],
    settings: TrainingSettings,
    *,
    out: StrPath | None = None,
    seed: int = 1,
    threads: int | None = None,
) -> CopyReport:
    """Train a model through `stages`, and test it on unseen sequences.

    Args:
        stages: The training stages. Each starts from the weights of the previous one.
        test_lengths: The lengths to report in `by_length`.
        settings: Keyword arguments for `treeheap.train`.
        out: A directory that stores each stage's run, and resumes it. By default, runs are deleted.
        seed: Seeds the training data and the training.
        threads: The number of CPU threads. Defaults to all.

    Returns:
        The object that `treeheap echo model --json` prints.

    Raises:
        ConfigError: `stages` is empty, a length or budget is out of range, or a setting is invalid.
    """
    if not stages:
        raise ConfigError("`stages` is empty; pass at least one stage")
    for stage in stages:
        check_range("the maximum training length", stage.max_length, 1, MAX_TRAIN_LENGTH)
        check_range("the token budget", stage.token_budget, 1, MAX_TOKEN_BUDGET)
    for length in test_lengths:
        check_range("a test length", length, 1, MAX_TEST_LENGTH)

    settings = {**TASK_SETTINGS, **settings, "seed": seed, "threads": threads}
    rng = np.random.default_rng([seed, 0])
    start_time = time.process_time()
    summaries = []
    with remove_on_exit(Path(tempfile.mkdtemp())) as temporary_directory:
        run_directories = [Path(out or temporary_directory, f"stage-{i + 1}") for i in range(len(stages))]
        previous_run = None
        for stage, run_directory in zip(stages, run_directories, strict=True):
            train_pairs, valid_pairs = generate_stage_pairs(stage, rng)
            summaries.append(
                train(train_pairs, run_directory, valid=valid_pairs, start_from=previous_run, **settings)
            )
            previous_run = run_directory
        cpu_seconds = time.process_time() - start_time
        custom_classes = {key: settings[key] for key in settings if isinstance(settings[key], type)}
        translator = load(run_directories[-1], threads=threads, int8=False, **custom_classes)

    def score_lengths(min_length: int, max_length: int, count: int) -> CopyScore:
        test_rng = np.random.default_rng(max_length)  # independent of `seed`, so all models share a test set
        return score_copies(translator, generate_sequences(count, min_length, max_length, "test", test_rng))

    max_length = stages[-1].max_length
    return {
        "longest": max_length,
        "parameters": summaries[-1]["parameters"],
        "steps": sum(summary["steps"] for summary in summaries),
        "cpu_seconds": cpu_seconds,
        **score_lengths(1, max_length, 4 * TEST_SEQUENCES),
        "by_length": {str(length): score_lengths(length, length, TEST_SEQUENCES) for length in test_lengths},
    }
