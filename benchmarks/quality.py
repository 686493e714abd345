"""Train with default settings through the command line, and score a split in int8 and float32.

    python benchmarks/quality.py multi30k|tatoeba DATA --out RUN [--minutes 10] [other options of `train`]

DATA is the directory that `fetch_data.py` fills.
"""

import argparse
import json
import subprocess
import time
from pathlib import Path

from common import TREEHEAP_COMMAND, get_corpus_paths

DECODING_OPTIONS = (["--beam", "5"], ["--beam", "5", "--float32"], ["--beam", "1"])


def run_treeheap(*arguments):
    """Run a command with --json, and return the parsed output."""
    return json.loads(subprocess.check_output([*TREEHEAP_COMMAND, *arguments, "--json"]))


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("corpus", choices=["multi30k", "tatoeba"])
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", required=True)
    parser.add_argument("--minutes", default="10")
    parser.add_argument("--split", choices=["valid", "test"], default="test")
    args, train_options = parser.parse_known_args()
    train_paths = get_corpus_paths(args.corpus, args.data, "train")
    valid_paths = get_corpus_paths(args.corpus, args.data, "valid")
    for flag, path in zip(("--valid", "--valid-target"), valid_paths, strict=False):
        train_options += [flag, path]

    start_time = time.perf_counter()
    print(run_treeheap("train", *train_paths, "--out", args.out, "--minutes", args.minutes, *train_options))
    print(f"the whole command took {time.perf_counter() - start_time:.0f} s")
    scored_paths = get_corpus_paths(args.corpus, args.data, args.split)
    for options in DECODING_OPTIONS:
        scores = run_treeheap("evaluate", args.out, *scored_paths, *options)
        print(*options, "BLEU {bleu:.2f}, chrF {chrf:.2f}, NLL {nll:.3f}, {bleu_signature}".format(**scores))


if __name__ == "__main__":
    main()
