"""An ensemble of models with one vocabulary, behind the interface of a single model.

Its prediction is the normalized geometric mean of the members' predictions. Hidden vectors and heap
nodes are the members' own, concatenated along `dim`; stop masses are concatenated along the heads.
"""

from collections.abc import Callable, Sequence

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn

from treeheap.config.schema import Config
from treeheap.heap.fold import Fold, Heap, Level, Pairs
from treeheap.heap.repair import Repair
from treeheap.models.base import Hidden, Ids, Model, ReadOptions, Tensors, flatten_layers, split_tensors
from treeheap.models.treeheap import TreeHeap


class Ensemble(Model):
    """The memory and the state are those of each member in turn. Members are trained separately."""

    def __init__(self, config: Config, members: Sequence[Model]) -> None:
        nn.Module.__init__(self)  # an ensemble has no embedding of its own
        self.config, self.vocabulary = config, members[0].vocabulary
        self.dim = sum(member.dim for member in members)
        self.decoder_layer_count = members[0].decoder_layer_count
        self.members = nn.ModuleList(members)
        self.models = list(members)

    def _split_tensors(self, tensors: Tensors) -> list[Tensors]:
        return split_tensors(tensors, len(self.models))

    def encode(self, source: Int[Tensor, "batch width"]) -> Tensors:
        return flatten_layers([member.encode(source) for member in self.models])

    def start(self, memory: Tensors) -> Tensors:
        memories = zip(self.models, self._split_tensors(memory), strict=True)
        return flatten_layers([member.start(member_memory) for member, member_memory in memories])

    def step(self, memory: Tensors, state: Tensors, previous: Ids) -> tuple[Hidden, Tensors]:
        return self.step_with_options(memory, state, previous, None)

    def step_with_options(
        self, memory: Tensors, state: Tensors, previous: Ids, options: ReadOptions | None
    ) -> tuple[Hidden, Tensors]:
        masses: list[Tensor] = []
        hook = options.attention_hook if options else None
        if options and hook:
            options = options._replace(attention_hook=masses.append)
        inputs = zip(self.models, self._split_tensors(memory), self._split_tensors(state), strict=True)
        results = [
            member.step_with_options(member_memory, member_state, previous, options)
            for member, member_memory, member_state in inputs
        ]
        if hook and masses:
            for layer in range(self.decoder_layer_count):
                hook(torch.cat(masses[layer :: self.decoder_layer_count], dim=1))
        hiddens, states = zip(*results, strict=True)
        return torch.cat(hiddens, dim=-1), flatten_layers(states)

    def compute_log_probs(self, hidden: Float[Tensor, "*rows dim"]) -> Float[Tensor, "*rows tokens"]:
        hiddens = zip(self.models, hidden.chunk(len(self.models), dim=-1), strict=True)
        logits = [member.output(vectors, member.output_weights).float() for member, vectors in hiddens]
        return (sum(logits[1:], logits[0]) / len(logits)).log_softmax(-1)


class _ConcatenatedFold(Fold):
    def __init__(self, folds: list[Fold]) -> None:
        nn.Module.__init__(self)
        self.folds = folds

    def _apply_to_chunks(
        self, functions: list[Callable[..., Tensors]], *inputs: Pairs
    ) -> tuple[Pairs, Pairs]:
        chunks = (tensor.chunk(len(functions), dim=-1) for tensor in inputs)
        results = [function(*arguments) for function, *arguments in zip(functions, *chunks, strict=True)]
        first, second = (torch.cat(outputs, dim=-1) for outputs in zip(*results, strict=True))
        return first, second

    def forward(self, left: Pairs, right: Pairs) -> tuple[Pairs, Pairs]:
        return self._apply_to_chunks(list(self.folds), left, right)

    def unfold(self, parent: Pairs, detail: Pairs) -> tuple[Pairs, Pairs]:
        return self._apply_to_chunks([fold.unfold for fold in self.folds], parent, detail)

    @property
    def reversible(self) -> bool:
        return self.folds[0].reversible


class _ConcatenatedRepair(Repair):
    def __init__(self, trees: list[TreeHeap]) -> None:
        nn.Module.__init__(self)
        self.kernels = [tree.repair for tree in trees if tree.repair]

    def forward(self, parents: Level, mask: Bool[Tensor, "batch nodes"]) -> Level:
        chunks = zip(self.kernels, parents.chunk(len(self.kernels), dim=-1), strict=True)
        return torch.cat([kernel(chunk, mask) for kernel, chunk in chunks], dim=-1)


class TreeHeapEnsemble(Ensemble, TreeHeap):
    """An ensemble whose members' heaps can be inspected and edited as one heap."""

    def __init__(self, config: Config, members: Sequence[TreeHeap]) -> None:
        super().__init__(config, members)
        self.trees = list(members)
        # These two hold their parts in plain lists, so each weight is registered once, under its member.
        self.fold = _ConcatenatedFold([tree.fold for tree in members])
        self.repair = _ConcatenatedRepair(self.trees) if members[0].repair else None

    def attach_repair_kernel(self) -> None:
        for tree in self.trees:
            tree.attach_repair_kernel()
        self.repair = _ConcatenatedRepair(self.trees)

    def get_mass_state_indices(self) -> list[int]:
        indices, state_size = self.trees[0].get_mass_state_indices(), self.trees[0].count_state_tensors()
        return [member * state_size + index for member in range(len(self.trees)) for index in indices]

    def list_folds(self) -> list[Fold]:
        return [tree.fold for tree in self.trees]

    def write_leaves(self, source: Int[Tensor, "batch nodes"]) -> Level:
        return torch.cat([tree.write_leaves(source) for tree in self.trees], dim=-1)

    def project_memory(self, heap: Heap) -> Tensors:
        def get_chunks(levels: Tensors, member: int) -> Tensors:
            return tuple(level.chunk(len(self.trees), dim=-1)[member] for level in levels)

        return flatten_layers(
            [
                tree.project_memory(
                    Heap(get_chunks(heap.levels, index), get_chunks(heap.details, index), heap.mask)
                )
                for index, tree in enumerate(self.trees)
            ]
        )
