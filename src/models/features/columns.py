"""Reading the columns of a data frame as numbers."""

from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd

from models.base import Array

NUMERIC_KINDS = "biufM"
EPOCH = np.datetime64("1899-12-30", "s")  # as in spreadsheets
_MAX_LISTED_COLUMNS = 12


def stringify_column_names(frame: pd.DataFrame) -> pd.DataFrame:
    """Return `frame` with string column names."""
    return frame if frame.columns.inferred_type == "string" else frame.rename(columns=str)


def require_columns(frame: pd.DataFrame, names: Iterable[str]) -> None:
    """Raise `ValueError` if `frame` lacks any of the columns `names`."""
    columns = set(frame.columns.tolist())
    absent = [name for name in names if name not in columns]
    if absent:
        raise ValueError(f"the input lacks columns that training had: {format_names(absent)}")


def extract_numbers(frame: pd.DataFrame, names: list[str], date_columns: Collection[str]) -> Array:
    """Return the columns `names` as a matrix, with dates in days and NaN for missing values."""
    if names != frame.columns.tolist():
        frame = frame[names]
    if all(dtype == np.float64 for dtype in set(frame.dtypes)):
        values = frame.to_numpy(np.float64)
    else:
        columns = [_convert_column(frame[name], name in date_columns) for name in names]
        values = np.array(columns).T
    has_infinity = np.isinf(values).any(axis=0)
    if has_infinity.any():
        raise ValueError(f"column {names[has_infinity.argmax()]!r} holds an infinite value")
    return values


def _convert_column(column: pd.Series, is_date: bool) -> Array:
    if is_date:
        return convert_to_days(column)
    try:
        return column.to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(f"column {column.name!r} must hold numbers ({error})") from error


def convert_to_days(column: pd.Series) -> Array:
    """Return the days since `EPOCH` of datetimes or ISO 8601 text."""
    try:
        dates = pd.to_datetime(column, format="ISO8601", utc=True, cache=False).to_numpy("M8[s]")
    except (TypeError, ValueError) as error:
        raise ValueError(f"column {column.name!r} must hold dates like 2024-01-31") from error
    return (dates - EPOCH) / np.timedelta64(1, "D")


def format_names(names: list[str]) -> str:
    """Join column names, abbreviating a long list."""
    text = ", ".join(names[:_MAX_LISTED_COLUMNS])
    if len(names) > _MAX_LISTED_COLUMNS:
        return f"{text} and {len(names) - _MAX_LISTED_COLUMNS} more"
    return text


def format_notes(columns_by_action: dict[str, list[str]]) -> list[str]:
    """Return one sentence for each action that applies to a column."""
    return [f"{key}: {format_names(names)}." for key, names in columns_by_action.items() if names]


def format_uninformative_columns(names: list[str]) -> str:
    """Return the warning for input columns that are all missing or all unseen, or ""."""
    if not names:
        return ""
    return f"No row has a value that the model knows in: {format_names(names)}."
