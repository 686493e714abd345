"""Time common operations on a run, from the command line and from Python.

    python benchmarks/commands.py RUN CORPUS

A command is timed from a cold start. A Python call is timed with the run already loaded.
"""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path

from common import TREEHEAP_COMMAND

import treeheap
from treeheap.data.corpus import read_corpus


def measure_command(*arguments):
    """Return the command's wall-clock seconds and peak memory in MB."""
    start_time = time.perf_counter()
    command = [*TREEHEAP_COMMAND, *arguments]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"treeheap {' '.join(map(str, arguments))} failed")
    return time.perf_counter() - start_time, usage.ru_maxrss / 1024


def time_call(function, *arguments):
    start_time = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start_time


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("corpus", nargs="+")
    args = parser.parse_args()
    lines = list(dict.fromkeys(source for source, _ in read_corpus(args.corpus)))
    with tempfile.TemporaryDirectory() as directory:
        one_line_path, all_lines_path = Path(directory, "one.txt"), Path(directory, "all.txt")
        one_line_path.write_text(lines[0], encoding="utf-8")
        all_lines_path.write_text("\n".join(lines), encoding="utf-8")
        # The commands run first, because a child's peak memory starts from its parent's.
        command_results = {
            "One line": measure_command("translate", args.run, one_line_path),
            "All lines": measure_command("translate", args.run, all_lines_path),
            "evaluate": measure_command("evaluate", args.run, *args.corpus),
            "audit": measure_command("audit", args.run, *args.corpus),
        }
    translator = treeheap.load(args.run)
    call_seconds = {
        "One line": time_call(translator.translate, lines[:1]),
        "All lines": time_call(translator.translate, lines),
        "evaluate": time_call(treeheap.evaluate, translator, args.corpus),
        "audit": time_call(treeheap.audit, translator, args.corpus),
    }
    help_seconds, _ = measure_command("--help")
    tokenize_seconds = time_call(list, map(translator.tokenizer.encode, lines))
    print(
        f"--help: {help_seconds:.2f} s; load: {time_call(treeheap.load, args.run):.3f} s; "
        f"tokenizing {len(lines):,} lines: {tokenize_seconds:.3f} s"
    )
    for name, (seconds, megabytes) in command_results.items():
        print(f"| {name} | {seconds:.2f} s, {megabytes:.0f} MB | {call_seconds[name]:.3f} s |")


if __name__ == "__main__":
    main()
