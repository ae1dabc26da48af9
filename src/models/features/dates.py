"""Calendar and time-of-day parts of dates, which are given in days since `columns.EPOCH`."""

import numpy as np

from models.base import Array
from models.features.columns import EPOCH

# The length of each part's cycle, in days.
CYCLE_DAYS = {"time_of_day": 1.0, "weekday": 7.0, "day_of_month": 31.0, "day_of_year": 366.0}
COVERED_CYCLE_FRACTION = 0.97
HARMONIC_COUNTS = {"time_of_day": 3, "weekday": 3, "day_of_month": 1, "day_of_year": 3}
_EPOCH_WEEKDAY = 5  # a Saturday; Monday is 0
_CALENDAR_UNITS = {"day_of_month": "M8[M]", "day_of_year": "M8[Y]"}


def compute_part(days: Array, part: str) -> Array:
    """Return the days since the start of the cycle `part`, and NaN for a missing date."""
    if part == "time_of_day":
        return np.round(days % 1, 6)
    whole_days = np.floor(days)
    if part == "weekday":
        return (whole_days + _EPOCH_WEEKDAY) % 7
    dates = EPOCH.astype("M8[D]") + np.nan_to_num(whole_days).astype("m8[D]")
    elapsed_days = (dates - dates.astype(_CALENDAR_UNITS[part])).astype(float)
    return np.where(np.isnan(days), np.nan, elapsed_days)


def select_parts(days: Array, is_extrapolated: bool) -> list[str]:
    """Return the parts that vary. If new dates are later, training must also cover their cycle."""
    days = np.unique(days[~np.isnan(days)])
    if len(days) < 2:
        return []
    span = days[-1] - days[0] + np.diff(days).min()
    return [
        part
        for part, cycle_days in CYCLE_DAYS.items()
        if np.ptp(compute_part(days, part)) > 0
        and (span >= COVERED_CYCLE_FRACTION * cycle_days or not is_extrapolated)
    ]


def compute_harmonics(values: Array, part: str) -> dict[str, Array]:
    """Return sines and cosines of a part by name, which are continuous where its cycle restarts."""
    features = {}
    for order in range(1, HARMONIC_COUNTS[part] + 1):
        angles = (2 * np.pi * order / CYCLE_DAYS[part]) * values
        features[f"{part} sin {order}"] = np.sin(angles)
        features[f"{part} cos {order}"] = np.cos(angles)
    return features
