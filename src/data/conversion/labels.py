"""Reading labels in a known `LabelFormat`."""

from collections.abc import Collection
from pathlib import Path

import numpy as np

from data.names import format_names
from data.parsing.categories import normalize_category
from data.parsing.numbers import is_missing
from data.parsing.raw_table import RawTable
from data.schema import LabelFormat
from data.splits import DataError

MAX_LABEL_LENGTH = 200
_MAX_EXACT_INTEGER = 2**53  # in float64


def read_labels(table: RawTable, column: int, label_format: LabelFormat) -> np.ndarray:
    """Return a column's labels, or raise DataError for the first missing or invalid one."""
    if label_format.type == "text":
        return _read_text_classes(table, column, label_format)
    if label_format.type == "integer":
        return _read_integer_classes(table, column, label_format)
    return table.require_numbers(column)


def read_split_labels(
    table: RawTable, column: int | None, label_format: LabelFormat, split_name: str
) -> np.ndarray | None:
    """Read the labels of one split. Test samples get None unless every row has a label."""
    if column is None:
        return None
    if split_name == "test" and len(find_unlabeled_rows(table, column, label_format.text_classes)):
        return None
    return read_labels(table, column, label_format)


def read_label_vector(
    path: Path, y: np.ndarray | None, label_format: LabelFormat, split_name: str
) -> np.ndarray | None:
    """Read labels that a file stores separately from its matrix of samples."""
    if y is None:
        return None
    table = RawTable.from_vectors(path, {"labels": y})
    return read_split_labels(table, 0, label_format, split_name)


def find_unlabeled_rows(table: RawTable, column: int, classes: Collection[str]) -> np.ndarray:
    """Return the rows whose label is a missing-value token that is not one of `classes`."""
    rows = table.parse_column(column).find_missing_rows()
    if not len(rows) or not classes:
        return rows
    codes, texts = table.factorize_column(column)
    is_unlabeled = np.array([is_missing(text) and text not in classes for text in texts])
    return np.flatnonzero(is_unlabeled[codes])


def drop_unlabeled_rows(
    table: RawTable, column: int, classes: Collection[str]
) -> tuple[RawTable, np.ndarray | None]:
    """Return the rows that have a label, and their indices unless they are all the rows."""
    unlabeled_rows = find_unlabeled_rows(table, column, classes)
    if not len(unlabeled_rows):
        return table, None
    if len(unlabeled_rows) == len(table):
        raise DataError(f"{table.path}: no row has a label")
    rows = np.delete(np.arange(len(table)), unlabeled_rows)
    return table.take_rows(rows), rows


def get_accepted_classes(label_format: LabelFormat) -> dict[int, int]:
    """Map each number that a file may use as a label to its class."""
    if label_format.strict:
        return label_format.class_map
    return {label: label for label in label_format.class_map.values()} | label_format.class_map


def is_integer(values: np.ndarray) -> np.ndarray:
    """Return the mask of the floats that represent an integer exactly."""
    return (values == np.round(values)) & (np.abs(values) < _MAX_EXACT_INTEGER)


def _read_text_classes(table: RawTable, column: int, label_format: LabelFormat) -> np.ndarray:
    """Return the labels, spelled as in the training file where they match a class."""
    classes = {name.casefold(): name for name in label_format.text_classes}
    classes |= {normalize_category(name): name for name in label_format.text_classes}
    classes |= {name: name for name in label_format.text_classes}
    codes, texts = table.factorize_column(column)
    labels = []
    for code, text in enumerate(texts):
        if not 0 < len(text) <= MAX_LABEL_LENGTH:
            cause = f"is longer than {MAX_LABEL_LENGTH} characters" if text else "is missing"
            raise table.make_error((codes == code).argmax(), column, f"the label {cause}")
        keys = (text, normalize_category(text), text.casefold())
        labels.append(next((classes[key] for key in keys if key in classes), text))
    return np.array(labels)[codes]


def _read_integer_classes(table: RawTable, column: int, label_format: LabelFormat) -> np.ndarray:
    values = table.require_numbers(column)
    classes = get_accepted_classes(label_format)
    is_valid = np.isin(values, list(classes)) if classes else is_integer(values)
    if not is_valid.all():
        row = is_valid.argmin()
        *others, last = list(map(str, label_format.class_map)) or ["an integer"]
        expected = f"{format_names(others)} or {last}" if others else last
        raise table.make_error(row, column, f"the label is {values[row]:g}, but must be {expected}")
    if not classes:
        return values.astype(np.int64)
    distinct, indices = np.unique(values, return_inverse=True)
    return np.array([classes[int(value)] for value in distinct])[indices]
