"""Historical spelling normalization: token accuracy on the German and Slovene data of Bollmann (2019).

    python benchmarks/normalization.py DATA [--split test] [--ensemble 5]

Every split is lowercased and converted to NFC, and pairs with a side that is empty or only punctuation are
removed: copying punctuation would inflate the accuracy. Repeated tokens count each time.

    accuracy               with default settings: the stored entries, and the network for other words
    network_accuracy       with the network alone (lexicon=False)
    seen_percent           the percentage of tokens whose source occurs in the training split
    seen_accuracy          on those tokens, which the stored entries answer
    seen_network_accuracy  on those tokens, with the network alone
    unseen_accuracy        on the other tokens
"""

import sys
import unicodedata
from itertools import compress

from harness import Suite, compute_accuracy, read_rows, run_suite

PUBLISHED_ACCURACY = {"german": 88.2, "slovene": 93.3}


def is_word(text):
    return not all(unicodedata.category(character).startswith("P") for character in text)


def read_pairs(path):
    pairs = []
    for row in read_rows(path):
        sides = tuple(unicodedata.normalize("NFC", cell.strip().lower()) for cell in row)
        if len(sides) == 2 and all(map(is_word, sides)):
            pairs.append(sides)
    return pairs


def run_trial(trial):
    def read_split(split):
        return read_pairs(trial.data_directory / "normalization" / f"{trial.language}.{split}.tsv")

    train_pairs = read_split("train")
    sources, references = zip(*read_split(trial.split), strict=True)
    translator = trial.train_model(train_pairs, valid=read_split("dev"))
    outputs = translator.translate(sources)
    network_outputs = translator.translate(sources, lexicon=False)
    train_sources = {source for source, _ in train_pairs}
    is_seen = [source in train_sources for source in sources]
    is_unseen = [not seen for seen in is_seen]

    def score_subset(system_outputs, mask):
        return compute_accuracy(list(compress(system_outputs, mask)), list(compress(references, mask)))

    return {
        "accuracy": compute_accuracy(outputs, references),
        "network_accuracy": compute_accuracy(network_outputs, references),
        "seen_percent": 100 * sum(is_seen) / len(sources),
        "seen_accuracy": score_subset(outputs, is_seen),
        "seen_network_accuracy": score_subset(network_outputs, is_seen),
        "unseen_accuracy": score_subset(outputs, is_unseen),
    }


SUITE = Suite("normalization", run_trial, list(PUBLISHED_ACCURACY), published={"default": PUBLISHED_ACCURACY})

if __name__ == "__main__":
    sys.exit(run_suite(SUITE, __doc__))
