"""Interventions: functions `intervention(heap, context) -> heap` that return an edited copy of a heap.

The heap holds sentences of a single length, so it has no padding and `heap.root` is each sentence's root.
Each sentence has its own random generator, and replacement values come from a pool that is fixed in
advance, so no result depends on the composition of a batch.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from treeheap.errors import TreeheapError
from treeheap.evidence.vectors import cosine_similarities, normalize_vectors
from treeheap.heap.fold import Fold, Heap, Level, fold_up, unfold_down

SUBHEAP_HEIGHT = 2


def count_branches(heap: Heap, height: int) -> int:
    """Count the nodes at `height` that have a detail: all, except a last node with a single child."""
    return heap.levels[height - 1].shape[1] // 2


def get_branch_details(heap: Heap, height: int) -> Level:
    """Return the details of the nodes at `height` that have two children."""
    return heap.details[height - 1][:, : count_branches(heap, height)]


def gather_subheaps(heap: Heap, height: int) -> Float[Tensor, "batch subheaps size dim"]:
    """Return the top node, followed by the leaves, of each complete subheap of `height`."""
    leaf_count = 2**height
    subheap_count = heap.mask.shape[1] // leaf_count
    leaves = heap.levels[0][:, : subheap_count * leaf_count].unflatten(1, (subheap_count, leaf_count))
    return torch.cat((heap.levels[height][:, :subheap_count, None], leaves), dim=2)


class DonorPool:
    """The roots, details and subheaps from which interventions draw replacements, by (kind, height).

    Args:
        batches: Heaps, each with the source index of every row.
    """

    def __init__(self, batches: Sequence[tuple[np.ndarray, Heap]]) -> None:
        indices: dict[tuple[str, int], list[np.ndarray]] = defaultdict(list)
        values: dict[tuple[str, int], list[Tensor]] = defaultdict(list)
        for source_indices, heap in batches:
            parts = {("root", 0): heap.root[:, None]}
            for height in range(1, len(heap.levels)):
                parts["detail", height] = get_branch_details(heap, height)
                if height <= SUBHEAP_HEIGHT and heap.mask.shape[1] >= 2**height:
                    parts["subheap", height] = gather_subheaps(heap, height)
            for key, part in parts.items():
                indices[key].append(source_indices.repeat(part.shape[1]))
                values[key].append(part.flatten(0, 1))
        self.source_indices = {key: np.concatenate(arrays) for key, arrays in indices.items()}
        self.values = {key: torch.cat(tensors) for key, tensors in values.items()}
        self._multi_source_keys = {
            key for key, sources in self.source_indices.items() if sources.min() < sources.max()
        }

    def select_height(self, kind: str, max_height: int) -> int:
        """Return the greatest height up to `max_height` at which two sources have a part of `kind`.

        Raises:
            TreeheapError: If there is no such height.
        """
        heights = [height for key, height in self._multi_source_keys if key == kind and height <= max_height]
        if not heights:
            raise TreeheapError(f"there is no {kind} to borrow; pass at least 2 different sources")
        return max(heights)


@dataclass
class InterventionContext:
    """The second argument of an intervention. Each call gets a new one, with the same random numbers."""

    fold: Fold
    seeds: Sequence[Sequence[int]]  # one for each sentence
    source_indices: np.ndarray  # of each sentence, numbered as in the pool
    get_pool: Callable[[], DonorPool]

    @cached_property
    def generators(self) -> list[np.random.Generator]:
        """One random generator for each sentence."""
        return [np.random.default_rng(seed) for seed in self.seeds]

    def noise(self, like: Tensor) -> Tensor:
        """Return standard normal noise with the shape (batch, ...), type and device of `like`."""
        samples = [rng.standard_normal(like.shape[1:], dtype=np.float32) for rng in self.generators]
        return torch.from_numpy(np.stack(samples)).to(like)

    def borrow(self, kind: str, height: int, count: int) -> Level:
        """Draw `count` vectors from other sources for each sentence.

        Args:
            kind: "root" or "detail".
            height: 0 for roots. For details, a lower height is used if no two sources have this one.
            count: The number of vectors per sentence.
        """
        pool = self.get_pool()
        key = kind, pool.select_height(kind, height)
        indices = [
            rng.choice(np.flatnonzero(pool.source_indices[key] != source_index), count)
            for rng, source_index in zip(self.generators, self.source_indices, strict=True)
        ]
        return pool.values[key][np.stack(indices)]

    def with_leaves(self, heap: Heap, leaves: Level) -> Heap:
        """Return the heap that results from folding `leaves`."""
        return fold_up(self.fold, leaves, heap.mask)

    def with_root(self, heap: Heap, root: Float[Tensor, "batch dim"]) -> Heap:
        """Return `heap` with a new `root`. If the fold is reversible, every level is unfolded again."""
        if self.fold.reversible:
            return unfold_down(self.fold, root, heap.details, heap.mask)
        return Heap((*heap.levels[:-1], root[:, None]), heap.details, heap.mask)

    def with_details(self, heap: Heap, changes: Mapping[int, Level]) -> Heap:
        """Return `heap` with the details in `changes` (by height; 1 is the finest), unfolded again.

        Raises:
            TreeheapError: If the fold is not reversible.
        """
        if not self.fold.reversible:
            raise TreeheapError("this run's fold is not reversible, so its details cannot be edited")
        details = list(heap.details)
        for height, new_details in changes.items():
            count = count_branches(heap, height)
            details[height - 1] = torch.cat((new_details[:, :count], details[height - 1][:, count:]), dim=1)
        return unfold_down(self.fold, heap.root, details, heap.mask)


Intervention = Callable[[Heap, InterventionContext], Heap]


def apply_custom_intervention(intervention: Intervention, heap: Heap, context: InterventionContext) -> Heap:
    """Call `intervention` on a copy of `heap`, so that it may work in place.

    Raises:
        TreeheapError: If the result is not a heap of the same shape.
    """
    copy = Heap(
        tuple(map(torch.clone, heap.levels)), tuple(map(torch.clone, heap.details)), heap.mask.clone()
    )
    edited = intervention(copy, context)
    expected_shapes = [level.shape for level in heap.levels]
    if not isinstance(edited, Heap) or [level.shape for level in edited.levels] != expected_shapes:
        raise TreeheapError("an intervention must return a Heap of the same shape as its input")
    return edited


def copy_heap(heap: Heap, context: InterventionContext) -> Heap:
    """Change nothing. The result is scored like any other intervention, and must change the NLL by 0."""
    return Heap(tuple(level.clone() for level in heap.levels), heap.details, heap.mask)


def zero_root(heap: Heap, context: InterventionContext) -> Heap:
    """Set the root to zero."""
    return context.with_root(heap, torch.zeros_like(heap.root))


def shuffle_root(heap: Heap, context: InterventionContext) -> Heap:
    """Replace the root with that of another source."""
    return context.with_root(heap, context.borrow("root", 0, 1)[:, 0])


def zero_details(heap: Heap, context: InterventionContext, height: int) -> Heap:
    """Set the details at `height` to zero."""
    return context.with_details(heap, {height: torch.zeros_like(heap.details[height - 1])})


def shuffle_details(heap: Heap, context: InterventionContext, height: int) -> Heap:
    """Replace the details at `height` with those of other sources."""
    return context.with_details(
        heap, {height: context.borrow("detail", height, count_branches(heap, height))}
    )


def swap_children(heap: Heap, context: InterventionContext) -> Heap:
    """Swap the children of every node whose two subheaps have the same size, and fold again."""
    width = heap.mask.shape[1]
    order = torch.arange(width, device=heap.mask.device)
    for height in range(1, len(heap.levels)):
        complete_width = width - width % 2**height
        order[:complete_width] ^= 2 ** (height - 1)  # this bit of a leaf's index selects the child
    return context.with_leaves(heap, heap.levels[0][:, order])


def rotate_details(heap: Heap, context: InterventionContext) -> Heap:
    """Move every detail to the next node of its level."""
    rotated = {height: get_branch_details(heap, height).roll(1, 1) for height in range(1, len(heap.levels))}
    return context.with_details(heap, rotated)


def replace_subheap(heap: Heap, context: InterventionContext, similar: bool) -> Heap:
    """Replace one random subheap with the pool's most (or least) `similar` one, by cosine of the top node."""
    pool = context.get_pool()
    max_complete_height = heap.mask.shape[1].bit_length() - 1
    height = pool.select_height("subheap", min(SUBHEAP_HEIGHT, max_complete_height))
    candidates, subheaps = pool.values["subheap", height], gather_subheaps(heap, height)
    rows = np.arange(len(subheaps))
    indices = np.array([rng.integers(subheaps.shape[1]) for rng in context.generators])
    similarities = cosine_similarities(subheaps[rows, indices, 0], candidates[:, 0]).cpu().numpy()
    scores = similarities if similar else -similarities
    scores[pool.source_indices["subheap", height] == context.source_indices[:, None]] = -np.inf
    leaves = heap.levels[0].clone()
    leaf_indices = indices[:, None] * 2**height + np.arange(2**height)
    leaves[rows[:, None], leaf_indices] = candidates[scores.argmax(1), 1:]
    return context.with_leaves(heap, leaves)


