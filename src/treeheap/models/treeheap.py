"""The TreeHeap model: WRITE the source into leaves, FOLD them to a root, and READ the tree for each token."""

from typing import Any, NamedTuple

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn

from treeheap.config.schema import Config
from treeheap.data.tokenizer import PAD
from treeheap.heap.addresses import compute_path_indices
from treeheap.heap.fold import Fold, Heap, Level, concatenate_levels, fold_up
from treeheap.heap.repair import Repair, repair_leaves
from treeheap.models.base import (
    Hidden,
    Ids,
    Model,
    ReadOptions,
    Tensors,
    Vocabulary,
    flatten_layers,
    unflatten_layers,
)
from treeheap.models.layers import (
    AttentionMemory,
    Dropout,
    FeedForward,
    compute_padding_bias,
    normalize,
)
from treeheap.models.location import build_initial_mass
from treeheap.models.mixers import BinaryPositionEmbedding, GatedRecurrence, RecurrenceState, WriteBlock
from treeheap.models.read import FlatRead, Read, ReadMemory, TreeLayout

Levels = Float[Tensor, "batch all dim"]  # all the levels of a heap on one axis, leaves first
LeafMask = Bool[Tensor, "batch leaves"]

REPAIRED_FRACTION = 0.5  # of the training rows, whose leaves are rebuilt by the repair kernel


class DecoderState(NamedTuple):
    recurrences: list[RecurrenceState]
    masses: list[Tensor | None]  # what each layer read last; None without the location prior
    token_count: Tensor | None  # None without absolute positions

    def flatten(self) -> Tensors:
        optional_tensors = (tensor for tensor in (*self.masses, self.token_count) if tensor is not None)
        return *flatten_layers(self.recurrences), *optional_tensors


class DecoderBlock(nn.Module):
    """A recurrence over the target, a read of the source, and a feed-forward layer."""

    def __init__(self, dim: int, hidden_size: int, dropout: float, read: nn.Module) -> None:
        super().__init__()
        self.recurrence, self.read = GatedRecurrence(dim), read
        self.feed_forward, self.drop = FeedForward(dim, hidden_size), Dropout(dropout)

    def forward(
        self, x: Hidden, state: RecurrenceState, *read_arguments: object
    ) -> tuple[Hidden, RecurrenceState, Tensor | None]:
        mixed, state = self.recurrence(normalize(x), state)
        x = x + self.drop(mixed)
        read, last_mass = self.read(normalize(x), *read_arguments)
        x = x + self.drop(read)
        return x + self.drop(self.feed_forward(normalize(x))), state, last_mass


