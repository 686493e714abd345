"""Compares folds by how long a sequence each can pass through the root, on the copy task."""

from collections.abc import Sequence

from treeheap.echo.copy_task import (
    MAX_TOKEN_BUDGET,
    MAX_TRAIN_LENGTH,
    SMALL_MODEL,
    CopyReport,
    Stage,
    TrainingSettings,
    run_copy_task,
)
from treeheap.echo.limits import check_range
from treeheap.errors import ConfigError, format_unknown_name
from treeheap.heap.fold import Fold

ROOT_ONLY_MODEL: TrainingSettings = {
    **SMALL_MODEL,
    "read": "root",
    "encoder_layers": 0,  # so that only the fold can combine two symbols
    "absolute_positions": True,  # without them, a symmetric fold such as the mean loses the order
    "location_prior": False,
    "feed_forward": 256,
    # The settings with which `LEARNING_RATES` were tuned.
    "weight_decay": 0.05,
    "dropout": 0.0,
    "substitution": 0.0,
}
LEARNING_RATES = {"lifting": 0.015, "mean": 0.04, "rnn": 0.015, "attention": 0.006}  # tuned on validation
FIRST_CURRICULUM_LENGTH = 3
# Training drops repeated pairs, so the few sequences of length 1 can recur only in further epochs.
MAX_EPOCHS = 10
MIN_EPOCH_TOKENS = 100_000


def compare_folds(
    folds: Sequence[str | type[Fold]] = tuple(LEARNING_RATES),
    max_train_length: int = 8,
    token_budget: int = 1_500_000,
    *,
    seed: int = 1,
    threads: int | None = None,
    settings: TrainingSettings | None = None,
) -> dict[str, dict[str, CopyReport]]:
    """Train each fold to copy through its root, both on all lengths at once and with a length curriculum.

    Args:
        folds: Names of built-in folds, or subclasses of `Fold`.
        max_train_length: The maximum length of a training sequence.
        token_budget: The number of tokens that each model trains on.
        seed: Seeds the training data and the training.
        threads: The number of CPU threads. Defaults to all.
        settings: Keyword arguments for `treeheap.train`, which override `ROOT_ONLY_MODEL`.

    Returns:
        For each fold's name, the `direct` and `curriculum` reports.

    Raises:
        ConfigError: A fold is unknown, two folds have one name, or a parameter is out of range.
    """
    check_range("`max_train_length`", max_train_length, 4, MAX_TRAIN_LENGTH // 2)
    check_range("the token budget", token_budget, 1, MAX_TOKEN_BUDGET)
    folds_by_name: dict[str, str | type[Fold]] = {}
    for fold in folds:
        if isinstance(fold, str) and fold not in LEARNING_RATES:
            raise ConfigError(format_unknown_name("fold", fold, LEARNING_RATES))
        name = fold if isinstance(fold, str) else fold.__name__
        if folds_by_name.setdefault(name, fold) != fold:
            raise ConfigError(f"`folds` has two different folds named {name}; rename one class")
    epochs = min(max(token_budget // MIN_EPOCH_TOKENS, 1), MAX_EPOCHS)
    schedules = {
        "direct": [Stage(max_train_length, token_budget // epochs)],
        "curriculum": _build_curriculum(max_train_length, token_budget // epochs),
    }
    trained_lengths = {max(1, round(max_train_length * eighths / 8)) for eighths in range(1, 9)}
    longer_lengths = [max_train_length + 1, max_train_length * 3 // 2, 2 * max_train_length]
    test_lengths = [*sorted(trained_lengths), *longer_lengths]

    reports = {}
    for name, fold in folds_by_name.items():
        learning_rate = LEARNING_RATES.get(name, SMALL_MODEL["learning_rate"])
        fold_settings = {
            **ROOT_ONLY_MODEL,
            "epochs": epochs,
            "learning_rate": learning_rate,
            **(settings or {}),
            "fold": fold,
        }
        reports[name] = {
            schedule: run_copy_task(stages, test_lengths, fold_settings, seed=seed, threads=threads)
            for schedule, stages in schedules.items()
        }
    return reports


def _build_curriculum(max_length: int, token_budget: int) -> list[Stage]:
    """Double the length at each stage. The last stage gets two thirds of `token_budget`."""
    early_lengths = []
    length = FIRST_CURRICULUM_LENGTH
    while length < max_length:
        early_lengths.append(length)
        length *= 2
    early_budget = max(1, token_budget // (3 * len(early_lengths)))
    early_stages = [Stage(length, early_budget) for length in early_lengths]
    return [*early_stages, Stage(max_length, max(1, 2 * token_budget // 3))]
