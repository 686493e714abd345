"""Data that no axis separates: 16 clusters at the corners of a 4-cube, randomly rotated in 32 dimensions."""

from functools import partial

import numpy as np

from treeheap.echo.heap import VectorHeap
from treeheap.echo.routing import DEFAULT_STEPS, TrainedRouting
from treeheap.echo.vectors import Vectors

DEPTH = 4
CLUSTER_COUNT = 2**DEPTH
DIM = 32
NOISE_SCALE = 0.25
POINT_COUNT = 2000  # in each of the training and test sets


def generate_clusters(point_count: int, rng: np.random.Generator) -> tuple[Vectors, np.ndarray]:
    """Return random points, and the cluster label of each."""
    labels = rng.integers(CLUSTER_COUNT, size=point_count)
    label_bits = (labels[:, None] >> np.arange(DEPTH)) & 1
    corners = 2.0 * label_bits - 1
    rotation = np.linalg.qr(rng.normal(size=(DIM, DEPTH))).Q.T
    return corners @ rotation + rng.normal(0, NOISE_SCALE, (point_count, DIM)), labels


def measure_purity(seed: int = 0, steps: int = DEFAULT_STEPS) -> dict[str, np.ndarray]:
    """Fit each routing without labels, and test whether its leaves separate the clusters.

    Args:
        seed: Seeds the data and the routings.
        steps: The number of training steps for trained routing.

    Returns:
        For `median`, `untrained` (random hyperplanes) and `trained` routing, whether each test point's
        label is the majority label of its leaf.
    """
    points, labels = generate_clusters(2 * POINT_COUNT, np.random.default_rng(seed))
    train_points, test_points = np.split(points, 2)
    train_labels, test_labels = np.split(labels, 2)
    heaps = {
        "median": VectorHeap(DEPTH),
        "untrained": VectorHeap(DEPTH, partial(TrainedRouting, steps=0, seed=seed)),
        "trained": VectorHeap(DEPTH, partial(TrainedRouting, steps=steps, seed=seed)),
    }
    is_correct = {}
    for name, heap in heaps.items():
        heap.store(train_points)
        label_counts = np.zeros((2**DEPTH, CLUSTER_COUNT))
        np.add.at(label_counts, (heap.paths, train_labels), 1)
        majority_labels = label_counts.argmax(1)
        is_correct[name] = majority_labels[heap.route(test_points)] == test_labels
    return is_correct
