from functools import partial

import numpy as np
import pytest
import torch

from treeheap.echo import VectorHeap, echo_test
from treeheap.echo.routing import TrainedRouting, binarize_scores
from treeheap.errors import InputError


def test_binarize_scores_is_a_step_forward_and_the_identity_backward_within_the_margin():
    scores = torch.tensor([-3, -0.2, 0, 0.2, 3], requires_grad=True)
    decisions = binarize_scores(scores)
    decisions.sum().backward()
    assert decisions.tolist() == [0, 0, 1, 1, 1]
    assert scores.grad.tolist() == [0, 1, 1, 1, 0]


def test_heap_with_trained_routing_returns_identical_vectors():
    vectors = np.random.default_rng(0).normal(size=(100, 8))
    assert echo_test(VectorHeap(3, partial(TrainedRouting, steps=20)), vectors).identical.all()


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        (np.eye(5), "5 rows for 4 vectors"),
        (np.arange(4), "one vector per row"),
        (np.full((4, 1), np.nan), "NaN"),
    ],
)
def test_trained_routing_rejects_invalid_targets(targets, message):
    with pytest.raises(InputError, match=f"`targets`.*{message}"):
        TrainedRouting(np.eye(4), 2, targets)
