"""Computing measures, batch by batch.

Each measure is a table (pairs, 2) of a sum and a count, and its value is the ratio of the column totals.
Every batch is encoded once, and its targets are then scored under each requested condition.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot
from tqdm import tqdm

from treeheap.errors import TreeheapError
from treeheap.evidence.auditing.adapters import ModelAdapter, RunAdapter
from treeheap.evidence.auditing.dataset import AuditDataset, RandomStream, batch_by_length
from treeheap.evidence.auditing.interventions import (
    DonorPool,
    Intervention,
    InterventionContext,
    apply_custom_intervention,
    build_random_control,
    count_branches,
    get_branch_details,
    get_builtin_interventions,
)
from treeheap.evidence.auditing.registry import Computation, Condition, Measure, get_unsupported_reason
from treeheap.evidence.auditing.retrieval import measure_retrieval
from treeheap.evidence.metrics import entropy, kl_divergence, target_log_probs, top_k_hits
from treeheap.heap.addresses import MAX_HEIGHT, compute_node_heights
from treeheap.heap.fold import Heap, Level, unfold_down
from treeheap.runtime.torch_threads import map_in_threads

Tables = dict[str, np.ndarray]  # by measure name
POOL_TOKENS = 8192  # source tokens in the donor pool
LOGITS_PER_CHUNK = 2**20  # scored at a time, so that they stay in the CPU cache


@torch.no_grad()
def compute_tables(
    adapter: ModelAdapter,
    dataset: AuditDataset,
    measures: Sequence[Measure],
    custom_interventions: Mapping[str, Intervention],
) -> Tables:
    """Return the tables of `measures`, and the other tables that the same computations yield.

    Raises:
        TreeheapError: If a measure does not apply to the model or the data, or a result is not finite.
    """
    for measure in measures:
        if reason := get_unsupported_reason(measure, adapter.traits):
            raise TreeheapError(f"cannot measure {measure.name}: {reason}")
        if measure.uses_other_sources and len(dataset.unique_indices) < 2:
            raise TreeheapError(f"cannot measure {measure.name}: it needs at least 2 different sources")
    batch_measures = [measure for measure in measures if measure.computation is not Computation.RETRIEVAL]
    tables = (
        _measure_batches(adapter, dataset, batch_measures, custom_interventions) if batch_measures else {}
    )
    if methods := {measure.variant for measure in measures if measure.computation is Computation.RETRIEVAL}:
        assert isinstance(adapter, RunAdapter)
        tables.update(measure_retrieval(adapter, dataset, methods))
    return tables


def _measure_batches(
    adapter: ModelAdapter,
    dataset: AuditDataset,
    measures: Sequence[Measure],
    custom_interventions: Mapping[str, Intervention],
) -> Tables:
    create_batch: Callable[[np.ndarray], _Batch] = partial(_Batch, adapter, dataset)
    if isinstance(adapter, RunAdapter) and adapter.traits.has_heap:
        lock, build_pool = threading.Lock(), cache(partial(build_donor_pool, adapter, dataset))

        def get_pool() -> DonorPool:
            with lock:
                return build_pool()

        create_batch = partial(_HeapBatch, custom_interventions, get_pool, adapter, dataset)

    @torch.no_grad()
    def measure_batch(rows: np.ndarray) -> Tables:
        batch = create_batch(rows)
        batch.record_measures(measures)
        return batch.tables

    batches = dataset.build_batches()
    tables: Tables = defaultdict(lambda: np.zeros((len(dataset), 2)))
    is_parallel = adapter.supports_threads and not custom_interventions  # those may not be thread-safe
    with (
        map_in_threads(measure_batch, batches)
        if is_parallel
        else nullcontext(map(measure_batch, batches)) as results,
        tqdm(total=len(dataset), unit="pair", disable=None, leave=False) as progress_bar,
    ):
        for rows, batch_tables in zip(batches, results, strict=True):
            for name, table in batch_tables.items():
                tables[name][rows] = table
            progress_bar.update(len(rows))
    return dict(tables)


def build_donor_pool(adapter: RunAdapter, dataset: AuditDataset) -> DonorPool:
    """Build the pool from random distinct sources: at least 2, and up to `POOL_TOKENS` tokens."""
    rows = dataset.create_rng(RandomStream.DONOR_POOL).permutation(dataset.unique_indices)
    row_count = int((dataset.source_lengths[rows].cumsum() <= POOL_TOKENS).sum())
    rows = rows[: max(row_count, 2)]
    batches = []
    for indices in batch_by_length(dataset.source_lengths[rows]):
        heap = adapter.build_heap([dataset.sources[row] for row in rows[indices]])
        batches.append((dataset.source_indices[rows[indices]], heap))
    return DonorPool(batches)


class _Batch:
    """Fills `tables` with the measures that apply to any model, for `rows`, whose sources have one length."""

    def __init__(self, adapter: ModelAdapter, dataset: AuditDataset, rows: np.ndarray) -> None:
        self.adapter, self.dataset, self.rows = adapter, dataset, rows
        self.tables: Tables = {}
        self.sources = [dataset.sources[row] for row in rows]
        self.targets = [dataset.targets[row] for row in rows]
        self.target_lengths = np.array([len(ids) for ids in self.targets])
        mask = np.arange(self.target_lengths.max()) < self.target_lengths[:, None]
        self.target_mask = torch.from_numpy(mask).to(adapter.device)

    @cached_property
    def memory(self) -> Any:
        return self.adapter.encode(self.sources)

    def record_measures(self, measures: Sequence[Measure]) -> None:
        predictions = [measure for measure in measures if measure.computation is Computation.TEACHER_FORCING]
        if predictions:
            conditions = dict.fromkeys(measure.condition for measure in predictions if measure.condition)
            self.record_predictions({each.name: self.compute_hidden_states(each) for each in conditions})

    def record_sums(self, name: str, sums: np.ndarray, counts: np.ndarray | int) -> None:
        self.tables[name] = np.stack(np.broadcast_arrays(sums, counts), axis=1)

    def record_token_values(self, name: str, values: Tensor) -> None:
        """Record `values`, one for each token of the concatenated targets."""
        starts = self.target_lengths.cumsum() - self.target_lengths
        sums = np.add.reduceat(values.cpu().numpy().astype(np.float64), starts)
        self.record_sums(name, sums, self.target_lengths)

    def remove_padding(self, padded: Tensor) -> Tensor:
        """Flatten (batch, time, ...) to (tokens, ...)."""
        return padded[:, : self.target_mask.shape[1]][self.target_mask]

    def decode_targets(self, memory: Any) -> Tensor:
        """Return the teacher-forced hidden state of each target token."""
        return self.remove_padding(self.adapter.run_teacher_forcing(memory, self.targets))

    def compute_hidden_states(self, condition: Condition) -> Tensor | None:
        """Return the hidden states under `condition`, or None if it cannot affect this batch."""
        if condition.kind == "none":
            return self.decode_targets(self.memory)
        assert condition.kind == "source_shuffle"
        sources = self.dataset.random_sources if condition.is_control else self.dataset.sources
        replacements = [sources[row] for row in self.dataset.shuffled_indices[self.rows]]
        return self.decode_targets(self.adapter.encode(replacements))

    def record_predictions(self, hidden_by_condition: Mapping[str, Tensor | None]) -> None:
        """Record the metrics of the clean prediction, and the NLL and KL under each condition."""
        clean_hidden = self.decode_targets(self.memory)
        target = torch.tensor([token for ids in self.targets for token in ids], device=clean_hidden.device)
        vocab_size = self.adapter.compute_log_probs(clean_hidden[:1]).shape[1]
        chunk_size = max(LOGITS_PER_CHUNK // vocab_size, 64)
        chunks_by_name = defaultdict(list)
        for start in range(0, len(target), chunk_size):
            chunk = slice(start, start + chunk_size)
            log_p = self.adapter.compute_log_probs(clean_hidden[chunk])
            p, clean_nll = log_p.exp(), -target_log_probs(log_p, target[chunk])
            chunks_by_name["nll"].append(clean_nll)
            chunks_by_name["entropy"].append(entropy(log_p))
            for k in (1, 5):
                chunks_by_name[f"top_{k}"].append(top_k_hits(log_p, target[chunk], k))
            for condition, hidden in hidden_by_condition.items():
                if hidden is None:
                    nll, kl = clean_nll, torch.zeros_like(clean_nll)
                else:
                    log_q = self.adapter.compute_log_probs(hidden[chunk])
                    nll, kl = -target_log_probs(log_q, target[chunk]), kl_divergence(log_p, log_q, p)
                chunks_by_name[f"nll.{condition}"].append(nll)
                chunks_by_name[f"kl.{condition}"].append(kl)
        for name, chunks in chunks_by_name.items():
            values = torch.cat(chunks)
            if not values.isfinite().all():
                raise TreeheapError(
                    f"{name} is not finite for some sentences; the intervention or the model produces NaN"
                )
            self.record_token_values(name, values)


class _HeapBatch(_Batch):
    """Adds the measures of a model with a heap."""

    adapter: RunAdapter

    def __init__(
        self,
        custom_interventions: Mapping[str, Intervention],
        get_pool: Callable[[], DonorPool],
        adapter: RunAdapter,
        dataset: AuditDataset,
        rows: np.ndarray,
    ) -> None:
        super().__init__(adapter, dataset, rows)
        self.custom_interventions, self.get_pool = custom_interventions, get_pool
        self.heap = adapter.build_heap(self.sources)
        self.edited_heaps: dict[str, Heap | None] = {}  # an intervention and its control need the same one

    @cached_property
    def memory(self) -> Any:
        return self.adapter.project_memory(self.heap)

    @cached_property
    def repaired_details(self) -> Level:
        return self.adapter.predict_details(self.heap, 1)[:, : count_branches(self.heap, 1)]

    def record_measures(self, measures: Sequence[Measure]) -> None:
        computations = {measure.computation for measure in measures}
        if Computation.CLOSURE in computations:
            self.record_closure_errors()
        if Computation.REPAIR_ERROR in computations:
            self.record_repair_errors()
        if Computation.STOPS in computations:
            self.record_stops()
        super().record_measures(measures)

    def create_context(self, stream: RandomStream = RandomStream.INTERVENTION) -> InterventionContext:
        seeds = [(self.dataset.seed, stream, row) for row in self.rows.tolist()]
        source_indices = self.dataset.source_indices[self.rows]
        return InterventionContext(self.adapter.fold, seeds, source_indices, self.get_pool)

    def apply_intervention(self, name: str) -> Heap | None:
        """Return the edited heap, or None if the heap lacks the height that `name` edits."""
        context = self.create_context()
        if name == "repaired":
            return context.with_details(self.heap, {1: self.repaired_details})
        if name in self.custom_interventions:
            return apply_custom_intervention(self.custom_interventions[name], self.heap, context)
        interventions = get_builtin_interventions(len(self.heap.details))
        intervention = interventions.get("details_zero_1" if name == "damaged" else name)
        return intervention(self.heap, context) if intervention else None

    def compute_hidden_states(self, condition: Condition) -> Tensor | None:
        if condition.kind == "source_shuffle":
            return super().compute_hidden_states(condition)
        if condition.kind == "walk":
            return self.run_bounded_walk(condition)
        name = condition.intervention_name
        if name not in self.edited_heaps:
            self.edited_heaps[name] = self.apply_intervention(name)
        heap = self.edited_heaps[name]
        if heap is None or (name == "none" and condition.is_control):
            return None
        if condition.is_control:
            context, is_builtin = (
                self.create_context(RandomStream.CONTROL),
                name not in self.custom_interventions,
            )
            heap = build_random_control(self.heap, heap, context, is_consistent=is_builtin)
        return self.decode_targets(self.adapter.project_memory(heap))

    def run_bounded_walk(self, condition: Condition) -> Tensor:
        """Record the fraction of nodes that the walk visits, and return the hidden states."""

        def compute_visited_fraction(mass: Tensor) -> Tensor:
            return (mass > 0).float().mean(-1, keepdim=True)

        hidden, visited = self.adapter.collect_stop_mass(
            self.memory, self.targets, compute_visited_fraction, walk=condition.parameter
        )
        self.record_token_values(f"visited.{condition.name}", self.remove_padding(visited).flatten(1).mean(1))
        return self.remove_padding(hidden)

    def record_stops(self) -> None:
        node_heights = compute_node_heights(self.heap.mask.shape[1], self.adapter.device)
        height_indicators = one_hot(node_heights, MAX_HEIGHT).float()

        def summarize_mass(mass: Tensor) -> Tensor:
            return torch.cat((entropy(mass.log())[..., None], mass @ height_indicators), dim=-1)

        _, summaries = self.adapter.collect_stop_mass(self.memory, self.targets, summarize_mass)
        summaries = self.remove_padding(summaries)  # (tokens, layers, heads, 1 + heights)
        entropies, mass_by_height = summaries[..., 0], summaries[..., 1:].mean((1, 2))
        for height, mass in enumerate(mass_by_height.T):
            self.record_token_values(f"stop_mass.{height}", mass)
        self.record_token_values("read_entropy", entropies.mean((1, 2)))
        for layer, head in np.ndindex(*entropies.shape[1:]):
            self.record_token_values(f"read_entropy.{layer}.{head}", entropies[:, layer, head])

    def record_closure_errors(self) -> None:
        heap, leaves = self.heap, self.heap.levels[0]
        unfolded = unfold_down(self.adapter.fold, heap.root, heap.details, heap.mask)
        errors = _sum_squares(unfolded.levels[0] - leaves)
        self.record_sums("closure_mse", errors, leaves[0].numel())
        self.record_sums("closure_nmse", errors, _sum_squares(leaves))

    def record_repair_errors(self) -> None:
        details, repaired = get_branch_details(self.heap, 1), self.repaired_details
        count = details[0].numel()
        self.record_sums("repair_mse", _sum_squares(repaired - details), count)
        self.record_sums("repair_mse.damaged", _sum_squares(details), count)
        # A single detail has no wrong address, so its row has a sum and a count of 0.
        if details.shape[1] > 1:
            self.record_sums("repair_mse.wrong_address", _sum_squares(repaired.roll(1, 1) - details), count)
        else:
            self.record_sums("repair_mse.wrong_address", np.zeros(len(self.rows)), 0)


def _sum_squares(level: Level) -> np.ndarray:
    return level.double().square().sum((1, 2)).cpu().numpy()
