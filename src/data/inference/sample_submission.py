"""Deriving the prediction file's columns, row order and ids from a sample submission."""

import string
from dataclasses import replace

import numpy as np
import pandas as pd

from data.names import format_names, normalize_name
from data.parsing.raw_table import RawTable
from data.schema import Schema
from data.splits import DataError, Split, Splits
from data.submissions import format_labels

SUBMISSION_FILE = "submission.csv"


def find_sample_id(sample: RawTable, train_names: list[str], test_names: list[str]) -> str | None:
    """Return the sample's id column: one that the test file has, or else the first of several."""
    test_keys = set(map(normalize_name, test_names))
    shared_names = [name for name in sample.names if normalize_name(name) in test_keys]
    if len(sample.names) == 1:
        return None
    if shared_names:
        return shared_names[0]
    train_keys = set(map(normalize_name, train_names))
    return next((name for name in sample.names if normalize_name(name) not in train_keys), None)


def apply_sample_submission(splits: Splits, sample: RawTable, id_name: str | None) -> Splits:
    """Give the test samples the sample's order and ids, and the schema its columns."""
    if splits.test is None:
        raise DataError("dataset.sample_submission needs a test file: add dataset.test=test.csv")
    if len(sample) != len(splits.test):
        raise DataError(
            f"{sample.path}: has {len(sample)} rows, but the test file has {len(splits.test)}"
        )
    test = replace(splits.test, ids=None)
    if id_name is not None:
        test = _order_by_sample(splits.test, sample, sample.names.index(id_name))
    value_names = [name for name in sample.names if name != id_name]
    submission = replace(
        splits.schema.submission,
        file_name=SUBMISSION_FILE,
        number_rows=id_name is not None,
        header=tuple(sample.names),
        id_name=id_name,
        probability_columns=_match_probability_columns(splits, sample, value_names),
    )
    return replace(splits, test=test, schema=replace(splits.schema, submission=submission))


def _order_by_sample(test: Split, sample: RawTable, id_column: int) -> Split:
    """Match ids as text or, for spellings such as 007 and 7, as numbers."""
    sample_ids = sample.get_text(id_column)
    if test.ids is None or np.array_equal(test.ids, sample_ids):
        return replace(test, ids=sample_ids)
    test_keys = pd.Index(test.ids).astype(str).str.strip()
    sample_keys = pd.Index(sample_ids).str.strip()
    if not sample_keys.isin(test_keys).all():
        numeric_keys = [pd.to_numeric(keys, errors="coerce") for keys in (test_keys, sample_keys)]
        if not any(keys.isna().any() for keys in numeric_keys):
            test_keys, sample_keys = numeric_keys
    for row in np.flatnonzero(~sample_keys.isin(test_keys) | sample_keys.duplicated())[:1]:
        cause = "is repeated" if sample_keys[row] in test_keys else "is not in the test file"
        raise sample.make_error(row, id_column, f"the id {sample_ids[row]!r} {cause}")
    return replace(test.take(test_keys.get_indexer(sample_keys)), ids=sample_ids)


def _match_probability_columns(
    splits: Splits, sample: RawTable, names: list[str]
) -> dict[str, str]:
    """Map each probability column of the sample to its class. Empty for labels or targets."""
    schema = splits.schema
    if len(names) == 1:
        values = sample.parse_column(sample.names.index(names[0])).values
        has_fractions = bool((values[~np.isnan(values)] % 1).any())
        return {names[0]: schema.pos_label} if schema.pos_label and has_fractions else {}
    if splits.task != "classification":
        raise DataError(
            f"{sample.path}: has the columns {format_names(names)}, but a regression model "
            "predicts one; if they are classes, set dataset.task=classification"
        )
    columns = {}
    for label in splits.classes.tolist():
        name = _find_class_column(schema, label, [name for name in names if name not in columns])
        if name is None:
            cause = f"has no column for the class {label!r} among {format_names(names)}"
            raise DataError(f"{sample.path}: {cause}")
        columns[name] = str(label)
    # A column for a class that training lacks gets the probability 0.
    return {name: columns.get(name, "") for name in names}


def _find_class_column(schema: Schema, label: object, names: list[str]) -> str | None:
    """Find the class by its name, in any spelling, or after a prefix as in Status_C."""
    (text,) = format_labels(schema, [label])
    matches = (
        [name for name in names if name == text]
        or [name for name in names if normalize_name(name) == normalize_name(text)]
        or [name for name in names if name.casefold().endswith(f"_{text.casefold()}")]
        or [name for name in names if name.lstrip(string.ascii_letters + " ") == text]
    )
    return min(matches, key=len, default=None)
