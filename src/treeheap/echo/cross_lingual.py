"""Cross-lingual alignment: fold both sides of a corpus with one kernel, and compare the roots.

The roots are trained with InfoNCE on translation pairs. Each test pair is then compared with a random pair:
the same source with another pair's target.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, count
from typing import TypedDict

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor, nn
from tqdm import tqdm

from treeheap.config.schema import Config
from treeheap.data.batching import TokenizedDataset
from treeheap.data.corpus import Pair
from treeheap.data.split import hash_source
from treeheap.data.tokenizer import PAD, learn_tokenizer
from treeheap.echo.heap import Routing, compute_common_prefix_lengths
from treeheap.echo.limits import check_range
from treeheap.echo.median_routing import MedianRouting
from treeheap.echo.routing import MAX_DEPTH, TrainedRouting
from treeheap.echo.vectors import Vectors
from treeheap.errors import InputError
from treeheap.evidence.compare import MetricComparison
from treeheap.evidence.statistics import paired_bootstrap
from treeheap.evidence.vectors import cosine_similarities, info_nce, normalize_vectors, retrieval_at_1
from treeheap.heap.fold import Fold, fold_up
from treeheap.models.layers import normalize
from treeheap.models.registry import get_fold_class
from treeheap.models.teacher_forcing import iterate_batches
from treeheap.training.optimizer import fit_module

DIM = 64
BATCH_TOKENS = 2048
DEFAULT_STEPS = 800
OPTIMIZER_CONFIG = Config(learning_rate=0.02)
MAX_RETRIEVAL_CANDIDATES = 2000


class StageReport(TypedDict):
    """The results of one encoder. In each comparison, `a` is for random pairs and `b` for translations."""

    root_cosine: MetricComparison
    median_prefix: MetricComparison
    trained_prefix: MetricComparison
    retrieval_at_1: float


class ProbeReport(TypedDict):
    """The similarities of one pair under the trained encoder."""

    source: str
    target: str
    root_cosine: float
    median_prefix: int
    trained_prefix: int


class AlignmentReport(TypedDict):
    """The object that `treeheap echo meet --json` prints."""

    pairs: int
    test_pairs: int
    depth: int
    untrained: StageReport
    trained: StageReport
    probes: list[ProbeReport]


class SentenceEncoder(nn.Module):
    """One embedding and one fold, shared by both languages."""

    def __init__(self, vocab_size: int, fold: type[Fold]) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocab_size, DIM)
        self.fold = fold(DIM)
        nn.init.normal_(self.embedding.weight, std=DIM**-0.5)

    def forward(self, ids: Int[Tensor, "batch width"]) -> Float[Tensor, "batch dim"]:
        return fold_up(self.fold, normalize(self.embedding(ids)), ids != PAD).root

    def fit(self, dataset: TokenizedDataset, steps: int, rng: np.random.Generator) -> None:
        """Train on batches of similar lengths, so that length alone cannot identify the correct target."""
        batches = chain.from_iterable(dataset.build_batches(BATCH_TOKENS, rng) for _ in count())
        with tqdm(total=steps, desc="Training", leave=False, disable=None) as progress_bar:

            def compute_loss(_schedule_fraction: float) -> Tensor:
                progress_bar.update()
                source_ids, target_ids = map(torch.from_numpy, dataset.get_batch(next(batches)))
                similarities = cosine_similarities(self(source_ids), self(target_ids))
                return (info_nce(similarities) + info_nce(similarities.T)) / 2

            fit_module(self, compute_loss, steps, OPTIMIZER_CONFIG)

    @torch.no_grad()
    def encode_pairs(self, dataset: TokenizedDataset) -> tuple[Vectors, Vectors]:
        """Return the unit-length roots of the sources and of the targets."""
        sources, targets = np.empty((2, len(dataset), DIM), np.float32)
        for rows, source_ids, target_ids in iterate_batches(dataset, torch.device("cpu")):
            sources[rows] = normalize_vectors(self(source_ids)).numpy()
            targets[rows] = normalize_vectors(self(target_ids)).numpy()
        return sources, targets


class SimilarityScorer:
    """Compares roots by their cosine, and by their common path prefix under median and trained routing.

    Both routings are fitted to the roots of the training pairs. Trained routing predicts the root of
    each sentence's translation.
    """

    def __init__(self, sources: Vectors, targets: Vectors, depth: int, seed: int) -> None:
        roots = np.concatenate((sources, targets))
        translations = np.concatenate((targets, sources))
        self.depth = depth
        self.routings: Mapping[str, Routing] = {
            "median_prefix": MedianRouting(roots, depth),
            "trained_prefix": TrainedRouting(roots, depth, translations, seed=seed),
        }

    def score_pairs(self, sources: Vectors, targets: Vectors) -> dict[str, np.ndarray]:
        """Return each similarity for each pair of rows."""
        scores = {"root_cosine": np.vecdot(sources, targets)}
        for name, routing in self.routings.items():
            source_paths, target_paths = routing.route(sources), routing.route(targets)
            scores[name] = compute_common_prefix_lengths(source_paths, target_paths, self.depth)
        return scores


def measure_alignment(
    corpus: Iterable[Pair],
    test: Iterable[Pair],
    *,
    fold: str | type[Fold] = "lifting",
    steps: int = DEFAULT_STEPS,
    depth: int = 8,
    probes: Sequence[Pair] = (),
    has_features: bool = False,
    seed: int = 0,
) -> AlignmentReport:
    """Measure how much closer translations are than random pairs, before and after training.

    Args:
        corpus: The training pairs.
        test: The test pairs. Those that repeat a training or test sentence are excluded.
        fold: The name of a built-in fold, or a subclass of `Fold`.
        steps: The number of training steps.
        depth: The depth of both routings.
        probes: Pairs to report individually.
        has_features: Whether each source is `text<TAB>tags`.
        seed: Seeds the weights, the batches and the bootstrap.

    Returns:
        The object that `treeheap echo meet --json` prints.

    Raises:
        TreeheapError: `fold` or `depth` is invalid, or fewer than 2 test pairs are unseen.
    """
    check_range("`depth`", depth, 1, MAX_DEPTH)
    fold_class = get_fold_class(fold) if isinstance(fold, str) else fold
    train_pairs = list(corpus)
    test_pairs = _select_unseen_pairs(test, train_pairs)
    tokenizer = learn_tokenizer(
        [source for source, _ in train_pairs],
        [target for _, target in train_pairs],
        has_features=has_features,
    )
    train_dataset = TokenizedDataset.from_pairs(tokenizer, train_pairs)
    test_dataset = TokenizedDataset.from_pairs(tokenizer, test_pairs)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        encoder = SentenceEncoder(tokenizer.vocab_size, fold_class)

    rng = np.random.default_rng(seed)
    order = rng.permutation(len(test_pairs))
    shuffled_indices = np.roll(order, 1)[order.argsort()]  # a single cycle, so no pair keeps its target

    scorer = SimilarityScorer(*encoder.encode_pairs(train_dataset), depth, seed)
    untrained = _evaluate_stage(scorer, *encoder.encode_pairs(test_dataset), shuffled_indices, rng)
    encoder.fit(train_dataset, steps, rng)
    scorer = SimilarityScorer(*encoder.encode_pairs(train_dataset), depth, seed)
    trained = _evaluate_stage(scorer, *encoder.encode_pairs(test_dataset), shuffled_indices, rng)

    probe_reports: list[ProbeReport] = []
    if probes:
        scores = scorer.score_pairs(*encoder.encode_pairs(TokenizedDataset.from_pairs(tokenizer, probes)))
        probe_reports = [
            {
                "source": source,
                "target": target,
                "root_cosine": float(scores["root_cosine"][row]),
                "median_prefix": int(scores["median_prefix"][row]),
                "trained_prefix": int(scores["trained_prefix"][row]),
            }
            for row, (source, target) in enumerate(probes)
        ]
    return {
        "pairs": len(train_pairs),
        "test_pairs": len(test_pairs),
        "depth": depth,
        "untrained": untrained,
        "trained": trained,
        "probes": probe_reports,
    }


def _select_unseen_pairs(test: Iterable[Pair], train_pairs: Sequence[Pair]) -> list[Pair]:
    """Return the test pairs that share no sentence with `train_pairs` or with an earlier test pair."""
    seen_hashes = set(map(hash_source, chain.from_iterable(train_pairs)))
    unseen_pairs = []
    for pair in test:
        hashes = set(map(hash_source, pair))
        if seen_hashes.isdisjoint(hashes):
            unseen_pairs.append(pair)
            seen_hashes |= hashes
    if len(unseen_pairs) < 2:
        raise InputError(
            f"{len(unseen_pairs)} of the pairs in `test` are new on both sides; "
            "at least 2 must share no sentence with the training corpus"
        )
    return unseen_pairs


def _evaluate_stage(
    scorer: SimilarityScorer,
    sources: Vectors,
    targets: Vectors,
    shuffled_indices: np.ndarray,
    rng: np.random.Generator,
) -> StageReport:
    random_scores = scorer.score_pairs(sources, targets[shuffled_indices])
    translation_scores = scorer.score_pairs(sources, targets)
    counts = np.ones(len(sources))

    def compute_gain(name: str) -> MetricComparison:
        result = paired_bootstrap(
            np.column_stack((random_scores[name], counts)),
            np.column_stack((translation_scores[name], counts)),
            rng=rng,
        )
        return MetricComparison(
            a=result.a, b=result.b, delta=result.delta, low=result.low, high=result.high, p=result.p
        )

    similarities = cosine_similarities(sources[:MAX_RETRIEVAL_CANDIDATES], targets[:MAX_RETRIEVAL_CANDIDATES])
    return {
        "root_cosine": compute_gain("root_cosine"),
        "median_prefix": compute_gain("median_prefix"),
        "trained_prefix": compute_gain("trained_prefix"),
        "retrieval_at_1": retrieval_at_1(similarities),
    }
