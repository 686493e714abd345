"""One invocation of training: creates or resumes a run, trains it, and exports it."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from treeheap.config.defaults import Hardware, resolve_defaults
from treeheap.config.schema import Config
from treeheap.data.cache import CorpusCache
from treeheap.errors import ConfigError, DirectoryBusyError
from treeheap.export.graphs import export_graph_files
from treeheap.inference.calibration import fit_calibration
from treeheap.models.loading import (
    build_model,
    load_model,
    load_shared_weights,
    load_weights,
    serialize_tensors,
)
from treeheap.runs.records import Progress
from treeheap.runs.run import CALIBRATION, SOURCES, WEIGHTS, Run, find_existing_run, get_weights_checksum
from treeheap.runs.source_hashes import save_source_hashes
from treeheap.runtime.devices import get_compute_dtype, tune_cpu_training
from treeheap.storage.directories import lock_directory
from treeheap.training.budget import compute_training_budget
from treeheap.training.clock import ActiveClock
from treeheap.training.distributed import ProcessGroup, join_process_group
from treeheap.training.ensemble import count_processes, remove_members, train_ensemble
from treeheap.training.neighbor_table import fill_neighbor_table
from treeheap.training.prepare import PreparedData, prepare_data
from treeheap.training.settings import Request
from treeheap.training.trainer import Trainer, TrainingContext, fit_repair_kernel
from treeheap.training.validation import Validator

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    """The arguments of `treeheap.train` that remain once the corpus is read."""

    directory: Path
    request: Request
    clock: ActiveClock
    export: bool
    tensorboard_directory: Path | None

    def run_job(
        self,
        existing: Run | None,
        train: CorpusCache,
        valid: CorpusCache | None,
        lexicon_pairs: CorpusCache | None,
        device: torch.device,
    ) -> Run:
        """Train a new run, or resume `existing`, until it is finished."""
        tune_cpu_training()
        with join_process_group(device) as group, torch.random.fork_rng(devices=[]):
            config = existing.config if existing else _add_languages(self.request, train)
            base_run = existing or self.request.parent or self.request.warm_start
            data = prepare_data(
                train,
                valid,
                config,
                base_run,
                is_resumed=bool(existing),
                lexicon_cache=lexicon_pairs,
                inherits_lexicon=self.request.warm_start is None,
            )
            run, files = (existing, {}) if existing else self._build_run(config, data, group)
            with self._lock_directory(existing, group):
                if group.is_main_process:
                    save_source_hashes(run, data.source_hashes, self.request.parent)
                    run = run.save({**files, SOURCES: None})
                group.wait_for_all()
                if not group.is_main_process:
                    run = Run.open(self.directory)
                validator = Validator.from_dataset(data.valid, data.tokenizer, data.size.is_word_level)
                context = TrainingContext(
                    data.train, validator, self.request.custom, group, self.tensorboard_directory
                )
                if not run.progress.ended:
                    run = self._train_run(run, data, context)
                return self._finish_run(run, data, context) if group.is_main_process else run

    def _build_run(
        self, config: Config, data: PreparedData, group: ProcessGroup
    ) -> tuple[Run, dict[str, bytes]]:
        """Return a new run that is not saved yet, and its initial files."""
        parent, custom = self.request.parent, self.request.custom
        if config.neighbor_entries and not (parent or data.size.is_word_level):
            raise ConfigError(
                f"`neighbor_entries` is {config.neighbor_entries}, which needs a corpus of words; set it to 0"
            )
        # The defaults depend on the time that one member gets.
        process_count = count_processes(config, custom, group)
        round_count = math.ceil(config.ensemble / process_count)
        member_config = replace(config, minutes=config.minutes and max(config.minutes / round_count, 0.001))
        hardware = Hardware(
            uses_gpu=group.device.type == "cuda",
            thread_count=torch.get_num_threads() // process_count * group.size,
            uses_bfloat16=get_compute_dtype(group.device) == torch.bfloat16,
        )
        config = replace(resolve_defaults(member_config, data.size, hardware), minutes=config.minutes)

        torch.default_generator.manual_seed(config.seed)
        model = build_model(config, data.tokenizer, custom)
        files = dict(data.files)
        if config.ensemble == 1:  # an ensemble has no weights until its members are merged
            if parent:
                load_weights(model, parent)
            else:
                if self.request.warm_start:
                    load_shared_weights(model, self.request.warm_start)
                fill_neighbor_table(model, data.train)
            files[WEIGHTS] = serialize_tensors(model.state_dict())
        parameter_count, progress = model.count_parameters(), Progress()
        if config.minutes:
            elapsed_seconds = self.clock.get_seconds()
            progress.budget_seconds = compute_training_budget(
                config, parameter_count, elapsed_seconds, self.export, hardware.uses_gpu
            )
        run = Run(
            self.directory,
            config,
            self.request.explicit,
            data.corpus,
            parameter_count,
            started_from=get_weights_checksum(parent),
            progress=progress,
            distilled_from=get_weights_checksum(self.request.teacher),
        )
        return run, files

    @contextmanager
    def _lock_directory(self, expected: Run | None, group: ProcessGroup) -> Iterator[None]:
        if not group.is_main_process:
            yield
            return
        with lock_directory(self.directory):
            if find_existing_run(self.directory) != expected:  # another trainer ran in the meantime
                raise DirectoryBusyError(self.directory)
            yield

    def _train_run(self, run: Run, data: PreparedData, context: TrainingContext) -> Run:
        if context.group.is_main_process:
            logger.info(data.description)
            logger.info(_describe_training(run, context))
        if run.config.ensemble > 1:
            return train_ensemble(run, self.request.parent, context, self.clock)
        return Trainer(run, context).fit(self.clock)

    def _finish_run(self, run: Run, data: PreparedData, context: TrainingContext) -> Run:
        """Add the repair kernel, the graphs and the confidence calibration. Safe to repeat if interrupted."""
        if run.config.ensemble > 1:
            remove_members(run)
        else:  # first, because a reader that finds graphs may load the weights much later
            run = run.save(fit_repair_kernel(run, context))
        if self.export:
            model = load_model(run, torch.device("cpu"), context.custom)
            train = None if run.started_from else data.train  # a parent's pairs are unavailable
            run = run.save(export_graph_files(model, train, data.valid, data.tokenizer.placeholder_ids))
        calibration = fit_calibration(run, data.valid_pairs, context.custom, torch.get_num_threads())
        run.progress.finished = True
        return run.save({CALIBRATION: calibration})


def _add_languages(request: Request, corpus: CorpusCache) -> Config:
    """Return the requested config, with missing languages taken from the corpus or else from a base run."""
    base_run = request.parent or request.teacher
    config, inherited = request.config, base_run.config if base_run else Config()
    source_language, target_language = corpus.languages
    return replace(
        config,
        source_language=config.source_language or source_language or inherited.source_language,
        target_language=config.target_language or target_language or inherited.target_language,
    )


def _describe_training(run: Run, context: TrainingContext) -> str:
    config, device = run.config, context.group.device
    action = f"Resuming from step {run.progress.step}:" if run.progress.step else "Training"
    model = config.model
    if config.ensemble > 1:
        process_count = count_processes(config, context.custom, context.group)
        model = f"{config.ensemble} {model} members, {process_count} at a time"
    limits = [f"{n:g} {unit}" for n, unit in ((config.epochs, "epochs"), (config.minutes, "minutes")) if n]
    hardware = f"{torch.get_num_threads()} CPU threads" if device.type == "cpu" else str(device)
    return (
        f"{action} {model} ({run.parameters:,} parameters, {run.tokenizer.vocab_size:,} tokens) "
        f"on {run.corpus.pairs:,} pairs, validating on {len(context.validator.nll_pairs):,}, "
        f"for up to {' or '.join(limits)}, "
        f"on {hardware} in {str(get_compute_dtype(device)).removeprefix('torch.')}"
    )
