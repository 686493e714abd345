"""Top-10 next-word latency against fastText and napkinXC, and the CLI's cold start on all WordNet nouns.

python -m venv peers && peers/bin/pip install fasttext-wheel napkinxc
python benchmarks/forest_speed.py MULTI30K_DIRECTORY /usr/share/wordnet peers/bin/python
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from forest_data import ARTIFACT_SYNSET, read_bigram_ids, read_bigram_table, read_wordnet_table
from forest_peers import time_calls

from treeheap.forest import fit

FOREST_SETTINGS = {
    "smoothed": {"smooth": True},
    "smoothed, 60 KB with names": {"smooth": True, "max_bytes": 60_000},
    "exact": {},
}


def measure_baselines(python, table, test_pairs, directory):
    train_pairs = np.repeat([table.query_ids, table.item_ids], table.weights.astype(int), axis=1)
    np.save(directory / "train.npy", np.random.default_rng(0).permutation(train_pairs, axis=1))
    np.save(directory / "test.npy", test_pairs)
    output = subprocess.check_output(
        [python, Path(__file__).with_name("forest_peers.py"), directory], text=True
    )
    return [json.loads(line) for line in output.splitlines() if line.startswith("{")]


def measure_forests(table, test_pairs):
    queries = [table.queries[query_id] for query_id in test_pairs[0]]
    targets = [table.items[item_id] for item_id in test_pairs[1]]
    for name, settings in FOREST_SETTINGS.items():
        microseconds, results = time_calls(fit(table, **settings).top, queries)
        recall = np.mean([target in dict(top) for target, top in zip(targets, results, strict=True)])
        yield {"name": f"forest, {name}", "microseconds": microseconds, "recall": recall}


def report_cold_start(wordnet, directory):
    path = directory / "nouns.forest"
    fit(read_wordnet_table(wordnet)).save(path)
    command = [sys.executable, "-m", "treeheap", "forest", "query", path, f"{ARTIFACT_SYNSET}.artifact"]
    seconds = []
    for _ in range(5):
        start_time = time.perf_counter()
        subprocess.run([*command, "--top", "10"], check=True, stdout=subprocess.DEVNULL)
        seconds.append(time.perf_counter() - start_time)
    print(f"cold query on all nouns: median {np.median(seconds):.2f} s, maximum {max(seconds):.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("multi30k", type=Path)
    parser.add_argument("wordnet")
    parser.add_argument("peer_python")
    arguments = parser.parse_args()
    table = read_bigram_table(arguments.multi30k / "train.en.gz")
    test_pairs = read_bigram_ids(arguments.multi30k / "test_2016_flickr.en.gz", table)[:, :5000]
    with tempfile.TemporaryDirectory() as directory:
        baselines = measure_baselines(arguments.peer_python, table, test_pairs, Path(directory))
        fastest = min(row["microseconds"] for row in baselines)
        for row in [*baselines, *measure_forests(table, test_pairs)]:
            speed = (
                f"{row['microseconds']:7.1f} µs  {fastest / row['microseconds']:5.2f}x the fastest baseline"
            )
            print(f"{row['name']:42}{speed}  recall at 10 {row['recall']:.3f}")
        report_cold_start(arguments.wordnet, Path(directory))


if __name__ == "__main__":
    main()
