"""Deciding whether each feature column holds numbers, dates, times or text."""

from typing import NamedTuple

import numpy as np

from data.conversion.frame import ColumnValues
from data.inference.context import InferenceLog
from data.parsing.dates import is_date_column, is_time_column, parse_dates, require_times
from data.parsing.raw_table import RawTable
from data.schema import Column

# Text in a numeric column is an error, not a category, up to this count or fraction of cells.
MAX_TYPO_COUNT = 2
MAX_TYPO_FRACTION = 0.05
MAX_NUMERIC_CATEGORIES = 20  # a column with more distinct numbers is a measurement


class Feature(NamedTuple):
    column: Column
    values: ColumnValues


def infer_features(
    table: RawTable,
    columns: list[int],
    categorical: set[int],
    day_first: bool | None,
    log: InferenceLog,
) -> dict[str, Feature]:
    """Infer the type of each of `columns` and parse it. Empty columns are left out."""
    table.prefetch_columns(columns)
    features = {}
    empty_names = []
    mixed_names = []
    for column in columns:
        name = table.names[column]
        if column in categorical or name in table.categorical_names:
            features[name] = Feature(Column(name, type="text"), table.get_categorical(column))
            continue
        values, unparsed_rows = table.parse_column(column)
        has_numbers = not np.isnan(values).all()
        if len(unparsed_rows):
            _reject_typos(table, column)
            features[name] = _read_dates_or_text(table, column, day_first)
            if has_numbers and features[name].column.type == "text":
                mixed_names.append(f"{name} ({table.format_cell(unparsed_rows[0], column)})")
        elif has_numbers:
            values = table.require_numbers(column, allow_missing=True)
            features[name] = Feature(Column(name, type="number"), values)
        else:
            empty_names.append(name)
    time_names = [name for name, feature in features.items() if feature.column.type == "time"]
    log.add_column_note("Read as times of day and counted in seconds", time_names)
    log.add_column_note("Left out as empty", empty_names)
    log.add_column_note("Read as text, as many cells are not numbers", mixed_names)
    return features


def _read_dates_or_text(table: RawTable, column: int, day_first: bool | None) -> Feature:
    name = table.names[column]
    if is_date_column(table, column):
        dates, day_first = parse_dates(table, column, day_first)
        return Feature(Column(name, type="date", day_first=day_first), dates)
    if is_time_column(table, column):
        return Feature(Column(name, type="time"), require_times(table, column))
    return Feature(Column(name, type="text"), table.get_categorical(column))


def _reject_typos(table: RawTable, column: int) -> None:
    """Raise DataError if the text among a column's numbers is too rare or uniform for classes."""
    values, unparsed_rows = table.parse_column(column)
    numbers = values[~np.isnan(values)]
    if len(unparsed_rows) >= len(numbers):
        return
    is_rare = len(unparsed_rows) <= max(MAX_TYPO_COUNT, MAX_TYPO_FRACTION * len(numbers))
    if is_rare or (
        len(np.unique(numbers)) > MAX_NUMERIC_CATEGORIES
        and len(set(table.get_text(column)[unparsed_rows])) <= MAX_TYPO_COUNT
    ):
        row = unparsed_rows[0]
        cause = (
            f"{table.format_cell(row, column)} is not a number like the rest; "
            f"correct it, or set \"dataset.categorical=['{table.names[column]}']\""
        )
        if unparsed_rows.tolist() == [0] and table.has_header:
            cause += "; if this is a row of units under the header, delete it"
        raise table.make_error(row, column, cause)
