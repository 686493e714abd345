"""Selects fields from records with named fields. A nested field is named by its path, such as `a.b`."""

import logging
from collections.abc import Mapping, Sequence

from treeheap.readers.columns import format_selection, select_columns
from treeheap.readers.content import is_identifier_column, is_tag_column
from treeheap.readers.headers import find_named_columns
from treeheap.readers.labels import Label, parse_label
from treeheap.readers.spec import AmbiguousColumnsError, ColumnIndices, ColumnSpec, TableMetadata

logger = logging.getLogger(__name__)

type FieldPath = tuple[str, ...]

RECORD_SAMPLE_SIZE = 100  # records from which the fields are selected
PREVIEW_LENGTH = 100  # characters of a value that the selection looks at
MAX_NAME_LENGTH = 200


def select_fields(
    paths: Sequence[FieldPath],
    sample: Sequence[Mapping[FieldPath, str]],
    spec: ColumnSpec,
    metadata: TableMetadata,
) -> ColumnIndices:
    """Select among the fields `paths` as `select_columns` does, using the values in `sample`."""
    names = [".".join(path)[-MAX_NAME_LENGTH:] for path in paths]
    rows = [[record.get(path, "")[:PREVIEW_LENGTH] for path in paths] for record in sample]
    labels = [parse_label(path[-1]) for path in paths]
    if spec.columns:
        return select_columns(names, rows, spec, metadata, labels)

    candidates = _find_candidate_fields(paths, labels, rows, spec)
    visible_names = list(names)
    for index in set(range(len(paths))) - set(candidates):
        visible_names[index], labels[index] = "", Label(is_metadata=True)
    try:
        indices = select_columns(visible_names, rows, spec, metadata, labels)
    except AmbiguousColumnsError:
        raise AmbiguousColumnsError.from_cells(spec, names) from None
    if tuple(names) != spec.all_roles[: len(names)]:
        logger.info("%s: %s", spec.name, format_selection(indices, names, spec))
    return indices


def _find_candidate_fields(
    paths: Sequence[FieldPath], labels: Sequence[Label], rows: list[list[str]], spec: ColumnSpec
) -> Sequence[int]:
    """Return the indices of the fields that may hold text, as opposed to identifiers and provenance."""
    all_indices = range(len(paths))
    if not spec.is_corpus:
        return all_indices
    # In Hugging Face translation data sets, a `source` beside `translation` is the provenance of the text.
    indices = [index for index, path in enumerate(paths) if path[0] == "translation" and len(path) > 1]
    indices = indices or [
        index
        for index in all_indices
        if labels[index].role or is_tag_column(rows, index) or not is_identifier_column(rows, index)
    ]
    if len(indices) < len(spec.roles):
        return all_indices
    if isinstance(spec.features, str):
        indices += find_named_columns(spec.features, [".".join(path) for path in paths])
    return indices
