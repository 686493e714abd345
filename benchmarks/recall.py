"""Key-value recall: the accuracy of a bounded walk at finding one of 2,048 keys, by walk width.

    python benchmarks/recall.py [--steps 1000] [--match 0.1] [KEY=VALUE ...]

The source lists distinct keys, each followed by one of 64 values, so 2,048 keys are 4,096 tokens. The
decoder receives keys, and must predict their values. Training lists grow from 4 keys to 2,048.
"""

import argparse
import random
import time

import torch
from harness import parse_setting
from torch.nn.functional import cross_entropy

from treeheap import Config
from treeheap.config.defaults import CorpusSize, resolve_defaults
from treeheap.heap.fold import Lifting
from treeheap.models.base import ReadOptions, Vocabulary
from treeheap.models.treeheap import TreeHeap
from treeheap.runtime.devices import get_compute_dtype, tune_cpu_training
from treeheap.training.optimizer import fit_module

KEY_COUNT = 2048
FIRST_VALUE_ID, FIRST_KEY_ID = 2, 66
BATCH_KEYS = 1024
MAX_QUERIES = 128  # per list
TEST_LIST_COUNT = 16
WALK_WIDTHS = (8, 16, 32, 64, 128, 8192)  # the last visits every node
MODEL_SETTINGS = {
    "dim": 128,
    "feed_forward": 128,
    "heads": 2,
    "encoder_layers": 1,
    "decoder_layers": 1,
    "learning_rate": 0.004,
    "dropout": 0.0,
    "piece_dropout": 0.0,
    "repair": 0.0,
}


def generate_batch(list_count, key_count, query_count):
    """Return the sources, the queried keys and their expected values."""
    keys = FIRST_KEY_ID + torch.rand(list_count, KEY_COUNT).topk(key_count).indices
    values = torch.randint(FIRST_VALUE_ID, FIRST_KEY_ID, (list_count, key_count))
    indices = torch.randint(key_count, (list_count, query_count))
    return torch.stack((keys, values), dim=2).flatten(1), keys.gather(1, indices), values.gather(1, indices)


def predict_values(model, source, queries, options=None):
    memory = model.encode(source)
    hidden, _ = model.step_with_options(memory, model.start(memory), queries, options)
    return model.compute_log_probs(hidden)


def train_model(steps, overrides):
    corpus_size = CorpusSize(target_tokens=steps * BATCH_KEYS, target_vocab_size=FIRST_KEY_ID)
    config = resolve_defaults(Config(**(MODEL_SETTINGS | overrides)), corpus_size)
    model = TreeHeap(config, Vocabulary(FIRST_KEY_ID + KEY_COUNT, FIRST_KEY_ID), Lifting)
    uses_bfloat16 = get_compute_dtype(model.device) == torch.bfloat16

    def compute_loss(schedule_fraction):
        max_exponent = min(11, 2 + int(14 * schedule_fraction))
        key_count = 2 ** random.randint(max(2, max_exponent - 5), max_exponent)
        list_count = max(BATCH_KEYS // key_count, 1)
        source, queries, expected = generate_batch(list_count, key_count, min(key_count, MAX_QUERIES))
        with torch.autocast("cpu", torch.bfloat16, enabled=uses_bfloat16):
            return cross_entropy(predict_values(model, source, queries).flatten(0, 1), expected.flatten())

    fit_module(model, compute_loss, steps, config)
    return model.eval().requires_grad_(False)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("settings", nargs="*", type=parse_setting, metavar="KEY=VALUE")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--match", type=float, default=0.1)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_intermixed_args()
    tune_cpu_training()
    random.seed(args.seed)
    torch.manual_seed(args.seed)
    start_time = time.perf_counter()
    model = train_model(args.steps, {"match": args.match, **dict(args.settings)})
    print(f"trained in {time.perf_counter() - start_time:.0f} s")
    source, queries, expected = generate_batch(TEST_LIST_COUNT, KEY_COUNT, MAX_QUERIES)
    print("| Walk | Nodes visited | Recall |\n|---|---|---|")
    for walk_width in WALK_WIDTHS:
        masses = []
        log_probs = predict_values(model, source, queries, ReadOptions(walk_width, masses.append))
        predictions = log_probs.argmax(-1)
        visited_fraction = (masses[0] > 0).float().mean()
        print(f"| {walk_width} | {visited_fraction:.1%} | {(predictions == expected).float().mean():.1%} |")


if __name__ == "__main__":
    main()
