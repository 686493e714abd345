from itertools import pairwise

import pytest

from treeheap import Config
from treeheap.runs.records import EXACT_KEY, Progress
from treeheap.training.optimizer import MIN_RATE_FRACTION, compute_learning_rate
from treeheap.training.schedule import Schedule
from treeheap.training.validation import ValidationResult


def simulate_training(config, validate, validation_cost=0.05):
    """Run a schedule of 10 steps per epoch. Return its progress, learning rates and kept steps."""
    progress, rates, kept_steps = Progress(), [], []
    schedule = Schedule(config, progress, 10, validation_cost)
    while not progress.ended:
        rates.append(compute_learning_rate(config, schedule.get_fraction()))
        progress.step += 1
        progress.loss_sums = {"tokens": 1.0, "train_nll": 1.0}
        if schedule.is_validation_due() and schedule.record_validation(validate(progress.step)):
            kept_steps.append(progress.step)
    return progress, rates, kept_steps


@pytest.mark.parametrize("epochs", [100, 300, 100_000])
def test_default_early_stop_decays_the_learning_rate_first(epochs):
    config = Config(epochs=epochs, learning_rate=0.01)
    progress, rates, kept_steps = simulate_training(config, lambda step: ValidationResult(nll=step))
    assert progress.ended == "validation stopped improving"
    assert progress.step < 600
    assert rates[-1] == pytest.approx(MIN_RATE_FRACTION * config.learning_rate)
    assert rates[progress.cooldown.start_step :] == sorted(
        rates[progress.cooldown.start_step :], reverse=True
    )
    assert max(rates[progress.cooldown.start_step :]) <= rates[progress.cooldown.start_step - 1] * 1.01
    assert kept_steps == [50]


@pytest.mark.parametrize(("patience", "expected_steps"), [(2, 150), (0, 3000)])
def test_explicit_patience_stops_at_once_or_never(patience, expected_steps):
    progress, *_ = simulate_training(
        Config(epochs=300, patience=patience), lambda step: ValidationResult(step)
    )
    assert progress.step == expected_steps


@pytest.mark.parametrize(
    ("keep_best", "last_score", "expected_step"),
    [("score", 0.79, 150), ("score", 0.7, 100), ("nll", 0.9, 50)],
)
def test_later_weights_are_kept_unless_their_score_is_clearly_worse(keep_best, last_score, expected_step):
    scores = {50: 0.5, 100: 0.8, 150: last_score}
    progress, _, kept_steps = simulate_training(
        Config(epochs=15, keep_best=keep_best),
        lambda step: ValidationResult(step, EXACT_KEY, scores[step], 0.02),
    )
    assert kept_steps[-1] == expected_step
    assert progress.kept_metrics == {"valid_nll": expected_step, EXACT_KEY: scores[expected_step]}


@pytest.mark.parametrize("validation_cost", [0.05, 1, 5])
def test_validation_is_a_small_fraction_of_the_work(validation_cost):
    progress, *_ = simulate_training(
        Config(epochs=300), lambda step: ValidationResult(1 / step), validation_cost
    )
    steps = [0, *(point["step"] for point in progress.curves[:-1])]
    assert min(later - earlier for earlier, later in pairwise(steps)) >= max(50, 100 * validation_cost)
    assert progress.curves[-1]["step"] == 3000


@pytest.mark.parametrize("epochs", [20, 300])
def test_final_weights_are_never_from_the_flat_phase(epochs):
    config = Config(epochs=epochs, flat_fraction=0.85)
    progress, rates, kept_steps = simulate_training(
        config, lambda step: ValidationResult(step, "valid_chrf", 1e4 / step)
    )
    assert rates[kept_steps[-1] - 1] < compute_learning_rate(config, config.flat_fraction)
    assert progress.kept_metrics["valid_nll"] == kept_steps[-1] > kept_steps[0]
