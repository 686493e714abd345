"""Time the median heap against SciPy's cKDTree built to the same depth, on one thread.

    python benchmarks/echo_speed.py [--tokens 1000000] [--dim 64] [--depths 4 10 16 19] [--repeats 3]

The heap's time covers checking for NaN, finding the medians, routing every vector, and every node's hash.
cKDTree only builds, with its fastest settings that still split at medians, on float64 without a copy.
"""

import argparse
import math
import os
import time
from functools import partial

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
from scipy.spatial import cKDTree

from treeheap.echo import VectorHeap


def time_call(function):
    """Return the CPU seconds of a call, and its result."""
    start_time = time.process_time()
    result = function()
    return time.process_time() - start_time, result


def get_tree_height(node):
    return 0 if node.lesser is None else 1 + get_tree_height(node.lesser)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, default=1_000_000)
    parser.add_argument("--dim", type=int, default=64)
    parser.add_argument("--depths", type=int, nargs="+", default=[4, 10, 16, 19])
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    vectors = np.random.default_rng(0).standard_normal((args.tokens, args.dim))
    print("Minimum CPU seconds\ndepth  cKDTree    heap   speedup  routing again  leaves used")
    for depth in args.depths:
        heap, leaf_size = VectorHeap(depth), math.ceil(args.tokens / 2**depth)
        build_kd_tree = partial(cKDTree, vectors, leaf_size, compact_nodes=False, balanced_tree=True)
        rounds = []
        for _ in range(args.repeats):
            kd_seconds, kd_tree = time_call(build_kd_tree)
            store_seconds, _ = time_call(partial(heap.store, vectors))
            route_seconds, _ = time_call(partial(heap.route, vectors))
            rounds.append((kd_seconds, store_seconds, route_seconds))
        assert get_tree_height(kd_tree.tree) == depth, "cKDTree was built to a different depth"
        kd_seconds, store_seconds, route_seconds = np.min(rounds, axis=0)
        print(
            f"{depth:5}{kd_seconds:9.3f}{store_seconds:8.3f}{kd_seconds / store_seconds:9.1f}x"
            f"{route_seconds:15.3f}{len(heap.levels[-1].paths):13,}"
        )


if __name__ == "__main__":
    main()
