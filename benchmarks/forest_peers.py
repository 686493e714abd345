"""The baselines of forest_speed.py, which runs this file in a separate environment without treeheap."""

import json
import sys
import time
from pathlib import Path


def time_calls(function, inputs):
    """Return the CPU microseconds per call in the fastest of three passes, and the results."""
    durations = []
    for _ in range(3):
        start_time = time.process_time()
        for argument in inputs:
            function(argument)
        durations.append(time.process_time() - start_time)
    return 1e6 * min(durations) / len(inputs), [function(argument) for argument in inputs]


def print_result(name, microseconds, predictions, targets):
    recall = sum(target in items for target, items in zip(targets, predictions, strict=True)) / len(targets)
    print(json.dumps({"name": name, "microseconds": microseconds, "recall": recall}))


def main(directory):
    import fasttext
    import numpy as np
    from napkinxc.models import PLT
    from scipy.sparse import csr_matrix

    train_pairs = np.load(directory / "train.npy")
    queries, targets = np.load(directory / "test.npy").tolist()
    (directory / "train.txt").write_text(
        "".join(f"__label__{item} {query}\n" for query, item in train_pairs.T)
    )
    lines = [f"{query}\n" for query in queries]
    for width in (16, 64):
        settings = {"loss": "hs", "dim": width, "epoch": 5, "lr": 0.2, "thread": 1, "verbose": 0}
        # Call the native binding directly, without the validation and NumPy arrays of its Python wrapper.
        predict = fasttext.train_supervised(str(directory / "train.txt"), **settings).f.predict
        microseconds, results = time_calls(lambda line, call=predict: call(line, 10, 0.0, "strict"), lines)
        predictions = [[int(label.removeprefix("__label__")) for _, label in row] for row in results]
        print_result(f"fastText hierarchical softmax, width {width}", microseconds, predictions, targets)

    def encode_one_hot(ids):
        return csr_matrix((np.ones(len(ids), np.float32), (np.arange(len(ids)), ids)))

    model = PLT(str(directory / "napkin"), threads=1, seed=0, tree_type="huffman")
    model.fit(encode_one_hot(train_pairs[0]), [[item] for item in train_pairs[1].tolist()])
    model.load()
    single_rows = [[[(query, 1.0)]] for query in queries]
    microseconds, results = time_calls(lambda row: model.predict(row, top_k=10)[0], single_rows)
    print_result("napkinXC label tree", microseconds, results, targets)
    microseconds, results = time_calls(lambda rows: model.predict(rows, top_k=10), [encode_one_hot(queries)])
    print_result("napkinXC label tree, all in one batch", microseconds / len(queries), results[0], targets)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
