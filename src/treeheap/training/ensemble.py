"""Trains the members of an ensemble in parallel, and merges them into one run.

Until the merge, each member is a run of its own in a subdirectory, and resumes like any other run.
"""

import logging
import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
import safetensors.torch
import torch

from treeheap.config.schema import Config
from treeheap.models.loading import build_model, load_model, load_weights, serialize_tensors
from treeheap.models.registry import CustomClasses
from treeheap.runs.records import Progress
from treeheap.runs.run import MANIFEST, MEMBERS_DIRECTORY, TOKENIZER, WEIGHTS, Run
from treeheap.runtime.devices import tune_cpu_training
from treeheap.storage.directories import lock_directory
from treeheap.training.budget import compute_member_budget
from treeheap.training.clock import ActiveClock, run_clock
from treeheap.training.distributed import ProcessGroup
from treeheap.training.neighbor_table import fill_neighbor_table
from treeheap.training.trainer import Trainer, TrainingContext, fit_repair_kernel
from treeheap.training.worker import start_worker

logger = logging.getLogger(__name__)


def count_processes(config: Config, custom: CustomClasses, group: ProcessGroup) -> int:
    """Return the number of processes that train members in parallel, including this one.

    On a GPU or under torchrun, members are trained in sequence. So are custom classes, which another
    process may be unable to import.
    """
    if group.device.type != "cpu" or group.size > 1 or any(custom):
        return 1
    return min(config.ensemble, torch.get_num_threads())


def train_ensemble(run: Run, parent: Run | None, context: TrainingContext, clock: ActiveClock) -> Run:
    """Train the unfinished members of `run`, and return it with their merged weights.

    Args:
        run: The ensemble's run, whose directory the caller has locked.
        parent: The ensemble that is fine-tuned, if any.
        context: The data and the process group.
        clock: This process's clock.
    """
    group = context.group
    process_count = count_processes(run.config, context.custom, group)
    directories = [run.directory / MEMBERS_DIRECTORY / str(index) for index in range(run.config.ensemble)]
    if group.is_main_process:
        _create_members(run, directories, parent, context, process_count)
    group.wait_for_all()
    pending = [directory for directory in directories if not Run.open(directory).progress.finished]
    if process_count > 1 and len(pending) > 1:
        _train_in_parallel(pending, context, clock, min(process_count, len(pending)))
    # This also resumes the members of a worker that failed, and so raises its error if that recurs.
    _train_in_sequence(pending, context, clock)
    if not group.is_main_process:
        return run
    return _merge_members(run, [Run.open(directory) for directory in directories], context, process_count)


def remove_members(run: Run) -> None:
    """Delete the member runs of an ensemble whose merged weights are saved."""
    shutil.rmtree(run.directory / MEMBERS_DIRECTORY, ignore_errors=True)


def _create_members(
    run: Run, directories: Sequence[Path], parent: Run | None, context: TrainingContext, process_count: int
) -> None:
    for index, directory in enumerate(directories):
        if (directory / MANIFEST).exists():
            continue
        config = replace(run.config, ensemble=1, seed=_derive_member_seed(run.config.seed, index))
        torch.default_generator.manual_seed(config.seed)
        model = build_model(config, run.tokenizer, context.custom)
        if parent:
            load_weights(model, parent, index)
        else:
            fill_neighbor_table(model, context.dataset)
        progress = Progress()
        if run.progress.budget_seconds:
            process_index = index % process_count
            progress.budget_seconds = compute_member_budget(
                config,
                run.progress.budget_seconds,
                len(directories[process_index::process_count]),
                is_worker=process_index > 0,
                uses_gpu=context.group.device.type == "cuda",
            )
        member = Run(directory, config, {}, run.corpus, run.parameters // len(directories), None, progress)
        member.save({TOKENIZER: run.read(TOKENIZER), WEIGHTS: serialize_tensors(model.state_dict())})


def _derive_member_seed(seed: int, index: int) -> int:
    """Member 0 equals the single model of `seed`. Ensembles with adjacent seeds share no member."""
    return int(np.random.SeedSequence([seed, index]).generate_state(1)[0]) if index else seed


def _train_in_parallel(
    directories: Sequence[Path], context: TrainingContext, clock: ActiveClock, process_count: int
) -> None:
    total_threads = torch.get_num_threads()
    thread_count = total_threads // process_count
    with ExitStack() as stack:
        workers = [
            stack.enter_context(
                start_worker(_run_worker, directories[index::process_count], context, thread_count)
            )
            for index in range(1, process_count)
        ]
        stack.callback(torch.set_num_threads, total_threads)
        torch.set_num_threads(thread_count)
        _train_in_sequence(directories[::process_count], context, clock)
        for worker in workers:
            if status := worker.wait():
                logger.warning(
                    f"a worker process exited with status {status}; this process resumes its members"
                )


def _run_worker(directories: Sequence[Path], context: TrainingContext, thread_count: int) -> None:
    torch.set_num_threads(thread_count)
    tune_cpu_training()
    with run_clock() as clock:
        _train_in_sequence(directories, replace(context, shows_progress=False), clock)


def _train_in_sequence(directories: Sequence[Path], context: TrainingContext, clock: ActiveClock) -> None:
    is_main_process = context.group.is_main_process
    for directory in directories:
        with ExitStack() as stack:
            if is_main_process:
                stack.enter_context(lock_directory(directory))
            member = Run.open(directory)
            if not member.progress.ended:
                if is_main_process:
                    logger.info(f"Member {int(directory.name) + 1}")
                events = (
                    context.tensorboard_directory
                    and context.tensorboard_directory / f"member-{directory.name}"
                )
                member = Trainer(member, replace(context, tensorboard_directory=events)).fit(clock)
            if is_main_process and not member.progress.finished:
                files = fit_repair_kernel(member, context)
                member.progress.finished = True
                member.save(files)


def _merge_members(run: Run, members: Sequence[Run], context: TrainingContext, process_count: int) -> Run:
    weights = {
        run.get_weight_prefix(index) + name: tensor
        for index, member in enumerate(members)
        for name, tensor in safetensors.torch.load(member.read(WEIGHTS)).items()
    }
    run = run.save({WEIGHTS: serialize_tensors(weights)})
    device = context.group.device
    result = context.validator.validate(load_model(run, device, context.custom), ProcessGroup(device))
    seconds = [member.progress.seconds for member in members]
    progress = Progress(
        step=sum(member.progress.step for member in members),
        tokens=sum(member.progress.tokens for member in members),
        seconds=max(sum(seconds[index::process_count]) for index in range(process_count)),
        budget_seconds=run.progress.budget_seconds,
        best_nll=result.nll,
        best_score=result.score,
        kept_metrics=result.get_metrics(),
        curves=members[0].progress.curves,
        ended=members[0].progress.ended,
    )
    return replace(run, progress=progress).save({})
