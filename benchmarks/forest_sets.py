"""Exact sets on WordNet: size against a compressed table, fitting cost, and prediction of hidden cells.

python benchmarks/forest_sets.py /usr/share/wordnet
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from forest_data import (
    ARTIFACT_SYNSET,
    compute_baseline_size,
    compute_xz_size,
    get_size_without_names,
    read_wordnet_table,
)
from scipy.sparse import csr_array

from treeheap.forest import Table, fit, load
from treeheap.forest.arrays import lengths_to_segment_ids
from treeheap.forest.fitting.quantization import count_wrong_cells


def report_sizes(name, table, directory):
    """Fit with the CLI, so that time and memory include startup and reading the table."""
    cells = zip(table.query_ids.tolist(), table.item_ids.tolist(), strict=True)
    text = "".join(f"{table.queries[query]}\t{table.items[item]}\n" for query, item in cells)
    (directory / "table.tsv").write_bytes(text.encode())
    command = [sys.executable, "-m", "treeheap", "forest", "fit", "table.tsv", "--out", "table.forest"]
    start_time = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command, cwd=directory, stdout=subprocess.DEVNULL).pid, 0)
    seconds = time.perf_counter() - start_time
    assert status == 0
    forest = load(directory / "table.forest")
    forest_size, baseline_size = get_size_without_names(forest), compute_baseline_size(table)
    name_size = compute_xz_size("\n".join(table.queries + table.items).encode())
    print(
        f"{name}, {len(table.queries):,} x {len(table.items):,}: forest {forest_size:,} bytes, "
        f"table {baseline_size:,}, ratio {forest_size / baseline_size:.3f}; "
        f"with names {len(forest.data):,} and {baseline_size + name_size:,}; "
        f"{forest.tree_count} trees, {count_wrong_cells(table, forest.heads, 0)} wrong cells; "
        f"fit {seconds:.1f} s, {usage.ru_maxrss / 1024:.0f} MB"
    )


def predict_by_implication(is_member, is_known, min_support):
    """A implies B if each known item of A is in B or unknown for B, and at least `min_support` are in B."""
    members = csr_array(is_member, dtype=np.float32)
    shared_counts, known_counts = (members @ mask.T.astype(np.float32) for mask in (is_member, is_known))
    implications = (shared_counts == known_counts) & (shared_counts >= min_support)
    return (csr_array(implications, dtype=np.float32).T @ members).toarray() > 0


def report_hidden_cells(table, seed):
    expected = np.zeros((len(table.queries), len(table.items)), bool)
    expected[table.query_ids, table.item_ids] = True
    hidden = np.random.default_rng(seed).random(expected.shape) < 0.2

    def compute_f1(predicted):
        true_positive_count = (predicted & expected & hidden).sum()
        return 2 * true_positive_count / ((predicted & hidden).sum() + (expected & hidden).sum())

    query_ids, item_ids = np.nonzero(expected | hidden)
    weights = np.where(hidden[query_ids, item_ids], np.nan, 1)
    forest = fit(Table.from_arrays(table.queries, table.items, query_ids, item_ids, weights))
    membership = forest.heads.membership
    predicted = np.zeros_like(expected)
    predicted[lengths_to_segment_ids(membership.member_counts), membership.list_members()] = True
    baseline_f1 = max(
        compute_f1(predict_by_implication(expected & ~hidden, ~hidden, support)) for support in (1, 2, 3, 4)
    )
    print(
        f"artifact, 20% hidden, mask {seed}: F1 {compute_f1(predicted):.3f}; "
        f"best implication rule {baseline_f1:.3f}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wordnet", help="the directory that contains data.noun")
    wordnet = parser.parse_args().wordnet
    artifacts = read_wordnet_table(wordnet, ARTIFACT_SYNSET)
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        report_sizes("artifact", artifacts, directory)
        with_prefixes = read_wordnet_table(wordnet, ARTIFACT_SYNSET, add_prefixes=True)
        report_sizes("artifact and spelling prefixes", with_prefixes, directory)
        report_sizes("all nouns", read_wordnet_table(wordnet), directory)
        cells = np.unique(np.random.default_rng(0).integers(2000 * 8000, size=40_000))
        random_sets = Table.from_rows((f"q{cell // 8000}", f"x{cell % 8000}") for cell in cells)
        report_sizes("random sets", random_sets, directory)
    for seed in (1, 2):
        report_hidden_cells(artifacts, seed)


if __name__ == "__main__":
    main()
