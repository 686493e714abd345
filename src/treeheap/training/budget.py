"""Divides `minutes` between training and the work that follows it.

That work is mostly the ONNX export, whose time is spent in the Python interpreter. The estimates are in
seconds on one core of a reference machine, and are scaled by a short measurement of this machine.
"""

import logging
import time
from functools import cache

from treeheap.config.schema import Config

logger = logging.getLogger(__name__)

MIN_TRAINING_FRACTION = 0.25

_REFERENCE_ITERATIONS_PER_SECOND = 12_000
_PROBE_SECONDS = 0.2
_SAFETY_FACTOR = 1.35
_EXPORT_SECONDS_PER_MEMBER = 11.0
_EXPORT_SECONDS_PER_LAYER = 2.7
_EXPORT_SECONDS_PER_PARAMETER = 5e-7
_CALIBRATION_SECONDS_PER_MEMBER = 1.5
_WORKER_STARTUP_SECONDS = 3.0


def compute_training_budget(
    config: Config, parameter_count: int, elapsed_seconds: float, export: bool, uses_gpu: bool = False
) -> float:
    """Return the seconds of `config.minutes` that remain for training.

    If that is less than `MIN_TRAINING_FRACTION` of them, log a warning and return that fraction.

    Args:
        config: The run's resolved settings, with `minutes` set.
        parameter_count: The parameters of the model, or of all members of an ensemble.
        elapsed_seconds: The time that the command has used so far.
        export: Whether the run will be exported.
        uses_gpu: Whether training runs on a GPU.
    """
    assert config.minutes
    reserved = _CALIBRATION_SECONDS_PER_MEMBER * config.ensemble
    if config.ensemble == 1:  # an ensemble's members deduct this from their own budgets
        reserved += _estimate_member_overhead(config, uses_gpu)
    if export:
        assert config.encoder_layers is not None and config.decoder_layers
        layer_count = config.encoder_layers + config.decoder_layers
        reserved += config.ensemble * (_EXPORT_SECONDS_PER_MEMBER + _EXPORT_SECONDS_PER_LAYER * layer_count)
        reserved += _EXPORT_SECONDS_PER_PARAMETER * parameter_count
    total, overhead = 60 * config.minutes, elapsed_seconds + _scale_seconds(reserved)
    min_seconds = MIN_TRAINING_FRACTION * total
    if total - overhead < min_seconds:
        logger.warning(
            f"preparing and finishing this run take about {overhead:.0f} s here, so training gets only "
            f"{min_seconds:.3g} s and the limit of {total:g} s may be exceeded; raise `minutes`"
        )
    return max(total - overhead, min_seconds)


def compute_member_budget(
    config: Config, ensemble_budget: float, member_count: int, is_worker: bool, uses_gpu: bool = False
) -> float:
    """Return the training seconds of one member of an ensemble.

    Args:
        config: The member's resolved settings.
        ensemble_budget: The result of `compute_training_budget`.
        member_count: The number of members that the member's process trains in sequence.
        is_worker: Whether that process has yet to start.
        uses_gpu: Whether training runs on a GPU.
    """
    reserved = member_count * _estimate_member_overhead(config, uses_gpu)
    if is_worker:
        reserved += _WORKER_STARTUP_SECONDS
    remaining = max(ensemble_budget - _scale_seconds(reserved), MIN_TRAINING_FRACTION * ensemble_budget)
    return remaining / member_count


def _estimate_member_overhead(config: Config, uses_gpu: bool) -> float:
    """Return the reference seconds of the last validation and of fitting the repair kernel."""
    assert config.dim
    return 4.0 if uses_gpu else 2.0 + 6.0 * (config.dim / 128) ** 2


def _scale_seconds(reference_seconds: float) -> float:
    slowdown = _REFERENCE_ITERATIONS_PER_SECOND / _measure_interpreter_speed()
    return _SAFETY_FACTOR * slowdown * reference_seconds


@cache
def _measure_interpreter_speed() -> float:
    """Return the iterations per second of wall time of a fixed workload, so that load counts as well."""
    start_time, iteration_count = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start_time) < _PROBE_SECONDS:
        sorted({str(number): number for number in range(500)})
        iteration_count += 1
    return max(iteration_count, 1) / elapsed
