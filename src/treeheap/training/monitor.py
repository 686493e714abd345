"""Reports training progress on stderr and to TensorBoard."""

import logging
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from tqdm import tqdm

from treeheap.config.schema import Config
from treeheap.runs.records import Progress, format_validation_metrics
from treeheap.training.optimizer import compute_learning_rate

logger = logging.getLogger(__name__)

TENSORBOARD_INTERVAL = 10  # steps


class Monitor:
    """Shows a progress bar on a terminal, and otherwise logs one line per validation.

    Args:
        config: The run's settings.
        progress: The run's live progress.
        schedule_fraction: The position in the schedule at which training starts or resumes.
        is_visible: Whether to report on stderr.
        tensorboard_directory: Where to write TensorBoard events, or None.
    """

    def __init__(
        self,
        config: Config,
        progress: Progress,
        schedule_fraction: float,
        is_visible: bool,
        tensorboard_directory: Path | None,
    ) -> None:
        self._config, self._progress, self._is_visible = config, progress, is_visible
        self._fraction = schedule_fraction
        self._loss_sums: Counter[str] = Counter()
        self._writer = None
        if tensorboard_directory:
            from torch.utils.tensorboard import SummaryWriter

            # `purge_step` hides the events of steps that were lost in a crash and are now repeated.
            self._writer = SummaryWriter(
                str(tensorboard_directory), purge_step=progress.step + 1, flush_secs=10
            )
        self._bar = tqdm(
            total=1.0,
            initial=schedule_fraction,
            disable=None if is_visible else True,
            bar_format="{percentage:3.0f}%|{bar}| {elapsed}, {remaining} left{postfix}",
            smoothing=0,
        )

    def report_step(self, loss_sums: Mapping[str, float], schedule_fraction: float) -> None:
        """Report a finished step, given its token count and summed losses."""
        self._bar.update(schedule_fraction - self._bar.n)
        self._fraction = schedule_fraction
        if not self._writer:
            return
        self._loss_sums.update(loss_sums)
        step = self._progress.step
        if step % TENSORBOARD_INTERVAL == 0 or schedule_fraction == 1:
            token_count = self._loss_sums.pop("tokens")
            for name, total in self._loss_sums.items():
                self._writer.add_scalar(f"train/{name.removeprefix('train_')}", total / token_count, step)
            rate = compute_learning_rate(self._config, schedule_fraction)
            self._writer.add_scalar("train/learning_rate", rate, step)
            self._loss_sums.clear()

    def report_validation(self) -> None:
        """Report the latest point of the learning curves."""
        progress, point = self._progress, self._progress.curves[-1]
        status = (
            f"epoch {point['epoch']:.1f}, train NLL {point['train_nll']:.3f}, "
            f"valid {format_validation_metrics(point)}"
        )
        self._bar.set_postfix_str(status)
        if self._is_visible and self._bar.disable:
            remaining = tqdm.format_interval(progress.seconds * (1 / self._fraction - 1))
            logger.info("%3.0f%%, %s left, %s", 100 * self._fraction, remaining, status)
        if self._writer:
            for name, value in point.items():
                if name.startswith("valid_"):
                    self._writer.add_scalar(name.replace("_", "/"), value, progress.step)

    def close(self) -> None:
        self._bar.close()
        if self._writer:
            self._writer.close()
