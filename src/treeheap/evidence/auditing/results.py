"""The types of an audit's result, which is also its JSON file, and the migration of older versions."""

from collections.abc import Mapping
from typing import Any, NotRequired, TypedDict, cast

from treeheap.errors import TreeheapError
from treeheap.evidence.quality import QualityScores
from treeheap.evidence.writing_systems import is_word_list
from treeheap.storage.versions import apply_migrations, check_format_version

FORMAT, FORMAT_VERSION = "treeheap-audit", 2
# With fewer changed pairs, not even a unanimous sign test reaches p = 0.05, so an interval is meaningless.
MIN_PAIRS_FOR_INTERVAL = 6


class Interval(TypedDict):
    """A difference with its 95% interval."""

    delta: float
    low: float
    high: float


class ConditionEffect(Interval):
    """The rise in NLL under a condition, and the KL divergence from the clean prediction."""

    kl: Interval


class InterventionEffect(ConditionEffect):
    sentences: int  # the number of pairs whose NLL changed
    random: ConditionEffect
    beyond_random: Interval


class HeightEffect(TypedDict):
    """The rise in NLL within the `sentences` whose heap has this height."""

    height: int
    sentences: int
    delta: float


class BoundedWalkEffect(ConditionEffect):
    k: int
    visited: float


class RepairResult(TypedDict):
    clean_nll: float
    damaged_nll: float
    repaired_nll: float
    damage: Interval
    repaired_minus_clean: Interval
    nll_recovery: float | None
    damaged_mse: float
    repaired_mse: float
    mse_recovery: float | None
    wrong_address_ratio: float | None


class RetrievalScores(TypedDict):
    retrieval: float
    margin: float
    info_nce: float
    mean_cosine: float


class RetrievalResult(TypedDict):
    root: RetrievalScores
    bag_of_words: RetrievalScores
    random_hash: RetrievalScores
    flat_embedding: RetrievalScores
    root_minus_bag_of_words: Interval
    collapsed: bool


class ModelDescription(TypedDict):
    name: str
    kind: str
    revision: str | None  # None only in a migrated result
    parameters: int
    checkpoint_bytes: int
    # A run with a heap:
    read: NotRequired[str]
    fold: NotRequired[str]
    repair: NotRequired[float]
    # A Hugging Face model:
    prefix: NotRequired[str]
    source_language: NotRequired[str | None]
    target_language: NotRequired[str | None]
    generation_config: NotRequired[dict[str, object]]


class DataDescription(TypedDict):
    corpus_pairs: int
    too_long: int
    sources: int
    seed: int
    sha256: str
    seen_in_training: int | None  # None if the overlap cannot be checked


class GenerationFractions(TypedDict):
    non_empty: float
    unique: float
    adjacent_repeats: float
    loops: float
    cut_off: float


class SampleOutput(TypedDict):
    source: str
    output: str
    references: list[str]


class WalkExample(TypedDict):
    source: list[str]
    output: list[str]
    mass: list[list[list[list[float]]]]  # by output token, layer, head and node


class Cost(TypedDict):
    train_seconds: float | None
    train_tokens_per_second: float | None
    train_steps_per_second: float | None
    decode_tokens_per_second: float
    audit_seconds: float
    peak_memory_bytes: int | None
    peak_gpu_bytes: int | None
    device: str
    threads: int


class HeapResults(TypedDict, total=False):
    """The sections that need a heap. One that does not apply to the model has no key."""

    depth_spearman: dict[str, float | None]
    damage_by_height: dict[str, list[HeightEffect]]  # absent from a migrated result
    dissimilar_minus_similar: Interval
    stop_mass: list[float]
    read_entropy: list[list[float]]
    bounded_walk: list[BoundedWalkEffect]
    closure_mse: float
    closure_nmse: float
    repair: RepairResult
    retrieval: RetrievalResult


class AuditResult(QualityScores, HeapResults):
    """The result of `treeheap.audit`. docs/audit.md describes each key."""

    format: str
    format_version: int
    treeheap: str
    model: ModelDescription
    sentences: int
    data: DataDescription
    word_level: bool
    nll: float
    top_1: float
    top_5: float
    entropy: float
    perplexity: float
    bits_per_byte: float
    beam: int
    generation: GenerationFractions
    interventions: dict[str, InterventionEffect]
    left_out: dict[str, str]
    curves: list[dict[str, float]]
    samples: list[SampleOutput]
    walks: list[WalkExample]
    cost: Cost


def migrate_result(stored: Mapping[str, Any]) -> AuditResult:
    """Return `stored` in the current format version, without modifying it.

    Raises:
        TreeheapError: If `stored` is not an audit's result, or has a newer version.
    """
    if stored.get("format") != FORMAT:
        raise TreeheapError("this is not the result of an audit")
    version = check_format_version(stored.get("format_version"), FORMAT_VERSION, "the audit")
    return cast(AuditResult, apply_migrations(stored, version, FORMAT_VERSION, {1: _migrate_v1_to_v2}))


def _migrate_v1_to_v2(stored: Mapping[str, Any]) -> Mapping[str, Any]:
    word_level = is_word_list([sample["source"] for sample in stored["samples"]])
    return {**stored, "format_version": 2, "word_level": word_level}
