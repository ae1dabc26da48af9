"""Detecting feature columns whose test values differ sharply from their training values."""

import pandas as pd

from data.names import format_names
from data.parsing.categories import normalize_category

MIN_TEST_ROWS = 10
# The share of test rows by which a column must differ from what a random split would give.
MIN_SHIFTED_SHARE = 0.4
MIN_EXTRAPOLATED_SHARE = 0.2


def describe_shift(train: pd.DataFrame, test: pd.DataFrame, ignored: set[str]) -> list[str]:
    """Return a warning for each kind of shift, naming the columns and their shares of test rows."""
    if len(test) < MIN_TEST_ROWS:
        return []
    names = [name for name in train.columns if name not in ignored]
    numeric_names = [name for name in _list_numeric_columns(train) if name not in ignored]
    text_names = sorted(set(names) - set(numeric_names), key=names.index)
    missing_shares = test[names].isna().mean()
    is_emptier = missing_shares - train[names].isna().mean() >= MIN_SHIFTED_SHARE
    shares_by_kind = {
        "categories that training lacks": pd.Series(
            {name: _measure_unseen_share(train[name], test[name]) for name in text_names}
        ),
        "values outside the training range": _measure_outside_shares(train[numeric_names], test),
        "missing values": missing_shares[is_emptier],
    }
    warnings = []
    for kind, shares in shares_by_kind.items():
        shifted = shares[shares >= MIN_SHIFTED_SHARE]
        if len(shifted):
            columns = format_names([f"{name} ({share:.0%})" for name, share in shifted.items()])
            warnings.append(
                f"Many test rows have {kind}, so validation scores may not hold: {columns}."
            )
    return warnings


def find_extrapolated_columns(train: pd.DataFrame, test: pd.DataFrame) -> list[str]:
    """Return the number and date columns with many test values outside the training range."""
    shares = _measure_outside_shares(train[_list_numeric_columns(train)], test)
    return shares.index[shares >= MIN_EXTRAPOLATED_SHARE].tolist()


def _list_numeric_columns(frame: pd.DataFrame) -> list[str]:
    return [name for name, dtype in frame.dtypes.items() if dtype.kind in "fM"]


def _measure_outside_shares(train: pd.DataFrame, test: pd.DataFrame) -> pd.Series:
    shares = [pd.Series(dtype=float)]
    for kind in ("number", "datetime"):
        known = train.select_dtypes(kind)
        values = test[known.columns].to_numpy()
        if len(known.columns):
            is_outside = (values < known.min().to_numpy()) | (values > known.max().to_numpy())
            shares.append(pd.Series(is_outside.mean(axis=0), known.columns))
    return pd.concat(shares)


def _measure_unseen_share(train: pd.Series, test: pd.Series) -> float:
    """Return the share of new values, or 0 if names or free text make that share expected."""
    train_counts = train.value_counts()
    test_counts = test.value_counts()
    expected_share = (train_counts == 1).sum() / len(train)  # the Good-Turing estimate
    if expected_share > 1 - MIN_SHIFTED_SHARE:
        return 0.0
    known = {normalize_category(str(text).strip()) for text in train_counts.index}
    is_new = [normalize_category(str(text).strip()) not in known for text in test_counts.index]
    share = test_counts[is_new].sum() / len(test)
    return share if share - expected_share >= MIN_SHIFTED_SHARE else 0.0
