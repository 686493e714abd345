import torch

from treeheap.models.ngrams import NgramEmbedding


def test_vector_depends_on_exactly_the_two_tokens_to_each_side():
    torch.manual_seed(0)
    embedding = NgramEmbedding(4096, 8).requires_grad_(False)
    embedding.table.weight.normal_()
    source = torch.randint(2, 50, (1, 9))
    edited = source.repeat(9, 1) + torch.eye(9, dtype=torch.long)
    is_changed = (embedding(edited) != embedding(source)).any(-1)
    assert torch.equal(is_changed, (torch.arange(9)[:, None] - torch.arange(9)).abs() <= 2)
    torch.testing.assert_close(embedding(source[:, 1:])[:, 2:], embedding(source)[:, 3:])


def test_training_drops_whole_vectors_and_keeps_their_mean():
    torch.manual_seed(0)
    embedding = NgramEmbedding(64, 8, 0.5).requires_grad_(False)
    embedding.table.weight.fill_(1)
    source = torch.randint(2, 50, (200, 20))
    ratios = embedding(source) / embedding.eval()(source)
    assert (ratios == ratios[..., :1]).all() and len(ratios.unique()) == 5
    assert abs(ratios.mean() - 1) < 0.05
