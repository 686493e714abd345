import numpy as np
import pytest
import torch

from treeheap.evidence.auditing.interventions import (
    DonorPool,
    InterventionContext,
    build_random_control,
    get_builtin_interventions,
)
from treeheap.heap.fold import Heap, Lifting, fold_up


def build_heap_and_context_factory(width, rows=3):
    torch.manual_seed(width)
    fold = Lifting(8).requires_grad_(False)
    for weights in fold.parameters():
        weights.normal_(std=0.3)
    heap = fold_up(fold, torch.randn(rows, width, 8), torch.ones(rows, width, dtype=torch.bool))
    sources = np.arange(rows)
    return heap, lambda: InterventionContext(
        fold, [(1, row) for row in sources], sources, lambda: DonorPool([(sources, heap)])
    )


def get_coefficients(heap):
    return torch.cat((heap.levels[-1], *heap.details), dim=1)


@pytest.mark.parametrize("width", [2, 3, 4, 5, 8, 9])
def test_interventions_return_consistent_heaps_and_controls_move_equally_far(width):
    heap, create_context = build_heap_and_context_factory(width)
    before = [level.clone() for level in heap.levels]
    for name, edit in get_builtin_interventions(len(heap.details)).items():
        edited = edit(heap, create_context())
        control = build_random_control(heap, edited, create_context())
        for each in (edited, control):  # no level retains the information that the edit removed
            refolded = fold_up(create_context().fold, each.levels[0], heap.mask)
            assert torch.allclose(get_coefficients(refolded), get_coefficients(each), atol=1e-3), name
        distances, control_distances = (
            (get_coefficients(each) - get_coefficients(heap)).norm(dim=-1) for each in (edited, control)
        )
        assert torch.allclose(distances, control_distances, atol=1e-4), name
        assert distances.any() == (name != "none" and (name != "wrong_address" or width > 3)), name
        assert not distances.any() or not torch.allclose(edited.levels[0], control.levels[0]), name
    assert all(map(torch.equal, before, heap.levels, strict=True))


def test_random_control_matches_an_edit_of_nodes_per_node():
    heap, create_context = build_heap_and_context_factory(5)
    edited = Heap((heap.levels[0] * 0, *heap.levels[1:]), heap.details, heap.mask)
    control = build_random_control(heap, edited, create_context())
    assert torch.allclose((control.levels[0] - heap.levels[0]).norm(dim=-1), heap.levels[0].norm(dim=-1))
    assert all(map(torch.equal, control.levels[1:], heap.levels[1:], strict=True))


def test_child_swap_mirrors_each_complete_subheap():
    heap, create_context = build_heap_and_context_factory(7)
    assert torch.equal(
        get_builtin_interventions(0)["child_swap"](heap, create_context()).levels[0],
        heap.levels[0][:, [3, 2, 1, 0, 5, 4, 6]],
    )


def test_interventions_borrow_only_from_other_sources():
    heap, create_context = build_heap_and_context_factory(4, rows=2)
    edits = get_builtin_interventions(2)
    assert torch.equal(edits["root_shuffle"](heap, create_context()).root, heap.root.flip(0))
    assert torch.equal(edits["details_shuffle_2"](heap, create_context()).details[1], heap.details[1].flip(0))
    assert torch.equal(edits["subheap_similar"](heap, create_context()).levels[0], heap.levels[0].flip(0))
