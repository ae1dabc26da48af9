"""Finding the columns that make rows dependent: a time column, or a group column.

Only feature and id columns are read. The labels of the test file never take part.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from data.inference.column_roles import is_named_like_id, resolve_column
from data.inference.context import ColumnKey
from data.parsing.dates import is_date_column, parse_dates
from data.parsing.raw_table import RawTable
from data.schema import Schema
from data.splits import DataError

MIN_INFERRED_TIMES = 10  # distinct dates
MIN_INFERRED_GROUPS = 10
MIN_TEST_ROWS = 5
# A time split needs this share of the test dates to follow this share of the training dates.
TIME_ORDER_SHARE = 0.95
# A group column has at least the first share of its training rows in values that repeat, and at
# most the second share of its test rows in values that occur in training.
MIN_REPEATED_SHARE = 0.3
MAX_SEEN_SHARE = 0.05
# Without a test file, a column such as patient_id is a group if its values have at most this many
# rows on average. With more it is a category, such as store_id.
MAX_ROWS_PER_ID = 50
MAX_EXACT_INTEGER = 2**53


@dataclass(frozen=True)
class Dependence:
    """A column of the training table by which validation rows are separated."""

    column: int
    reason: str  # why it was inferred; empty if the user named it


@dataclass(frozen=True)
class TablePair:
    """The training table, and the test table if its columns have names."""

    train: RawTable
    test: RawTable | None
    schema: Schema
    day_first: bool | None = None

    def list_candidates(self) -> list[int]:
        """Return every column but the label, so that `dataset.drop` cannot move the split."""
        label_column = self.train.find_column(self.schema.label_column)
        return [column for column in range(len(self.train.names)) if column != label_column]

    def find_test_column(self, column: int) -> int | None:
        """Return the index in the test table of a training column, if there are enough rows."""
        if self.test is None or len(self.test) < MIN_TEST_ROWS:
            return None
        return self.test.find_column(self.train.names[column])


def find_time_column(tables: TablePair, key: ColumnKey | None) -> Dependence | None:
    """Resolve `dataset.time_column`. None infers it, and False disables it."""
    if key is not None:
        return _resolve_key(tables, "time_column", key)
    for column in tables.list_candidates():
        if _test_follows_training(tables, column):
            return Dependence(column, "the test dates follow the training dates")
    return None


def find_group_column(tables: TablePair, key: ColumnKey | None) -> Dependence | None:
    """Resolve `dataset.group_column`. None infers it, and False disables it."""
    if key is not None:
        return _resolve_key(tables, "group_column", key)
    candidates = [_infer_group(tables, column) for column in tables.list_candidates()]
    # Of nested groups, such as patients in clinics, the coarsest resembles the test file.
    return min(
        filter(None, candidates),
        key=lambda candidate: read_group_codes(tables.train, candidate.column).max(),
        default=None,
    )


def read_group_codes(table: RawTable, column: int) -> np.ndarray:
    """Return a code for each row. A row with an empty cell is a group of its own."""
    codes = pd.factorize(_read_keys(table, column))[0]
    is_missing = codes < 0
    codes[is_missing] = codes.max() + 1 + np.arange(is_missing.sum())
    return codes


def read_times(table: RawTable, column: int, day_first: bool | None) -> np.ndarray:
    """Return a column of dates or numbers as floats, with -inf for a missing value."""
    if is_date_column(table, column):
        times = _to_seconds(parse_dates(table, column, day_first)[0])
    else:
        times = table.require_numbers(column, allow_missing=True)
    return np.where(np.isnan(times), -np.inf, times)


def _resolve_key(tables: TablePair, option: str, key: ColumnKey) -> Dependence | None:
    if key is False:
        return None
    column = resolve_column(tables.train, option, key)
    if column not in tables.list_candidates():
        raise DataError(
            f"dataset.{option} and dataset.label are both {tables.train.names[column]!r}"
        )
    return Dependence(column, "")


def _test_follows_training(tables: TablePair, column: int) -> bool:
    test_column = tables.find_test_column(column)
    if tables.test is None or test_column is None or not is_date_column(tables.train, column):
        return False
    try:
        train_dates, day_first = parse_dates(tables.train, column, tables.day_first)
        test_dates, _ = parse_dates(tables.test, test_column, day_first)
    except DataError:  # if the column is a feature, reading it reports the cell
        return False
    train_times = _to_seconds(train_dates[~np.isnat(train_dates)])
    test_times = _to_seconds(test_dates[~np.isnat(test_dates)])
    if len(np.unique(train_times)) < MIN_INFERRED_TIMES or not len(test_times):
        return False
    test_start = np.quantile(test_times, 1 - TIME_ORDER_SHARE)
    return bool(
        test_start >= np.quantile(train_times, TIME_ORDER_SHARE)
        and test_start > np.median(train_times)
    )


def _infer_group(tables: TablePair, column: int) -> Dependence | None:
    train = tables.train
    name = train.names[column]
    is_id = name == tables.schema.id_column
    test_column = tables.find_test_column(column)
    if test_column is None and not (is_id or is_named_like_id(name)):
        return None
    numbers = train.parse_column(column).values
    if (numbers != np.floor(numbers))[~np.isnan(numbers)].any():  # a measurement
        return None
    counts = _read_keys(train, column).value_counts()
    repeated_share = counts[counts > 1].sum() / len(train)
    if len(counts) < MIN_INFERRED_GROUPS or repeated_share == 0:
        return None
    if repeated_share < MIN_REPEATED_SHARE and not is_id:
        return None
    if tables.test is None or test_column is None:
        is_category = len(train) > MAX_ROWS_PER_ID * len(counts) and not is_id
        return None if is_category else Dependence(column, "this id repeats")
    test_keys = _read_keys(tables.test, test_column).dropna()
    if len(test_keys) < MIN_TEST_ROWS:
        return None
    # The ids of a test file often restart, so their overlap with training tells nothing.
    if is_id:
        return Dependence(column, "this id repeats")
    if test_keys.isin(counts.index).mean() > MAX_SEEN_SHARE:
        return None
    return Dependence(column, "its values repeat in training and are new in the test file")


def _read_keys(table: RawTable, column: int) -> pd.Series:
    """Return a column as exact numbers if it has only those, and otherwise as text."""
    numbers, unparsed_rows = table.parse_column(column)
    if not len(unparsed_rows) and not (np.abs(numbers) >= MAX_EXACT_INTEGER).any():
        return pd.Series(numbers)
    codes, texts = table.factorize_column(column)
    return pd.Series(np.array([text.casefold() or None for text in texts], object)[codes])


def _to_seconds(dates: np.ndarray) -> np.ndarray:
    return (dates - np.datetime64(0, "s")) / np.timedelta64(1, "s")
