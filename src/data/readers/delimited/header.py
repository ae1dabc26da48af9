"""Finding the titles and the header among the first rows of a text table."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import filterfalse, islice, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from data.names import LABEL_NAMES, normalize_name
from data.parsing.numbers import is_missing, is_number
from data.readers.base import ReadOptions
from data.splits import DataError

_MAX_TITLE_CELLS = 3
_MIN_WIDE_COLUMN_COUNT = 6  # from this width, a title padded with delimiters may fill two cells
_HEADER_CONTEXT_ROWS = 50  # how many rows a candidate header is compared with
_TYPE_CELL_COUNT = 9  # how many cells decide whether a column is numeric
_MIN_COUNTING_CELLS = 10  # a first row 0, 1, 2, ... of this length is a header
_MIN_COMPARED_ROWS = 10  # fewer rows cannot show that the row above them differs
_MIN_NUMERIC_NAMES = 3
_MAX_SINGLETON_SHARE = 0.02  # of the cells of a categorical column
_PLAIN_NUMBER = re.compile(r"[-+]?\d+(\.\d*)?([eE][-+]?\d\d?)?")
_NAME_SEPARATOR = re.compile(r'[\t;,|"]')


class Row(NamedTuple):
    line_number: int  # of the row's first line, counted from 1
    cells: list[str]


def find_known_header(lines: list[str], names: Sequence[str]) -> int | None:
    """Return the index of the first line that has all the training columns `names` but one."""
    expected = {normalize_name(name) for name in names if not is_number(name)}
    for index, line in enumerate(lines):
        found = expected & set(map(normalize_name, _NAME_SEPARATOR.split(line)))
        if len(found) >= max(2, len(expected) - 1):
            return index
    return None


def find_first_row(
    path: Path, rows: list[Row], width: int, options: ReadOptions
) -> tuple[int, bool]:
    """Return the number of title rows, and whether the row after them is a header."""
    infers_titles = options.file.skip_rows is None
    title_count = _count_titles(rows, width, options.header) if infers_titles else 0
    first_cells, *later_cells = (row.cells for row in rows[title_count:])
    has_header = options.header
    if has_header is None:
        has_header = _is_header(first_cells, later_cells)
        if not has_header and options.split_name == "train":
            _reject_numeric_header(path, rows[title_count], later_cells)
    if not has_header:
        if title_count and _is_sparse_sample(rows[0].cells, [first_cells, *later_cells]):
            title_count = 0
    elif infers_titles and _is_title_above_header(path, rows[title_count:], options):
        title_count += 1
    return title_count, has_header


def complete_names(path: Path, header: Row, rows: list[Row], width: int) -> list[str]:
    """Return a name for each cell of `rows`, with "" for a trailing delimiter or R's row names."""
    if not rows:
        raise DataError(f"{path}: has a header but no rows")
    names = [name.strip() for name in header.cells]
    rows = [row for row in rows if row.cells != header.cells]
    if len(names) == width or any(len(row.cells) != width for row in rows):
        return names
    if len(names) > width and not any(names[width:]):
        return names[:width]
    if len(names) < width and not any("".join(row.cells[len(names) :]).strip() for row in rows):
        return names + [""] * (width - len(names))
    row_names = {row.cells[0] for row in rows}
    has_fractions = any(is_number(name) and not name.isdigit() for name in row_names)
    if len(names) == width - 1 and len(row_names) == len(rows) and not has_fractions:
        return ["", *names]
    cause = f"has {len(names)} names, but rows have {width} cells"
    raise DataError(f"{path}, line {header.line_number}: {cause}")


def _count_titles(rows: list[Row], width: int, has_header: bool | None) -> int:
    title_count = 0 if has_header is False else _count_rows_above_header(rows, width)
    while title_count < len(rows) - 1 and is_title(rows[title_count].cells, width):
        title_count += 1
    return title_count


def _get_columns(rows: list[list[str]], width: int) -> list[tuple[str, ...]]:
    return list(
        zip(*(row for row in rows[:_HEADER_CONTEXT_ROWS] if len(row) == width), strict=True)
    )


def _is_sparse_sample(cells: list[str], later_rows: list[list[str]]) -> bool:
    """Return whether a row of few cells has the width and the column types of `later_rows`."""
    columns = _get_columns(later_rows, len(cells))
    return bool(columns) and all(
        is_missing(cell) or is_number(cell) or not _is_mostly_numeric(column)
        for cell, column in zip(cells, columns, strict=True)
    )


def _is_title_above_header(path: Path, rows: list[Row], options: ReadOptions) -> bool:
    """Decide between two leading rows that look like headers by the label's name, or raise."""
    if len(rows) < 3 or len(rows[0].cells) != len(rows[1].cells):
        return False
    first, second, *later_rows = rows
    if first.cells == second.cells or any(map(is_number, second.cells)):
        return False
    columns = _get_columns([row.cells for row in later_rows], len(second.cells))
    are_names = [
        _is_name_of(cell, column)
        for cell, column in zip(second.cells, columns, strict=False)
        if not is_missing(cell) and (_is_mostly_numeric(column) or _is_categorical(column))
    ]
    if len(are_names) < 2 or not all(are_names):
        return False
    label_names = set(LABEL_NAMES) if options.label is None else {str(options.label)}
    label_names = set(map(normalize_name, label_names))
    first_names, second_names = (set(map(normalize_name, row.cells)) for row in (first, second))
    if label_names & second_names and not label_names & first_names:
        return True
    raise DataError(
        f"{path}, line {second.line_number}: looks like a second header or a row of units; "
        f"delete it, or set dataset.skip_rows={second.line_number - 1} if it is the header, "
        f"or dataset.skip_rows={first.line_number - 1} if it is a sample"
    )


