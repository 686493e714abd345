"""The training loop, shared by all models.

A step's batch and random draws depend only on the seed and the step number. A checkpoint therefore needs
no random state, and a resumed run is identical to an uninterrupted one.
"""

import logging
import signal
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np

from treeheap.data.batching import TokenizedDataset
from treeheap.models.loading import build_model, load_model, load_weights, serialize_tensors
from treeheap.models.registry import CustomClasses
from treeheap.models.treeheap import TreeHeap
from treeheap.runs.run import CHECKPOINT, WEIGHTS, Run
from treeheap.training.clock import ActiveClock
from treeheap.training.distributed import ProcessGroup
from treeheap.training.learner import Learner
from treeheap.training.monitor import Monitor
from treeheap.training.optimizer import check_finite
from treeheap.training.repair import fit_repair
from treeheap.training.schedule import Schedule
from treeheap.training.validation import Validator

logger = logging.getLogger(__name__)

SAVE_INTERVAL_SECONDS = 120  # the most training time that a crash can lose


@dataclass(frozen=True)
class TrainingContext:
    """Everything that training needs besides the run itself."""

    dataset: TokenizedDataset
    validator: Validator
    custom: CustomClasses
    group: ProcessGroup
    tensorboard_directory: Path | None = None
    shows_progress: bool = True


class Trainer:
    """Trains the one model of a run, from its stored weights or its checkpoint."""

    def __init__(self, run: Run, context: TrainingContext) -> None:
        self._run, self._progress, self._context = run, run.progress, context
        model = build_model(run.config, run.tokenizer, context.custom)
        self.learner = Learner(model, run.config, context.dataset, context.group)
        if CHECKPOINT in run.files:
            self.learner.checkpoint.restore(run)
        else:
            load_weights(self.learner.model, run)
            load_weights(self.learner.averaged_model, run)
        validation_cost = context.validator.estimate_cost() / int(context.dataset.lengths[:, 1].sum())
        self._schedule = Schedule(run.config, run.progress, len(self._build_epoch(0)), validation_cost)

    def fit(self, clock: ActiveClock) -> Run:
        """Train until the schedule ends or validation stops improving, and return the saved run.

        Raises:
            DivergenceError: A loss is not finite. The stored weights are unaffected.
            KeyboardInterrupt: SIGINT was received. The run is saved.
            SystemExit: SIGTERM was received. The run is saved.
        """
        progress, schedule, group = self._progress, self._schedule, self._context.group
        start_seconds, saved_seconds = clock.get_seconds() - progress.seconds, progress.seconds
        tensorboard_directory = self._context.tensorboard_directory if group.is_main_process else None
        is_visible = group.is_main_process and self._context.shows_progress
        monitor = Monitor(
            self._run.config, progress, schedule.get_fraction(), is_visible, tensorboard_directory
        )
        with closing(monitor), _defer_signals() as signals:
            for rows in self._iterate_remaining_batches():
                losses = self.train_step(rows)
                # One collective call sums the losses and makes the processes agree on time and signals.
                seconds = clock.get_seconds() - start_seconds if group.is_main_process else 0.0
                progress.seconds, signal_count, *sums = group.all_reduce_sum(
                    seconds, len(signals), *losses.values()
                )
                losses = dict(zip(losses, sums, strict=True))
                for name, value in losses.items():
                    progress.loss_sums[name] = progress.loss_sums.get(name, 0.0) + value
                monitor.report_step(losses, schedule.get_fraction())

                if schedule.is_validation_due():
                    self._validate_and_save()
                    monitor.report_validation()
                    saved_seconds = progress.seconds
                elif signal_count or progress.seconds - saved_seconds > SAVE_INTERVAL_SECONDS:
                    self._save(keep_weights=progress.best_nll is None)
                    saved_seconds = progress.seconds
                if signal_count or progress.ended:
                    break
        if signal_count or signals:
            if group.is_main_process:
                logger.warning("Saved at step %d. The same command resumes the run.", progress.step)
            raise KeyboardInterrupt if signal.SIGINT in signals else SystemExit(128 + signal.SIGTERM)
        return self._run

    def train_step(self, rows: np.ndarray) -> dict[str, float]:
        """Train on one batch, and return this process's token count and summed losses."""
        losses = self.learner.train_batch(rows, self._progress.step, self._schedule.get_fraction())
        self._progress.step += 1
        self._progress.tokens += int(self._context.dataset.lengths[rows, 1].sum())
        return losses

    def _build_epoch(self, epoch: int) -> list[np.ndarray]:
        config = self._run.config
        assert config.batch_tokens
        rng = np.random.default_rng([config.seed, epoch])
        return self._context.dataset.build_batches(config.batch_tokens, rng)

    def _iterate_remaining_batches(self) -> Iterator[np.ndarray]:
        first_epoch, completed_steps = divmod(self._progress.step, self._schedule.epoch_steps)
        yield from self._build_epoch(first_epoch)[completed_steps:]
        for epoch in count(first_epoch + 1):
            yield from self._build_epoch(epoch)

    def _validate_and_save(self) -> None:
        result = self._context.validator.validate(self.learner.averaged_model, self._context.group)
        check_finite(result.nll, self._run.config)
        self._save(keep_weights=self._schedule.record_validation(result))

    def _save(self, *, keep_weights: bool) -> None:
        if not self._context.group.is_main_process:
            return
        changes = {CHECKPOINT: None if self._progress.ended else self.learner.checkpoint.serialize()}
        if keep_weights:
            changes[WEIGHTS] = serialize_tensors(self.learner.averaged_model.state_dict())
        self._run = self._run.save(changes)


def fit_repair_kernel(run: Run, context: TrainingContext) -> dict[str, bytes]:
    """Return the weights file of `run` with a fitted repair kernel, or nothing if it needs none."""
    model = load_model(run, context.group.device, context.custom)
    if not isinstance(model, TreeHeap) or model.repair is not None:
        return {}
    fit_repair(model, context.dataset, run.config.seed)
    return {WEIGHTS: serialize_tensors(model.state_dict())}


@contextmanager
def _defer_signals() -> Iterator[list[int]]:
    """Collect SIGINT and SIGTERM in the yielded list, so that the caller can stop between two steps."""
    received: list[int] = []
    is_main_thread = threading.current_thread() is threading.main_thread()
    previous_handlers = {
        number: signal.signal(number, lambda number, _: received.append(number))
        for number in (signal.SIGINT, signal.SIGTERM)
        if is_main_thread
    }
    try:
        yield received
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
