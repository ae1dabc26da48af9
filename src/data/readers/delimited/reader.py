"""Parsing the rows of a delimited text file with Arrow."""

import csv
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from data.names import make_column_names, normalize_name
from data.parsing.numbers import detect_decimal_separator, find_number_with, is_number, may_contain
from data.parsing.raw_table import RawTable
from data.readers.base import ReadOptions
from data.readers.content import check_cell_length, read_utf8
from data.readers.delimited.dialect import (
    HEADER_PADDING,
    PADDED_QUOTES,
    CsvDialect,
    infer_dialect,
    is_blank_line,
)
from data.splits import DataError

BLOCK_BYTES = 4 << 20
_MAX_BLOCK_BYTES = (1 << 31) - 1
_MIN_LINES_PER_BLOCK = 8
_MIN_THREADED_BYTES = 1 << 16
_SEPARATOR_SAMPLE_CELLS = 4000
_CONVENTIONAL_DECIMAL_SEPARATORS = {";": ",", ",": "."}  # by delimiter
_SEPARATOR_NAMES = {",": "comma", ".": "point"}
_UNGROUPED_INTEGER = r"^\s*-?[1-9]\d\d?\s*$"
_TOTAL = re.compile(r"\s*(grand )?(totals?|sum):?\s*", re.IGNORECASE)


def read_delimited(path: Path, options: ReadOptions) -> RawTable:
    """Read a text table. Cells stay text unless `options.numeric` is set and all are numbers."""
    return parse_delimited(path, read_utf8(path, options.file), options)


def parse_delimited(path: Path, content: bytes, options: ReadOptions) -> RawTable:
    """Parse the UTF-8 `content` of the file `path`."""
    dialect = infer_dialect(path, content, options)
    empty_row_offsets = [0] * dialect.leading_empty_row_count
    notes = list(dialect.notes)
    decimal_separators = {}
    cells = _read_plain_numbers(dialect) if options.numeric else None
    if cells is None:
        cells = _remove_repeated_headers(dialect, _read_text(dialect), notes)
        cells, offsets = _remove_empty_rows(cells)
        empty_row_offsets += offsets
        _reject_totals_row(dialect, cells)
        default = options.decimal_separators.get(dialect.delimiter)
        decimal_separators[dialect.delimiter] = _infer_decimal(dialect, cells, default, notes)
    return RawTable(
        path=path,
        cells=cells,
        has_header=dialect.has_header,
        decimal_separators=decimal_separators,
        notes=tuple(notes),
        locate_row=dialect.locate_row,
        empty_row_offsets=empty_row_offsets,
    )


def _read_csv(
    dialect: CsvDialect,
    types: list[pa.DataType],
    *,
    decimal: str = ".",
    multiline: bool = False,
    invalid_row_handler: Callable[[arrow_csv.InvalidRow], str] | None = None,
) -> pa.Table:
    unique_names = make_column_names(len(types))  # the file's own names may repeat
    block_size = max(BLOCK_BYTES, _MIN_LINES_PER_BLOCK * dialect.max_line_length)
    if invalid_row_handler is not None:  # on the slow path, a row of any length fits in a block
        block_size = max(block_size, len(dialect.file.content) + 1)
    with pa.BufferReader(dialect.file.content) as stream:
        table = arrow_csv.read_csv(
            stream,
            arrow_csv.ReadOptions(
                column_names=unique_names,
                skip_rows=dialect.first_data_line - 1,
                block_size=min(block_size, _MAX_BLOCK_BYTES),
                use_threads=invalid_row_handler is None
                and len(dialect.file.content) > _MIN_THREADED_BYTES,
            ),
            arrow_csv.ParseOptions(
                delimiter=dialect.delimiter,
                newlines_in_values=multiline,
                ignore_empty_lines=len(types) > 1,  # with one column, such a line is an empty cell
                invalid_row_handler=invalid_row_handler,
            ),
            arrow_csv.ConvertOptions(
                column_types=dict(zip(unique_names, types, strict=True)),
                null_values=[""],
                strings_can_be_null=True,
                decimal_point=decimal,
            ),
        )
    return table.rename_columns(dialect.names)


def _read_plain_numbers(dialect: CsvDialect) -> pa.Table | None:
    """Read every column but the ids as floats. Return None if the file needs the text path."""
    types = [
        pa.string() if normalize_name(name) in ("id", "") else pa.float64()
        for name in dialect.names
    ]
    decimals = ".," if dialect.delimiter == ";" else "."
    for decimal in decimals:
        with suppress(pa.ArrowInvalid, OSError):
            table = _read_csv(dialect, types, decimal=decimal)
            return None if table[0].null_count else table
    return None


def _read_text(dialect: CsvDialect) -> pa.Table:
    """Read every cell as text. A row of another width is an error, unless it is blank."""

    def skip_if_blank(row: arrow_csv.InvalidRow) -> str:
        cells = next(csv.reader([row.text], delimiter=dialect.delimiter), [])
        is_blank = is_blank_line(row.text, dialect.delimiter)
        return "skip" if is_blank or dialect.is_repeated_header(cells) else "error"

    types = [pa.string()] * len(dialect.names)
    has_quotes = b'"' in dialect.file.content
    try:
        table = _read_csv(dialect, types, multiline=has_quotes)
    except (pa.ArrowInvalid, OSError):
        _check_row_widths(dialect)
        try:
            table = _read_csv(dialect, types, multiline=True, invalid_row_handler=skip_if_blank)
        except pa.ArrowInvalid as error:
            raise DataError(f"{dialect.path}: {str(error).splitlines()[0][:200]}") from error
    if has_quotes and any(may_contain(column, "\n") for column in table.columns):
        _check_row_widths(dialect)  # an unclosed quotation mark merges the rows after it
    if not dialect.has_padded_quotes:
        return table
    pattern = PADDED_QUOTES.pattern
    columns = [pc.replace_substring_regex(column, pattern, r"\1") for column in table.columns]
    return pa.table(columns, dialect.names)


