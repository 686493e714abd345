"""The model interface that the trainer, the search and the exporter use."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from treeheap.config.schema import Config
from treeheap.data.tokenizer import EOS
from treeheap.heap.onnx_operators import is_exporting
from treeheap.models.neighbors import NeighborEmbedding
from treeheap.models.ngrams import NgramEmbedding

Tensors = tuple[Tensor, ...]  # each has its rows on the first axis
Ids = Int[Tensor, "rows time"]
Hidden = Float[Tensor, "rows time dim"]
AttentionHook = Callable[[Float[Tensor, "batch heads time nodes"]], None]

LOGIT_ALIGNMENT = 16  # float32 values in a cache line
MIN_ALIGNED_ROWS = 64  # with fewer, copying the weights costs more than alignment saves


class Vocabulary(NamedTuple):
    size: int
    target_size: int  # the model scores only the ids below this


class ReadOptions(NamedTuple):
    """Options of READ, for a model that has a walk.

    Attributes:
        walk_width: The node count that a bounded walk keeps per level, or None to visit every node.
        attention_hook: Called once per decoder layer with the mass that stopped at each node.
    """

    walk_width: int | None = None
    attention_hook: AttentionHook | None = None


class ParameterGroups(NamedTuple):
    """The trainable parameters by name, grouped by how the optimizer updates them."""

    matrices: dict[str, nn.Parameter]  # Muon
    embeddings: dict[str, nn.Parameter]  # AdamW with weight decay
    vectors: dict[str, nn.Parameter]  # AdamW without weight decay


def group_parameters(root: nn.Module) -> ParameterGroups:
    """Group the parameters of `root` by the type of the layer that owns them, in registration order."""
    groups = ParameterGroups({}, {}, {})
    embedding_ids = {id(layer.weight) for layer in root.modules() if isinstance(layer, nn.Embedding)}
    for name, parameter in root.named_parameters():
        if not parameter.requires_grad:
            continue
        layer = root.get_submodule(name.rpartition(".")[0])
        if id(parameter) in embedding_ids:
            groups.embeddings[name] = parameter
        elif isinstance(layer, nn.Linear | nn.RNNBase | nn.RNNCellBase) and parameter.ndim == 2:
            groups.matrices[name] = parameter
        else:
            groups.vectors[name] = parameter
    return groups


def pad_output_weights(weights: Float[Tensor, "tokens dim"]) -> Float[Tensor, "padded dim"]:
    """Append zero rows, so that each row of logits is aligned. Unaligned ones take twice the time."""
    return nn.functional.pad(weights, (0, 0, 0, -len(weights) % LOGIT_ALIGNMENT))


class OutputProjection(nn.Module):
    """The output layer. Its weights are the embedding's; it is a module so that export can quantize it."""

    def forward(self, hidden: Tensor, weights: Tensor) -> Tensor:
        if is_exporting() or hidden.shape[:-1].numel() < MIN_ALIGNED_ROWS:
            return hidden @ weights.T
        return (hidden @ pad_output_weights(weights).T)[..., : len(weights)]


