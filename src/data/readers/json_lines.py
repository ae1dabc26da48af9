"""JSON Lines files with one object per sample, and JSON files with an array of such objects."""

import json
from pathlib import Path
from typing import Any

import pyarrow as pa

from data.parsing.raw_table import RawTable
from data.readers.base import ReadOptions
from data.readers.content import BYTES_PER_NUMBER, check_column_count, check_size, read_utf8
from data.splits import DataError

# Numbers keep their spelling, as in CSV, and a column may mix them with text.
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)


def read_json_lines(path: Path, options: ReadOptions) -> RawTable:
    """Read one column for each key. An absent key or null is a missing value."""
    content = read_utf8(path, options.file)
    if content.lstrip().startswith(b"["):
        unit = "record"
        values = dict(enumerate(_decode_json(path, content, 1), start=1))
    else:
        unit = "line"
        lines = enumerate(content.splitlines(), start=1)
        values = {
            number: _decode_json(path, line, number) for number, line in lines if line.strip()
        }
    for number, value in values.items():
        if not isinstance(value, dict):
            raise DataError(f"{path}, {unit} {number}: is not an object of column names and values")
    names = list({name: None for record in values.values() for name in record})
    if not names:
        raise DataError(f"{path}: is empty")
    check_column_count(path, len(names), options.file)
    check_size(path, len(names) * len(values) * BYTES_PER_NUMBER, options.file)
    columns = [_build_column(path, unit, values, name) for name in names]
    numbers = list(values)
    return RawTable(
        path, pa.table(columns, names), True, locate_row=lambda row: f"{unit} {numbers[row]}"
    )


def _decode_json(path: Path, content: bytes, first_line: int) -> Any:
    try:
        return _DECODER.decode(content.decode())
    except json.JSONDecodeError as error:
        cause = f"is not valid JSON ({error.msg}); write one object per line, or an array of them"
        raise DataError(f"{path}, line {first_line + error.lineno - 1}: {cause}") from error
    except RecursionError as error:
        raise DataError(f"{path}, line {first_line}: is nested too deeply") from error


def _build_column(path: Path, unit: str, records: dict[int, dict], name: str) -> pa.Array:
    cells = []
    for number, record in records.items():
        value = record.get(name)
        if isinstance(value, list | dict):
            cause = "holds an array or object, not a number or text"
            raise DataError(f"{path}, {unit} {number}, column {name!r}: {cause}")
        cells.append(None if value in (None, "") else str(value))
    try:
        return pa.array(cells, pa.string())
    except UnicodeError as error:
        raise DataError(f"{path}, column {name!r}: has an invalid Unicode escape") from error
