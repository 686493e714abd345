"""Low-resource translation: chrF after 8 minutes of training on 4,000 Tatoeba pairs.

    python benchmarks/low_resource.py DATA [--languages en-zh] [--split test]

The training pairs are those with the lowest SHA-256, so the sample needs no seed and ignores the row order.
"""

import hashlib
import sys

from harness import Suite, read_rows, run_suite

import treeheap

TRAIN_PAIR_COUNT = 4000
MINUTES = 8


def sample_pairs(pairs, count):
    return sorted(pairs, key=lambda pair: hashlib.sha256("\t".join(pair).encode()).digest())[:count]


def run_trial(trial):
    def read_split(split):
        rows = read_rows(trial.data_directory / "tatoeba" / f"{split}.en-zh.tsv")
        return [(english, chinese) for english, chinese, *_ in rows]

    def orient_pairs(pairs):
        return pairs if trial.language == "en-zh" else [(chinese, english) for english, chinese in pairs]

    train_pairs = orient_pairs(sample_pairs(read_split("train"), TRAIN_PAIR_COUNT))
    valid_pairs = orient_pairs(read_split("valid"))
    scored_pairs = valid_pairs if trial.split == "dev" else orient_pairs(read_split("test"))
    translator = trial.train_model(train_pairs, valid=valid_pairs, minutes=MINUTES)
    scores = treeheap.evaluate(translator, scored_pairs)
    return {"chrf": scores["chrf"], "bleu": scores["bleu"]}


SUITE = Suite("low_resource", run_trial, ("en-zh", "zh-en"))

if __name__ == "__main__":
    sys.exit(run_suite(SUITE, __doc__))
