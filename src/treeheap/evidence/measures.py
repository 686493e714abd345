"""Per-sentence measurements, on which audits and claims are based."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from treeheap.data.corpus import Pair
from treeheap.evidence.auditing.adapters import RunAdapter
from treeheap.evidence.auditing.dataset import AuditDataset
from treeheap.evidence.auditing.interventions import Intervention
from treeheap.evidence.auditing.measurement import compute_tables
from treeheap.evidence.auditing.registry import parse_measure, validate_custom_name
from treeheap.inference.translator import Translator


def measure(
    translator: Translator,
    pairs: Iterable[Pair],
    names: Sequence[str],
    seed: int,
    interventions: Mapping[str, Intervention] | None = None,
) -> dict[str, np.ndarray]:
    """Compute measures for each pair. No result depends on which other measures are requested.

    Args:
        translator: The loaded run.
        pairs: The (source, target) pairs.
        names: Measure names, such as `nll`, `kl.root_zero` or `retrieval.root`.
        seed: The seed of all random draws.
        interventions: Custom interventions by name, which `names` may refer to.

    Returns:
        For each name, a table (pairs, 2) of sums and counts. The value is the ratio of the column totals.

    Raises:
        TreeheapError: If a name is unknown, or its measure does not apply to the model or the data.
    """
    interventions = interventions or {}
    for name in interventions:
        validate_custom_name(name)
    measures = [parse_measure(name, interventions) for name in names]
    adapter = RunAdapter(translator)
    tables = compute_tables(adapter, AuditDataset(adapter, list(pairs), seed), measures, interventions)
    return {name: tables[name] for name in names}
