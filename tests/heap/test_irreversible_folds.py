import pytest
import torch

from treeheap.heap.fold import Lifting, fold_up
from treeheap.heap.irreversible_folds import AttentionFold, MeanFold, RNNFold


@pytest.fixture
def siblings():
    torch.manual_seed(0)
    return torch.randn(2, 3, 5, 8)


@pytest.mark.parametrize("fold_class", [MeanFold, RNNFold, AttentionFold])
def test_root_ignores_padding_and_every_parameter_gets_a_gradient(fold_class, siblings):
    fold, leaves = fold_class(8), siblings[0]
    padded = fold_up(fold, leaves, torch.arange(5).expand(3, 5) < 3).root
    torch.testing.assert_close(padded, fold_up(fold, leaves[:, :3], torch.ones(3, 3, dtype=bool)).root)
    padded.sum().backward()
    assert all(parameter.grad.any() for parameter in fold.parameters())
    assert not fold.reversible


@pytest.mark.parametrize("fold_class", [Lifting, MeanFold, RNNFold, AttentionFold])
def test_only_mean_fold_is_invariant_to_sibling_order(fold_class, siblings):
    fold = fold_class(8)
    for parameter in fold.parameters():
        torch.nn.init.normal_(parameter)
    assert torch.allclose(fold(*siblings)[0], fold(*siblings.flip(0))[0]) == (fold_class is MeanFold)


def test_rnn_fold_matches_two_steps_of_torch_rnn(siblings):
    fold, rnn = RNNFold(8), torch.nn.RNN(8, 8, bias=False)
    rnn.load_state_dict({"weight_ih_l0": fold.read.weight, "weight_hh_l0": fold.carry.weight})
    torch.testing.assert_close(fold(*siblings)[0].flatten(0, 1), rnn(siblings.flatten(1, 2))[1][0])


def test_attention_fold_matches_softmax_attention_over_two_nodes(siblings):
    fold, group = AttentionFold(8), siblings.movedim(0, 2)
    for layer in (fold.query, fold.key):
        torch.nn.init.normal_(layer.weight)
    projections = fold.query(group + fold.sides), fold.key(group + fold.sides), fold.value(group)
    heads = (projection.unflatten(-1, (2, 4)).transpose(2, 3) for projection in projections)
    attended = torch.nn.functional.scaled_dot_product_attention(*heads).mean(3).flatten(2)
    torch.testing.assert_close(fold(*siblings)[0], fold.out(attended))
