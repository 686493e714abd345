"""Maps the columns of a table to the roles that the caller requests."""

import logging
from collections.abc import Sequence

from treeheap.errors import ConfigError, InputError
from treeheap.readers import content
from treeheap.readers.content import Sample
from treeheap.readers.headers import is_language_column, resolve_column
from treeheap.readers.labels import Label, Strength, is_ambiguous_code, parse_label
from treeheap.readers.reporting import format_excerpt
from treeheap.readers.spec import AmbiguousColumnsError, ColumnIndices, ColumnSpec, TableMetadata

logger = logging.getLogger(__name__)


def select_columns(
    names: Sequence[str] | None,
    rows: Sample,
    spec: ColumnSpec,
    metadata: TableMetadata,
    labels: Sequence[Label] | None = None,
) -> ColumnIndices:
    """Select a column for each role, and record the selection in `metadata`.

    Args:
        names: The header or the field names; None if the columns are unnamed.
        rows: The first data rows. If `names` is None, they are not empty and have equal widths.
        spec: The caller's request.
        metadata: Receives the languages and the selection.
        labels: The meaning of each name, if it differs from `parse_label(name)`.

    Returns:
        An index for each of `spec.all_roles`, followed by that of the features, if there are any.

    Raises:
        InputError: A requested column is missing, or the selection is ambiguous.
    """
    first_row = rows[0] if names is None else names
    if labels is None:
        labels = [Label()] * len(first_row) if names is None else [parse_label(name) for name in names]
    feature_index = _select_features(first_row, labels, rows, spec)
    candidates = [index for index in range(len(first_row)) if index != feature_index]
    indices: ColumnIndices
    if spec.columns:
        indices = [resolve_column(column, first_row, spec.name) for column in spec.columns]
        if feature_index in indices:
            raise ConfigError(f"{spec.name}: `features` and `columns` both select column {spec.features!r}")
    elif names is None:
        indices = [*_select_by_position(candidates, rows, spec)]
    else:
        indices = [*_select_by_label(candidates, names, labels, rows, spec)]
    if spec.optional_roles and not spec.columns and _has_weights_as_names(indices, labels, rows, spec):
        raise AmbiguousColumnsError.from_cells(spec, first_row)
    if names is not None and len(indices) < len(spec.all_roles):
        indices.append(_select_weight(indices, names, labels, rows, spec))
    indices += [None] * (len(spec.all_roles) - len(indices))
    if feature_index is not None:
        indices.append(feature_index)
    elif spec.is_corpus:
        _warn_about_unused_tags(indices, labels, rows, spec)
    source_language, target_language = (
        None if index is None else labels[index].language for index in indices[:2]
    )
    metadata.languages = (source_language, target_language)
    metadata.has_features = feature_index is not None
    metadata.has_header = names is not None
    metadata.column_indices = indices
    return indices


def format_selection(indices: ColumnIndices, names: Sequence[str] | None, spec: ColumnSpec) -> str:
    """Describe the result of `select_columns`, as in "source is column 'en', target is column 'de'"."""
    return ", ".join(
        f"{role} is column {format_excerpt(names[index]) if names else index + 1}"
        for role, index in zip((*spec.all_roles, "features"), indices, strict=False)
        if index is not None
    )


def _select_features(
    first_row: Sequence[str], labels: Sequence[Label], rows: Sample, spec: ColumnSpec
) -> int | None:
    if spec.features is not None:
        index = resolve_column(spec.features, first_row, spec.name)
        if len(first_row) <= len(spec.roles):
            raise InputError(f"{spec.name} needs a column for `features` besides the source and the target")
        return index
    if not spec.infer_features or spec.columns:
        return None
    indices = [index for index, label in enumerate(labels) if _is_feature_column(label, rows, index)]
    filled_count = sum(bool(content.get_column(rows, index)) for index in range(len(labels)))
    if len(indices) != 1 or filled_count <= len(spec.roles):
        return None
    logger.warning(
        "%s: column %d holds tags, and is read as `features`; to ignore it, pass `columns`",
        spec.name,
        indices[0] + 1,
    )
    return indices[0]


def _is_feature_column(label: Label, rows: Sample, index: int) -> bool:
    if label.role == "features" and label.strength == Strength.EXPLICIT:
        return bool(content.get_column(rows, index))
    return label.role in (None, "features") and content.is_tag_column(rows, index)


def _warn_about_unused_tags(
    indices: ColumnIndices, labels: Sequence[Label], rows: Sample, spec: ColumnSpec
) -> None:
    for index, label in enumerate(labels):
        if index in indices or label.is_metadata:
            continue
        if label.role == "features" or content.is_possible_tag_column(rows, index):
            remedy = f"; pass `features={index + 1}` to use it" if spec.infer_features else ""
            logger.warning("%s: column %d looks like tags, but is ignored%s", spec.name, index + 1, remedy)
            return


