"""The interface through which an audit uses a model, and its implementation for treeheap runs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Protocol, cast

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from treeheap.data.batching import encode_source_text, pad_batch
from treeheap.data.corpus import CorpusLike, Pair
from treeheap.data.encoding import get_constraints
from treeheap.evidence.auditing.registry import ModelTraits
from treeheap.evidence.auditing.results import ModelDescription
from treeheap.evidence.overlap import count_training_overlap
from treeheap.evidence.preprocessing import TokenizedPair, normalize_targets, read_rows, tokenize_pair
from treeheap.evidence.vectors import TokenSequences
from treeheap.heap.fold import Fold, Heap, Level
from treeheap.inference.alignment import Stop, compute_stops
from treeheap.inference.engines.torch_engine import TorchEngine
from treeheap.inference.options import DecodingOptions
from treeheap.inference.preprocessing import Request
from treeheap.inference.results import Translation
from treeheap.inference.search import SearchOptions, search
from treeheap.inference.translator import Translator
from treeheap.models.base import Hidden, ReadOptions, Tensors
from treeheap.models.ensemble import Ensemble
from treeheap.models.teacher_forcing import compute_target_nll, run_teacher_forcing
from treeheap.models.treeheap import TreeHeap
from treeheap.runs.records import Progress
from treeheap.runs.run import WEIGHTS
from treeheap.text.symbols import SYMBOL_NAMES
from treeheap.text.units import Unit

DEFAULT_MAX_TOKENS = 1024


class ModelAdapter(Protocol):
    """Everything that an audit needs of a model, apart from the heap. Token sequences include EOS."""

    device: torch.device
    traits: ModelTraits
    progress: Progress | None  # of training, if it is known
    max_tokens: int  # on either side of an audited pair
    batch_tokens: int
    default_beam: int
    supports_threads: bool  # whether batches may be measured in parallel

    def describe_model(self) -> ModelDescription: ...

    def read_corpus(
        self, corpus: CorpusLike, columns: str | None, features: str | int | None, encoding: str | None
    ) -> Iterator[Pair]:
        """Read `corpus`, with feature tags only if the model takes them."""

    def is_word_level(self, sources: Sequence[str]) -> bool:
        """Return whether the model is audited on single words, for which BLEU is not meaningful."""

    def count_training_overlap(self, sources: Sequence[str]) -> int | None:
        """Return how many of `sources` the model was trained on, or None if that cannot be checked."""

    def tokenize_pair(self, source: str, target: str) -> TokenizedPair: ...

    def encode(self, sources: TokenSequences) -> Any:
        """Return the memory of `sources`, whose type only the adapter knows."""

    def run_teacher_forcing(self, memory: Any, targets: TokenSequences) -> Tensor:
        """Return the hidden state (batch, time, size) that predicts each token of `targets`."""

    def compute_log_probs(self, hidden: Tensor) -> Float[Tensor, "rows tokens"]: ...

    def generate(self, texts: Sequence[str], beam: int) -> list[list[Translation]]:
        """Return the network's n-best list for each text, and log no warnings."""


