"""Fuzz the forest file parser: each input must give a consistent forest or a TreeheapError.

python benchmarks/forest_fuzz.py --seconds 120

Each mutated file gets a valid checksum, so that it reaches the parser. Run with NUMBA_BOUNDSCHECK=1 and an
empty NUMBA_CACHE_DIR to also check array indices in the compiled code.
"""

import argparse
import random
import time
import warnings
from collections import Counter

import numpy as np

from treeheap.errors import TreeheapError
from treeheap.forest import Forest, fit
from treeheap.forest.serialization.container import join_sections, split_sections
from treeheap.forest.serialization.heads import serialize_heads
from treeheap.forest.serialization.packing import pack_integers


def generate_forests(rng):
    for size in (1, 4, 12, 40):
        rows = [
            (f"q{rng.randrange(size)}", f"x{rng.randrange(size)}", rng.choice((1, 2, 7)))
            for _ in range(size * 4)
        ]
        yield fit(rows)
        yield fit(rows, smooth=True)
    strides = {"a": 1, "b": 8}
    yield fit((f"{name}{item // strides[name] % 8}", f"x{item}") for item in range(512) for name in strides)


def mutate_forest(forest, rng):
    """Return a file with mutated bytes, or with integers mutated before compression."""
    names, integers = map(bytearray, split_sections(forest.data, "sample"))
    if rng.random() < 0.5:
        arrays = serialize_heads(forest.heads)
        for array in rng.choices([array for array in arrays if len(array)], k=rng.randint(1, 2)):
            array[rng.randrange(len(array))] = rng.getrandbits(rng.choice((1, 2, 3, 5, 8, 21, 36)))
        integers = b"".join(map(pack_integers, arrays))
    else:
        sizes = (0, 1, 1, 1, 4)
        for section in rng.choices((names, integers), (1, 9), k=rng.randint(1, 3)):
            start = rng.randrange(len(section) + 1)
            section[start : start + rng.choice(sizes)] = rng.randbytes(rng.choice(sizes))
    return join_sections(bytes(names), bytes(integers))


def check_invariants(forest, rng):
    for query in rng.choices(forest.queries, k=3):
        result = forest.query(query)
        assert all(0 < weight < np.inf for weight in result.values())
        assert forest.top(query, 3) == list(result.items())[:3]
        assert forest.query(query, query, hard=True).keys() <= result.keys()
        assert forest.draw(query)
    assert forest.compute_loss(0).echo == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=120)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    rng, outcomes, max_seconds = random.Random(arguments.seed), Counter(), 0.0
    forests = list(generate_forests(rng))
    for forest in forests:
        check_invariants(forest, rng)
    warnings.simplefilter("error")
    deadline = time.monotonic() + arguments.seconds
    while (start_time := time.monotonic()) < deadline:
        data = mutate_forest(rng.choice(forests), rng)
        try:
            forest = Forest(data)
        except TreeheapError:
            outcomes["rejected"] += 1
        else:
            check_invariants(forest, rng)
            outcomes["accepted"] += 1
        max_seconds = max(max_seconds, time.monotonic() - start_time)
    print(
        f"{outcomes['rejected']:,} rejected, {outcomes['accepted']:,} accepted; slowest {max_seconds:.2f} s"
    )


if __name__ == "__main__":
    main()
