"""Parsing date columns, in the formats that pandas infers from their cells."""

import math
import re
import warnings
from itertools import product

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from data.parsing.raw_table import RawTable
from data.parsing.times import parse_time, parse_times

_MONTH = "[A-Za-z]{3,9}"
_YEAR = r"(\d\d){1,2}"
_DATE_LIKE = re.compile(
    rf"(\d{{4}}([-/.])\d\d?\2\d\d?|\d\d?[-/]\d\d?[-/]{_YEAR}|\d\d?\. ?\d\d?\. ?\d{{4}}"
    rf"|\d\d\.\d\d\.\d\d|\d\d?[- ]{_MONTH}[- ]{_YEAR}|{_MONTH} \d\d?,? \d{{4}})(,?[T ]\d\d?:.*)?"
)
_ISO_DATE = r"\d{4}-\d\d-\d\d($|[T ]\d\d:[^Mm]*$)"
_TIME_SUFFIX = re.compile(r" \d\d?:.*")
# pandas infers neither two-digit years nor the 12-hour clock.
_SHORT_YEAR = re.compile(r"^(\d\d?[ .]\w+[ .])\d\d$")
_TIME_FORMATS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
# Two-digit years from 69 are read as 19xx. Those from 40 to 68 are plausible in either century.
_FIRST_AMBIGUOUS_DATE = np.datetime64("2040-01-01")
_FULL_YEAR = re.compile(r"\d{4}")
_DETECTION_CELL_COUNT = 20
_FORMAT_CELL_COUNT = 20


def is_date_column(table: RawTable, column: int) -> bool:
    """Return whether most of the column's first non-numeric cells have the form of a date."""
    cells = _get_first_texts(table, column)
    return 2 * sum(bool(_DATE_LIKE.fullmatch(cell)) for cell in cells) > len(cells)


def is_time_column(table: RawTable, column: int) -> bool:
    """Return whether the column has no numbers, and most of its first cells are times of day."""
    cells = _get_first_texts(table, column)
    time_count = sum(not math.isnan(parse_time(cell)) for cell in cells)
    return 2 * time_count > len(cells) and bool(np.isnan(table.parse_column(column).values).all())


def require_times(table: RawTable, column: int) -> np.ndarray:
    """Return a column's times of day in seconds, with NaN for missing values."""
    seconds, invalid_rows = parse_times(*table.factorize_column(column))
    if len(invalid_rows):
        cause = (
            f"{table.format_cell(invalid_rows[0], column)} is not a time like the rest; "
            "write it as 21:30:00, or train with the column in dataset.categorical"
        )
        raise table.make_error(invalid_rows[0], column, cause)
    return seconds


def parse_dates(
    table: RawTable, column: int, day_first: bool | None
) -> tuple[np.ndarray, bool | None]:
    """Return a column's dates, with NaT for missing values, and whether the day comes first.

    `day_first` resolves dates like 01/02/2024 if no other cell does.
    """
    codes, texts = table.factorize_column(column)
    day_first_dates, month_first_dates = _parse_both_orders(texts)
    advantage = np.isnat(month_first_dates).sum() - np.isnat(day_first_dates).sum()
    if advantage:
        day_first = bool(advantage > 0)
    is_ambiguous = (day_first_dates != month_first_dates) & ~np.isnat(day_first_dates)
    if day_first is None and is_ambiguous.any():
        row = is_ambiguous[codes].argmax()
        cause = (
            f"{table.format_cell(row, column)} may start with the day or the month; "
            "write dates as 2024-01-31, or train with dataset.day_first=true or false"
        )
        raise table.make_error(row, column, cause)
    dates = (day_first_dates if day_first else month_first_dates)[codes]
    is_invalid = np.isnat(dates)
    is_invalid[table.parse_column(column).find_missing_rows()] = False
    if is_invalid.any():
        row = is_invalid.argmax()
        cause = (
            f"{table.format_cell(row, column)} is not a date like the rest; "
            "write it as 2024-01-31, or train with the column in dataset.categorical"
        )
        raise table.make_error(row, column, cause)
    for row in np.flatnonzero(dates >= _FIRST_AMBIGUOUS_DATE):
        if not _FULL_YEAR.search(texts[codes[row]]):
            year = dates[row].item().year
            cause = (
                f"{table.format_cell(row, column)} may be in {year - 100} or {year}; "
                "write years with four digits, or leave the column out with dataset.drop"
            )
            raise table.make_error(row, column, cause)
    return dates, day_first


def _get_first_texts(table: RawTable, column: int) -> list[str]:
    rows = table.parse_column(column).unparsed_rows[:_DETECTION_CELL_COUNT]
    cells = table.cells[column]
    return [cells[int(row)].as_py().strip() for row in rows]


def _parse_both_orders(texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Parse `texts` with the day first and with the month first. Invalid dates give NaT."""
    cells = pd.Series(texts, dtype=str)
    dates = np.full((2, len(cells)), np.datetime64("NaT", "s"))
    is_iso = cells.str.match(_ISO_DATE)
    dates[:, is_iso] = _to_utc(cells[is_iso], "ISO8601")
    others = cells[~is_iso & cells.str.contains(r"\d")]
    others = others.str.replace(r"^(\d\d?)\. ?(\d\d?)\. ?", r"\1.\2.", regex=True)
    others = others.str.replace(r"[-/,\s]+", " ", regex=True)
    _fill_dates(dates[0], others, day_first=True)
    _fill_dates(dates[1], others, day_first=False)
    return dates[0], dates[1]


def _fill_dates(dates: np.ndarray, cells: pd.Series, day_first: bool) -> None:
    """Write the parsed `cells` to `dates` at their index. A column may mix formats."""
    while len(cells):
        initial_count = len(cells)
        sample = cells.iloc[:: math.ceil(initial_count / _FORMAT_CELL_COUNT)]
        date_formats = {_infer_date_format(cell, day_first) for cell in sample}
        for time_format, date_format in product(_TIME_FORMATS, sorted(filter(None, date_formats))):
            if len(cells) and not np.isnat(_to_utc(sample, date_format + time_format)).all():
                dates[cells.index] = _to_utc(cells, date_format + time_format)
                cells = cells[np.isnat(dates[cells.index])]
        if len(cells) == initial_count:
            return


def _infer_date_format(cell: str, day_first: bool) -> str | None:
    """Return the format of the date in `cell`, unless it contradicts `day_first`."""
    date, has_short_year = _SHORT_YEAR.subn(r"\g<1>2000", _TIME_SUFFIX.sub("", cell))
    if date[:4].isdigit():
        day_first = False  # the month follows a leading year
    elif "." in date:
        day_first = True  # 01.02.2024 is always in February
    with warnings.catch_warnings(action="ignore"):  # about a format that contradicts `dayfirst`
        date_format = guess_datetime_format(date.title(), dayfirst=day_first)
    if date_format is None or "%d" not in date_format or "%Y" not in date_format:
        return None
    if "%m" in date_format and day_first != (date_format.find("%d") < date_format.find("%m")):
        return None
    return date_format.replace("%Y", "%y") if has_short_year else date_format


def _to_utc(cells: pd.Series, date_format: str) -> np.ndarray:
    return pd.to_datetime(cells, format=date_format, errors="coerce", utc=True).to_numpy("M8[s]")
