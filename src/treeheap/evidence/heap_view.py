"""The heap of one sentence, which can be inspected, edited, translated and scored."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from jaxtyping import Float
from numpy.typing import ArrayLike
from torch import Tensor

from treeheap.data.tokenizer import EOS
from treeheap.errors import TreeheapError, format_unknown_name
from treeheap.evidence.auditing.adapters import RunAdapter
from treeheap.evidence.auditing.dataset import AuditDataset
from treeheap.evidence.auditing.drawing import draw_walk
from treeheap.evidence.auditing.interventions import (
    Intervention,
    InterventionContext,
    apply_custom_intervention,
    count_branches,
    get_builtin_interventions,
)
from treeheap.evidence.auditing.measurement import build_donor_pool
from treeheap.evidence.auditing.registry import get_unsupported_reason, parse_measure
from treeheap.heap.addresses import list_node_addresses
from treeheap.heap.fold import Heap, fold_up, unfold_level
from treeheap.inference.alignment import Stop, get_leaf_range
from treeheap.inference.options import DecodingOptions
from treeheap.inference.results import Translation
from treeheap.inference.translator import Translator, load
from treeheap.models.base import Tensors
from treeheap.storage.files import StrPath
from treeheap.text.units import Unit

Vector = Float[Tensor, " dim"]
VectorLike = Tensor | ArrayLike  # `dim` numbers, or one number for all entries


def hold(run: Translator | StrPath, text: str) -> HeapView:
    """Encode `text` into a heap.

    Args:
        run: A run directory, or a loaded run.
        text: The source, which is encoded as one unit.

    Raises:
        TreeheapError: If the model has no heap, or `text` is blank or too long.
    """
    translator = run if isinstance(run, Translator) else load(run, int8=False)
    adapter = RunAdapter(translator)
    if not adapter.traits.has_heap:
        raise TreeheapError(f"the model in {translator.run.directory} has no tree, and so no heap")
    return HeapView.from_text(adapter, text)


@dataclass(frozen=True, repr=False, eq=False)
class HeapView:
    """An immutable heap: every edit returns a copy.

    An address is (height, index), with the leaves at height 0. A method that receives an address outside
    the heap raises TreeheapError.
    """

    adapter: RunAdapter
    text: str
    unit: Unit
    source_ids: list[int]
    heap: Heap

    @classmethod
    def from_text(cls, adapter: RunAdapter, text: str) -> HeapView:
        unit, source_ids = adapter.prepare_unit(text)
        if source_ids == [EOS]:
            raise TreeheapError("a blank text has no heap")
        return cls(adapter, text, unit, source_ids, adapter.build_heap([source_ids]))

    def __repr__(self) -> str:
        return f"<heap of {self.text!r:.60}: {len(self.source_ids)} leaves, height {self.height}>"

    @property
    def pieces(self) -> list[str]:
        """The source token of each leaf."""
        return self.adapter.get_source_tokens(self.source_ids)

    @property
    def height(self) -> int:
        """The height of the root."""
        return len(self.heap.details)

    @property
    def addresses(self) -> list[tuple[int, int]]:
        """The nodes at which a walk can stop, in the order of `mass`: the leaves, then the branches."""
        return list_node_addresses(len(self.source_ids))

    @property
    def root(self) -> Vector:
        """A copy of the root's vector."""
        return self.node(self.height, 0)

    def node(self, height: int, index: int) -> Vector:
        """Return a copy of a node's vector."""
        self._check_address(height, index)
        return self.heap.levels[height][0, index].clone()

    def detail(self, height: int, index: int) -> Vector:
        """Return a copy of a node's detail, which distinguishes its two children."""
        self._check_address(height, index, is_detail=True)
        return self.heap.details[height - 1][0, index].clone()

    def span(self, height: int, index: int) -> str:
        """Return the text of the leaves under a node."""
        self._check_address(height, index)
        leaves = get_leaf_range((height, index), len(self.source_ids))
        return self.adapter.detokenize_source(self.source_ids[leaves.start : leaves.stop])

    def with_root(self, value: VectorLike) -> HeapView:
        """Set the root to `value`, as `with_node` does."""
        return self.with_node(self.height, 0, value)

    def with_node(self, height: int, index: int, value: VectorLike) -> HeapView:
        """Set a node to `value`. Levels above are folded again; those below unfolded, if possible."""
        self._check_address(height, index)
        heap, fold = self.heap, self.adapter.fold
        upper = fold_up(fold, _replace_vector(heap.levels[height], index, value), heap.get_mask(height))
        levels = [*heap.levels[:height], *upper.levels]
        if fold.reversible:
            for lower in reversed(range(height)):
                levels[lower] = unfold_level(
                    fold, levels[lower + 1], heap.details[lower], heap.get_mask(lower)
                )
        return replace(self, heap=Heap(tuple(levels), (*heap.details[:height], *upper.details), heap.mask))

    def with_detail(self, height: int, index: int, value: VectorLike) -> HeapView:
        """Set a detail to `value`, and unfold the levels below it."""
        self._check_address(height, index, is_detail=True)
        details = _replace_vector(self.heap.details[height - 1], index, value)
        return self.apply(lambda heap, context: context.with_details(heap, {height: details}))

    def repaired(self, height: int = 1) -> HeapView:
        """Replace the details at `height` with the repair kernel's estimate from the nodes at that height.

        Raises:
            TreeheapError: If the run has no repair kernel.
        """
        if reason := get_unsupported_reason(parse_measure("nll.repaired"), self.adapter.traits):
            raise TreeheapError(f"cannot repair: {reason}")
        self._check_address(height, 0, is_detail=True)
        details = self.adapter.predict_details(self.heap, height)
        return self.apply(lambda heap, context: context.with_details(heap, {height: details}))

    def apply(self, edit: Intervention | str, *, others: Sequence[str] = (), seed: int = 1) -> HeapView:
        """Apply an intervention.

        Args:
            edit: The name of a built-in intervention, or a custom one.
            others: The texts from which shuffles and subheap swaps borrow vectors.
            seed: The seed of the random draws.

        Raises:
            TreeheapError: If the name is unknown, or the intervention needs `others` and there are none.
        """
        if isinstance(edit, str):
            interventions = get_builtin_interventions(self.height)
            if edit not in interventions:
                raise TreeheapError(format_unknown_name("intervention", edit, interventions))
            edit = interventions[edit]
        other_texts = [others] if isinstance(others, str) else others
        dataset = AuditDataset(self.adapter, [(text, "") for text in (self.text, *other_texts)], seed)
        get_pool = partial(build_donor_pool, self.adapter, dataset)
        context = InterventionContext(self.adapter.fold, [(seed,)], dataset.source_indices[:1], get_pool)
        return replace(self, heap=apply_custom_intervention(edit, self.heap, context))

    def n_best(self, *, beam: int | None = None, walk: int | None = None) -> list[Translation]:
        """Return the network's n-best list. `beam` and `walk` are as in `Translator.n_best`."""
        return self.adapter.search_heap(self.heap, self.unit, DecodingOptions(beam=beam, walk=walk))

    def translate(self, *, beam: int | None = None, walk: int | None = None) -> str:
        """Return the text of the first entry of `n_best`."""
        return self.n_best(beam=beam, walk=walk)[0].text

    def nll(self, target: str, *, walk: int | None = None) -> float:
        """Return the mean NLL of the tokens of `target`, including EOS."""
        ids = self._get_output_ids(target)
        return self.adapter.compute_nll(self._project_memory(), [ids], walk).item() / len(ids)

    def mass(self, target: str | None = None) -> Float[Tensor, "time layers heads nodes"]:
        """Return each walk's stop mass at each of `addresses`, for `target` or else for the translation."""
        self._require_walk()
        ids = self._get_output_ids(target)
        _, mass = self.adapter.collect_stop_mass(self._project_memory(), [ids], lambda mass: mass)
        return mass[0, : len(ids)]

    def stops(self, target: str | None = None) -> list[Stop]:
        """Return where each token of `target`, or else of the translation, was read."""
        self._require_walk()
        return self.adapter.compute_stops(self._project_memory(), [self._get_output_ids(target)])[0]

    def draw(self, piece: int = 0, target: str | None = None) -> str:
        """Return an SVG image of the mean walk for the output token with index `piece`."""
        ids = self._get_output_ids(target)
        if not 0 <= piece < len(ids):
            raise TreeheapError(f"`piece` is {piece}; the output has tokens 0 to {len(ids) - 1}")
        mass = self.mass(target)[piece].mean((0, 1)).tolist()
        return draw_walk(self.pieces, mass, self.adapter.get_target_tokens(ids), piece)

    def _project_memory(self) -> Tensors:
        return self.adapter.project_memory(self.heap)

    def _get_output_ids(self, target: str | None) -> list[int]:
        if target is None:
            return [*self.n_best()[0].ids, EOS]
        return self.adapter.tokenize_target(self.text, self.source_ids, target)

    def _require_walk(self) -> None:
        if not self.adapter.traits.has_walk:
            raise TreeheapError("stops need a treeheap model with the recursive read")

    def _check_address(self, height: int, index: int, is_detail: bool = False) -> None:
        kind, min_height = ("detail", 1) if is_detail else ("node", 0)
        if not min_height <= height <= self.height:
            raise TreeheapError(f"there is no {kind} at height {height}; pass {min_height} to {self.height}")
        count = count_branches(self.heap, height) if is_detail else self.heap.levels[height].shape[1]
        if not 0 <= index < count:
            raise TreeheapError(
                f"there is no {kind} ({height}, {index}); pass an index from 0 to {count - 1}"
            )


def _replace_vector(level: Tensor, index: int, value: VectorLike) -> Tensor:
    """Return a copy of `level` (1, nodes, dim) with `value` at `index`."""
    vector = torch.as_tensor(value if isinstance(value, Tensor) else np.array(value)).to(level)
    if vector.shape not in ((), level.shape[2:]) or not vector.isfinite().all():
        raise TreeheapError(
            f"`value` must be one finite number, or {level.shape[2]}; got shape {tuple(vector.shape)}"
        )
    level = level.clone()
    level[0, index] = vector
    return level
