"""The command line, scheduling and output that the accuracy benchmarks share.

A suite trains one run for each language and condition, and prints a JSON line as each finishes. It then
prints one JSON line per condition, with the mean of each score and the mean published result.
"""

import argparse
import hashlib
import json
import logging
import multiprocessing
import os
import statistics
import tempfile
import time
import tomllib
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import treeheap

type Scores = dict[str, float | None]  # None if the split has no examples for that score


@dataclass
class Trial:
    """One run of a suite."""

    language: str
    condition: str
    data_directory: Path | None
    split: str
    run_directory: Path
    hardware: dict[str, object]
    overrides: dict[str, object]
    training_record: dict[str, object] = field(default_factory=dict)

    def train_model(self, corpus, **settings) -> treeheap.Translator:
        """Train with the task's `settings` and the command line's overrides, and load the run."""
        start_time = time.perf_counter()
        summary = treeheap.train(corpus, self.run_directory, **(settings | self.hardware | self.overrides))
        self.training_record = {
            "training_seconds": round(summary["seconds"], 1),
            "wall_seconds": round(time.perf_counter() - start_time, 1),  # includes preparation and export
            "parameters": summary["parameters"],
            "steps": summary["steps"],
        }
        return treeheap.load(self.run_directory, **self.hardware)


@dataclass(frozen=True)
class Suite:
    """A benchmark.

    Attributes:
        name: The prefix of its run directories.
        run_trial: Trains and scores one run. Its first score is the one that `published` refers to.
        languages: The languages that `--languages` selects from.
        conditions: The variants that `--conditions` selects from, such as training set sizes.
        published: The best published test score, by condition and language.
        needs_data: Whether the command takes a data directory.
    """

    name: str
    run_trial: Callable[[Trial], Scores]
    languages: Sequence[str]
    conditions: Sequence[str] = ("default",)
    published: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    needs_data: bool = True


def read_rows(path: Path) -> list[list[str]]:
    """Return the cells of each non-blank line of a tab-separated file without quoting."""
    return [line.split("\t") for line in path.read_text("utf-8").split("\n") if line.strip()]


def compute_accuracy(outputs: Sequence[str], references: Sequence[str]) -> float | None:
    """Return the percentage of outputs that equal their reference, or None if there are none."""
    matches = [output == reference for output, reference in zip(outputs, references, strict=True)]
    return 100 * statistics.fmean(matches) if matches else None


def run_suite(suite: Suite, description: str, argv: Sequence[str] | None = None) -> int:
    """Run the trials that the command line selects. Return the exit status: 1 if any trial failed."""
    args = _parse_arguments(suite, description, argv)
    with nullcontext(args.runs) if args.runs else tempfile.TemporaryDirectory() as runs_directory:
        trials = _create_trials(suite, args, Path(runs_directory))
        records = []
        for record in _run_trials(suite, trials, args.jobs):
            _print_json(record)
            records.append(record)
    for condition in args.conditions:
        scored = [record for record in records if record["condition"] == condition and "scores" in record]
        if scored:
            _print_json(_summarize_records(scored))
    return int(any("error" in record for record in records))


def _parse_arguments(suite: Suite, description: str, argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    if suite.needs_data:
        parser.add_argument("data", type=Path, help="the directory that fetch_data.py fills")
    parser.add_argument(
        "settings", nargs="*", type=parse_setting, metavar="KEY=VALUE", help="overrides a training setting"
    )
    for name, choices in {"languages": suite.languages, "conditions": suite.conditions}.items():
        parser.add_argument(
            f"--{name}",
            type=partial(_parse_subset, choices),
            default=list(choices),
            help=f"a comma-separated subset of {','.join(choices)}",
        )
    parser.add_argument("--split", choices=["dev", "test"], default="dev", help="default: dev")
    parser.add_argument("--ensemble", type=_parse_count, help="the number of members per run")
    parser.add_argument("--jobs", type=_parse_count, default=1, help="the number of concurrent runs")
    parser.add_argument("--threads", type=_parse_count, help="per run; default: the cores divided by --jobs")
    parser.add_argument("--device", help="cpu, cuda or cuda:N; default: a GPU if there is one")
    parser.add_argument("--runs", type=Path, help="keep the runs here, to resume them or score another split")
    args = parser.parse_intermixed_args(argv)
    if suite.needs_data and not args.data.is_dir():
        parser.error(f"{args.data} is not a directory")
    return args


def parse_setting(text: str) -> tuple[str, object]:
    """Parse KEY=VALUE. The value is TOML, and a string needs no quotes."""
    key, separator, value = text.partition("=")
    if not separator:
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key, value


def _parse_subset(choices: Sequence[str], text: str) -> list[str]:
    names = list(dict.fromkeys(text.split(",")))
    for name in names:
        if name not in choices:
            raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(choices)}")
    return names