def _check_row_widths(dialect: CsvDialect) -> None:
    for line_number, cells in dialect.iter_data_rows(strict=True):
        location = f"{dialect.path}, line {line_number}"
        check_cell_length(location, max(map(len, cells)), dialect.file.options)
        if any(_has_whole_rows(dialect, cell) for cell in cells if "\n" in cell):
            raise DataError(f"{location}: a quotation mark is not closed, and encloses whole rows")
        if len(cells) != len(dialect.names):
            actual = "1 cell" if len(cells) == 1 else f"{len(cells)} cells"
            cause = f"has {actual} where {len(dialect.names)} are expected"
            raise DataError(f"{location}: {cause}")


def _has_whole_rows(dialect: CsvDialect, cell: str) -> bool:
    """Return whether the lines inside a multiline cell are rows with numbers, not prose."""
    rows = [line.split(dialect.delimiter) for line in cell.splitlines()[1:-1]]
    width = len(dialect.names)
    return bool(rows) and all(len(row) == width > 1 and any(map(is_number, row)) for row in rows)


def _remove_repeated_headers(dialect: CsvDialect, table: pa.Table, notes: list[str]) -> pa.Table:
    """Remove the rows that repeat the header, and append a note if there are any."""
    name = max(reversed(dialect.names), key=len)
    if not dialect.has_header or not name:
        return table
    column = table[dialect.names.index(name)]
    if not may_contain(column, name):
        return table
    is_candidate = pc.equal(pc.utf8_trim(column, HEADER_PADDING), name).fill_null(False)
    candidates = np.flatnonzero(is_candidate.to_numpy())
    rows = zip(
        *(each.fill_null("").to_pylist() for each in table.take(candidates).columns), strict=True
    )
    is_sample = np.ones(len(table), bool)
    is_sample[candidates] = [not dialect.is_repeated_header(list(cells)) for cells in rows]
    if is_sample.all():
        return table
    if not is_sample.any():
        raise DataError(f"{dialect.path}: has a header but no rows")
    notes.append(f"{dialect.path.name}: skipped repeats of the header ({(~is_sample).sum()}).")
    return table.filter(is_sample)


def _remove_empty_rows(table: pa.Table) -> tuple[pa.Table, list[int]]:
    """Return the rows with content, and for each removed row the number of those above it."""
    is_empty = pa.scalar(True)
    for column in table.columns:
        is_empty = pc.and_(is_empty, pc.equal(pc.utf8_trim_whitespace(column), "").fill_null(True))
        if not pc.any(is_empty).as_py():
            return table, []
    indices = np.flatnonzero(is_empty.to_numpy())
    return table.filter(pc.invert(is_empty)), (indices - np.arange(len(indices))).tolist()


def _reject_totals_row(dialect: CsvDialect, table: pa.Table) -> None:
    """Raise DataError if the last row is a spreadsheet's totals, which would become a sample."""
    last_row = len(table) - 1
    if last_row < 2:
        return
    for column in table.columns:
        cell = column[last_row].as_py()
        if cell and _TOTAL.fullmatch(cell) and column.index(cell).as_py() == last_row:
            cause = f"{cell!r} marks a row of totals, which is not a sample; delete the row"
            raise DataError(f"{dialect.path}, {dialect.locate_row(last_row)}: {cause}")


def _infer_decimal(
    dialect: CsvDialect, table: pa.Table, default: str | None, notes: list[str]
) -> str:
    """Return the file's decimal separator, and append a note if it needed a decision."""
    ambiguous_separators = ",." if dialect.delimiter == ";" or default == "," else ","
    match = _find_separator(table, ambiguous_separators)
    if match is None:
        return default or "."
    separator, row, column = match
    cell = column[row].as_py()
    sample = table.slice(row, 1 + _SEPARATOR_SAMPLE_CELLS // table.num_columns)
    decimal = detect_decimal_separator(sample) or detect_decimal_separator(table) or default
    if decimal is None and separator == ",":
        decimal = _CONVENTIONAL_DECIMAL_SEPARATORS.get(dialect.delimiter)
        if decimal == "," and pc.any(pc.match_substring_regex(column, _UNGROUPED_INTEGER)).as_py():
            decimal = None  # 1,985 beside 756 contradicts the convention
    name = _SEPARATOR_NAMES[separator]
    if decimal is None:
        raise DataError(
            f"{dialect.path}, {dialect.locate_row(row)}: the {name} in {cell!r} may mark "
            "decimals or thousands; train with dataset.decimal_comma=true or false"
        )
    if "," in (decimal, separator):
        meaning = "decimals" if decimal == separator else "thousands"
        notes.append(
            f"{dialect.path.name}: {name}s in numbers mark {meaning} (dataset.decimal_comma)."
        )
    return decimal


def _find_separator(table: pa.Table, separators: str) -> tuple[str, int, pa.ChunkedArray] | None:
    """Return the first of `separators` that occurs in a number, with its row and column."""
    for separator in separators:
        for column in table.columns:
            row = find_number_with(column, separator)
            if row is not None:
                return separator, row, column
    return None