class Model(nn.Module):
    """A sequence-to-sequence model. Subclasses implement `encode`, `start` and `step`.

    Id 0 is padding, and only follows the real tokens of a row.

    Args:
        config: A configuration whose corpus-dependent defaults are resolved.
        vocabulary: The sizes of the embedding and of the output layer.
    """

    def __init__(self, config: Config, vocabulary: Vocabulary) -> None:
        super().__init__()
        assert config.dim and config.feed_forward and config.dropout is not None, "config is unresolved"
        assert config.encoder_layers is not None and config.decoder_layers, "config is unresolved"
        self.config, self.vocabulary = config, vocabulary
        self.dim, self.feed_forward, self.dropout = config.dim, config.feed_forward, config.dropout
        self.encoder_layer_count, self.decoder_layer_count = config.encoder_layers, config.decoder_layers
        self.embedding = nn.Embedding(vocabulary.size, self.dim)
        nn.init.normal_(self.embedding.weight, std=self.dim**-0.5)
        self.output = OutputProjection()
        bucket_count, entry_count = config.ngram_buckets, config.neighbor_entries
        self.ngrams = (
            NgramEmbedding(bucket_count, self.dim, config.ngram_dropout or 0) if bucket_count else None
        )
        self.neighbors = NeighborEmbedding(entry_count, self.dim) if entry_count else None

    def encode(self, source: Int[Tensor, "batch width"]) -> Tensors:
        """Return the memory: everything that `step` needs from each source."""
        raise NotImplementedError

    def start(self, memory: Tensors) -> Tensors:
        """Return the decoder state before the first token, with one row per source."""
        raise NotImplementedError

    def step(self, memory: Tensors, state: Tensors, previous: Ids) -> tuple[Hidden, Tensors]:
        """Advance the decoder by the tokens `previous`.

        Args:
            memory: The result of `encode`. Beams share their source's memory, so `rows` is a multiple
                of its batch size, and the rows of one source are adjacent.
            state: The result of `start` or of the preceding `step`.
            previous: The latest output tokens: a whole target in training, and one token in search.

        Returns:
            The vectors that predict the next tokens, and the new state.
        """
        raise NotImplementedError

    def step_with_options(
        self, memory: Tensors, state: Tensors, previous: Ids, options: ReadOptions | None
    ) -> tuple[Hidden, Tensors]:
        """Run `step` under `options`, which a model without a walk ignores."""
        return self.step(memory, state, previous)

    def get_mass_state_indices(self) -> list[int]:
        """Return which state tensors hold the mass that a layer read last, (rows, heads, nodes)."""
        return []

    def forward(self, source: Int[Tensor, "rows width"], previous: Ids) -> tuple[Hidden, dict[str, Tensor]]:
        """Return the vectors of a training pass, and auxiliary losses keyed by their weight's setting."""
        memory = self.encode(source)
        return self.step(memory, self.start(memory), previous)[0], {}

    def embed(self, ids: Ids) -> Hidden:
        """Embed `ids` in the autocast precision, which the residual stream keeps, with token dropout."""
        if is_exporting():  # constant folding then stores the scaled embedding
            return nn.functional.embedding(ids, self.embedding.weight * self.dim**0.5)
        vectors = self.embedding(ids) * self.dim**0.5
        if self.training and self.config.piece_dropout:
            vectors = vectors * (torch.rand(*ids.shape, 1, device=ids.device) >= self.config.piece_dropout)
        device = ids.device.type
        return vectors.to(torch.get_autocast_dtype(device)) if torch.is_autocast_enabled(device) else vectors

    def embed_source(self, source: Int[Tensor, "batch width"]) -> Hidden:
        """Return `embed(source)`, plus the embeddings of n-grams and of neighbors if the model has them."""
        vectors = self.embed(source)
        for embedding in (self.ngrams, self.neighbors):
            if embedding is not None:
                vectors = vectors + embedding(source).to(vectors.dtype)
        return vectors

    @property
    def output_weights(self) -> Float[Tensor, "tokens dim"]:
        return self.embedding.weight[: self.vocabulary.target_size]

    def compute_log_probs(self, hidden: Float[Tensor, "*rows dim"]) -> Float[Tensor, "*rows tokens"]:
        """Return the log probability of each target token, in float32."""
        return self.output(hidden, self.output_weights).float().log_softmax(-1)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def count_parameters(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())


def shift_right(target: Ids) -> Ids:
    """Return the decoder input for `target`. EOS also marks the start."""
    return nn.functional.pad(target[:, :-1], (1, 0), value=EOS)


def flatten_layers(layers: Sequence[Sequence[Tensor]]) -> Tensors:
    """Concatenate one named tuple per layer into the flat tuple of the `Model` interface."""
    return tuple(tensor for layer in layers for tensor in layer)


def split_tensors(tensors: Tensors, group_count: int) -> list[Tensors]:
    """Split `tensors` into `group_count` consecutive groups of equal size."""
    size = len(tensors) // group_count
    return [tensors[start : start + size] for start in range(0, len(tensors), size)]


def unflatten_layers[Layer](
    tensors: Tensors, layer_type: Callable[..., Layer], layer_count: int
) -> list[Layer]:
    """Invert `flatten_layers`."""
    return [layer_type(*fields) for fields in split_tensors(tensors, layer_count)]
