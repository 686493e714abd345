"""Source ids to output ids: engine selection, batching and threads."""

import math
import threading
from collections import abc, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from functools import cached_property, partial
from itertools import chain, islice, starmap
from typing import TYPE_CHECKING

import numpy as np

from treeheap.data.batching import pad_batch
from treeheap.data.tokenizer import FIRST_BYTE, FIRST_TOKEN
from treeheap.errors import ConfigError
from treeheap.inference.batches import (
    MAX_BATCH_TOKENS,
    MAX_COMPILED_BATCH_TOKENS,
    Batch,
    Source,
    iterate_batches,
)
from treeheap.inference.engines.base import Engine
from treeheap.inference.exported_graphs import ExportedGraphs
from treeheap.inference.options import DecodingOptions
from treeheap.inference.read_mass import iterate_model_mass, iterate_onnx_mass
from treeheap.inference.search import Hypothesis, SearchOptions, search
from treeheap.inference.search.selection import copy_to_host
from treeheap.models.registry import CustomClasses, get_capabilities
from treeheap.runs.run import STEP, Run
from treeheap.runtime.devices import may_have_gpu, resolve_thread_count, select_device

if TYPE_CHECKING:
    from treeheap.models.base import Model, ReadOptions

PRUNE_MARGIN_OFFSET = 0.5

type SearchResult = tuple[Source, list[Hypothesis]]
type ResultStream = abc.Generator[SearchResult]


def compute_prune_margin(beam: int) -> float:
    """Return how many nats behind the best hypothesis another may be. A wider beam prunes less."""
    return PRUNE_MARGIN_OFFSET + math.log(beam)


