"""Write the data of the two claims about length: short pairs to train on, and long ones to test.

    python benchmarks/claim_data.py DATA

DATA is the directory that `fetch_data.py` fills. The files go into its subdirectory `length`.
"""

import argparse
from pathlib import Path

import numpy as np
from french import MIN_LONG_LENGTH, read_pairs, select_short_pairs

from treeheap.echo.copy_task import Stage, generate_sequences, generate_stage_pairs

COPY_STAGE = Stage(max_length=32, token_budget=500_000)
COPY_TEST_LENGTH = 256
TEST_PAIR_COUNT = 100


def build_splits(data_directory):
    rng, french_directory = np.random.default_rng(0), data_directory / "french"
    train_pairs, valid_pairs = generate_stage_pairs(COPY_STAGE, rng)
    sequences = generate_sequences(TEST_PAIR_COUNT, COPY_TEST_LENGTH, COPY_TEST_LENGTH, "test", rng)
    long_pairs = [pair for pair in read_pairs(french_directory, "test") if len(pair[0]) >= MIN_LONG_LENGTH]
    return {
        "copy.train": train_pairs,
        "copy.valid": valid_pairs,
        "copy.test": [(sequence, sequence) for sequence in sequences],
        "french.train": select_short_pairs(read_pairs(french_directory, "train")),
        "french.valid": select_short_pairs(read_pairs(french_directory, "dev")),
        "french.test": long_pairs[:TEST_PAIR_COUNT],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    args = parser.parse_args()
    splits = build_splits(args.data)
    (args.data / "length").mkdir(exist_ok=True)
    for name, pairs in splits.items():
        for suffix, lines in zip(("source", "target"), zip(*pairs, strict=True), strict=True):
            text = "".join(f"{line}\n" for line in lines)
            (args.data / "length" / f"{name}.{suffix}").write_text(text, "utf-8")


if __name__ == "__main__":
    main()
