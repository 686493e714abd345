"""Kill a training run at a random moment, load it, resume it, and compare it with an uninterrupted one.

python benchmarks/kills.py [--kills 50]
"""

import argparse
import multiprocessing
import random
import tempfile
import threading
import time
from pathlib import Path

from tqdm import tqdm

import treeheap
from treeheap.data.demo import load_pronunciations
from treeheap.runs.run import MANIFEST, WEIGHTS, Run

SETTINGS = {
    "dim": 32,
    "encoder_layers": 1,
    "decoder_layers": 1,
    "dropout": 0.1,
    "batch_tokens": 128,
    "epochs": 3,
}


def train_run(pairs, directory, load_first=False):
    tqdm.set_lock(threading.RLock())  # its own lock is a semaphore, which a killed process would leak
    if load_first:
        treeheap.load(directory).translate(["word"], beam=1)
    treeheap.train(pairs, directory, threads=1, export=False, **SETTINGS)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    kills = parser.parse_args().kills
    # With the imports done beforehand, the kills happen during training and not during startup.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["treeheap.training.job", "torch._dynamo"])
    pairs, rng = load_pronunciations()[0][::160], random.Random(0)

    def start_training(*arguments):
        process = context.Process(target=train_run, args=(pairs, *arguments))
        process.start()
        return process

    with tempfile.TemporaryDirectory() as root:
        process, start_time = start_training(Path(root, "uninterrupted")), time.perf_counter()
        process.join()
        seconds = time.perf_counter() - start_time
        expected = Run.open(Path(root, "uninterrupted")).files[WEIGHTS]
        steps, match_count = [], 0
        while len(steps) < kills:
            directory = Path(tempfile.mkdtemp(dir=root))
            process = start_training(directory)
            process.join(rng.uniform(0, seconds))
            process.kill()
            process.join()
            if process.exitcode == 0:  # it finished first
                continue
            saved = (directory / MANIFEST).exists()
            steps.append(Run.open(directory).progress.step if saved else None)
            process = start_training(directory, bool(steps[-1]))  # a run without steps cannot be loaded
            process.join()
            match_count += process.exitcode == 0 and Run.open(directory).files[WEIGHTS] == expected
    print(f"{match_count} of {kills} killed runs resumed to the uninterrupted run's weights")
    print("kills by the step last saved:", {step: steps.count(step) for step in dict.fromkeys(steps)})


if __name__ == "__main__":
    main()