class Generator:
    """Runs the search for a trained run. It is thread-safe. `treeheap.load` documents the arguments."""

    def __init__(
        self,
        run: Run,
        threads: int | None = None,
        device: str | None = None,
        int8: bool = True,
        custom: CustomClasses | None = None,
    ) -> None:
        self.run = run
        self._threads, self._device = threads, device
        self._custom, self.has_custom_classes = custom, any(custom or ())
        self.capabilities = get_capabilities(run.config, custom)
        self._thread_count = resolve_thread_count(threads)
        on_cpu = device == "cpu" or (device is None and not may_have_gpu()) or self.model.device.type == "cpu"
        self._graphs = None
        if int8 and on_cpu and STEP in run.files:
            self._graphs = ExportedGraphs(run)
        else:
            _ = self.model  # load the weights now, because a running trainer may replace their file
        self._uses_gpu_engine = int8 and not on_cpu
        self._gpu_lock = threading.Lock()
        # Its threads start on first use, and exit when the generator is garbage collected.
        self._thread_pool = ThreadPoolExecutor(
            max(self._thread_count - 1, 1), thread_name_prefix="treeheap-decode"
        )

    @cached_property
    def model(self) -> Model:
        """The PyTorch model, loaded on first use."""
        from treeheap.models.loading import load_model

        return load_model(self.run, select_device(self._device, self._threads), self._custom)

    def generate(
        self, sources: Iterable[Sequence[int]], options: DecodingOptions, **flags: bool
    ) -> list[list[Hypothesis]]:
        """Return the hypotheses of `iterate_results` in the order of `sources`, which are lists of ids."""
        results = self.iterate_results(starmap(Source, enumerate(sources)), options, **flags)
        return [hypotheses for _, hypotheses in sorted(results, key=lambda result: result[0].key)]

    def iterate_results(
        self,
        sources: Iterable[Source],
        options: DecodingOptions,
        *,
        normalize_length: bool = True,
        needs_contenders: bool = False,
        needs_read_mass: bool = True,
    ) -> ResultStream:
        """Decode `sources`. With several threads, that overlaps producing them and consuming the results.

        Closing the stream cancels the batches that have not started.

        Args:
            sources: The inputs of the search.
            options: The settings of the search.
            normalize_length: Rank by log probability per token instead of by log probability.
            needs_contenders: Return every contender, even if `options.n_best` is 1.
            needs_read_mass: Sum the mass that the best hypothesis read, if the model tracks it.

        Yields:
            Each source and its hypotheses, in any order, once `sources` is exhausted. The best hypothesis
            is first, and only it has a `read_mass`, as a NumPy array.

        Raises:
            ConfigError: If `options.walk` is set and the model has no walk.
        """
        if options.walk:  # fail at once, even if there is no source to decode
            self.get_engine(options.walk, width=1)
        beam = options.resolve_beam(self.run.config.beam)
        search_options = SearchOptions(
            normalize_length=normalize_length,
            prune_margin=None if options.raw else compute_prune_margin(beam),
            needs_alternatives=options.n_best != 1,
            needs_contenders=needs_contenders,
            reserved_ids=self._get_reserved_ids(options.raw),
            needs_read_mass=needs_read_mass,
        )
        is_compiled = self._graphs and self._graphs.compiled and not options.walk
        max_tokens = MAX_COMPILED_BATCH_TOKENS if is_compiled else MAX_BATCH_TOKENS
        batches = iterate_batches(sources, options.batch_size, max_tokens)
        first_batches = list(islice(batches, 2))
        decode_batch = partial(self._decode_batch, options, beam, search_options)
        if self._graphs and self._thread_count > 1 and len(first_batches) > 1:
            yield from self._decode_in_threads(decode_batch, chain(first_batches, batches))
            return
        for batch in [*first_batches, *batches]:
            with self._gpu_lock if self._uses_gpu_engine else nullcontext():
                results = decode_batch(batch)
            yield from results

    def iterate_read_mass(
        self, sources: Sequence[list[int]], outputs: Sequence[list[int]], walk: int | None
    ) -> Iterator[np.ndarray]:
        """Yield chunks (batch, time, nodes) of the mass that each token of `outputs` reads.

        `sources` must have equal lengths. PyTorch is imported only if the exported state lacks the mass.
        """
        if self._graphs and walk is None and self._graphs.engine.mass_state_indices:
            return iterate_onnx_mass(self._graphs.engine, np.array(sources), outputs)
        import torch

        memory = self.model.encode(torch.tensor(sources, device=self.model.device))
        return iterate_model_mass(self.model, memory, outputs, self.get_read_options(walk))

    def compute_output_limits(self, source_lengths: Sequence[int]) -> np.ndarray:
        """Return each output's maximum token count, which is high enough to end only repetition loops."""
        corpus = self.run.corpus
        return (corpus.longest_target + 2 * corpus.length_ratio * np.array(source_lengths)).astype(np.int64)

    def get_read_options(self, walk: int | None) -> ReadOptions | None:
        """Return the PyTorch model's options for a bounded walk of width `walk`, or None for no bound.

        Raises:
            ConfigError: If `walk` is less than 1, or the model has no walk.
        """
        if walk is None:
            return None
        self._check_walk(walk)
        from treeheap.models.base import ReadOptions

        return ReadOptions(walk_width=walk)

    def get_engine(self, walk: int | None, width: int) -> Engine:
        """Return the engine for sources of `width` ids, with a bounded walk of width `walk` if that is set.

        Raises:
            ConfigError: If `walk` is less than 1, or the model has no walk.
        """
        self._check_walk(walk)
        if self._graphs and walk is None:
            return self._graphs.get_compiled_engine(width) or self._graphs.engine
        if self._graphs and walk is not None and self.run.config.model == "treeheap":
            return self._graphs.create_walk_engine(walk)
        if self._uses_gpu_engine and walk is None:
            return self._gpu_engine
        from treeheap.inference.engines.torch_engine import TorchEngine

        return TorchEngine(self.model, self.get_read_options(walk))

    def _get_reserved_ids(self, raw: bool) -> range:
        """Return the placeholders, or the byte tokens if no training target can have contained one."""
        run = self.run
        has_every_symbol = (
            run.tokenizer.target.pre_tokenizer.kind in ("chars", "symbols")
            and run.config.vocab_size is None
            and not (run.started_from or run.distilled_from)
        )
        if has_every_symbol and not raw and not run.tokenizer.placeholder_ids:
            return range(FIRST_BYTE, FIRST_TOKEN)
        return run.tokenizer.placeholder_ids

    def _check_walk(self, walk: int | None) -> None:
        if walk is None:
            return
        if walk < 1:
            raise ConfigError(f"`walk` is {walk}; it must be at least 1")
        if not self.capabilities.has_walk:
            raise ConfigError("`walk` needs a treeheap model with the recursive read")

    @cached_property
    def _gpu_engine(self) -> Engine:
        from treeheap.inference.engines.torch_engine import GpuEngine

        return GpuEngine(self.model)

    def _decode_in_threads(
        self, decode_batch: Callable[[Batch], list[SearchResult]], batches: Iterable[Batch]
    ) -> Iterator[SearchResult]:
        """The calling thread is one of the threads: it decodes each batch that the pool has not started."""
        jobs: list[tuple[Batch, Future[list[SearchResult]]]] = []
        started: deque[Future[list[SearchResult]]] = deque()
        try:
            for batch in batches:
                jobs.append((batch, self._thread_pool.submit(decode_batch, batch)))
            for batch, future in jobs:
                if future.cancel():
                    yield from decode_batch(batch)
                else:
                    started.append(future)
                while started and started[0].done():
                    yield from started.popleft().result()
            for future in started:
                yield from future.result()
        finally:
            for _, future in jobs:
                future.cancel()

    def _decode_batch(
        self, decoding: DecodingOptions, beam: int, options: SearchOptions, batch: Batch
    ) -> list[SearchResult]:
        rows = [source.ids for source in batch.sources]
        row_constraints = {
            row: source.constraint for row, source in enumerate(batch.sources) if source.constraint
        }
        source, limits = pad_batch(rows, batch.width), self.compute_output_limits(list(map(len, rows)))
        shortlist = self._graphs.shortlist if self._graphs and not (decoding.raw or decoding.walk) else None
        if shortlist and shortlist.get_size(batch.width):
            results = shortlist.search(source, limits, beam, options, row_constraints)
        else:
            engine = self.get_engine(decoding.walk, batch.width)
            results = search(engine, *engine.encode(source), limits, beam, options, row_constraints)
        return list(zip(batch.sources, _detach_read_mass(results), strict=True))


def _detach_read_mass(results: list[list[Hypothesis]]) -> list[list[Hypothesis]]:
    """Keep only the best hypotheses' mass. Each is a view that would keep the array of a whole step alive."""
    if results[0][0].read_mass is None:
        return results
    read_masses = copy_to_host([hypotheses[0].read_mass for hypotheses in results])
    return [
        [best._replace(read_mass=read_mass), *(other._replace(read_mass=None) for other in others)]
        for (best, *others), read_mass in zip(results, read_masses, strict=True)
    ]
