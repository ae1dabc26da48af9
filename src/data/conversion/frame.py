"""Samples as a data frame of number, date and text columns, which may have missing values."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from data.conversion.labels import drop_unlabeled_rows, read_label_vector, read_split_labels
from data.names import format_names
from data.parsing.dates import parse_dates, require_times
from data.parsing.raw_table import RawTable
from data.readers.base import FileContent, ReadOptions
from data.readers.files import read_file
from data.readers.libsvm import apply_index_base, is_libsvm
from data.schema import Column, Schema
from data.splits import DataError, Split

ColumnValues: TypeAlias = np.ndarray | pd.Categorical  # floats, datetimes or text


def read_frame(schema: Schema, path: Path) -> Split:
    """Read new input as a data frame with the training columns."""
    has_numbers = any(feature.type == "number" for feature in schema.features)
    options = ReadOptions(
        label=schema.label_column,
        id=schema.id_column,
        header=get_header_option(schema.has_header, has_numbers),
        decimal_separators=schema.decimal_separators,
        column_names=tuple(schema.feature_columns),
        file=schema.file_options,
    )
    return convert_to_frame(schema, path, read_file(path, options), "test")


def get_header_option(train_has_header: bool, train_has_numbers: bool) -> bool | None:
    """Return `ReadOptions.header` for further files. Only numeric columns reveal a header."""
    if train_has_numbers and not train_has_header:
        return None
    return train_has_header


def build_frame(columns: Mapping[str, ColumnValues]) -> pd.DataFrame:
    """Build a data frame. The numbers go in as one block, because pandas is slow per column."""
    numbers = {name: values for name, values in columns.items() if values.dtype.kind == "f"}
    others = {name: values for name, values in columns.items() if name not in numbers}
    if not numbers:
        return pd.DataFrame(others)
    frame = pd.DataFrame(np.array(list(numbers.values())).T, columns=list(numbers), copy=False)
    if not others:
        return frame
    return frame.join(pd.DataFrame(others))[list(columns)]


def convert_to_frame(schema: Schema, path: Path, content: FileContent, split_name: str) -> Split:
    """Convert `content` to samples with the names, order and types of the training columns."""
    y = ids = row_indices = None
    if isinstance(content, Split):
        if sparse.issparse(content.X) and is_libsvm(path):
            X = apply_index_base(schema, path, content.X, len(schema.features))
            if X.shape[1] > len(schema.features):
                cause = f"has {X.shape[1]} features, but must have {len(schema.features)}"
                raise DataError(f"{path}: {cause}")
            content = replace(content, X=X)
        row_indices = content.row_indices
        if content.X.shape[1] > len(schema.columns):
            raise _make_width_error(schema, path, content.X.shape[1])
        y = read_label_vector(path, content.y, schema.labels, split_name)
        ids = content.ids
        content = RawTable.from_matrix(path, content.X)
    table = _apply_training_names(schema, content)
    features = _locate_features(schema, table)
    # A feature whose name differs from the label's only in letter case is still a feature.
    feature_indices = {column for _, column in features}
    label_column = table.find_column(schema.label_column)
    if y is None and label_column is not None and label_column not in feature_indices:
        if split_name != "test":
            table, row_indices = drop_unlabeled_rows(
                table, label_column, schema.labels.text_classes
            )
        y = read_split_labels(table, label_column, schema.labels, split_name)
    table.prefetch_columns(column for feature, column in features if feature.type != "text")
    X = build_frame({each.name: _read_feature(table, column, each) for each, column in features})

    if y is None and split_name != "test":
        cause = f"the {split_name} samples have no labels in a column {schema.label_column!r}"
        raise DataError(f"{path}: {cause}")
    id_column = table.find_column(schema.id_column)
    id_is_feature = schema.id_column in schema.feature_columns
    if id_column is not None and (id_is_feature or id_column not in feature_indices):
        ids = table.get_text(id_column)

    if split_name == "test" and ids is None and table.inner_empty_row_offsets:
        return _restore_empty_rows(X, table)
    return Split(X, y, ids, len(table.empty_row_offsets), row_indices=row_indices)


def _restore_empty_rows(X: pd.DataFrame, table: RawTable) -> Split:
    """Reinsert the empty rows that precede a data row, so that predictions align with the input."""
    offsets = table.inner_empty_row_offsets
    X = X.reindex(np.insert(np.arange(len(X)), offsets, -1)).reset_index(drop=True)
    return Split(X, skipped_row_count=len(table.empty_row_offsets) - len(offsets))


def _locate_features(schema: Schema, table: RawTable) -> list[tuple[Column, int]]:
    """Pair each feature with its column index in `table`."""
    located = []
    absent = []
    for feature in schema.features:
        column = table.find_column(feature.name)
        if column is None:
            absent.append(feature.name)
        else:
            located.append((feature, column))
    if absent:
        raise DataError(
            f"{table.path}: lacks the columns {format_names(absent)}; add them, or train without "
            f"them (dataset.drop). It has {format_names(table.names)}"
        )
    return located


def _read_feature(table: RawTable, column: int, feature: Column) -> ColumnValues:
    if feature.type == "date":
        return parse_dates(table, column, feature.day_first)[0]
    if feature.type == "time":
        return require_times(table, column)
    if feature.type == "text":
        return table.get_categorical(column)
    return table.require_numbers(column, allow_missing=True)


def _apply_training_names(schema: Schema, table: RawTable) -> RawTable:
    """Name the columns by position if `table` or the training file has no header."""
    if table.has_header and (schema.has_header or set(schema.feature_columns) <= set(table.names)):
        return table
    if table.has_header and not table.names[0]:  # a saved index
        table = replace(table, cells=table.cells.remove_column(0))
    all_names = [column.name for column in schema.columns]
    without_label = [column.name for column in schema.columns if column.role != "label"]
    for names in (all_names, without_label, schema.feature_columns):
        if len(names) == len(table.names):
            return replace(table, cells=table.cells.rename_columns(names))
    raise _make_width_error(schema, table.path, len(table.names))


def _make_width_error(schema: Schema, path: Path, width: int) -> DataError:
    expected = f"{len(schema.columns)} with the label, or one fewer without"
    return DataError(f"{path}: has {width} columns, but must have {expected}")
