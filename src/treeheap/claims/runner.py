"""`treeheap.run_claim`: register a claim, run its missing jobs, and evaluate its checks."""

import logging
import math
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from treeheap.claims.checks import CheckResult, combine_verdicts, summarize_seeds
from treeheap.claims.corpora import Corpora, MissingDataError, get_fingerprints, open_corpora
from treeheap.claims.environment import Hardware, describe_environment, resolve_hardware
from treeheap.claims.spec import Claim, read_claim
from treeheap.claims.store import RUNS_DIRECTORY, Evidence, MeasureSummary, find_existing_evidence
from treeheap.claims.studies import ExperimentStudy, Study, list_jobs
from treeheap.errors import ConfigError, CorruptFileError, InputError, TreeheapError
from treeheap.evidence.quality import METRICS
from treeheap.evidence.statistics import Score, ratio
from treeheap.storage.directories import lock_directory
from treeheap.storage.files import StrPath
from treeheap.storage.manifests import JsonObject
from treeheap.storage.outputs import check_directory_writable

logger = logging.getLogger(__name__)


def run_claim(
    file: StrPath,
    out: StrPath,
    *,
    runs: StrPath | None = None,
    data: StrPath | None = None,
    threads: int | None = None,
    device: str | None = None,
    dry_run: bool = False,
) -> JsonObject:
    """Test a claim. An interrupted claim resumes, and a finished one is verified from its stored cases.

    Args:
        file: The claim's TOML file.
        out: The directory for the evidence.
        runs: A directory of trained runs that claims share. Defaults to `runs` inside `out`.
        data: Overrides the directory of the claim's data files.
        threads: The number of CPU threads. Defaults to all.
        device: "cpu", "cuda" or "cuda:N". Defaults to a GPU if there is one.
        dry_run: Only validate the file and its data.

    Returns:
        The content of `evidence.json` without its checksum. For a dry run, `claim_sha256`, the stored
        `verdict` if any, and the `missing` results.

    Raises:
        TreeheapError: The claim or its data is invalid or differs from the registration, the evidence is
            corrupt, or an output directory cannot be used.
    """
    claim_path, output_directory = Path(file), Path(out)
    cache_directory = output_directory / RUNS_DIRECTORY if runs is None else Path(runs)
    claim, claim_sha256 = read_claim(claim_path)
    evidence = _find_registration(output_directory, claim_path, claim_sha256)
    is_finished = evidence is not None and evidence.verdict is not None
    with ExitStack() as stack:
        try:
            corpora = open_corpora(claim, claim_path.parent, None if data is None else Path(data), stack)
        except MissingDataError:
            if not is_finished or data is not None:
                raise
            logger.warning("The data files were not found, so their hashes are not checked.")
            corpora = {}
        if evidence:
            _require_same_data(evidence, corpora, output_directory)
            if is_finished and not dry_run:
                _verify_evidence(claim, evidence, output_directory)
                return evidence.to_json()

        hardware = resolve_hardware(threads, device)
        study = _create_study(claim, claim_path, corpora, cache_directory, hardware)
        if dry_run:
            completed_keys = evidence.results if evidence else {}
            return {
                "claim_sha256": claim_sha256,
                "verdict": evidence.verdict if evidence else None,
                "missing": [job.key for job in list_jobs(claim) if job.key not in completed_keys],
            }

        check_directory_writable(output_directory, f"`out` {output_directory}")
        if claim.arms and not all(map(study.is_trained, list_jobs(claim))):
            check_directory_writable(cache_directory, f"`runs` {cache_directory}")
        stack.enter_context(lock_directory(output_directory))
        # Another process may have registered the claim before the lock was acquired.
        evidence = _find_registration(output_directory, claim_path, claim_sha256)
        if evidence is None:
            evidence = _create_registration(claim, claim_sha256, corpora, study)
        _require_same_data(evidence, corpora, output_directory)
        _record_environment(claim, evidence, hardware)
        study.check_comparable(evidence.results.values())
        evidence.save(output_directory)

        _run_missing_jobs(claim, study, evidence, output_directory)
        evidence.checks, evidence.measures = _evaluate_checks(claim, evidence, output_directory)
        evidence.verdict = combine_verdicts(check["verdict"] for check in evidence.checks.values())
        evidence.save(output_directory)
        return evidence.to_json()


