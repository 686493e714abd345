"""Preparation time and peak memory of `treeheap train` on multiples of Multi30k.

    python benchmarks/scale.py DATA [--times 1 10 100] [--seconds 60]

Each copy of a pair has a different numeric suffix, so no two are equal. Training runs with default settings
for `--seconds`, and is then terminated.
"""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path

from common import TREEHEAP_COMMAND, get_corpus_paths

from treeheap.data.corpus import read_corpus


def measure_training(corpus_path, run_directory, seconds):
    """Return the seconds until training starts, and the peak memory in GB."""
    start_time = time.perf_counter()
    command = [*TREEHEAP_COMMAND, "train", corpus_path, "--out", run_directory]
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    if not any(line.startswith("Training") for line in process.stderr):
        raise SystemExit("treeheap train exited before its first step")
    preparation_seconds = time.perf_counter() - start_time
    time.sleep(seconds)
    process.terminate()
    _, _, usage = os.wait4(process.pid, 0)
    return preparation_seconds, usage.ru_maxrss / 2**20


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--times", type=int, nargs="+", default=[1, 10, 100])
    parser.add_argument("--seconds", type=float, default=60)
    args = parser.parse_args()
    pairs = [
        (source.replace("\t", " "), target.replace("\t", " "))
        for source, target in read_corpus(get_corpus_paths("multi30k", args.data, "train"))
    ]
    print("| Pairs | Seconds to the first step | Peak memory |\n|---|---|---|")
    for copy_count in args.times:
        with tempfile.TemporaryDirectory() as directory:
            corpus_path = Path(directory, "pairs.tsv")
            with corpus_path.open("w", encoding="utf-8") as file:
                for index in range(copy_count):
                    file.writelines(f"{source} {index}\t{target} {index}\n" for source, target in pairs)
            seconds, gigabytes = measure_training(corpus_path, Path(directory, "run"), args.seconds)
            print(f"| {copy_count * len(pairs):,} | {seconds:.1f} | {gigabytes:.2f} GB |", flush=True)


if __name__ == "__main__":
    main()
