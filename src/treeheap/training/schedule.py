"""When to validate, which weights to keep and when to stop. All state is in the run's `Progress`."""

import math
from dataclasses import dataclass

from treeheap.config.schema import Config
from treeheap.runs.records import Cooldown, Progress
from treeheap.training.flat_phase import is_flat_phase
from treeheap.training.validation import ValidationResult

MIN_VALIDATION_INTERVAL, MAX_VALIDATION_INTERVAL = 50, 2000  # steps
VALIDATION_INTERVAL_GROWTH = 0.1  # of the steps so far
# A training token costs three teacher-forced ones, so validation takes about 3% of the time.
TRAINING_TOKENS_PER_VALIDATION_TOKEN = 10
DEFAULT_PATIENCE = 8
COOLDOWN_LENGTH = 0.25  # of the steps before it


@dataclass(frozen=True)
class Schedule:
    """The schedule of one run.

    Attributes:
        config: The run's settings.
        progress: The run's progress, which `record_validation` updates.
        epoch_steps: The number of batches in an epoch.
        validation_cost: The cost of one validation, as a fraction of the target tokens of an epoch.
    """

    config: Config
    progress: Progress
    epoch_steps: int
    validation_cost: float

    def get_fraction(self) -> float:
        """Return the position in the learning-rate schedule, from 0 to 1.

        It follows the epochs, the time or the cooldown, whichever is furthest along.
        """
        progress = self.progress
        fractions = [
            progress.step / ((self.config.epochs or math.inf) * self.epoch_steps),
            progress.seconds / (progress.budget_seconds or math.inf),
        ]
        if cooldown := progress.cooldown:
            remaining = (cooldown.end_step - progress.step) / (cooldown.end_step - cooldown.start_step)
            fractions.append(1 - remaining * (1 - cooldown.start_fraction))
        return min(max(fractions), 1)

    def is_validation_due(self) -> bool:
        """Return whether to validate after the latest step."""
        last_step = self.progress.curves[-1]["step"] if self.progress.curves else 0
        interval = max(
            MIN_VALIDATION_INTERVAL,
            self.epoch_steps,
            self.epoch_steps * self.validation_cost * TRAINING_TOKENS_PER_VALIDATION_TOKEN,
            last_step * VALIDATION_INTERVAL_GROWTH,
        )
        is_last_step = self.get_fraction() == 1
        return is_last_step or self.progress.step - last_step >= min(interval, MAX_VALIDATION_INTERVAL)

    def record_validation(self, result: ValidationResult) -> bool:
        """Append a point to the learning curves, and update the stopping state.

        Returns:
            Whether the validated weights should replace the stored ones.
        """
        progress = self.progress
        token_count = progress.loss_sums.pop("tokens")
        point = {
            "step": progress.step,
            "epoch": progress.step / self.epoch_steps,
            "seconds": progress.seconds,
        }
        point |= {name: total / token_count for name, total in progress.loss_sums.items()}
        progress.curves.append(point | result.get_metrics())
        progress.loss_sums = {}

        is_flat = is_flat_phase(self.config, self.get_fraction())
        if progress.best_is_flat and not is_flat:  # weights with an untrained tree must not be the result
            progress.best_nll, progress.best_score = None, 0.0
        progress.best_is_flat = is_flat

        # On small corpora the NLL rises from overconfidence while the score still improves.
        score = result.score if self.config.keep_best == "score" else 0.0
        has_best_nll = progress.best_nll is None or result.nll < progress.best_nll
        improved = has_best_nll or score > progress.best_score
        keep_weights = has_best_nll or (score > 0 and score >= progress.best_score - result.tolerance)
        if has_best_nll:
            progress.best_nll = result.nll
        if keep_weights:
            progress.kept_metrics = result.get_metrics()
        progress.best_score = max(progress.best_score, score)
        progress.validations_since_best = 0 if improved else progress.validations_since_best + 1
        self._update_stopping_state()
        return keep_weights

    def _update_stopping_state(self) -> None:
        progress, patience, fraction = self.progress, self.config.patience, self.get_fraction()
        if fraction == 1:
            progress.ended = "validation stopped improving" if progress.cooldown else "the schedule ended"
        elif patience is not None:
            if 0 < patience <= progress.validations_since_best:
                progress.ended = "validation stopped improving"
        elif progress.validations_since_best >= DEFAULT_PATIENCE and not progress.cooldown:
            # A plateau at a high learning rate usually ends when the rate decays, so decay it first.
            end_step = progress.step + math.ceil(COOLDOWN_LENGTH * progress.step)
            warmup = self.config.warmup
            if fraction < warmup:  # continue from the point of the decay that has the current rate
                fraction = 1 - (1 - warmup) * fraction / warmup
            progress.cooldown = Cooldown(progress.step, end_step, fraction)