def _create_study(
    claim: Claim, claim_path: Path, corpora: Corpora, cache_directory: Path, hardware: Hardware
) -> Study:
    try:
        if claim.experiment:
            return ExperimentStudy(claim, claim.experiment)
        # This imports PyTorch, which verification does not need.
        from treeheap.claims.model_study import ModelStudy

        return ModelStudy(claim, claim_path.parent, corpora, cache_directory, hardware)
    except TreeheapError as error:
        raise ConfigError(f"{claim_path}: {error}") from None


def _find_registration(directory: Path, claim_path: Path, claim_sha256: str) -> Evidence | None:
    """Return the claim's existing evidence. The claim may be edited until it has a result or a run."""
    evidence = find_existing_evidence(directory)
    if evidence is None or evidence.claim_sha256 == claim_sha256:
        return evidence
    if evidence.results or (directory / RUNS_DIRECTORY).exists():
        raise InputError(
            f"{claim_path} has changed since it was registered in {directory} on {evidence.registered}, "
            "or is another claim, so the results cannot be reused; restore the file, or use a new `out`"
        )
    return None


def _create_registration(claim: Claim, claim_sha256: str, corpora: Corpora, study: Study) -> Evidence:
    return Evidence(
        claim=claim.claim,
        prediction=claim.prediction,
        claim_sha256=claim_sha256,
        registered=datetime.now(UTC).isoformat(timespec="seconds"),
        seeds=claim.seeds,
        data=get_fingerprints(corpora),
        trained_before_registration=[job.key for job in list_jobs(claim) if study.is_trained(job)],
    )


def _require_same_data(evidence: Evidence, corpora: Corpora, directory: Path) -> None:
    for split, fingerprint in get_fingerprints(corpora).items():
        if fingerprint != evidence.data.get(split):
            raise InputError(
                f"the {split} data differs from the data registered in {directory}; "
                "restore it, or use a new `out`"
            )


def _record_environment(claim: Claim, evidence: Evidence, hardware: Hardware) -> None:
    if not evidence.results:
        evidence.environments.clear()
    for previous in evidence.environments:
        is_same_hardware = all(previous[key] == value for key, value in hardware.items())
        if claim.has_setting("minutes") and not is_same_hardware:
            raise ConfigError(
                "time-limited arms are comparable only on the same hardware; "
                f"resume with `threads={previous['threads']}` `device={previous['device']}`"
            )
    environment = describe_environment(hardware)
    if environment not in evidence.environments:
        evidence.environments.append(environment)


def _run_missing_jobs(claim: Claim, study: Study, evidence: Evidence, directory: Path) -> None:
    jobs = list_jobs(claim)
    for number, job in enumerate(jobs, 1):
        if job.key not in evidence.results:
            logger.info("%d of %d: %s, seed %d", number, len(jobs), job.arm, job.seed)
            result = study.run_job(job)
            study.check_comparable([*evidence.results.values(), result.record])
            evidence.add_result(directory, job.key, result.tables, result.record)


def _evaluate_checks(
    claim: Claim, evidence: Evidence, directory: Path
) -> tuple[dict[str, CheckResult], dict[str, MeasureSummary]]:
    """Compute the check results and the measure summaries from the stored cases alone."""
    job_tables = [evidence.read_tables(directory, job.key) for job in list_jobs(claim)]
    tables = {
        name: np.stack([stored[name] for stored in job_tables if name in stored])
        for name in claim.measure_names
    }
    scores = {name: _get_score_function(claim, name) for name in tables}
    checks = {label: check.evaluate(tables, scores) for label, check in claim.parsed_checks.items()}
    measures: dict[str, MeasureSummary] = {
        name: {**summarize_seeds(scores[name](table.sum(1))), "cases": table.shape[1]}
        for name, table in tables.items()
    }
    return checks, measures


def _get_score_function(claim: Claim, measure_name: str) -> Score:
    arm, _, metric_name = measure_name.partition(".")
    if arm in claim.arms and metric_name in METRICS:
        return METRICS[metric_name].compute_score
    return ratio


def _verify_evidence(claim: Claim, evidence: Evidence, directory: Path) -> None:
    checks, _ = _evaluate_checks(claim, evidence, directory)
    for label, recomputed in checks.items():
        stored = evidence.checks[label]
        is_same_mean = math.isclose(recomputed["mean"] or 0, stored["mean"] or 0, abs_tol=1e-9)
        if recomputed["verdict"] != stored["verdict"] or not is_same_mean:
            raise CorruptFileError(
                f"{directory} records {label!r} as {stored['verdict']} at {stored['mean']}, but its cases "
                f"now give {recomputed['verdict']} at {recomputed['mean']}; run the claim with a new `out`"
            )
    logger.info("%s is finished, and its stored cases give the same verdict again.", directory)
