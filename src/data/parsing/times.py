"""Parsing times of day as seconds since midnight."""

import re

import numpy as np
import pandas as pd

from data.parsing.numbers import is_missing

_TIME = re.compile(
    r"(\d\d?):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?\s*(?:([ap])\.?m\.?)?", re.IGNORECASE
)
_SECONDS_PER_HOUR = 3600
_SECONDS_PER_MINUTE = 60
_HALF_DAY_HOURS = 12


def parse_time(cell: str) -> float:
    """Return the seconds of 21:30, 21:30:00 or 9:30 PM, or NaN for any other text."""
    match = _TIME.fullmatch(cell.strip())
    if match is None:
        return np.nan
    hours, minutes, seconds, period = match.groups()
    hour = int(hours)
    if period:
        hour = hour % _HALF_DAY_HOURS + _HALF_DAY_HOURS * (period.lower() == "p")
    return hour * _SECONDS_PER_HOUR + int(minutes) * _SECONDS_PER_MINUTE + float(seconds or 0)


def parse_times(codes: np.ndarray, texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return the seconds of a factorized column, and the rows that are not times or missing."""
    seconds = np.array(list(map(parse_time, texts)))
    is_invalid = np.isnan(seconds) & ~np.array(list(map(is_missing, texts)), bool)
    return seconds[codes], np.flatnonzero(is_invalid[codes])


def convert_time_column(column: pd.Series) -> np.ndarray:
    """Return the seconds of a data frame's column of times. Numbers are taken as seconds."""
    if column.dtype.kind in "iuf":
        return column.to_numpy(np.float64, na_value=np.nan)
    codes, values = column.factorize(use_na_sentinel=False)
    seconds, invalid_rows = parse_times(codes, list(map(str, values)))
    if len(invalid_rows):
        raise ValueError(f"column {column.name!r} must hold times like 21:30:00")
    return seconds