class RunAdapter:
    """A `ModelAdapter` for a treeheap run, in float32. The heap methods require `traits.has_heap`."""

    batch_tokens = 640  # small, so that the targets of a batch also have similar lengths

    def __init__(self, translator: Translator) -> None:
        self._translator, self._run, self._model = translator, translator.run, translator.model
        self._heap_model = cast(TreeHeap, self._model)
        self.device = self._model.device
        self.progress: Progress | None = self._run.progress
        self.max_tokens = max(self._run.config.max_length + 1, DEFAULT_MAX_TOKENS)
        self.default_beam = self._run.config.beam
        self.supports_threads = self.device.type == "cpu" and not translator.generator.has_custom_classes
        traits = ModelTraits.from_config(self._run.config, translator.generator.capabilities)
        # An unfinished run, or a format-1 run with `repair = 0`, has no kernel despite a reversible fold.
        self.traits = replace(traits, has_repair=traits.has_heap and self._heap_model.repair is not None)

    def describe_model(self) -> ModelDescription:
        config = self._run.config
        description = ModelDescription(
            name=self._run.directory.resolve().name,
            kind=config.model,
            revision=self._run.files[WEIGHTS],
            parameters=self._run.parameters,
            checkpoint_bytes=sum(tensor.nbytes for tensor in self._model.state_dict().values()),
        )
        if self.traits.has_heap:
            description.update({"read": config.read, "fold": config.fold, "repair": config.repair})
        return description

    def read_corpus(
        self, corpus: CorpusLike, columns: str | None, features: str | int | None, encoding: str | None
    ) -> Iterator[Pair]:
        rows = read_rows(self._translator, corpus, columns, features, encoding)
        return ((row.source, normalize_targets(self._translator, [row.target])[0]) for row in rows)

    def is_word_level(self, sources: Sequence[str]) -> bool:
        return self._translator.pipeline.profile.is_word_level

    def count_training_overlap(self, sources: Sequence[str]) -> int | None:
        return count_training_overlap(self._run, sources)

    def prepare_unit(self, text: str) -> tuple[Unit, list[int]]:
        """Return `text` as one unit, and its ids. Spans become placeholders only if it is a single sentence.

        Raises:
            TreeheapError: If `text` is not a valid string, or exceeds the length limit.
        """
        pipeline, unmasked_ids = self._translator.pipeline, self._translator.encode_source(text)
        match pipeline.split_line(text).units:
            # The stand-in words of a model without placeholder tokens would not match a target.
            case [unit] if not unit.entries and (pipeline.profile.has_placeholders or not unit.placeholders):
                return unit, encode_source_text(self._translator.tokenizer, unit.text)
        return Unit(pipeline.prepare_source(text), text), unmasked_ids

    def tokenize_target(self, source: str, source_ids: list[int], target: str) -> list[int]:
        """Return the ids of `target` for a `source` that was encoded as `source_ids`."""
        pair_source_ids, target_ids = self.tokenize_pair(source, target)
        if pair_source_ids == source_ids:
            return target_ids
        return tokenize_pair(self._translator, "", target, raw=True)[1]

    def tokenize_pair(self, source: str, target: str) -> TokenizedPair:
        return tokenize_pair(self._translator, source, target)

    def get_source_tokens(self, ids: Sequence[int]) -> list[str]:
        return self._translator.tokenizer.source.get_tokens(ids)

    def get_target_tokens(self, ids: Sequence[int]) -> list[str]:
        return self._translator.tokenizer.target.get_tokens(ids)

    def detokenize_source(self, ids: Sequence[int]) -> str:
        return self._translator.tokenizer.source.decode(ids).translate(str.maketrans(SYMBOL_NAMES))

    def get_embedding(self) -> np.ndarray:
        """Return the embedding matrix (vocabulary, dim). An ensemble's are concatenated along `dim`."""
        members = self._model.models if isinstance(self._model, Ensemble) else [self._model]
        return torch.cat([member.embedding.weight for member in members], dim=1).cpu().numpy()

    def encode(self, sources: TokenSequences) -> Tensors:
        return self._model.encode(self._pad(sources))

    def run_teacher_forcing(self, memory: Tensors, targets: TokenSequences) -> Hidden:
        return run_teacher_forcing(self._model, memory, self._pad(targets))

    def compute_log_probs(self, hidden: Tensor) -> Float[Tensor, "rows tokens"]:
        return self._model.compute_log_probs(hidden)

    def compute_nll(self, memory: Tensors, targets: TokenSequences, walk: int | None) -> Tensor:
        """Return the summed NLL of each of `targets`."""
        padded, options = self._pad(targets), self._translator.generator.get_read_options(walk)
        return compute_target_nll(
            self._model, run_teacher_forcing(self._model, memory, padded, options), padded
        )

    def generate(self, texts: Sequence[str], beam: int) -> list[list[Translation]]:
        results = self._translator.translate_lines(texts, DecodingOptions(beam=beam, lexicon=False))
        return [list(map(self._normalize_output, result.translations)) for result in results]

    def _normalize_output(self, translation: Translation) -> Translation:
        return translation._replace(text=normalize_targets(self._translator, [translation.text])[0])

    @property
    def fold(self) -> Fold:
        return self._heap_model.fold

    def build_heap(self, sources: TokenSequences) -> Heap:
        return self._heap_model.build_heap(self._pad(sources))

    def project_memory(self, heap: Heap) -> Tensors:
        return self._heap_model.project_memory(heap)

    def predict_details(self, heap: Heap, height: int) -> Level:
        """Return the repair kernel's estimate of the details at `height`. Requires `traits.has_repair`."""
        assert self._heap_model.repair is not None
        return self._heap_model.repair(heap.levels[height], heap.get_mask(height))

    def search_heap(self, heap: Heap, unit: Unit, options: DecodingOptions) -> list[Translation]:
        """Return the n-best list of a heap that holds `unit`, with its spans and its case restored."""
        translator, memory = self._translator, self.project_memory(heap)
        engine = TorchEngine(self._model, translator.generator.get_read_options(options.walk))
        limits = translator.generator.compute_output_limits([heap.mask.shape[1]])
        search_options = SearchOptions(
            normalize_length=not translator.pipeline.profile.is_word_level,
            reserved_ids=translator.tokenizer.placeholder_ids,
        )
        counts, tag_pairs = get_constraints(translator.tokenizer, unit)
        request = Request((), tuple(counts.items()), tag_pairs)
        constraint = request.create_constraint(bool(translator.tokenizer.placeholder_ids))
        constraints = {0: constraint} if constraint else None
        state, beam = self._model.start(memory), options.resolve_beam(self.default_beam)
        [hypotheses] = search(engine, memory, state, limits, beam, search_options, constraints)
        return [
            translation._replace(text=translator.pipeline.restore_unit(unit, translation.text))
            for translation in translator.decode_hypotheses(hypotheses)
        ]

    def compute_stops(self, memory: Tensors, outputs: TokenSequences) -> list[list[Stop]]:
        return compute_stops(self._model, self._translator.tokenizer.target, memory, outputs)

    def collect_stop_mass(
        self,
        memory: Tensors,
        targets: TokenSequences,
        reduce: Callable[[Tensor], Tensor],
        walk: int | None = None,
    ) -> tuple[Hidden, Float[Tensor, "batch time layers heads size"]]:
        """Run teacher forcing, and collect where the walks stop. Requires `traits.has_walk`.

        Args:
            memory: The memory of the sources.
            targets: One target for each source.
            reduce: Maps a stop mass (..., nodes) to the values (..., size) to keep.
            walk: The width of a bounded walk, if any.

        Returns:
            The hidden states, and the reduced mass.
        """
        reduced: list[Tensor] = []  # (batch, heads, time, size), for each chunk of time and each layer
        options = ReadOptions(walk, lambda mass: reduced.append(reduce(mass)))
        hidden = run_teacher_forcing(self._model, memory, self._pad(targets), options)
        layer_count = self._model.decoder_layer_count
        by_layer = [torch.cat(reduced[layer::layer_count], dim=2) for layer in range(layer_count)]
        return hidden, torch.stack(by_layer, dim=1).movedim(3, 1)

    def _pad(self, sequences: TokenSequences) -> Tensor:
        return torch.from_numpy(pad_batch(sequences)).to(self.device)