def _is_name_of(cell: str, column: tuple[str, ...]) -> bool:
    return cell.strip().casefold() not in {each.strip().casefold() for each in column}


def _is_categorical(column: tuple[str, ...]) -> bool:
    """Return whether nearly every value repeats, so that a new one is unlikely in a sample."""
    singleton_count = sum(count == 1 for count in Counter(column).values())
    is_long = len(column) >= _MIN_COMPARED_ROWS
    return is_long and singleton_count <= _MAX_SINGLETON_SHARE * len(column)


def _reject_numeric_header(path: Path, row: Row, later_rows: list[list[str]]) -> None:
    """Raise DataError for increasing numbers unlike those below, such as years or wavelengths."""
    if len(row.cells) < _MIN_NUMERIC_NAMES or len(later_rows) < _MIN_COMPARED_ROWS:
        return
    first = _parse_floats(row.cells)
    if not (np.diff(first[~np.isnan(first)]) > 0).all():
        return
    columns = _get_columns(later_rows, len(first))
    unlike_count = 0
    for value, column in zip(first, columns, strict=False):
        below = _parse_floats(column)
        below = below[~np.isnan(below)]
        if len(below) >= _MIN_COMPARED_ROWS:
            is_outlier = abs(value - np.median(below)) > 2 * np.ptp(below)
            unlike_count += is_outlier or (value % 1 == 0 and (below % 1 != 0).all())
    if unlike_count >= max(_MIN_NUMERIC_NAMES, len(first) - 1):
        raise DataError(
            f"{path}, line {row.line_number}: these numbers are unlike those below, and may be "
            "column names; set dataset.header=true or false"
        )


def _parse_floats(cells: Iterable[str]) -> np.ndarray:
    texts = (cell.strip().replace(",", ".") for cell in cells)
    return np.array([float(text) if _PLAIN_NUMBER.fullmatch(text) else np.nan for text in texts])


def _count_rows_above_header(rows: list[Row], width: int) -> int:
    """Count the comments and rows of another width above a full row of text over numbers."""
    for index, (row, next_row) in enumerate(pairwise(rows)):
        if len(row.cells) == width and not row.cells[0].startswith("# "):
            is_text = index and all(cell.strip() and not is_number(cell) for cell in row.cells[1:])
            return index if is_text and any(map(is_number, next_row.cells)) else 0
    return 0


def is_title(cells: list[str], width: int) -> bool:
    """Return whether a leading row is text with too few cells to be a header or a sample."""
    filled = list(islice(filter(str.strip, cells), _MAX_TITLE_CELLS + 1))
    if is_number(filled[0]) or width == 1:
        return False
    if len(cells) == width:
        max_filled_count = 2 if width >= _MIN_WIDE_COLUMN_COUNT else 1
        return bool(cells[0].strip()) and len(filled) <= max_filled_count
    return len(filled) == 1 or len(filled) <= min(_MAX_TITLE_CELLS, width - 2)


def _is_header(cells: list[str], later_rows: list[list[str]]) -> bool:
    """Return whether `cells` has text above numeric columns, or else text that does not recur."""
    columns = _get_columns(later_rows, len(cells))
    numbers = [cell.strip() for cell in cells if is_number(cell)]
    if _is_counting_header(numbers, len(cells), columns):
        return True
    if len(numbers) == len(cells) or not columns:
        return 2 * len(numbers) < len(cells)
    is_text = [
        not is_number(cell)
        for cell, column in zip(cells, columns, strict=True)
        if not is_missing(cell) and _is_mostly_numeric(column)
    ]
    if is_text:
        return 2 * sum(is_text) >= len(is_text)
    recurring_count = sum(cell in column for cell, column in zip(cells, columns, strict=True))
    return 2 * recurring_count < len(cells)


def _is_counting_header(numbers: list[str], width: int, columns: list[tuple[str, ...]]) -> bool:
    """Return whether the first row's `numbers` are the names 0, 1, 2, ... that pandas writes."""
    sequence = [str(index) for index in range(len(numbers) + 1)]
    if len(numbers) >= _MIN_COUNTING_CELLS and numbers in (sequence[:-1], sequence[1:]):
        return True
    if len(numbers) < max(2, width - 1) or numbers != sequence[:-1]:
        return False
    # A short sequence could be a sample, unless a column below it always has a decimal point.
    return any(all("." in cell for cell in column) for column in columns[: len(numbers)])


def _is_mostly_numeric(column: Iterable[str]) -> bool:
    cells = list(islice(filterfalse(is_missing, column), _TYPE_CELL_COUNT))
    return 2 * sum(map(is_number, cells)) > len(cells)
