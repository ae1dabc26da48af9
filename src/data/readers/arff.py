"""Weka's and OpenML's ARFF files, dense or sparse, read by liac-arff."""

import re
from dataclasses import replace
from pathlib import Path

import arff
import pyarrow as pa

from data.parsing.raw_table import RawTable
from data.readers.base import ReadOptions
from data.readers.content import BYTES_PER_NUMBER, check_column_count, check_size, read_utf8
from data.splits import DataError

# liac-arff has no date type, and truncates fractions in an integer column.
_DECLARATION = r"""(?im)^[ \t]*@attribute[ \t]+('[^'\n]*'|"[^"\n]*"|[^\s'"]+)[ \t]+"""
_TYPE_REPLACEMENTS = {r"date\b.*": "string", r"(integer|real|numeric)\b.*": "real"}


def read_arff(path: Path, options: ReadOptions) -> RawTable:
    """Read one column for each attribute. A nominal attribute is categorical."""
    text = b"\n".join(read_utf8(path, options.file).splitlines()).decode()
    for pattern, type_name in _TYPE_REPLACEMENTS.items():
        text = re.sub(_DECLARATION + pattern, rf"@attribute \1 {type_name}", text)
    column_count = len(re.findall(_DECLARATION, text))
    check_column_count(path, column_count, options.file)
    check_size(path, column_count * text.count("\n") * BYTES_PER_NUMBER, options.file)
    try:
        content = arff.loads(text)
    except (arff.ArffException, ValueError, IndexError) as error:
        raise DataError(f"{path}: is not valid ARFF ({_format_error(error)})") from error
    if not content["data"]:
        raise DataError(f"{path}: has a header but no rows")
    types = dict(content["attributes"])
    columns = [
        pa.array(cells, pa.float64() if type_name == "REAL" else pa.string())
        for cells, type_name in zip(zip(*content["data"], strict=True), types.values(), strict=True)
    ]
    table = RawTable.from_arrow(path, pa.table(columns, list(types)))
    nominal_names = [name for name, type_name in types.items() if isinstance(type_name, list)]
    return replace(table, categorical_names=tuple(nominal_names))


def _format_error(error: Exception) -> str:
    try:
        return " ".join(str(error).split())[:200]
    except (TypeError, ValueError):  # liac-arff uses the invalid text as a % format string
        return f"line {getattr(error, 'line', '?')}"