class TreeHeap(Model):
    """The memory is each layer's `memory_type`, then one tensor that the layers share.

    The state is a flattened `DecoderState`.
    """

    memory_type: type[ReadMemory | AttentionMemory] = ReadMemory

    def __init__(self, config: Config, vocabulary: Vocabulary, fold: type[Fold]) -> None:
        super().__init__(config, vocabulary)
        sizes = self.dim, self.feed_forward, self.dropout
        self.has_prior = config.location_prior and config.read != "root"
        self.drop = Dropout(self.dropout)
        self.addresses = BinaryPositionEmbedding(self.dim) if config.absolute_positions else None
        self.writer = nn.ModuleList(
            WriteBlock(*sizes, bool(config.encoder_recurrence)) for _ in range(self.encoder_layer_count)
        )
        self.fold = fold(self.dim)
        self.repair = Repair(self.dim) if self.fold.reversible and config.repair else None
        self.reads: list[Any] = [self._build_read() for _ in range(self.decoder_layer_count)]
        self.target_addresses = BinaryPositionEmbedding(self.dim) if config.absolute_positions else None
        self.decoder = nn.ModuleList(DecoderBlock(*sizes, read) for read in self.reads)

    def _build_read(self) -> nn.Module:
        return Read(self.dim, self.config.heads, self.config.match, self.has_prior)

    def attach_repair_kernel(self) -> None:
        """Add an untrained repair kernel, unless the model has one."""
        self.repair = self.repair or Repair(self.dim).to(self.device)

    def list_folds(self) -> list[Fold]:
        """Return the folds in the order in which `encode` applies them."""
        return [self.fold]

    def write_leaves(self, source: Int[Tensor, "batch nodes"]) -> Level:
        """Return the leaf of each token of `source`."""
        x = self.embed_source(source)
        if self.addresses:
            x = self.addresses(x, torch.arange(source.shape[1], device=source.device))
        x, mask = self.drop(x), (source != PAD)[..., None].to(x.dtype)
        for block in self.writer:
            x = block(x, mask)
        return normalize(x)

    def build_heap(self, source: Int[Tensor, "batch width"]) -> Heap:
        """Return the heap of each row of `source`."""
        return fold_up(self.fold, self.write_leaves(source), source != PAD)

    def project_memory(self, heap: Heap) -> Tensors:
        """Return the memory for `heap`, which may have been edited."""
        return self._project_levels(torch.cat(heap.levels, dim=1), heap.mask)

    def encode(self, source: Int[Tensor, "batch width"]) -> Tensors:
        mask = source != PAD
        return self._project_levels(concatenate_levels(self.fold, self.write_leaves(source), mask), mask)

    def _project_levels(self, levels: Levels, mask: LeafMask) -> Tensors:
        tree = TreeLayout.from_levels(levels, mask)
        path_indices = compute_path_indices(mask.shape[1], mask.device).expand(mask.shape[0], -1, -1)
        return *flatten_layers([read.project_memory(tree) for read in self.reads]), path_indices

    def _unflatten_memory(self, memory: Tensors) -> tuple[list[ReadMemory | AttentionMemory], Tensor]:
        return unflatten_layers(memory[:-1], self.memory_type, len(self.decoder)), memory[-1]

    def _unflatten_state(self, state: Tensors) -> DecoderState:
        layer_count = len(self.decoder)
        recurrences = unflatten_layers(
            state[: self._count_recurrence_tensors()], RecurrenceState, layer_count
        )
        masses: list[Tensor | None] = [state[index] for index in self.get_mass_state_indices()]
        return DecoderState(
            recurrences, masses or [None] * layer_count, state[-1] if self.addresses else None
        )

    def _count_recurrence_tensors(self) -> int:
        return len(RecurrenceState._fields) * len(self.decoder)

    def count_state_tensors(self) -> int:
        """Return the length of the state tuple."""
        return self._count_recurrence_tensors() + len(self.get_mass_state_indices()) + bool(self.addresses)

    def get_mass_state_indices(self) -> list[int]:
        start = self._count_recurrence_tensors()
        return list(range(start, start + len(self.decoder))) if self.has_prior else []

    def start(self, memory: Tensors) -> Tensors:
        layers, _ = self._unflatten_memory(memory)
        batch_size, device = memory[0].shape[0], self.device
        recurrences = [
            RecurrenceState._make(torch.zeros(batch_size, 1, self.dim, device=device) for _ in range(3))
            for _ in layers
        ]
        masses = [build_initial_mass(layer.values, device) if self.has_prior else None for layer in layers]
        token_count = torch.zeros(batch_size, 1, dtype=torch.long, device=device) if self.addresses else None
        return DecoderState(recurrences, masses, token_count).flatten()

    def step(self, memory: Tensors, state: Tensors, previous: Ids) -> tuple[Hidden, Tensors]:
        return self._run_decoder(memory, state, previous, ReadOptions())

    def step_with_options(
        self, memory: Tensors, state: Tensors, previous: Ids, options: ReadOptions | None
    ) -> tuple[Hidden, Tensors]:
        if options is None:
            return self.step(memory, state, previous)
        return self._run_decoder(memory, state, previous, options)

    def _run_decoder(
        self, memory: Tensors, state: Tensors, previous: Ids, options: ReadOptions
    ) -> tuple[Hidden, Tensors]:
        layers, shared_memory = self._unflatten_memory(memory)
        recurrences, masses, token_count = self._unflatten_state(state)
        x = self.embed(previous)
        if self.target_addresses and token_count is not None:
            x = self.target_addresses(x, token_count + torch.arange(previous.shape[1], device=x.device))
            token_count = token_count + previous.shape[1]
        x = self.drop(x)
        for index, block in enumerate(self.decoder):
            read_arguments = layers[index], shared_memory, masses[index], options
            x, recurrences[index], masses[index] = block(x, recurrences[index], *read_arguments)
        return normalize(x), DecoderState(recurrences, masses, token_count).flatten()

    def forward(self, source: Int[Tensor, "rows width"], previous: Ids) -> tuple[Hidden, dict[str, Tensor]]:
        if self.repair is None or not self.config.repair:
            return super().forward(source, previous)
        heap, loss = repair_leaves(self.repair, self.fold, self.build_heap(source), REPAIRED_FRACTION)
        memory = self.project_memory(heap)
        return self.step(memory, self.start(memory), previous)[0], {"repair": loss}


class LeafReader(TreeHeap):
    """The ablation with flat attention over the leaves. UNFOLD would return them, so it need not fold."""

    memory_type = AttentionMemory

    def _build_read(self) -> nn.Module:
        return FlatRead(self.dim, self.config.heads, self.has_prior)

    def encode(self, source: Int[Tensor, "batch width"]) -> Tensors:
        return self._project_levels(self.write_leaves(source), source != PAD)

    def _project_levels(self, levels: Levels, mask: LeafMask) -> Tensors:
        return self._project_nodes(levels[:, : mask.shape[1]], mask)

    def _project_nodes(self, nodes: Level, mask: Bool[Tensor, "batch nodes"]) -> Tensors:
        layers = [read.project_memory(normalize(nodes)) for read in self.reads]
        return *flatten_layers(layers), compute_padding_bias(mask)


class RootReader(LeafReader):
    """The ablation that attends to the root alone."""

    encode = TreeHeap.encode

    def _project_levels(self, levels: Levels, mask: LeafMask) -> Tensors:
        return self._project_nodes(levels[:, -1:], mask[:, :1])
