"""Locating a table file and reading it in any supported format."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name

import pyarrow as pa
import pyarrow.compute as pc

from data.parsing.file_options import FileOptions
from data.parsing.raw_table import RawTable
from data.readers.arrays import ARRAY_SUFFIXES
from data.readers.base import FileContent, Reader, ReadOptions
from data.readers.content import check_cell_length, check_column_count, get_content_name
from data.readers.delimited.dialect import DELIMITER_NAMES
from data.readers.delimited.reader import read_delimited
from data.readers.libsvm import is_libsvm, read_libsvm
from data.splits import DataError, require_file

# By how the name ends after decompression. Any other file is LIBSVM or delimited text.
READERS_BY_SUFFIXES = {
    ARRAY_SUFFIXES: "data.readers.arrays:read_arrays",
    (".parquet", ".pq"): "data.readers.parquet:read_parquet",
    (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"): "data.readers.excel:read_excel",
    (".jsonl", ".ndjson", ".json"): "data.readers.json_lines:read_json_lines",
    (".arff",): "data.readers.arff:read_arff",
    ("-ubyte", ".idx"): "data.readers.idx:read_idx",
}
_UNSUPPORTED_SUFFIXES = (".pkl", ".pickle", ".tar", ".tgz", ".7z", ".rar")


def locate_file(data_dir: str, name: str) -> Path:
    """Return the path of an existing file. A relative `name` is resolved against `data_dir`."""
    given_path = Path(str(name)).expanduser()
    path = Path(str(data_dir)).expanduser() / given_path
    try:
        return require_file(path)
    except DataError as error:
        if path.exists() or given_path.is_absolute():
            raise
        raise DataError(f"{error}; set data_dir to the directory that holds {name}") from None


def resolve_file_options(options: FileOptions) -> FileOptions:
    """Replace a delimiter's name, such as tab, by its character, and validate the options."""
    delimiter = DELIMITER_NAMES.get(str(options.delimiter), options.delimiter)
    options = replace(options, delimiter=delimiter)
    _check_file_options(options)
    return options


def _check_file_options(options: FileOptions) -> None:
    """Raise DataError for the first invalid setting."""
    try:
        "".encode(options.encoding)
    except (LookupError, TypeError, ValueError):
        raise DataError(f"dataset.encoding={options.encoding} is not a text encoding") from None
    delimiter = options.delimiter
    is_character = isinstance(delimiter, str) and len(delimiter.encode()) == 1
    if delimiter is not None and (not is_character or delimiter in '"\r\n\0'):
        expected = "one ASCII character, tab or space"
        raise DataError(f"dataset.delimiter must be {expected}, not {delimiter!r}")
    skip_rows = options.skip_rows
    if skip_rows is not None and not (type(skip_rows) is int and skip_rows >= 0):
        raise DataError(f"dataset.skip_rows must be a non-negative integer, not {skip_rows!r}")
    for key in ("max_megabytes", "max_columns", "max_cell_length"):
        limit = getattr(options, key)
        if type(limit) not in (int, float) or not limit > 0:
            raise DataError(f"dataset.{key} must be a positive number, not {limit!r}")


def read_file(path: Path, options: ReadOptions) -> FileContent:
    """Read a table file of any supported format."""
    try:
        content = _select_reader(require_file(path))(path, options)
    except MemoryError as error:
        raise DataError(f"{path}: does not fit in the available memory") from error
    if isinstance(content, RawTable):
        _check_limits(content, options.file)
        return _clean_header(content)
    return content


def _select_reader(path: Path) -> Reader:
    name = get_content_name(path)
    for suffixes, reader in READERS_BY_SUFFIXES.items():
        if name.endswith(suffixes):
            return resolve_name(reader)
    if name.endswith(_UNSUPPORTED_SUFFIXES):
        cause = f"{Path(name).suffix} files are not supported"
        raise DataError(f"{path}: {cause}; save the table as CSV, Parquet or NPZ")
    return read_libsvm if is_libsvm(path) else read_delimited


def _check_limits(table: RawTable, options: FileOptions) -> None:
    check_column_count(table.path, table.cells.num_columns, options)
    if table.cells.get_total_buffer_size() <= options.max_cell_length:
        return
    for column in table.cells.columns:
        if column.type != pa.string() or column.nbytes <= options.max_cell_length:
            continue
        lengths = pc.binary_length(column)  # an upper bound that needs no pass over the text
        if (pc.max(lengths).as_py() or 0) > options.max_cell_length:
            lengths = pc.utf8_length(column)
            longest = pc.max(lengths)
            location = table.locate_row(pc.index(lengths, longest).as_py())
            check_cell_length(f"{table.path}, {location}", longest.as_py(), options)


def _clean_header(table: RawTable) -> RawTable:
    """Drop unnamed empty columns, name the other unnamed ones, and reject duplicate names."""
    if not table.has_header or len(set(table.names) - {""}) == len(table.names):
        return table
    columns = [
        column
        for column, name in enumerate(table.names)
        if name or not table.is_column_empty(column)
    ]
    # An unnamed first column is a saved index, which is recognized by its empty name.
    names = [table.names[columns[0]]]
    names += [table.names[column] or f"column_{column}" for column in columns[1:]]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise DataError(f"{table.path}: {count} columns are named {name!r}; names must be unique")
    return replace(table, cells=table.cells.select(columns).rename_columns(names))
