"""Multi30k's bigram table: forests against Kneser-Ney by size and NLL, and code lengths against Huffman.

python benchmarks/forest_words.py MULTI30K_DIRECTORY

Both models are tuned on the validation text and scored on the test text.
"""

import argparse
from pathlib import Path

import numpy as np
from forest_data import compute_baseline_size, get_size_without_names, read_bigram_ids, read_bigram_table
from scipy.optimize import minimize
from scipy.sparse import csr_array

from treeheap.forest import Table, fit
from treeheap.forest.serialization.container import serialize_names


def compute_kneser_ney_nll(discounts, table, query_ids, item_ids):
    """Return the NLL of interpolated modified Kneser-Ney, with `discounts` for counts of 1, 2 and 3+."""
    cell_discounts = discounts[np.minimum(table.weights, 3).astype(int) - 1]
    discounted = csr_array((table.weights - cell_discounts, (table.query_ids, table.item_ids)))
    continuation = np.bincount(table.item_ids) / len(table.item_ids)
    totals = np.bincount(table.query_ids, table.weights)
    backoff_counts = np.bincount(table.query_ids, cell_discounts)
    counts = discounted[query_ids, item_ids] + backoff_counts[query_ids] * continuation[item_ids]
    return -np.log(counts / totals[query_ids]).mean()


def compute_forest_nll(forest, query_ids, item_ids):
    log_likelihood = sum(
        np.log(forest.heads.compute_weights(query_id)[item_ids[query_ids == query_id]]).sum()
        for query_id in np.unique(query_ids)
    )
    return -log_likelihood / len(query_ids)


def sort_items_by_frequency(table):
    """Give frequent items low ids, which compresses better. The permutation's size is not counted."""
    ranks = np.argsort(np.argsort(-np.bincount(table.item_ids), kind="stable"))
    names = [f"{rank:07}" for rank in range(len(ranks))]
    return Table.from_arrays(table.queries, names, table.query_ids, ranks[table.item_ids], table.weights)


def print_row(name, size, validation_nll, test_nll):
    print(f"{name:12}{size:7,} bytes  validation {validation_nll:.4f}  test {test_nll:.4f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("multi30k", type=Path)
    directory = parser.parse_args().multi30k
    table = read_bigram_table(directory / "train.en.gz")
    validation_pairs = read_bigram_ids(directory / "val.en.gz", table)
    test_pairs = read_bigram_ids(directory / "test_2016_flickr.en.gz", table)
    splits = (validation_pairs, test_pairs)
    bounds = [(0.01, 1), (0.01, 2), (0.01, 3)]
    discounts = minimize(compute_kneser_ney_nll, [0.7, 1.1, 1.4], (table, *validation_pairs), bounds=bounds).x
    layouts = (table, sort_items_by_frequency(table))
    baseline_size = min(compute_baseline_size(layout, include_counts=True) for layout in layouts)
    name_size = len(serialize_names(table.queries, table.items))
    print(f"{len(table.items):,} words, {len(table.item_ids):,} bigrams; names add {name_size:,} bytes")
    print_row(
        "Kneser-Ney", baseline_size, *(compute_kneser_ney_nll(discounts, table, *ids) for ids in splits)
    )
    for fraction in (0.25, 1, 0.5):
        forest = fit(table, smooth=True, max_bytes=name_size + int(fraction * baseline_size))
        print_row(
            "forest", get_size_without_names(forest), *(compute_forest_nll(forest, *ids) for ids in splits)
        )
    words = [table.items[item_id] for item_id in test_pairs[1]]
    assert forest.decode(forest.encode(words)) == words
    lengths = forest.code_lengths(words)
    print("bits per test word:", ", ".join(f"{name} {bits:.2f}" for name, bits in lengths.items()))


if __name__ == "__main__":
    main()
