"""Grapheme-to-phoneme conversion: word error rate on ten languages of SIGMORPHON 2020 task 1.

    python benchmarks/g2p.py DATA [--split test] [--ensemble 5]

The published result is that of the best submission for each language.
"""

import sys

from harness import Suite, compute_accuracy, read_rows, run_suite

PUBLISHED_WER = {
    "arm": 12.22,
    "bul": 22.22,
    "fre": 5.11,
    "geo": 24.89,
    "gre": 14.44,
    "hin": 5.11,
    "hun": 4.00,
    "ice": 9.11,
    "kor": 24.00,
    "lit": 18.67,
}


def run_trial(trial):
    def get_path(split):
        return trial.data_directory / "g2p" / f"{trial.language}.{split}.tsv"

    words, pronunciations = zip(*read_rows(get_path(trial.split)), strict=True)
    translator = trial.train_model(get_path("train"), valid=get_path("dev"))
    return {"wer": 100 - compute_accuracy(translator.translate(words), pronunciations)}


SUITE = Suite("g2p", run_trial, list(PUBLISHED_WER), published={"default": PUBLISHED_WER})

if __name__ == "__main__":
    sys.exit(run_suite(SUITE, __doc__))