def _parse_count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive integer")
    return int(text)


def _create_trials(suite: Suite, args: argparse.Namespace, runs_directory: Path) -> list[Trial]:
    overrides = dict(args.settings)
    if args.ensemble:
        overrides["ensemble"] = args.ensemble
    hardware = {"threads": args.threads or max(1, os.process_cpu_count() // args.jobs), "device": args.device}
    # A run is reused only with the same settings, hardware and source code.
    digest = hashlib.sha256(json.dumps([overrides, hardware], sort_keys=True).encode())
    for path in sorted(Path(treeheap.__file__).parent.rglob("*.py")):
        digest.update(path.read_bytes())
    return [
        Trial(
            language=language,
            condition=condition,
            data_directory=args.data if suite.needs_data else None,
            split=args.split,
            run_directory=runs_directory / f"{suite.name}-{language}-{condition}-{digest.hexdigest()[:8]}",
            hardware=hardware,
            overrides=overrides,
        )
        for condition in args.conditions
        for language in args.languages
    ]


def _run_trials(suite: Suite, trials: list[Trial], job_count: int) -> Iterator[dict]:
    """Yield each trial's record in order of completion."""
    if job_count == 1:
        yield from (_run_trial(suite, trial) for trial in trials)
        return
    with ProcessPoolExecutor(job_count, multiprocessing.get_context("spawn")) as pool:
        futures = [pool.submit(_run_trial, suite, trial) for trial in trials]
        try:
            yield from (future.result() for future in as_completed(futures))
        finally:
            pool.shutdown(cancel_futures=True)


def _run_trial(suite: Suite, trial: Trial) -> dict:
    """Return the trial's record. A failure is recorded, so that the other trials still run."""
    record = {"suite": suite.name, "condition": trial.condition, "split": trial.split}
    record["language"] = trial.language
    try:
        scores = suite.run_trial(trial)
    except Exception as error:
        if not isinstance(error, treeheap.TreeheapError | OSError):
            logging.exception("%s failed", trial.run_directory.name)
        return record | {"error": f"{type(error).__name__}: {error}"}
    return record | {
        "scores": scores,
        "published_test": suite.published.get(trial.condition, {}).get(trial.language),
        **trial.training_record,
        "run": trial.run_directory.name,
    }


def _summarize_records(records: list[dict]) -> dict:
    """Average the records of one condition. The published mean covers the same languages."""

    def compute_mean(values: list[float | None]) -> float | None:
        return None if None in values else statistics.fmean(values)

    first = records[0]
    return {
        **{key: first[key] for key in ("suite", "condition", "split")},
        "languages": sorted(record["language"] for record in records),
        "mean": {
            name: compute_mean([record["scores"][name] for record in records]) for name in first["scores"]
        },
        "published_test": compute_mean([record["published_test"] for record in records]),
        "max_training_seconds": max(record["training_seconds"] for record in records),
    }


def _print_json(record: dict) -> None:
    print(json.dumps(_round_floats(record), ensure_ascii=False), flush=True)


def _round_floats(value: object) -> object:
    if isinstance(value, dict):
        return {key: _round_floats(item) for key, item in value.items()}
    return round(value, 3) if isinstance(value, float) else value
