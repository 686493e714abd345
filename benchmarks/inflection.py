"""Morphological inflection: accuracy on six languages of CoNLL-SIGMORPHON 2017 task 1.

    python benchmarks/inflection.py DATA [--conditions medium] [--split test] [--ensemble 5]

`medium` trains on 1,000 forms and `high` on 10,000. The published result is that of the best submission
for each language.
"""

import sys

from harness import Suite, compute_accuracy, read_rows, run_suite

LANGUAGES = ("arabic", "finnish", "german", "navajo", "russian", "turkish")
PUBLISHED_ACCURACY = {
    "medium": dict(zip(LANGUAGES, (79.7, 78.4, 80.0, 50.8, 84.1, 89.7), strict=True)),
    "high": dict(zip(LANGUAGES, (94.5, 95.1, 93.0, 92.3, 92.8, 98.4), strict=True)),
}


def run_trial(trial):
    def get_path(split):
        return trial.data_directory / "inflection" / f"{trial.language}.{split}.tsv"

    rows = read_rows(get_path(trial.split))
    translator = trial.train_model(get_path(trial.condition), valid=get_path("dev"), features="3")
    outputs = translator.translate([f"{lemma}\t{tags}" for lemma, _, tags in rows])
    return {"accuracy": compute_accuracy(outputs, [form for _, form, _ in rows])}


SUITE = Suite("inflection", run_trial, LANGUAGES, list(PUBLISHED_ACCURACY), PUBLISHED_ACCURACY)

if __name__ == "__main__":
    sys.exit(run_suite(SUITE, __doc__))
