"""From a table to a forest, by minimizing the loss query + α · echo + β · rate."""

import math
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypedDict, Unpack

import numpy as np

from treeheap.config.conversion import convert_mapping
from treeheap.errors import ConfigError
from treeheap.forest.heads import MAX_TREES, CountHeads, Heads, SetHeads
from treeheap.forest.model import Forest
from treeheap.forest.serialization.container import serialize_forest, serialize_names
from treeheap.forest.table import Row, Table
from treeheap.forest.trace import describe_trace_output, open_trace
from treeheap.storage.files import StrPath
from treeheap.storage.outputs import check_outputs

if TYPE_CHECKING:
    from treeheap.forest.fitting.placement import TreeLearner

# Coarseness is the base-2 logarithm of the factor by which the mark penalty or the tolerance is increased.
MAX_COARSENESS = 48  # a mark then costs more than it can gain in any table
WEIGHT_ONLY_COARSENESS = 3  # up to this value, exact heads keep the lossless mark penalty
BISECTION_STEPS = 12


@dataclass(frozen=True)
class Settings:
    """The settings of `fit`.

    Attributes:
        smooth: Treat weights as counts, and assign probability to unseen items.
        max_bytes: The maximum size of the file, including names.
        tolerance: The maximum relative error of a weight.
        max_trees: The maximum number of trees.
        seed: The seed of the random initialization.
    """

    smooth: bool = False
    max_bytes: int | None = None
    tolerance: float = 0.01
    max_trees: int = 8
    seed: int = 0

    def __post_init__(self) -> None:
        if not 1e-6 <= self.tolerance <= 1:
            raise ConfigError(f"`tolerance` must be from 1e-6 to 1, not {self.tolerance}")
        if not 1 <= self.max_trees <= MAX_TREES:
            raise ConfigError(f"`max_trees` must be from 1 to {MAX_TREES}, not {self.max_trees}")
        if self.seed < 0:
            raise ConfigError(f"`seed` must be at least 0, not {self.seed}")


class SettingsArguments(TypedDict, total=False):
    """The fields of `Settings` as keyword arguments. None selects the default."""

    smooth: bool | None
    max_bytes: int | None
    tolerance: float | None
    max_trees: int | None
    seed: int | None


def fit(
    table: Table | StrPath | Iterable[Row],
    *,
    trace: StrPath | None = None,
    force: bool = False,
    **settings: Unpack[SettingsArguments],
) -> Forest:
    """Learn a forest.

    Args:
        table: A `Table`, the path of a table file, or rows of (query, item) or (query, item, weight).
        trace: A JSON Lines file that receives each node's loss, gradient norm and parameter change.
        force: Let `trace` replace an existing file that is not a trace.
        **settings: The fields of `Settings`.

    Returns:
        The forest, with its `loss` set.

    Raises:
        ConfigError: A setting is unknown or out of range, or no forest fits in `max_bytes`.
        InputError: The table is missing, malformed, ambiguous or too large.
        OutputError: `trace` is not writable, or would replace other data.
    """
    # The fitting modules import numba and SciPy, which loading and querying must not import.
    from treeheap.forest.fitting.placement import TreeLearner

    overrides = {name: value for name, value in settings.items() if value is not None}
    config = convert_mapping(Settings, overrides, "the forest's settings")
    check_outputs(describe_trace_output(trace), inputs=[table], force=force)
    if not isinstance(table, Table):
        table = Table.read(table) if isinstance(table, str | os.PathLike) else Table.from_rows(table)
    with open_trace(trace) as write_trace:
        learner = TreeLearner(np.random.default_rng(config.seed), write_trace)
        fit_heads = _fit_smoothed_heads if config.smooth else _fit_exact_heads
        data, query_loss = fit_heads(table, learner, config)
    forest = Forest(data)
    forest.loss = forest.compute_loss(query_loss)
    return forest


def _fit_smoothed_heads(table: Table, learner: TreeLearner, config: Settings) -> tuple[bytes, float]:
    """Return the file and the negative log-likelihood per count."""
    from treeheap.forest.fitting.counts import DEFAULT_PENALTY, CountFitter

    fitter = CountFitter(table, learner)

    def build_heads(coarseness: float) -> CountHeads:
        return fitter.build_heads(DEFAULT_PENALTY * 2**coarseness)

    heads, data = _search_coarseness(build_heads, table, config.max_bytes)
    return data, fitter.compute_loss(heads)


def _fit_exact_heads(table: Table, learner: TreeLearner, config: Settings) -> tuple[bytes, float]:
    """Return the file and the number of wrong cells."""
    from treeheap.forest.fitting.marking import LOSSLESS_PENALTY
    from treeheap.forest.fitting.quantization import count_wrong_cells, quantize_weights
    from treeheap.forest.fitting.sets import learn_trees

    assignment = learn_trees(table, learner, config.max_trees)

    def build_heads(coarseness: float) -> SetHeads:
        penalty = LOSSLESS_PENALTY * 2 ** max(0, coarseness - WEIGHT_ONLY_COARSENESS)
        penalty = round(64 * penalty) / 64  # exact in binary, so that equal costs compare equal
        log_ratio = min(300, math.log1p(config.tolerance) * 2**coarseness)  # the cap prevents overflow
        return quantize_weights(table, assignment.build_membership(penalty), math.expm1(log_ratio))

    heads, data = _search_coarseness(build_heads, table, config.max_bytes)
    return data, count_wrong_cells(table, heads, config.tolerance)


def _search_coarseness[HeadsType: Heads](
    build_heads: Callable[[float], HeadsType], table: Table, max_bytes: int | None
) -> tuple[HeadsType, bytes]:
    """Bisect for the lowest coarseness whose file fits in `max_bytes`. Return the heads and the file."""
    from tqdm import trange

    name_section = serialize_names(table.queries, table.items)
    heads = build_heads(0)
    data = serialize_forest(name_section, heads)
    if max_bytes is None or len(data) <= max_bytes:
        return heads, data
    heads = build_heads(MAX_COARSENESS)
    data = serialize_forest(name_section, heads)
    if len(data) > max_bytes:
        raise ConfigError(
            f"no forest of this table fits in {max_bytes:,} bytes: the smallest takes {len(data):,}, "
            f"of which {len(name_section):,} are names; raise `max_bytes`"
        )
    low, high = 0.0, float(MAX_COARSENESS)
    for _ in trange(BISECTION_STEPS, desc="reducing the file size", leave=False, disable=None):
        middle = (low + high) / 2
        candidate_heads = build_heads(middle)
        candidate_data = serialize_forest(name_section, candidate_heads)
        if len(candidate_data) <= max_bytes:
            high, heads, data = middle, candidate_heads, candidate_data
        else:
            low = middle
    return heads, data
