"""Training speed on Multi30k beside eole, at about the same number of parameters.

    python benchmarks/training.py DATA --peers PEERS/bin/python [--config RECIPE --layers 5 5]

Both use the same tokenizer, precision and dropout, and all cores. eole trains a Transformer of width 128;
set `--layers` to match the parameter count. Each rate excludes the first half of the steps, as warm-up.
"""

import argparse
import tempfile
from pathlib import Path

from common import get_corpus_paths
from peer_eole import Eole

import treeheap
from treeheap.data.corpus import read_corpus
from treeheap.runs.run import Run

DROPOUT = 0.25


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--peers", required=True, help="a Python that has eole and aiohttp")
    parser.add_argument("--config", type=Path, help="a recipe to time instead of the defaults")
    parser.add_argument("--layers", type=int, nargs=2, default=[3, 3], help="of eole's encoder and decoder")
    parser.add_argument("--steps", type=int, default=150, help="the number of eole's steps")
    args = parser.parse_args()
    pairs = list(read_corpus(get_corpus_paths("multi30k", args.data, "train")))
    with tempfile.TemporaryDirectory() as directory:
        settings = {"config": args.config, "epochs": 2, "dropout": DROPOUT, "export": False, "device": "cpu"}
        treeheap.train(pairs, Path(directory, "run"), **settings)
        run = Run.open(Path(directory, "run"))
        curves = run.progress.curves
        midpoint, end = curves[len(curves) // 2 - 1], curves[-1]
        timed_tokens = run.progress.tokens * (end["step"] - midpoint["step"]) / end["step"]
        rate = timed_tokens / (end["seconds"] - midpoint["seconds"])
        print(f"treeheap, {run.parameters:,} parameters: {rate:,.0f} target tokens per second", flush=True)
        eole = Eole(args.peers, Path(directory), run.tokenizer, pairs)
        result = eole.train(*args.layers, args.steps, DROPOUT)
    print(
        f"eole, {result.parameters:,} parameters: {result.tokens_per_second:,.0f} target tokens per second "
        f"({rate / result.tokens_per_second:.1f}x)"
    )


if __name__ == "__main__":
    main()
