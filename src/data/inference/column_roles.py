"""Choosing the label and id columns of a table."""

import re

import numpy as np

from data.inference.context import ColumnKey, InferenceLog
from data.names import LABEL_NAMES, format_names, normalize_name
from data.parsing.raw_table import RawTable
from data.splits import DataError

_ROW_NUMBER_NAMES = frozenset(
    ["", "unnamed:0", "index", "rownames", "row", "rowid", "rownumber", "no", "nr", "#"]
    + [f"{prefix}no" for prefix in ("s", "sl", "sr", "serial")]
    + ["serial", "serialnumber"]
)
# pandas and R give these names to a saved index, whose values repeat after a concatenation.
_SAVED_INDEX_NAME = re.compile(r"|unnamed:0(\.\d+)*|level_?0|\.\.\.1", re.IGNORECASE)
_ID_SUFFIX = re.compile(r"[\s_.-][iI][dD]$|[a-z]I[dD]$")
_WORD_ENDING_IN_ID = re.compile(r"(pa|ac|lip|flu|liqu|sol|hum|hybr|(\b|_)(a|b|k|m|gr|val))id$")
_MAX_LISTED_COLUMNS = 30


def resolve_column(table: RawTable, option: str, key: ColumnKey) -> int:
    """Return the column that `dataset.<option>=<key>` selects by name, or else by position."""
    column = table.find_column(str(key))
    if column is not None and not str(key).startswith("-"):
        return column
    column_count = len(table.names)
    if type(key) is int and -column_count <= key < column_count:
        return key % column_count
    hint = f"the columns are {format_names(table.names, _MAX_LISTED_COLUMNS)}"
    if not table.has_header:
        hint = f"there is no header, so give a position from 0 to {column_count - 1}"
    raise DataError(f"{table.path}: dataset.{option}={key} is not a column; {hint}")


def is_named_like_id(name: str) -> bool:
    """Return whether `name` has the form of user_id or PassengerId."""
    return bool(_ID_SUFFIX.search(name))


def find_identifier_columns(table: RawTable) -> list[int]:
    """Return the columns with unique values that are named like ids, then row numbers."""
    keys = [normalize_name(name).replace(".", "") for name in table.names]
    columns = [index for index, name in enumerate(table.names) if is_named_like_id(name)]
    first_ends_in_id = keys[0].endswith("id") and 0 not in columns
    if first_ends_in_id and not _WORD_ENDING_IN_ID.search(table.names[0].lower()):
        columns.insert(0, 0)
    columns += [index for index, key in enumerate(keys) if key in _ROW_NUMBER_NAMES]
    columns = [column for column in columns if _has_unique_keys(table, column)]
    return columns + [
        column
        for column, name in enumerate(table.names)
        if column not in columns and _is_saved_index(table, column, name)
    ]


def resolve_id(
    train: RawTable, test: RawTable | None, key: ColumnKey, label_column: int | None
) -> tuple[int | None, str]:
    """Return the index and name of `dataset.id`. The index is None if only `test` has it."""
    if test and train.find_column(str(key)) is None and test.find_column(str(key)) is not None:
        return None, test.names[resolve_column(test, "id", key)]
    column = resolve_column(train, "id", key)
    if column == label_column:
        raise DataError(f"dataset.id and dataset.label are both {train.names[column]!r}")
    return column, train.names[column]


def infer_id(
    train: RawTable, test: RawTable | None, excluded: set[int], log: InferenceLog
) -> tuple[int | None, str | None]:
    """Return the index and name of the id column. The index is None if `train` has none."""
    name = None
    column = _find_id_column(train, excluded)
    if column is not None:
        name = train.names[column]
    elif test:
        shared = {
            index for index, each in enumerate(test.names) if train.find_column(each) is not None
        }
        test_column = _find_id_column(test, shared)
        if test_column is not None:
            name = test.names[test_column]
    if name is not None:
        log.add_note(f"The id is {name or 'the first column'}, not a feature (dataset.id).")
    return column, name


def infer_label_column(
    train: RawTable, test: RawTable | None, excluded: set[int]
) -> tuple[int, str]:
    """Return the index of the label column, and the reason for choosing it."""
    candidates = [
        column
        for column in range(len(train.names))
        if column not in excluded and not train.is_column_empty(column)
    ]
    if not candidates:
        raise DataError(f"{train.path}: no column is left to be the label")
    if test is not None and train.has_header and test.has_header:
        absent = [column for column in candidates if test.find_column(train.names[column]) is None]
        if len(absent) == 1:
            return absent[0], "the one column that the test file lacks"
    named_column = train.find_column(*LABEL_NAMES)
    if named_column is not None and named_column in candidates:
        previous_name = train.names[named_column - 1] if named_column else ""
        is_coordinate = (previous_name + train.names[named_column]).lower() == "xy"
        if is_coordinate and named_column != candidates[-1]:
            raise DataError(
                f"{train.path}: the label may be {train.names[named_column]}, or the last column, "
                f"{train.names[candidates[-1]]}; set dataset.label"
            )
        return named_column, "inferred from its name"
    return candidates[-1], "the last column"


def _find_id_column(table: RawTable, excluded: set[int]) -> int | None:
    """Prefer a column named id, then one like PassengerId, then row numbers."""
    column = table.find_column("id")
    if column is not None and column not in excluded:
        return column
    candidates = (each for each in find_identifier_columns(table) if each not in excluded)
    return next((each for each in candidates if _has_unique_keys(table, each)), None)


def _is_saved_index(table: RawTable, column: int, name: str) -> bool:
    if not _SAVED_INDEX_NAME.fullmatch(name.replace(" ", "")):
        return False
    return bool((table.parse_column(column).values % 1 == 0).all())


def _has_unique_keys(table: RawTable, column: int) -> bool:
    """Return whether no cell repeats and none is fractional, as measurements would be."""
    values = table.parse_column(column).values
    has_fractions = (values[np.isfinite(values)] % 1).any()
    return len(table.cells[column].unique()) == len(table) and not has_fractions
