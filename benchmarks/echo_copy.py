"""The copy task: exact match, in percent, on unseen random sequences of 64, 256 and 1,024 tokens.

    python benchmarks/echo_copy.py [--split test]

The default model trains for one epoch on 1.5 million tokens, in sequences of up to 64. Each length has 200
sequences, decoded greedily by the network alone: with every node, and with a walk of 8 nodes per level.
The data is generated, so this command takes no data directory.
"""

import sys

import numpy as np
from harness import Suite, run_suite

from treeheap.echo.copy_task import (
    TASK_SETTINGS,
    Stage,
    generate_sequences,
    generate_stage_pairs,
    score_copies,
)
from treeheap.models.registry import get_capabilities

STAGE = Stage(max_length=64, token_budget=1_500_000)
TEST_LENGTHS = (64, 256, 1024)
SEQUENCE_COUNT = 200
WALK_WIDTH = 8


def run_trial(trial):
    train_pairs, valid_pairs = generate_stage_pairs(STAGE, np.random.default_rng(0))
    translator = trial.train_model(train_pairs, valid=valid_pairs, **{**TASK_SETTINGS, "export": True})
    split = "valid" if trial.split == "dev" else "test"
    scores = {}
    for length in TEST_LENGTHS:
        sequences = generate_sequences(SEQUENCE_COUNT, length, length, split, np.random.default_rng(length))
        scores[f"exact_{length}"] = 100 * score_copies(translator, sequences)["exact"]
        if get_capabilities(translator.run.config).has_walk:
            bounded = score_copies(translator, sequences, WALK_WIDTH)
            scores[f"exact_{length}_walk_{WALK_WIDTH}"] = 100 * bounded["exact"]
    return scores


SUITE = Suite("echo", run_trial, ["symbols"], needs_data=False)

if __name__ == "__main__":
    sys.exit(run_suite(SUITE, __doc__))
