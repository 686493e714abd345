"""Time the whole `treeheap audit` command, and print its main results.

python benchmarks/audit.py RUN CORPUS [the command's options]
"""

import json
import resource
import subprocess
import sys
import tempfile
import time

from common import TREEHEAP_COMMAND

from treeheap.evidence.report import format_summary


def main():
    with tempfile.TemporaryDirectory() as directory:
        command = [*TREEHEAP_COMMAND, "audit", *sys.argv[1:], "--json"]
        start = time.perf_counter()
        process = subprocess.run([*command, "--report", f"{directory}/audit.html"], stdout=subprocess.PIPE)
        seconds = time.perf_counter() - start
    if process.returncode:
        sys.exit(process.returncode)
    result, usage = json.loads(process.stdout), resource.getrusage(resource.RUSAGE_CHILDREN)
    cost = result["cost"]
    print(format_summary(result))
    print(
        f"\n{seconds:.1f} s, {usage.ru_utime + usage.ru_stime:.1f} CPU s, "
        f"{cost['peak_memory_bytes'] / 1e6:,.0f} MB, threads: {cost['threads']}"
    )


if __name__ == "__main__":
    main()
