"""Trains the arms of a claim, or reuses their cached runs, and measures them on the test data."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path

import numpy as np

# Imported here so that the import time is not charged to the first arm's `minutes`.
import treeheap.training.job  # noqa: F401
from treeheap.claims.arms import RUN_MEASURES, get_shared_settings, resolve_arms
from treeheap.claims.comparability import (
    require_distinct_arms,
    require_same_tokenizer,
    require_unchanged_defaults,
)
from treeheap.claims.corpora import Corpora, get_fingerprints
from treeheap.claims.environment import Hardware, hash_training_code
from treeheap.claims.spec import Claim, DataSpec, RawSettings
from treeheap.claims.store import JobRecord
from treeheap.claims.studies import Job, JobResult
from treeheap.data.corpus import CorpusLike, Pair
from treeheap.errors import InputError
from treeheap.evidence.evaluate import group_references
from treeheap.evidence.measures import measure
from treeheap.evidence.overlap import count_training_overlap
from treeheap.evidence.preprocessing import normalize_targets, split_source
from treeheap.evidence.quality import METRICS
from treeheap.inference.translator import Translator, load
from treeheap.runs.run import MANIFEST, TOKENIZER, WEIGHTS, Run
from treeheap.runtime.devices import get_compute_dtype
from treeheap.storage.manifests import compute_checksum
from treeheap.training.train import train


class ModelStudy:
    """The study of a claim with arms. Construction validates everything that needs no training.

    Args:
        claim: The claim.
        base_directory: The directory of the claim file.
        corpora: The claim's data.
        cache_directory: Where runs are stored, and looked up.
        hardware: The device and thread count for training and measuring.

    Raises:
        TreeheapError: An arm is invalid, or the test data has fewer than 2 distinct sources.
    """

    def __init__(
        self, claim: Claim, base_directory: Path, corpora: Corpora, cache_directory: Path, hardware: Hardware
    ) -> None:
        self._claim = claim
        self._has_features = isinstance(claim.data, DataSpec) and claim.data.features is not None
        self._corpora = corpora
        self._cache_directory = cache_directory
        self._hardware = hardware
        self._test_pairs = list(corpora["test"].read_pairs())
        self._references = group_references(self._test_pairs)
        if len(self._references) < 2:
            raise InputError("the test data has one source, and a confidence interval needs at least 2")
        self._arms = resolve_arms(claim, base_directory)

    def get_run_directory(self, job: Job) -> Path:
        """Return the job's cache entry, named by a hash of everything that determines its weights."""
        config = replace(self._arms[job.arm].config, seed=job.seed)
        fingerprints = get_fingerprints(self._corpora)
        cache_key = {
            "train": fingerprints["train"],
            "valid": fingerprints.get("valid"),
            "config": asdict(config),
            "hardware": self._hardware if config.minutes else None,
            "code": hash_training_code(),
            "torch": version("torch"),
        }
        return self._cache_directory / f"{config.model}-{compute_checksum(cache_key)[:16]}"

    def is_trained(self, job: Job) -> bool:
        directory = self.get_run_directory(job)
        return (directory / MANIFEST).exists() and Run.open(directory).progress.finished

    def run_job(self, job: Job) -> JobResult:
        if not self.is_trained(job):
            self._train_model(job)
        translator = load(self.get_run_directory(job), int8=False, **self._hardware)
        record = self._build_record(job, translator)
        names = self._arms[job.arm].measure_names
        tables = self._score_outputs(translator, [name for name in names if name in METRICS])
        tables |= {name: np.array([[record.get(name), 1.0]]) for name in RUN_MEASURES}
        remaining_names = [name for name in names if name not in tables]
        tables |= self._measure_with_teacher_forcing(translator, remaining_names, job.seed)
        return JobResult({f"{job.arm}.{name}": tables[name] for name in names}, record)

    def check_comparable(self, records: Iterable[JobRecord]) -> None:
        tokenizer_hashes: dict[str, set[Hashable]] = defaultdict(set)
        settings_by_arm: dict[str, list[RawSettings]] = defaultdict(list)
        for record in records:
            tokenizer_hashes[record["arm"]].add(record["tokenizer_sha256"])
            settings_by_arm[record["arm"]].append(get_shared_settings(record["settings"]))
        for name, recorded in settings_by_arm.items():
            require_unchanged_defaults(name, get_shared_settings(self._arms[name].config), recorded)
        require_distinct_arms(self._claim, {name: recorded[0] for name, recorded in settings_by_arm.items()})
        require_same_tokenizer(self._claim, tokenizer_hashes)

    def _train_model(self, job: Job) -> None:
        train(
            self._read_rows("train"),
            self.get_run_directory(job),
            valid=self._read_rows("valid") if "valid" in self._corpora else None,
            export=False,
            seed=job.seed,
            **self._hardware,
            **self._arms[job.arm].settings,
        )

    def _read_rows(self, split: str) -> CorpusLike:
        """Return the pairs of `split`, or (source, target, tags) triples if the claim sets `features`."""
        pairs = self._corpora[split].read_pairs()
        return map(_separate_tags, pairs) if self._has_features else pairs

    def _build_record(self, job: Job, translator: Translator) -> JobRecord:
        """Describe the job's run without any path, so that the evidence can be published."""
        run = translator.run
        summary = run.get_summary()
        return {
            "arm": job.arm,
            "seed": job.seed,
            "run": self.get_run_directory(job).name,
            "parameters": summary["parameters"],
            "seconds": summary["seconds"],
            "steps": summary["steps"],
            "tokens_per_second": summary["tokens_per_second"],
            "valid_nll": summary["valid_nll"],
            "ended": summary["ended"],
            "precision": str(get_compute_dtype(translator.model.device)).removeprefix("torch."),
            "settings": asdict(replace(run.config, tokenizer=self._arms[job.arm].config.tokenizer)),
            "tokenizer_sha256": run.files[TOKENIZER],
            "weights_sha256": run.files[WEIGHTS],
            "seen_in_training": count_training_overlap(run, self._references),
        }

    def _score_outputs(self, translator: Translator, names: list[str]) -> dict[str, np.ndarray]:
        """Translate with the network alone: a claim is about the model, not the text pipeline or lexicon."""
        if not names:
            return {}
        # Sources are still normalized as in training, and as for the teacher-forced measures.
        sources = [translator.pipeline.prepare_source(source) for source in self._references]
        outputs = translator.translate(sources, beam=self._claim.beam, raw=True, lexicon=False)
        references = [normalize_targets(translator, targets) for targets in self._references.values()]
        return {name: METRICS[name].compute_statistics([outputs], references)[0] for name in names}

    def _measure_with_teacher_forcing(
        self, translator: Translator, names: list[str], seed: int
    ) -> dict[str, np.ndarray]:
        """Sum the pairs of each source into one case, so that the cases match those of `_score_outputs`."""
        if not names:
            return {}
        audit_names = list(dict.fromkeys("nll" if name == "bits_per_byte" else name for name in names))
        pair_tables = measure(translator, self._test_pairs, audit_names, seed)
        if "bits_per_byte" in names:
            bits = pair_tables["nll"][:, 0] / math.log(2)
            byte_counts = [len(target.encode()) for _, target in self._test_pairs]
            pair_tables["bits_per_byte"] = np.column_stack([bits, byte_counts])
        index_by_source = {source: index for index, source in enumerate(self._references)}
        source_indices = [index_by_source[source] for source, _ in self._test_pairs]
        return {
            name: np.column_stack([np.bincount(source_indices, column) for column in pair_tables[name].T])
            for name in names
        }


def _separate_tags(pair: Pair) -> tuple[str, str, str]:
    source, target = pair
    text, tags = split_source(source)
    return text, target, tags
