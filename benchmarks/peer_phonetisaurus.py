"""English pronunciation beside Phonetisaurus, on the demo's split of the CMU Pronouncing Dictionary.

    python benchmarks/peer_phonetisaurus.py RUN --peers PEERS/bin/python [--model FILE.fst]

RUN is a run of `treeheap demo`. Phonetisaurus trains with its defaults, a joint 8-gram model, on the same
words. Both are timed on one thread, from words to phonemes, without the time to load the model. The
systems alternate, and the fastest round counts.
"""

import argparse
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

import treeheap
from treeheap.data.demo import load_pronunciations
from treeheap.evidence.evaluate import group_references

ROUND_COUNT = 7


def run_phonetisaurus(python, *arguments, text=""):
    command = [python, "-m", "phonetisaurus", *arguments]
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


def train_phonetisaurus(python, model_path, pairs):
    with tempfile.TemporaryDirectory() as directory:
        lexicon_path = Path(directory, "train.dict")
        lexicon_path.write_text("".join(f"{word} {phonemes}\n" for word, phonemes in pairs))
        start_time = time.perf_counter()
        run_phonetisaurus(python, "train", "--model", model_path, lexicon_path)
    print(f"Phonetisaurus trained in {time.perf_counter() - start_time:.0f} s")


def predict_with_phonetisaurus(python, model_path, words):
    lines = run_phonetisaurus(python, "predict", "--model", model_path, text="\n".join(words)).splitlines()
    outputs = dict(line.partition(" ")[::2] for line in lines)
    return [outputs.get(word, "") for word in words]


def time_prediction(predict, words):
    start_time = time.perf_counter()
    predict(words)
    return time.perf_counter() - start_time


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("--peers", required=True, help="a Python that has phonetisaurus")
    parser.add_argument(
        "--model", type=Path, default=Path("runs/phonetisaurus.fst"), help="reused if it exists"
    )
    args = parser.parse_args()
    train_pairs, test_pairs = load_pronunciations()
    references = group_references(test_pairs)
    words = list(references)
    if not args.model.exists():
        train_phonetisaurus(args.peers, args.model, train_pairs)
    translator = treeheap.load(args.run, threads=1, device="cpu")
    systems = {
        "treeheap": translator.translate,
        "treeheap, greedy": partial(translator.translate, beam=1),
        "Phonetisaurus": partial(predict_with_phonetisaurus, args.peers, args.model),
    }
    rounds = [
        [[time_prediction(predict, batch) for batch in (words[:1], words)] for predict in systems.values()]
        for _ in range(ROUND_COUNT)
    ]
    print("| System | Word error rate | Words per second |\n|---|---|---|")
    for (name, predict), (startup_seconds, total_seconds) in zip(
        systems.items(), np.min(rounds, 0), strict=True
    ):
        error_count = sum(
            output not in references[word] for word, output in zip(words, predict(words), strict=True)
        )
        rate = (len(words) - 1) / (total_seconds - startup_seconds)
        print(f"| {name} | {error_count / len(words):.1%} | {rate:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
