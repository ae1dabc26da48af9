"""Finding columns that reveal the label."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from data.conversion.frame import ColumnValues

MIN_ROW_COUNT = 20  # in fewer rows, a column may match the label by chance
_TIME_NAME = re.compile(
    r"^[tx]$|time|hour|day|week|month|quarter|year|period|step|trend|epoch|cycle", re.IGNORECASE
)


def find_label_copies(
    columns: Mapping[str, ColumnValues], y: np.ndarray, is_classification: bool
) -> list[str]:
    """Return the columns that equal a regression target, or map one-to-one to the classes."""
    if len(y) < MIN_ROW_COUNT:
        return []
    if not is_classification:
        return [
            name
            for name, values in columns.items()
            if values.dtype.kind == "f" and values[0] == y[0] and np.array_equal(values, y)
        ]
    _, first_rows, class_indices = np.unique(y, return_index=True, return_inverse=True)
    reference_rows = first_rows[class_indices]  # for each row, the first row of its class

    def encodes_classes(values: ColumnValues) -> bool:
        codes = values.codes if isinstance(values, pd.Categorical) else values
        if codes[:MIN_ROW_COUNT].tolist() != codes[reference_rows[:MIN_ROW_COUNT]].tolist():
            return False  # rules out most columns without a full pass
        is_injective = len(set(codes[first_rows].tolist())) == len(first_rows)
        return is_injective and bool((codes == codes[reference_rows]).all())

    return [name for name, values in columns.items() if encodes_classes(values)]


def is_named_like_time(name: str) -> bool:
    """Return whether a counter called `name` is a time axis, which carries a trend."""
    return bool(_TIME_NAME.search(name))


def is_row_counter(values: ColumnValues) -> bool:
    """Return whether `values` count up from 0 or 1, which reveals the class in a sorted file."""
    if len(values) < MIN_ROW_COUNT or values.dtype.kind != "f":
        return False
    return values[0] in (0, 1) and bool((np.diff(values) == 1).all())
