"""The echo article's experiment: the same test on a hash map, self-attention and a median-split heap."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from treeheap.config.conversion import convert_mapping
from treeheap.echo.attention import DEFAULT_STEPS, SelfAttention
from treeheap.echo.hash_map import HashMap
from treeheap.echo.heap import RoutingFactory, VectorHeap
from treeheap.echo.limits import check_range
from treeheap.echo.median_routing import MedianRouting
from treeheap.echo.report import AttentionReport, EchoReport, HashMapReport, HeapReport
from treeheap.echo.rotated_clusters import measure_purity
from treeheap.echo.routing import TrainedRouting
from treeheap.echo.structures import Structure, echo_test, perturb_vectors
from treeheap.echo.vectors import Vectors, read_vectors
from treeheap.errors import ConfigError

BUILTIN_STRUCTURES = ("hash_map", "attention", "heap")
ATTENTION_SAMPLE_SIZE = 200  # the cost of attention is quadratic in the number of tokens
COLLISION_SAMPLE_SIZE = 10_000
MAX_REPORTED_DEPTH = 8  # for `node_hashes`
REPORTED_STEP_COUNT = 11  # for `diagonal_mass_by_step`
MAX_RANDOM_ELEMENTS = 100_000_000  # `tokens` * `dim`


@dataclass(frozen=True)
class Settings:
    """The keyword arguments of `Experiment` and `measure`."""

    tokens: int = 100
    dim: int = 8
    depth: int = 4
    vectors: str | None = None  # a .npy file or a run directory, which replaces the random vectors
    routing: Literal["median", "trained"] = "median"
    steps: int = DEFAULT_STEPS  # training steps for attention

    def __post_init__(self) -> None:
        check_range("`dim`", self.dim, 1, 65_536)
        check_range("`tokens`", self.tokens, 1, MAX_RANDOM_ELEMENTS // self.dim)
        check_range("`steps`", self.steps, 0, 1_000_000)


class CollisionResult(NamedTuple):
    """Which tokens a hash map with a fixed number of buckets retained."""

    bucket_count: int
    is_retained: np.ndarray


class Experiment:
    """Runs the echo test on construction.

    Args:
        seed: Seeds the random vectors, the queries and all training.
        structures: Custom structures to test as well, by name.
        **settings: The fields of `Settings`. None selects the default.

    Raises:
        TreeheapError: A setting is unknown or out of range, the vectors are invalid, or a custom
            structure has the name of a built-in one.
    """

    def __init__(
        self, seed: int = 0, structures: Mapping[str, Structure] | None = None, **settings: object
    ) -> None:
        for name in structures or {}:
            if name in BUILTIN_STRUCTURES:
                raise ConfigError(f"{name!r} in `structures` is the name of a built-in structure; rename it")
        overrides = {key: value for key, value in settings.items() if value is not None}
        self.settings = convert_mapping(Settings, overrides, "the echo test's settings")
        rng = np.random.default_rng(seed)
        vectors, self.token_texts = _load_vectors(self.settings, rng)

        self.heap = VectorHeap(self.settings.depth, _select_routing(self.settings.routing, seed))
        self.attention = SelfAttention(self.settings.steps, seed)
        heap_result = echo_test(self.heap, vectors, seed)  # first, because it validates the depth
        attention_sample = _sample_unique_rows(vectors, ATTENTION_SAMPLE_SIZE, rng)
        self.results = {
            "hash_map": echo_test(HashMap(), vectors, seed),
            "attention": echo_test(self.attention, attention_sample, seed),
            "heap": heap_result,
        }
        for name, structure in (structures or {}).items():
            self.results[name] = echo_test(structure, vectors, seed)

        leaf_count = len(self.heap.levels[-1].paths)
        order = rng.permutation(len(vectors))
        self.assertions = {
            "same_leaf_twice": self.heap.route(vectors[order])[order.argsort()] == self.heap.paths,
            "leaf_holds_token": heap_result.identical,
            "leaves_at_most_tokens": np.array([leaf_count <= len(vectors)]),
        }
        origin_rows, unseen = perturb_vectors(vectors, rng)
        self.unseen_paths = self.heap.route(unseen)
        self.unseen_in_same_leaf = self.unseen_paths == self.heap.paths[origin_rows]

        sample = _sample_unique_rows(vectors, COLLISION_SAMPLE_SIZE, rng)
        unbounded_map = HashMap()
        unbounded_map.store(sample)
        self.buckets_per_token = len(unbounded_map.row_by_key) / len(sample)
        bucket_counts = {"leaves": leaf_count, "tokens": len(sample), "hundredfold": 100 * len(sample)}
        self.collisions = {
            name: CollisionResult(count, echo_test(HashMap(count), sample, seed).identical)
            for name, count in bucket_counts.items()
        }

    def report(self) -> EchoReport:
        """Return the object that `treeheap echo --json` prints."""
        token_count, dim = self.heap.vectors.shape
        return {
            "tokens": token_count,
            "dim": dim,
            "structures": {name: result.summary() for name, result in self.results.items()},
            "hash_map": self._build_hash_map_report(),
            "attention": self._build_attention_report(),
            "heap": self._build_heap_report(),
        }

    def _build_hash_map_report(self) -> HashMapReport:
        return {
            "overwriting": [
                {"buckets": bucket_count, "tokens": len(is_retained), "exact": float(is_retained.mean())}
                for bucket_count, is_retained in self.collisions.values()
            ],
            "buckets_per_token": self.buckets_per_token,
            "unseen_answered": float(self.results["hash_map"].unseen_answered.mean()),
        }

    def _build_attention_report(self) -> AttentionReport:
        masses = self.attention.diagonal_masses
        steps = np.unique(np.linspace(0, len(masses) - 1, REPORTED_STEP_COUNT).astype(int)).tolist()
        return {
            "diagonal_mass_start": masses[0],
            "diagonal_mass": masses[-1],
            "diagonal_mass_by_step": {str(step): masses[step] for step in steps},
        }

    def _build_heap_report(self) -> HeapReport:
        heap = self.heap
        leaves = heap.levels[-1]
        # The number of token pairs that share a node, at each depth below the root.
        pair_counts = [int((level.counts * (level.counts - 1)).sum() // 2) for level in heap.levels[1:]]
        texts_by_leaf: dict[str, list[str]] = {}
        for row, text in enumerate(self.token_texts):
            texts_by_leaf.setdefault(heap.format_path(heap.paths[row]), []).append(text)
        return {
            "routing": self.settings.routing,
            "depth": heap.depth,
            "leaves": 2**heap.depth,
            "leaves_used": len(leaves.paths),
            "occupancy": self._count_by_leaf(heap.paths),
            "pieces": dict(sorted(texts_by_leaf.items())),
            "assertions": {name: bool(passed.all()) for name, passed in self.assertions.items()},
            "prefix_collisions": sum(pair_counts),
            "prefix_collisions_by_depth": pair_counts,
            "node_hashes": {
                heap.format_path(path, depth) or "root": vector.tolist()
                for depth, level in enumerate(heap.levels[: MAX_REPORTED_DEPTH + 1])
                for path, vector in zip(level.paths, level.hashes, strict=True)
            },
            "unseen": {
                "vectors": len(self.unseen_paths),
                "occupancy": self._count_by_leaf(self.unseen_paths),
                "same_leaf": float(self.unseen_in_same_leaf.mean()),
                "chance": float(((leaves.counts / len(heap.paths)) ** 2).sum()),
            },
        }

    def _count_by_leaf(self, paths: np.ndarray) -> dict[str, int]:
        leaf_paths, counts = np.unique(paths, return_counts=True)
        return dict(zip(map(self.heap.format_path, leaf_paths), counts.tolist(), strict=True))


def measure(seed: int, **settings: object) -> dict[str, list[float]]:
    """Run the experiment once, for `treeheap claim`.

    Args:
        seed: Seeds the experiment.
        **settings: The fields of `Settings`.

    Returns:
        The value of each case, under the name STRUCTURE.MEASURE. docs/echo.md lists the names.

    Raises:
        TreeheapError: A setting is unknown or out of range.
    """
    experiment = Experiment(seed, None, **settings)
    leaf_sizes = experiment.heap.levels[-1].counts
    cases: dict[str, ArrayLike] = {}
    for name, result in experiment.results.items():
        cases[f"{name}.exact"] = result.exact
        cases[f"{name}.unseen_answered"] = result.unseen_answered
    for name, collision in experiment.collisions.items():
        cases[f"hash_map.exact_in_{name}_buckets"] = collision.is_retained
    for name, passed in experiment.assertions.items():
        cases[f"heap.{name}"] = passed
    for name, is_correct in measure_purity(seed).items():
        cases[f"{name}_routing.purity"] = is_correct
    cases |= {
        "hash_map.buckets_per_token": [experiment.buckets_per_token],
        "attention.diagonal_mass_start": experiment.attention.initial_weights.diagonal(),
        "attention.diagonal_mass": experiment.attention.final_weights.diagonal(),
        "heap.leaves_used": [len(leaf_sizes)],
        "heap.occupancy": leaf_sizes,
        "heap.unseen_same_leaf": experiment.unseen_in_same_leaf,
    }
    return {name: np.asarray(values, float).tolist() for name, values in cases.items()}


def _load_vectors(settings: Settings, rng: np.random.Generator) -> tuple[Vectors, list[str]]:
    if settings.vectors is not None:
        return read_vectors(settings.vectors)
    return rng.normal(size=(settings.tokens, settings.dim)), []


def _select_routing(name: str, seed: int) -> RoutingFactory:
    return MedianRouting if name == "median" else partial(TrainedRouting, seed=seed)


def _sample_unique_rows(vectors: Vectors, max_rows: int, rng: np.random.Generator) -> Vectors:
    return np.unique(vectors[rng.permutation(len(vectors))[:max_rows]], axis=0)
