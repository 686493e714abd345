import torch

import treeheap
from treeheap.data.batching import TokenizedDataset
from treeheap.heap.repair import compute_kernel_loss
from treeheap.training.repair import fit_repair


def test_fit_repair_predicts_unseen_details_and_changes_no_other_weight(run, pairs, unseen_pairs):
    translator = treeheap.load(run, device="cpu", int8=False)
    model = translator.model
    assert model.repair is not None  # a default run stores a kernel
    model.repair = None
    expected = {name: weight.clone() for name, weight in model.state_dict().items()}

    fit_repair(model, TokenizedDataset.from_pairs(translator.tokenizer, pairs), seed=1)

    torch.testing.assert_close(
        {name: model.state_dict()[name] for name in expected}, expected, atol=0, rtol=0
    )
    source, _ = TokenizedDataset.from_pairs(translator.tokenizer, unseen_pairs).get_batch(range(100))
    heap = model.build_heap(torch.from_numpy(source))
    assert compute_kernel_loss(model.repair, heap, min_height=1) < 0.8  # predicting zeros gives 1
