"""`treeheap.distill`: sequence-level distillation, in which a student learns a teacher's translations."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import fields
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from treeheap.data.cache import CorpusCache
from treeheap.data.corpus import CorpusLike
from treeheap.errors import ConfigError, InputError
from treeheap.inference.preprocessing import check_text
from treeheap.inference.translator import Translator, load
from treeheap.readers.compression import get_format_suffix
from treeheap.readers.tables import TABLE_SUFFIXES
from treeheap.readers.text import PADDING, read_lines
from treeheap.runs.records import TrainingSummary
from treeheap.runs.run import WEIGHTS
from treeheap.storage.files import StrPath
from treeheap.storage.manifests import compute_checksum
from treeheap.training.invocation import Invocation, TrainingOptions, start_invocation
from treeheap.training.prepare import split_corpus
from treeheap.training.recombination import recombine_sources, select_recombined_count
from treeheap.training.teacher_outputs import TeacherOutputs


def distill(
    teacher: Translator | StrPath,
    corpus: CorpusLike,
    out: StrPath,
    *,
    sources: StrPath | Iterable[str] | None = None,
    **arguments: Any,
) -> TrainingSummary:
    """Train a student on the outputs of `teacher` into the directory `out`, or resume the one that is there.

    By default the student has the teacher's width, one decoder layer and a deeper encoder, and its run
    records greedy search as its default. It starts from the teacher's weights, unless a setting changes the
    shape of its layers. It is validated on references, never on the teacher's outputs. Unless `epochs` is
    set, a small corpus of sentences is extended by recombining its sources.

    Args:
        teacher: A run directory, a zipped run or a loaded run. It may be an ensemble.
        corpus: Pairs, as for `train`. The targets are used only for validation and as stored entries.
        out: The student's run directory.
        sources: Further sources without targets: a text file with one per line, or strings. For a teacher
            with features, each is `text<TAB>tags`.
        **arguments: The keywords of `train`. Its settings apply to the student.

    Returns:
        The size, training time and validation result of the student.

    Raises:
        TreeheapError: The teacher, a corpus or a setting is invalid, `out` holds something else, or
            training diverged.
        KeyboardInterrupt: The call was interrupted. The same call resumes it.
    """
    if int(os.environ.get("WORLD_SIZE", "1")) > 1:
        raise ConfigError("distillation runs in a single process; start it without torchrun")
    option_names = [field.name for field in fields(TrainingOptions) if field.name in arguments]
    options = TrainingOptions(**{name: arguments.pop(name) for name in option_names})
    if not isinstance(teacher, Translator):
        teacher = load(teacher, threads=options.threads, device=options.device)
    with start_invocation(Path(out), options, arguments, teacher.run) as invocation:
        labelled, valid = invocation.read_corpora(corpus)
        _check_features(teacher, labelled, valid)
        if valid is None:
            valid = invocation.cache_pairs(labelled.read_pairs(_select_held_out_pairs(labelled)))
        unlabelled = _read_sources(
            () if sources is None else sources, options.encoding, labelled.has_features
        )
        all_sources = chain((source for source, _ in labelled.read_pairs()), unlabelled)
        candidates = invocation.cache_pairs((source, "") for source in all_sources)

        # The inputs identify the training data, so that a finished run is recognized without translating.
        train_hash = compute_checksum([teacher.run.files[WEIGHTS], labelled.sha256, candidates.sha256])
        summary = invocation.find_finished_summary(train_hash, valid)
        candidates = _add_recombined_sources(candidates, valid, teacher, invocation)
        outputs = TeacherOutputs(teacher, compute_checksum([train_hash, candidates.sha256, valid.sha256]))
        if summary is None:
            train = invocation.cache_pairs(
                outputs.iterate_pairs(*_select_training_sources(candidates, valid))
            )
            train.sha256, train.languages = train_hash, labelled.languages
            train.has_features = valid.has_features = labelled.has_features
            summary = invocation.train_run(train, valid, lexicon_pairs=labelled)
        outputs.remove_cache()
        return summary


def _check_features(teacher: Translator, labelled: CorpusCache, valid: CorpusCache | None) -> None:
    expects_features = teacher.pipeline.profile.has_features
    for name, cache in (("`corpus`", labelled), ("`valid`", valid)):
        if cache is not None and cache.has_features != expects_features:
            raise InputError(
                f"the teacher was trained with feature tags, but {name} has none; name them with `features`"
                if expects_features
                else f"the teacher was trained without feature tags, but {name} has them; omit `features`"
            )


def _select_held_out_pairs(labelled: CorpusCache) -> np.ndarray:
    """Return the mask of the pairs that `train` holds out, which a teacher of this corpus has not seen."""
    return split_corpus(labelled, holds_out=True, keeps_repeats=False)[1]


def _read_sources(
    sources: StrPath | Iterable[str], encoding: str | None, has_features: bool
) -> Iterator[str]:
    """Yield the non-blank sources of a file or of an iterable."""
    name = "`sources`"
    if isinstance(sources, str | os.PathLike):
        name = os.fspath(sources)
        suffix = get_format_suffix(name)
        if suffix in TABLE_SUFFIXES and not (has_features and suffix == ".tsv"):
            raise InputError(
                f"{name} has the suffix of a table; `sources` is a text file of one source per line"
            )
        sources = read_lines(sources, encoding)
    for line_number, source in enumerate(sources, 1):
        check_text(source, f"{name}, line {line_number}")
        if not source.strip():
            continue
        if has_features and "\t" not in source:
            raise InputError(f"{name}, line {line_number} has no tags; the teacher needs text<TAB>tags")
        yield source if has_features else source.strip(PADDING)


def _add_recombined_sources(
    candidates: CorpusCache, valid: CorpusCache, teacher: Translator, invocation: Invocation
) -> CorpusCache:
    """Return `candidates`, extended by recombinations of the training sources if they are few sentences."""
    profile, config = teacher.pipeline.profile, invocation.request.config
    if profile.level != "sentence" or profile.has_features:
        return candidates
    source_iterator, source_count = _select_training_sources(candidates, valid)
    count = select_recombined_count(source_count, config, teacher.run.parameters)
    if not count:
        return candidates
    sources = list(source_iterator)
    sources += recombine_sources(sources, count, config.seed)
    return invocation.cache_pairs((source, "") for source in sources)


def _select_training_sources(candidates: CorpusCache, valid: CorpusCache) -> tuple[Iterator[str], int]:
    """Return the distinct sources that are not validation sources, and their count."""
    mask = np.zeros(len(candidates), bool)
    mask[np.unique(candidates.source_ids, return_index=True)[1]] = True
    mask &= ~np.isin(candidates.source_hashes, valid.source_hashes)
    if not mask.any():
        raise InputError("every source is also a source of `valid`, so none remains for training")
    return (source for source, _ in candidates.read_pairs(mask)), int(mask.sum())
