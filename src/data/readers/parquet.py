"""Parquet files."""

from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from data.parsing.raw_table import RawTable
from data.readers.base import ReadOptions
from data.readers.content import BYTES_PER_NUMBER, check_size, read_bytes
from data.splits import DataError

_UNNAMED_INDEX_PREFIX = "__index_level_"


def read_parquet(path: Path, options: ReadOptions) -> RawTable:
    """Read a Parquet file. An index that pandas stored comes first, as in its CSV files."""
    content = read_bytes(path, options.file)
    try:
        file = parquet.ParquetFile(pa.BufferReader(content))
        check_size(path, _estimate_size(file.metadata), options.file)
        table = _restore_index(file.read())
    except (DataError, MemoryError):
        raise
    except (pa.ArrowException, OSError, ValueError, KeyError) as error:
        raise DataError(f"{path}: is damaged or not a Parquet file") from error
    if not table.num_rows:
        raise DataError(f"{path}: has no rows")
    return RawTable.from_arrow(path, table)


def _estimate_size(metadata: parquet.FileMetaData) -> int:
    row_groups = map(metadata.row_group, range(metadata.num_row_groups))
    encoded_size = sum(row_group.total_byte_size for row_group in row_groups)
    return max(encoded_size, metadata.num_rows * metadata.num_columns * BYTES_PER_NUMBER)


def _restore_index(table: pa.Table) -> pa.Table:
    """pandas stores a RangeIndex in the metadata only, and any other index as the last columns."""
    levels = {}
    for level in (table.schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(level, dict):
            values = range(level["start"], level["stop"], level["step"])
            is_default = level["name"] is None and values == range(len(table))
            if not is_default and len(values) == len(table):
                levels[str(level["name"] or "")] = pa.array(np.array(values))
        elif level in table.column_names:
            levels["" if level.startswith(_UNNAMED_INDEX_PREFIX) else level] = table[level]
            table = table.drop_columns(level)
    unnamed = [name for name in table.column_names if name.startswith(_UNNAMED_INDEX_PREFIX)]
    table = table.drop_columns(unnamed)
    for name, column in reversed(levels.items()):
        if name not in table.column_names:
            table = table.add_column(0, name, column)
    return table