def _select_by_position(candidates: list[int], rows: Sample, spec: ColumnSpec) -> list[int]:
    """Select the first non-empty columns, unless one of them only identifies or classifies the rows."""
    role_count = len(spec.roles)
    filled = [index for index in candidates if content.get_column(rows, index)]
    if len(filled) < role_count:
        filled = candidates[:role_count]
    indices = filled[:role_count]
    for index in filled[role_count : len(spec.all_roles)]:
        if any(map(content.is_weight, content.get_column(rows, index))):
            indices.append(index)
    if len(indices) > role_count:  # beside weights, numbers are probably names, unless they count the rows
        is_ambiguous = content.is_row_number_column(rows, indices[0])
    elif spec.optional_roles and any(content.is_weight_column(rows, i) for i in filled if i >= role_count):
        is_ambiguous = True  # these numbers may be the weights, after an empty column or a note
    else:
        is_ambiguous = len(filled) > role_count and any(
            content.is_identifier_column(rows, index) or content.is_category_column(rows, index)
            for index in indices
        )
        is_ambiguous = is_ambiguous or _has_leading_languages(filled, rows, spec)
    if is_ambiguous:
        raise AmbiguousColumnsError.from_cells(spec, rows[0])
    return indices


def _has_leading_languages(filled: list[int], rows: Sample, spec: ColumnSpec) -> bool:
    """Return whether each row starts with its two languages, as in `English,German,dog,Hund`."""
    return spec.is_corpus and len(filled) >= 4 and all(is_language_column(rows, i) for i in filled[:2])


def _has_weights_as_names(
    indices: ColumnIndices, labels: Sequence[Label], rows: Sample, spec: ColumnSpec
) -> bool:
    """Return whether an unlabeled query or item column holds fractions, as in a matrix of weights."""
    return len(labels) > len(spec.roles) and any(
        index is not None and labels[index].role != role and content.is_fraction_column(rows, index)
        for role, index in zip(spec.roles, indices, strict=False)
    )


def _select_by_label(
    candidates: list[int], names: Sequence[str], labels: Sequence[Label], rows: Sample, spec: ColumnSpec
) -> list[int]:
    """Select the required columns by their role labels, then by their languages or their order."""

    def match_roles(min_strength: Strength) -> list[list[int]]:
        eligible = [index for index in candidates if labels[index].strength >= min_strength]
        return [[index for index in eligible if labels[index].role == role] for role in spec.roles]

    for min_strength in (Strength.EXPLICIT, Strength.CONVENTIONAL):
        matches = match_roles(min_strength)
        if all(len(indices) == 1 for indices in matches):
            return [indices[0] for indices in matches]

    matches = match_roles(Strength.DIRECTIONAL)
    has_duplicate = any(len(indices) > 1 for indices in match_roles(Strength.CONVENTIONAL))
    if any(len(indices) > 1 for indices in matches) or (all(matches) and has_duplicate):
        raise AmbiguousColumnsError.from_cells(spec, names)
    unassigned = [
        index
        for index in candidates
        if names[index]
        and not any(index in indices for indices in matches)
        and labels[index].role not in spec.optional_roles
    ]
    missing_count = matches.count([])
    if len(unassigned) > missing_count:
        unassigned = _drop_auxiliary_columns(unassigned, missing_count, names, labels, rows, spec)
    elif (
        spec.is_corpus and len(candidates) > 2 and any(_is_row_id(i, names, labels, rows) for i in unassigned)
    ):
        raise AmbiguousColumnsError.from_cells(spec, names)
    if len(unassigned) != missing_count:
        raise AmbiguousColumnsError.from_cells(spec, names)
    return [indices[0] if indices else unassigned.pop(0) for indices in matches]


def _drop_auxiliary_columns(
    indices: list[int],
    required_count: int,
    names: Sequence[str],
    labels: Sequence[Label],
    rows: Sample,
    spec: ColumnSpec,
) -> list[int]:
    """Narrow `indices` towards `required_count` by dropping identifiers, notes and an unlabeled weight."""
    if spec.optional_roles:
        has_weight_label = any(label.role in spec.optional_roles for label in labels)
        if not has_weight_label and content.is_weight_column(rows, indices[-1]):
            indices = indices[:-1]
        if len(indices) == required_count:
            return indices
        return [index for index in indices if not labels[index].is_metadata]
    indices = [index for index in indices if not _is_row_id(index, names, labels, rows)]
    languages = [index for index in indices if labels[index].language]
    if len(languages) >= required_count:
        return languages
    return [index for index in indices if not labels[index].is_metadata]


def _is_row_id(index: int, names: Sequence[str], labels: Sequence[Label], rows: Sample) -> bool:
    """`id` and `no` are also language codes, so the cells decide."""
    may_be_id = labels[index].is_metadata and is_ambiguous_code(names[index])
    return may_be_id and content.is_identifier_column(rows, index)


def _select_weight(
    selected: ColumnIndices, names: Sequence[str], labels: Sequence[Label], rows: Sample, spec: ColumnSpec
) -> int | None:
    """Select the optional column: the one with its label, or else the only numeric one."""
    (role,) = spec.optional_roles
    unused = [index for index in range(len(names)) if index not in selected]
    indices = [index for index in unused if labels[index].role == role]
    indices = [index for index in indices if names[index].casefold() == role] or indices
    if not indices and not spec.columns:
        last_selected = max(index or 0 for index in selected)
        indices = [
            index
            for index in unused
            if content.is_weight_column(rows, index)
            and (not labels[index].is_metadata or (not names[index] and index > last_selected))
        ]
    if len(indices) > 1:
        raise AmbiguousColumnsError.from_cells(spec, names)
    return indices[0] if indices else None
