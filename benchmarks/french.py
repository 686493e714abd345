"""Length generalization on Early Modern French spelling (FreEMnorm), beside the built-in Transformer.

    python benchmarks/french.py DATA [--conditions treeheap] [--split test]

Training and validation use only lines of up to 100 source characters. Each score is a character error rate
in percent: the edit distance divided by the length of the references.

    short_cer           lines of up to 100 characters, each read in one pass
    long_cer            lines of over 400 characters, each read in one pass
    long_to_short       the ratio of those two
    long_segmented_cer  the long lines with default settings, which split a line
    short_copy_cer      the short lines, for a baseline that copies the source
    long_copy_cer       the long lines, for that baseline
"""

import gzip
import sys

from harness import Suite, run_suite
from rapidfuzz.distance import Levenshtein

MAX_SHORT_LENGTH = 100
MIN_LONG_LENGTH = 401


def read_pairs(directory, split):
    sides = []
    for suffix in ("src", "trg"):
        text = gzip.decompress((directory / f"{split}.{suffix}.gz").read_bytes()).decode()
        sides.append([line.strip() for line in text.removesuffix("\n").split("\n")])
    return [(source, target) for source, target in zip(*sides, strict=True) if source and target]


def select_short_pairs(pairs):
    return [pair for pair in pairs if len(pair[0]) <= MAX_SHORT_LENGTH]


def compute_cer(outputs, references):
    edit_count = sum(map(Levenshtein.distance, outputs, references, strict=True))
    return 100 * edit_count / sum(map(len, references))


def translate_in_one_pass(translator, sources):
    """Normalize each line as training does, and pass it to the network as one unit."""
    return translator.translate([translator.pipeline.prepare_source(source) for source in sources], raw=True)


def run_trial(trial):
    directory = trial.data_directory / "french"
    pairs = read_pairs(directory, trial.split)
    long_pairs = [pair for pair in pairs if len(pair[0]) >= MIN_LONG_LENGTH]
    short_sources, short_references = zip(*select_short_pairs(pairs), strict=True)
    long_sources, long_references = zip(*long_pairs, strict=True)
    translator = trial.train_model(
        select_short_pairs(read_pairs(directory, "train")),
        valid=select_short_pairs(read_pairs(directory, "dev")),
        model=trial.condition,
    )
    short_cer = compute_cer(translate_in_one_pass(translator, short_sources), short_references)
    long_cer = compute_cer(translate_in_one_pass(translator, long_sources), long_references)
    return {
        "short_cer": short_cer,
        "long_cer": long_cer,
        "long_to_short": long_cer / short_cer if short_cer else None,
        "long_segmented_cer": compute_cer(translator.translate(long_sources), long_references),
        "short_copy_cer": compute_cer(short_sources, short_references),
        "long_copy_cer": compute_cer(long_sources, long_references),
    }


SUITE = Suite("french", run_trial, ["french"], ("treeheap", "transformer"))

if __name__ == "__main__":
    sys.exit(run_suite(SUITE, __doc__))
