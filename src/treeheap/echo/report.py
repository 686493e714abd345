"""The schema of the report that `treeheap echo --json` prints. docs/echo.md describes the keys."""

from typing import TypedDict

from treeheap.echo.structures import EchoSummary


class CollisionReport(TypedDict):
    buckets: int
    tokens: int
    exact: float


class HashMapReport(TypedDict):
    overwriting: list[CollisionReport]
    buckets_per_token: float
    unseen_answered: float


class AttentionReport(TypedDict):
    diagonal_mass_start: float
    diagonal_mass: float
    diagonal_mass_by_step: dict[str, float]


class UnseenReport(TypedDict):
    vectors: int
    occupancy: dict[str, int]
    same_leaf: float
    chance: float


class HeapReport(TypedDict):
    routing: str
    depth: int
    leaves: int
    leaves_used: int
    occupancy: dict[str, int]
    pieces: dict[str, list[str]]  # the token texts in each leaf
    assertions: dict[str, bool]
    prefix_collisions: int
    prefix_collisions_by_depth: list[int]
    node_hashes: dict[str, list[float]]
    unseen: UnseenReport


class EchoReport(TypedDict):
    tokens: int
    dim: int
    structures: dict[str, EchoSummary]
    hash_map: HashMapReport
    attention: AttentionReport
    heap: HeapReport
