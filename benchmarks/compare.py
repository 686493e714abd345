"""Time `treeheap compare` against `sacrebleu --paired-bs`, whole command against whole command.

    python benchmarks/compare.py REFERENCE [--lines 1000 20000]

The two systems are corrupted copies of REFERENCE, which may be compressed. The scores must agree.
"""

import argparse
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

from treeheap.readers.text import read_lines


def corrupt_lines(lines, rate, rng):
    """Replace a fraction `rate` of the words, or characters of unspaced lines, at random."""
    separator = " " if sum(" " in line for line in lines) > len(lines) / 2 else ""
    split_lines = [line.split() if separator else list(line) for line in lines]
    words = [word for line in split_lines for word in line]
    return [
        separator.join(rng.choice(words) if rng.random() < rate else word for word in line)
        for line in split_lines
    ]


def run_timed(program, *arguments):
    """Return a command's output, and its wall seconds, CPU seconds and peak megabytes."""
    start = time.perf_counter()
    command = [Path(sys.executable).with_name(program), *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{program} failed")
    return output, (time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def benchmark_commands(files, metrics, repeats):
    treeheap_costs, sacrebleu_costs = [], []
    for _ in range(repeats):
        output, cost = run_timed(
            "treeheap", "compare", *files, "--json", *(f"--metric={name}" for name in metrics)
        )
        treeheap_costs.append(cost)
        result = json.loads(output)
        tokenizer = re.search(r"tok:(\w+)", result["bleu"]["signature"])[1]
        flags = ["--paired-bs", "-q", "-f", "text", "-w", "4", "-tok", tokenizer, "-m", *metrics]
        table, cost = run_timed("sacrebleu", files[0], "-i", *files[1:], *flags)
        sacrebleu_costs.append(cost)
        scores = [f"{result[name][system]:.4f}" for system in "ab" for name in metrics]
        if scores != re.findall(r"([\d.]+) \([\d.]+ ±", table):
            sys.exit(f"the scores differ: {scores} against\n{table}")
    costs = [
        [min(column) for column in zip(*runs, strict=True)] for runs in (treeheap_costs, sacrebleu_costs)
    ]
    formatted = ["{:.2f} s, {:.2f} CPU s, {:.0f} MB".format(*cost) for cost in costs]
    speedup = f"{costs[1][0] / costs[0][0]:.1f}x ({costs[1][1] / costs[0][1]:.1f}x CPU)"
    return f"treeheap {formatted[0]} | sacrebleu {formatted[1]} | {speedup}, equal scores"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference")
    parser.add_argument("--lines", type=int, nargs="+", default=[1000, 20000])
    arguments = parser.parse_args()
    corpus, rng = list(read_lines(arguments.reference)), random.Random(0)
    for size in arguments.lines:
        lines = list(islice(cycle(corpus), size))
        with tempfile.TemporaryDirectory() as directory:
            files = [Path(directory, name) for name in ("reference", "a", "b")]
            for file, rate in zip(files, (0, 0.3, 0.29), strict=True):
                file.write_text("\n".join(corrupt_lines(lines, rate, rng)) + "\n", encoding="utf-8")
            for metrics in (["bleu", "chrf"], ["bleu"]):
                summary = benchmark_commands(files, metrics, repeats=5 if size < 5000 else 1)
                print(f"{size:,} lines, {'+'.join(metrics)}: {summary}")


if __name__ == "__main__":
    main()
