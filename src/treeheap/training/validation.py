"""Validation during training: the NLL, and the task's score on a bounded sample."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from sacrebleu.metrics import CHRF

from treeheap.data.batching import TokenizedDataset
from treeheap.data.tokenizer import EOS, PAD, Tokenizer
from treeheap.inference.engines.torch_engine import TorchEngine
from treeheap.inference.search import search
from treeheap.models.base import Model
from treeheap.models.teacher_forcing import compute_target_nll, iterate_batches, run_teacher_forcing
from treeheap.runs.records import CHRF_KEY, EXACT_KEY, NLL_KEY
from treeheap.training.distributed import ProcessGroup

MAX_NLL_PAIRS, MAX_NLL_TOKENS = 2000, 60_000
MAX_CHRF_PAIRS, MAX_CHRF_TOKENS = 200, 4000
MAX_CHRF_LENGTH = 128  # decoding is sequential, so the longest target determines its time
CHRF_TOLERANCE = 0.5  # about the sampling error between two checkpoints on `MAX_CHRF_PAIRS` pairs
DECODING_COST = 4  # the time of a decoded token, relative to a teacher-forced one


class ValidationResult(NamedTuple):
    nll: float  # per target token
    score_key: str = ""  # EXACT_KEY, CHRF_KEY, or empty if no pair is short enough to decode
    score: float = 0.0
    tolerance: float = 0.0  # the score difference that sampling noise explains

    def get_metrics(self) -> dict[str, float]:
        """Return the values by their keys in a run's learning curves."""
        return {NLL_KEY: self.nll} | ({self.score_key: self.score} if self.score_key else {})


@dataclass(frozen=True)
class Validator:
    """Scores models on one validation set: by exact match if it is word-level, and otherwise by chrF."""

    tokenizer: Tokenizer
    nll_pairs: TokenizedDataset
    chrf_pairs: TokenizedDataset
    is_word_level: bool

    @classmethod
    def from_dataset(cls, dataset: TokenizedDataset, tokenizer: Tokenizer, is_word_level: bool) -> Validator:
        is_decoded = (dataset.lengths.max(1) <= MAX_CHRF_LENGTH) & (not is_word_level)
        chrf_pairs = dataset.select(is_decoded).sample(MAX_CHRF_PAIRS, MAX_CHRF_TOKENS)
        return cls(tokenizer, dataset.sample(MAX_NLL_PAIRS, MAX_NLL_TOKENS), chrf_pairs, is_word_level)

    def estimate_cost(self) -> int:
        """Return the cost of one validation, in teacher-forced target tokens."""
        return int(self.nll_pairs.lengths[:, 1].sum() + DECODING_COST * self.chrf_pairs.lengths[:, 1].sum())

    @torch.no_grad()
    def validate(self, model: Model, group: ProcessGroup) -> ValidationResult:
        """Score `model`, which must be in evaluation mode. All processes get the same result."""
        nll_sum, match_count, source_count = group.all_reduce_sum(*self._run_teacher_forcing(model, group))
        nll = nll_sum / int(self.nll_pairs.lengths[:, 1].sum())
        if self.is_word_level:
            accuracy = match_count / source_count
            standard_error = (accuracy * (1 - accuracy) / source_count) ** 0.5
            return ValidationResult(nll, EXACT_KEY, accuracy, standard_error)
        if not len(self.chrf_pairs) or not np.isfinite(nll):
            return ValidationResult(nll)
        chrf = group.broadcast(self._compute_chrf(model) if group.is_main_process else 0.0)
        return ValidationResult(nll, CHRF_KEY, chrf, CHRF_TOLERANCE)

    def _run_teacher_forcing(self, model: Model, group: ProcessGroup) -> tuple[float, int, int]:
        """Return this process's NLL sum, its count of exactly matched sources, and its source count.

        Greedy search outputs a target exactly if each of its tokens is the most probable one under teacher
        forcing, so exact match needs no decoding. A source counts if any of its targets matches.
        """
        source_indices = _index_sources(self.nll_pairs)
        in_shard = source_indices % group.size == group.rank
        if not in_shard.any():
            return 0.0, 0, 0
        shard, source_indices = self.nll_pairs.select(in_shard), source_indices[in_shard]
        nll_sum, is_match = 0.0, np.zeros(len(shard), bool)
        for rows, source, target in iterate_batches(shard, model.device):
            hidden = run_teacher_forcing(model, model.encode(source), target)
            nll_sum += compute_target_nll(model, hidden, target).double().sum().item()
            if self.is_word_level:
                is_predicted = model.compute_log_probs(hidden).argmax(-1) == target
                is_match[rows] = (is_predicted | (target == PAD)).all(1).cpu().numpy()
        return nll_sum, len(np.unique(source_indices[is_match])), len(np.unique(source_indices))

    def _compute_chrf(self, model: Model) -> float:
        engine, decode = TorchEngine(model), self.tokenizer.target.decode
        outputs, references = [], []
        for rows in self.chrf_pairs.build_batches(2 * MAX_CHRF_TOKENS):
            source, target = self.chrf_pairs.get_batch(rows)
            length_limits = self.chrf_pairs.lengths[rows, 1] * 3 // 2 + 2  # an early model often loops
            memory, state = engine.encode(source)
            outputs += [decode(best[0].ids) for best in search(engine, memory, state, length_limits, 1)]
            references += [decode(row[(row != PAD) & (row != EOS)].tolist()) for row in target]
        return CHRF().corpus_score(outputs, [references]).score


def _index_sources(dataset: TokenizedDataset) -> np.ndarray:
    """Return an index for each pair, which is equal for pairs with equal sources."""
    indices: dict[bytes, int] = {}
    spans = zip(dataset.starts[:, 0].tolist(), dataset.lengths[:, 0].tolist(), strict=True)
    sources = (dataset.ids[start : start + length].tobytes() for start, length in spans)
    return np.array([indices.setdefault(source, len(indices)) for source in sources])
