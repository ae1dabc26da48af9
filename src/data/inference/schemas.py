"""Inferring the schema of a training table or matrix, and converting its samples."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import sparse

from data.conversion.frame import ColumnValues, build_frame, convert_to_frame
from data.conversion.labels import drop_unlabeled_rows
from data.conversion.matrix import validate_matrix
from data.inference import column_roles
from data.inference.column_types import infer_features
from data.inference.context import InferenceLog, TableOptions
from data.inference.labels import find_token_classes, infer_labels
from data.inference.leakage import find_label_copies, is_named_like_time, is_row_counter
from data.names import format_names, make_column_names
from data.parsing.raw_table import RawTable
from data.readers.base import FileContent
from data.readers.libsvm import infer_first_index, is_libsvm
from data.schema import Column, ColumnRole, LabelFormat, MatrixFormat, Schema
from data.splits import DataError, Split


def infer_table_schema(
    train: RawTable, test: RawTable | None, options: TableOptions, log: InferenceLog
) -> tuple[Schema, Split]:
    """Return the schema and the samples of a training table. Test labels are never read."""
    if len(train.names) == 1:
        raise DataError(
            f"{train.path}: has one column, but needs a label and features; "
            "set dataset.delimiter to the character between its cells"
        )
    if not train.has_header:
        log.add_note(
            f"{train.path.name} has no header (dataset.header), so columns are matched by position."
        )
    excluded = {column_roles.resolve_column(train, "drop", key) for key in options.drop}
    categorical = {
        column_roles.resolve_column(train, "categorical", key) for key in options.categorical
    }
    kept = categorical | {column_roles.resolve_column(train, "keep", key) for key in options.keep}
    label_column = None
    if options.label is not None:
        label_column = column_roles.resolve_column(train, "label", options.label)
    assigned = kept if label_column is None else kept | {label_column}

    id_column = id_name = None
    if options.id is None:
        id_column, id_name = column_roles.infer_id(train, test, assigned, log)
    elif options.id is not False:
        id_column, id_name = column_roles.resolve_id(train, test, options.id, label_column)
    if id_column is not None:
        excluded.add(id_column)
    excluded |= _find_other_ids(train, excluded | assigned, log)

    if label_column is None:
        label_column, reason = column_roles.infer_label_column(train, test, excluded)
        log.add_task_note(f"The label is {train.names[label_column]}, {reason} (dataset.label).")
    label_name = train.names[label_column]
    starts_with_counter = is_row_counter(train.parse_column(0).values)
    as_written = label_column in kept
    token_classes = find_token_classes(train, label_column, as_written)
    train, row_indices = drop_unlabeled_rows(train, label_column, token_classes)
    label_format, y = _read_training_labels(train, label_column, options, log, as_written)
    if id_column in kept:
        excluded.discard(id_column)
    excluded.add(label_column)

    candidates = [column for column in range(len(train.names)) if column not in excluded]
    features = infer_features(train, candidates, categorical, options.day_first, log)
    if not features:
        raise DataError(f"{train.path}: has no features, only {format_names(train.names)}")
    kept_names = {train.names[column] for column in kept}
    unchecked = {name: each.values for name, each in features.items() if name not in kept_names}
    is_classification = label_format.type != "number"
    leaks = {}
    first_name = train.names[0]
    is_trend = not is_classification and is_named_like_time(first_name)
    if starts_with_counter and first_name in unchecked and not is_trend:
        leaks["row numbers"] = [first_name]
    leaks["copies of the label"] = _find_unusable_copies(
        test, unchecked, label_name, y, is_classification
    )
    for reason, names in leaks.items():
        if len(names) < len(features):
            log.add_column_note(f"Left out as {reason} (dataset.keep)", names)
            features = {name: each for name, each in features.items() if name not in names}

    roles: dict[str | None, ColumnRole] = {id_name: "id", label_name: "label"}
    columns = {name: Column(name, roles.get(name, "ignored")) for name in train.names}
    columns |= {name: feature.column for name, feature in features.items()}
    columns |= {name: replace(columns[name], is_kept=True) for name in kept_names & set(features)}
    schema = Schema(
        reader="frame",
        columns=tuple(columns.values()),
        labels=label_format,
        label_column=label_name,
        id_column=id_name,
        has_header=train.has_header,
        file_options=options.file,
    )
    X = build_frame({name: feature.values for name, feature in features.items()})
    ids = None if id_column is None else train.get_text(id_column)
    return schema, Split(X, y, ids, len(train.empty_row_offsets), row_indices=row_indices)


def infer_matrix_schema(
    path: Path, train: Split, others: list[FileContent], options: TableOptions, log: InferenceLog
) -> tuple[Schema, Split]:
    """Return the schema and the samples of a training matrix with a separate label vector."""
    if train.y is None:
        raise DataError(f"{path}: holds a sparse matrix but no labels; use a LIBSVM or MAT file")
    if options.drop or options.categorical:
        keys = "dataset.drop and dataset.categorical"
        raise DataError(f"{path}: holds a matrix, but {keys} need a table with columns")
    label_table = RawTable.from_vectors(path, {"labels": train.y})
    label_format, y = infer_labels(label_table, 0, options.task, log)
    label_name = options.label if isinstance(options.label, str) else "label"
    id_name = options.id if isinstance(options.id, str) else "id"
    schema = Schema(
        labels=label_format, label_column=label_name, id_column=id_name, file_options=options.file
    )

    X = train.X
    is_sparse = sparse.issparse(X)
    if not is_sparse and any(map(_is_matrix_with_nan, [train, *others])):
        # Missing values are imputed only in data frames.
        columns = [Column(name, type="number") for name in make_column_names(X.shape[1])]
        columns.append(Column(label_name, "label"))
        schema = replace(schema, reader="frame", columns=tuple(columns), has_header=False)
        return schema, convert_to_frame(schema, path, train, "train")
    first_index = None
    if is_sparse and is_libsvm(path):
        zero_based = options.file.zero_based
        first_index = infer_first_index(X) if zero_based is None else int(not zero_based)
        if zero_based is None and first_index:
            log.add_note(f"{path.name} has no index 0, so indices start at 1 (dataset.zero_based).")
        if train.groups is not None:
            log.add_note("Samples with the same qid stay in one split.")
    matrix = MatrixFormat(
        feature_count=X.shape[1] - (first_index or 0),
        dtype=X.dtype.name,
        is_sparse=is_sparse,
        first_index=first_index,
    )
    schema = replace(schema, matrix=matrix)
    return schema, replace(train, X=validate_matrix(schema, path, X), y=y)


def _find_other_ids(train: RawTable, assigned: set[int], log: InferenceLog) -> set[int]:
    """Return the identifier columns that are not in `assigned`."""
    identifiers = column_roles.find_identifier_columns(train)
    columns = [column for column in identifiers if column not in assigned]
    names = [train.names[column] or "#" for column in columns]
    log.add_column_note("Left out as ids (dataset.keep)", names)
    return set(columns)


def _read_training_labels(
    train: RawTable, column: int, options: TableOptions, log: InferenceLog, as_written: bool
) -> tuple[LabelFormat, np.ndarray]:
    try:
        return infer_labels(train, column, options.task, log, as_written)
    except DataError as error:
        if options.label is not None:
            raise
        raise DataError(f"{error} (if that is not the label, set dataset.label)") from None


def _find_unusable_copies(
    test: RawTable | None,
    columns: dict[str, ColumnValues],
    label_name: str,
    y: np.ndarray,
    is_classification: bool,
) -> list[str]:
    """Return the names of the `columns` that reveal the label."""
    copies = find_label_copies(columns, y, is_classification)
    if test is not None and test.find_column(label_name) is None:
        # A column that is known for unlabeled samples is a valid feature, however predictive.
        return [name for name in copies if not _has_values(test, name)]
    return copies


def _has_values(table: RawTable, name: str) -> bool:
    column = table.find_column(name)
    return column is not None and not table.is_column_empty(column)


def _is_matrix_with_nan(content: FileContent) -> bool:
    if not isinstance(content, Split) or sparse.issparse(content.X):
        return False
    return bool(np.isnan(content.X.min()))
