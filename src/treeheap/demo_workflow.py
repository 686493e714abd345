"""`treeheap.demo`: trains, evaluates and audits an English pronunciation model."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from treeheap.runs.run import TrainingSummary
from treeheap.storage.files import StrPath, write_file
from treeheap.storage.outputs import Output, check_outputs

AUDIT_SAMPLE_SIZE = 300
EXAMPLE_COUNT = 8


class Example(NamedTuple):
    """A test word, with the model's pronunciation and the dictionary's."""

    word: str
    output: str
    references: list[str]


@dataclass(frozen=True)
class DemoResult:
    """The return values of `train`, `evaluate` and `audit`, and the files written beside the run."""

    summary: TrainingSummary
    examples: list[Example]
    scores: Mapping[str, Any]
    audit: Mapping[str, Any]
    test_path: Path
    report_path: Path


def demo(
    out: StrPath = "runs/demo",
    *,
    minutes: float = 3.25,
    threads: int | None = None,
    device: str | None = None,
    force: bool = False,
) -> DemoResult:
    """Train on the CMU Pronouncing Dictionary, then evaluate and audit the run on held-out words.

    Args:
        out: The run directory, which also receives held-out.tsv and audit.html.
        minutes: The training time.
        threads: The number of CPU threads; by default, one per core.
        device: "cpu", "cuda" or "cuda:N"; by default, a GPU if there is one.
        force: Replace those two files even if the demo did not write them.

    Raises:
        TreeheapError: `out` contains something other than this demo, or an option is invalid.
    """
    from treeheap.data.demo import load_pronunciations
    from treeheap.evidence.audit import audit
    from treeheap.evidence.evaluate import evaluate, group_references
    from treeheap.evidence.report import REPORT_SIGNATURE
    from treeheap.inference.translator import load
    from treeheap.training.train import train

    training_pairs, test_pairs = load_pronunciations()
    test_table = "".join(f"{word}\t{phonemes}\n" for word, phonemes in test_pairs).encode()
    test_path, report_path = Path(out, "held-out.tsv"), Path(out, "audit.html")
    check_outputs(
        Output("out", test_path, lambda header: test_path.read_bytes() == test_table),
        Output("out", report_path, REPORT_SIGNATURE),
        force=force,
    )
    summary = train(training_pairs, out, minutes=minutes, threads=threads, device=device)
    write_file(test_path, test_table)

    translator = load(out, threads=threads, device=device)
    references = group_references(test_pairs)
    stride = max(len(references) // EXAMPLE_COUNT, 1)
    words = list(references)[stride // 2 :: stride]
    outputs = translator.translate(words)
    return DemoResult(
        summary=summary,
        examples=[
            Example(word, output, references[word]) for word, output in zip(words, outputs, strict=True)
        ],
        scores=evaluate(translator, test_pairs),
        audit=audit(translator, test_pairs, report=report_path, sample=AUDIT_SAMPLE_SIZE, force=force),
        test_path=test_path,
        report_path=report_path,
    )