def build_random_control(
    heap: Heap, edited: Heap, context: InterventionContext, *, is_consistent: bool = False
) -> Heap:
    """Move the vectors that differ between `heap` and `edited` equally far, in random directions.

    Those vectors are the root and the details if they reproduce the edited levels, otherwise the nodes.
    `is_consistent` skips that check, which every built-in intervention passes if the fold is reversible.
    """

    def perturb_parts(original_parts: Sequence[Tensor], edited_parts: Sequence[Tensor]) -> list[Tensor]:
        original = torch.cat(tuple(original_parts), dim=1)
        distances = (torch.cat(tuple(edited_parts), dim=1) - original).norm(dim=-1, keepdim=True)
        perturbed = original + normalize_vectors(context.noise(original)) * distances
        return list(perturbed.split([part.shape[1] for part in original_parts], dim=1))

    if context.fold.reversible and (is_consistent or _unfolds_to_its_levels(context.fold, edited)):
        root, *details = perturb_parts((heap.levels[-1], *heap.details), (edited.levels[-1], *edited.details))
        return unfold_down(context.fold, root[:, 0], details, heap.mask)
    return Heap(tuple(perturb_parts(heap.levels, edited.levels)), heap.details, heap.mask)


def _unfolds_to_its_levels(fold: Fold, heap: Heap) -> bool:
    unfolded = unfold_down(fold, heap.root, heap.details, heap.mask)
    return all(map(partial(torch.allclose, atol=1e-2), unfolded.levels, heap.levels, strict=True))


def get_builtin_interventions(max_height: int) -> dict[str, Intervention]:
    """Return the built-in interventions on a heap of `max_height`, by name."""
    heights = range(1, max_height + 1)
    return {
        "none": copy_heap,
        "root_zero": zero_root,
        "root_shuffle": shuffle_root,
        **{f"details_zero_{height}": partial(zero_details, height=height) for height in heights},
        **{f"details_shuffle_{height}": partial(shuffle_details, height=height) for height in heights},
        "child_swap": swap_children,
        "wrong_address": rotate_details,
        "subheap_similar": partial(replace_subheap, similar=True),
        "subheap_dissimilar": partial(replace_subheap, similar=False),
    }
