"""Training time and accuracy beside Yoyodyne, on one pronunciation or inflection data set.

    python benchmarks/peer_yoyodyne.py DATA g2p/hun|inflection/finnish --yoyodyne PEERS/bin/yoyodyne

Yoyodyne trains the model that its README names for the task, with its default sizes: an attentive LSTM for
pronunciation, and a pointer-generator LSTM for inflection. It trains for up to 50 epochs, stops after 10
without a better validation accuracy, and keeps the best checkpoint. treeheap then trains for a quarter of
that time. Times are the CPU seconds of the whole command on one thread, and scores are on the test split.
"""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path

from common import TREEHEAP_COMMAND
from harness import compute_accuracy, read_rows

import treeheap

MAX_EPOCHS, PATIENCE = 50, 10
TIME_FRACTION = 0.25


def build_yoyodyne_config(paths, has_features, directory):
    encoder = {"class_path": "yoyodyne.models.modules.LSTMEncoder"}
    model = {"source_encoder": encoder, "label_smoothing": 0.1}
    data = {
        "model_dir": str(directory),
        "train": paths["train"],
        "val": paths["dev"],
        "predict": paths["test"],
    }
    if has_features:
        model["features_encoder"] = True
        data["features_col"] = 3
    else:
        data["target_sep"] = " "
    name = "PointerGeneratorLSTMModel" if has_features else "SoftAttentionLSTMModel"
    criterion = {"monitor": "val_accuracy", "mode": "max"}
    early_stopping = {
        "class_path": "lightning.pytorch.callbacks.EarlyStopping",
        "init_args": criterion | {"patience": PATIENCE},
    }
    return {
        "seed_everything": 1,
        "model": {"class_path": f"yoyodyne.models.{name}", "init_args": model},
        "data": data,
        "checkpoint": criterion | {"filename": "best"},
        "prediction": {"path": str(directory / "outputs.txt")},
        "trainer": {
            "accelerator": "cpu",
            "max_epochs": MAX_EPOCHS,
            "gradient_clip_val": 3,
            "enable_progress_bar": False,
            "callbacks": [early_stopping],
        },
    }


def time_command(*command, directory):
    start = os.times()
    subprocess.run(command, check=True, cwd=directory, env=os.environ | {"OMP_NUM_THREADS": "1"})
    end = os.times()
    return end.children_user + end.children_system - start.children_user - start.children_system


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("task", help="g2p/LANGUAGE or inflection/LANGUAGE")
    parser.add_argument("--yoyodyne", required=True, type=Path, help="the yoyodyne program")
    args = parser.parse_args()
    has_features = args.task.startswith("inflection")
    splits = {"train": "medium" if has_features else "train", "dev": "dev", "test": "test"}
    paths = {key: str(args.data.absolute() / f"{args.task}.{split}.tsv") for key, split in splits.items()}
    rows = read_rows(Path(paths["test"]))

    def print_result(name, seconds, outputs):
        accuracy = compute_accuracy(outputs, [row[1] for row in rows])
        print(f"| {args.task} | {name} | {seconds:.0f} s | {accuracy:.1f}% |", flush=True)

    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        config_path, program = directory / "config.yaml", args.yoyodyne.absolute()
        config_path.write_text(json.dumps(build_yoyodyne_config(paths, has_features, directory)))
        seconds = time_command(program, "fit", "--config", config_path, directory=directory)
        [checkpoint] = directory.rglob("best.ckpt")
        time_command(
            program, "predict", "--config", config_path, "--ckpt_path", checkpoint, directory=directory
        )
        print_result("Yoyodyne", seconds, (directory / "outputs.txt").read_text("utf-8").splitlines())

        options = [
            "--valid",
            paths["dev"],
            "--out",
            "run",
            "--minutes",
            f"{TIME_FRACTION * seconds / 60:.2f}",
        ]
        options += ["--device", "cpu", "--threads", "1", *(["--features", "3"] if has_features else [])]
        seconds = time_command(*TREEHEAP_COMMAND, "train", paths["train"], *options, directory=directory)
        outputs = treeheap.load(directory / "run").translate(["\t".join(row[::2]) for row in rows])
        print_result("treeheap", seconds, outputs)


if __name__ == "__main__":
    main()
