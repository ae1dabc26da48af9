"""Samples as a dense or sparse matrix with a fixed number of features and no missing values."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import sparse

from data.conversion.labels import get_accepted_classes, read_label_vector, read_split_labels
from data.names import LABEL_NAMES
from data.parsing.raw_table import RawTable
from data.readers.base import FileContent, ReadOptions
from data.readers.files import read_file
from data.readers.libsvm import apply_index_base, is_libsvm
from data.schema import MatrixFormat, Samples, Schema
from data.splits import DataError, Split


def read_matrix(schema: Schema, path: Path) -> Split:
    """Read new input as a matrix with the training features."""
    options = ReadOptions(
        label=schema.label_column, id=schema.id_column, numeric=True, file=schema.file_options
    )
    return convert_to_matrix(schema, path, read_file(path, options), "test")


def convert_to_matrix(schema: Schema, path: Path, content: FileContent, split_name: str) -> Split:
    """Convert `content` to the width, dtype and storage of the training samples."""
    if isinstance(content, Split) and _has_label_column(schema.matrix, content):
        content = RawTable.from_matrix(path, content.X)
    if isinstance(content, RawTable):
        split = _convert_table(schema, content, split_name)
    else:
        y = read_label_vector(path, content.y, schema.labels, split_name)
        split = replace(content, X=validate_matrix(schema, path, content.X), y=y)
    if split.y is None and split_name != "test":
        raise DataError(f"{path}: the {split_name} samples have no labels")
    X = split.X.astype(schema.matrix.dtype, copy=False)
    if sparse.issparse(X) != schema.matrix.is_sparse:
        X = sparse.csr_matrix(X) if schema.matrix.is_sparse else X.toarray()
    return replace(split, X=X)


def _has_label_column(matrix: MatrixFormat, content: Split) -> bool:
    is_dense = isinstance(content.X, np.ndarray)
    return is_dense and content.y is None and content.X.shape[1] == matrix.feature_count + 1


def _convert_table(schema: Schema, table: RawTable, split_name: str) -> Split:
    id_column = table.find_column(schema.id_column or "id", "")
    columns, label_column = _locate_columns(schema, table, id_column, split_name != "test")
    if split_name == "test" and id_column is None and table.inner_empty_row_offsets:
        # Skipping the row would misalign every later prediction.
        location = table.locate_row(table.inner_empty_row_offsets[0])
        raise DataError(
            f"{table.path}: a row above {location} has only empty cells, and this model does not "
            "accept missing values; fill or delete the row"
        )
    y = read_split_labels(table, label_column, schema.labels, split_name)
    ids = None if id_column is None else table.get_text(id_column)
    return Split(table.require_matrix(columns), y, ids, len(table.empty_row_offsets))


def _locate_columns(
    schema: Schema, table: RawTable, id_column: int | None, needs_label: bool
) -> tuple[list[int], int | None]:
    """Return the indices of the feature columns and of the label column."""
    feature_count = schema.matrix.feature_count
    label_column = table.find_column(schema.label_column, *LABEL_NAMES)
    columns = [index for index in range(len(table.names)) if index not in (id_column, label_column)]
    required_count = feature_count + (label_column is None and needs_label)
    if len(columns) > required_count and table.is_column_empty(columns[-1]):
        columns.pop()  # the rows end in a delimiter
    try:
        named_columns = schema.matrix.find_features(table.names)
    except ValueError as error:
        raise DataError(f"{table.path}: {error}") from None
    if named_columns is not None:
        unused = set(columns) - set(named_columns)
        if label_column is None and len(unused) == 1:
            label_column = unused.pop()
        columns = named_columns
    elif label_column is None and len(columns) == feature_count + 1:
        _reject_ambiguous_index_base(schema, table, columns[0])
        label_column = _choose_label_column(schema, table, columns[0], columns[-1])
        columns.remove(label_column)
    if len(columns) != feature_count or (label_column is None and needs_label):
        expected = f"a label and {feature_count} features"
        if not needs_label:
            expected += f", or {feature_count} alone"
        raise DataError(f"{table.path}: has {len(table.names)} columns, but must have {expected}")
    return columns, label_column


def _reject_ambiguous_index_base(schema: Schema, table: RawTable, first: int) -> None:
    """A zero-based LIBSVM training file whose first feature is all 0 was read as one-based."""
    is_base_assumed = schema.matrix.first_index == 1 and schema.file_options.zero_based is None
    if is_base_assumed and not table.parse_column(first).values.any():
        raise DataError(
            f"{table.path}: its first column is all 0, and may be an index 0 that the LIBSVM "
            "training file omits; train with dataset.zero_based=true or false"
        )


def _choose_label_column(schema: Schema, table: RawTable, first: int, last: int) -> int:
    """Return the schema's end of the row, unless only the other end holds valid classes."""
    default = first if schema.matrix.label_first else last
    other = last if schema.matrix.label_first else first
    if not schema.labels.class_map or schema.labels.strict:
        return default
    classes = list(get_accepted_classes(schema.labels))

    def holds_classes(column: int) -> bool:
        values = table.parse_column(column).values
        return bool(np.isin(values, classes).all() and values.any())  # corner pixels are all 0

    return other if holds_classes(other) and not holds_classes(default) else default


def validate_matrix(schema: Schema, path: Path, X: Samples) -> Samples:
    """Apply the index base of a LIBSVM file, then check the width and that values are finite."""
    matrix = schema.matrix
    if sparse.issparse(X) and is_libsvm(path):
        X = apply_index_base(schema, path, X, matrix.feature_count)
    if X.shape[1] != matrix.feature_count:
        cause = f"the samples have {X.shape[1]} features, but must have {matrix.feature_count}"
        raise DataError(f"{path}: {cause}")
    values = X.data if sparse.issparse(X) else X
    if np.isfinite(np.einsum("i->", values.ravel())) or np.isfinite(values).all():
        return X
    index = int(np.isfinite(values).argmin())
    row = index // matrix.feature_count
    if sparse.issparse(X):
        row = int(np.searchsorted(X.indptr, index, "right")) - 1
    raise DataError(f"{path}, sample {row + 1}: holds {values.flat[index]}, not a finite number")
