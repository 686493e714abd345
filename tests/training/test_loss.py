from functools import partial

import pytest
import torch

from treeheap.data.tokenizer import PAD
from treeheap.training.loss import cross_entropy


@pytest.mark.parametrize("smoothing", [0.0, 0.1])
@pytest.mark.parametrize("tokens", [1, 700])
def test_cross_entropy_matches_pytorch(tokens, smoothing):
    torch.manual_seed(0)
    inputs = [torch.randn(rows, 8, dtype=torch.float64, requires_grad=True) for rows in (tokens, 30)]
    target, logits = torch.randint(30, (tokens,)), inputs[0] @ inputs[1].T
    reference_loss = partial(torch.nn.functional.cross_entropy, ignore_index=PAD)
    loss, nll = cross_entropy(*inputs, target, smoothing)
    expected = reference_loss(logits, target, label_smoothing=smoothing, reduction="sum")
    torch.testing.assert_close((loss, nll), (expected, reference_loss(logits, target, reduction="sum")))
    torch.testing.assert_close(*(torch.autograd.grad(value / 3, inputs) for value in (loss, expected)))


@pytest.mark.parametrize("tokens", [1, 300])
def test_consistency_gradient_matches_cross_entropy_against_the_other_pass(tokens):
    torch.manual_seed(0)
    inputs = [torch.randn(rows, 8, dtype=torch.float64, requires_grad=True) for rows in (2 * tokens, 30)]
    target, logits = torch.randint(5, (tokens,)).repeat(2), inputs[0] @ inputs[1].T
    other = logits.detach().softmax(1).roll(tokens, 0)
    reference_loss = partial(torch.nn.functional.cross_entropy, reduction="none")
    expected = (reference_loss(logits, target, label_smoothing=0.1) + 1.5 * reference_loss(logits, other))[
        target != PAD
    ].sum()
    loss = cross_entropy(*inputs, target, 0.1, consistency=1.5)[0]
    torch.testing.assert_close(*(torch.autograd.grad(value, inputs) for value in (loss, expected)))
