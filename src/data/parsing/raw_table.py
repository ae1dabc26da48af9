"""The cells of a table file, each parsed at most once, with errors that name the cell."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from data.names import MAX_DISPLAY_LENGTH, make_column_names, normalize_name
from data.parsing.numbers import ParsedNumbers, parse_numbers
from data.schema import DecimalSeparators, Samples
from data.splits import DataError

MIN_PARALLEL_ROW_COUNT = 5000


def _format_row_number(row: int) -> str:
    return f"row {row + 1}"


@dataclass(frozen=True)
class RawTable:
    """A table whose columns hold numbers or unparsed text. Methods take column indices."""

    path: Path
    cells: pa.Table
    has_header: bool
    decimal_separators: DecimalSeparators = field(default_factory=dict)  # one, for a text file
    notes: tuple[str, ...] = ()
    locate_row: Callable[[int], str] = _format_row_number
    # For each row of empty cells that was removed, the number of data rows above it.
    empty_row_offsets: Sequence[int] = ()
    categorical_names: tuple[str, ...] = ()  # the columns that the file declares as categorical

    @classmethod
    def from_arrow(cls, path: Path, table: pa.Table, has_header: bool = True) -> Self:
        """Wrap a typed table, keeping numeric columns and casting all others to text."""
        columns = []
        for name, column in zip(table.column_names, table.columns, strict=True):
            try:
                columns.append(_cast_to_number_or_text(column))
            except pa.ArrowException as error:
                cause = f"column {name!r} holds {column.type}, not numbers or text"
                raise DataError(f"{path}: {cause}") from error
        return cls(path, pa.table(columns, table.column_names), has_header)

    @classmethod
    def from_vectors(
        cls, path: Path, vectors: Mapping[str, np.ndarray], has_header: bool = True
    ) -> Self:
        """Build a table with one column for each vector."""
        lengths = {len(vector) for vector in vectors.values()}
        if len(lengths) > 1 or 0 in lengths:
            sizes = ", ".join(f"{name} has {len(vector)}" for name, vector in vectors.items())
            raise DataError(f"{path}: each variable needs one value per sample, but {sizes[:200]}")
        columns = {name: pa.array(vector, from_pandas=True) for name, vector in vectors.items()}
        return cls.from_arrow(path, pa.table(columns), has_header)

    @classmethod
    def from_matrix(cls, path: Path, X: Samples) -> Self:
        """Build a table without a header from a dense or sparse matrix."""
        dense = X if isinstance(X, np.ndarray) else X.toarray()
        vectors = dict(zip(make_column_names(X.shape[1]), dense.T, strict=True))
        return cls.from_vectors(path, vectors, has_header=False)

    def __len__(self) -> int:
        return self.cells.num_rows

    @cached_property
    def names(self) -> list[str]:
        return self.cells.column_names

    @property
    def inner_empty_row_offsets(self) -> list[int]:
        """The `empty_row_offsets` of the rows that precede a data row."""
        row_count = len(self)
        return [offset for offset in self.empty_row_offsets if offset < row_count]

    @cached_property
    def _column_indices(self) -> dict[str, int]:
        exact = {name: index for index, name in enumerate(self.names)}
        return {normalize_name(name): index for name, index in exact.items()} | exact

    @cached_property
    def _parsed_columns(self) -> dict[int, ParsedNumbers]:
        return {}

    def find_column(self, *names: str | None) -> int | None:
        """Return the index of the first of `names` that is present, in any spelling."""
        for name in names:
            if name is None:
                continue
            for key in (name, normalize_name(name)):
                if key in self._column_indices:
                    return self._column_indices[key]
        return None

    def take_rows(self, rows: np.ndarray) -> Self:
        """Select the data rows with the indices `rows`. Errors still name their file locations."""
        return replace(
            self, cells=self.cells.take(rows), locate_row=lambda row: self.locate_row(rows[row])
        )

    def is_column_empty(self, column: int) -> bool:
        return self.cells[column].null_count == len(self)

    def make_error(self, row: int | np.integer, column: int, cause: str) -> DataError:
        """Build the error for one cell."""
        cell = f"column {self.names[column]!r}" if self.has_header else f"cell {column + 1}"
        return DataError(f"{self.path}, {self.locate_row(int(row))}, {cell}: {cause}")

    def format_cell(self, row: int | np.integer, column: int) -> str:
        """Format one cell for a message."""
        cell = self.cells[column][int(row)].as_py()
        if isinstance(cell, float):
            return f"{cell:g}"
        return repr(str(cell or "")[:MAX_DISPLAY_LENGTH])

    def get_text(self, column: int) -> np.ndarray:
        """Return the cells as written, with "" for empty ones."""
        return self._cast_to_text(column).fill_null("").to_numpy()

    def get_categorical(self, column: int) -> pd.Categorical:
        """Return the cells as written, with NaN for empty ones."""
        encoded = self._encode_dictionary(column)
        categories = pd.Index(encoded.dictionary.to_numpy(zero_copy_only=False), dtype=object)
        return pd.Categorical.from_codes(encoded.indices.fill_null(-1).to_numpy(), categories)

    def factorize_column(self, column: int) -> tuple[np.ndarray, list[str]]:
        """Return each cell's index into the distinct texts, and those texts, stripped."""
        encoded = self._encode_dictionary(column)
        texts = [text.strip() for text in encoded.dictionary.to_pylist()]
        codes = encoded.indices.fill_null(len(texts)).to_numpy()
        if encoded.null_count:
            texts.append("")
        return codes, texts

    def parse_column(self, column: int) -> ParsedNumbers:
        """Parse a column as numbers. The result for a text column is cached."""
        cells = self.cells[column]
        if cells.type != pa.string():
            return ParsedNumbers(cells.to_numpy().astype(np.float64), np.empty(0, np.intp))
        if column not in self._parsed_columns:
            decimal = next(iter(self.decimal_separators.values()), ".")
            self._parsed_columns[column] = parse_numbers(cells, decimal)
        return self._parsed_columns[column]

    def prefetch_columns(self, columns: Iterable[int]) -> None:
        """Fill the cache of `parse_column` on all cores, if the table is long."""
        if len(self) >= MIN_PARALLEL_ROW_COUNT:
            with ThreadPoolExecutor(pa.cpu_count()) as executor:
                list(executor.map(self.parse_column, columns))

    def require_numbers(self, column: int, *, allow_missing: bool = False) -> np.ndarray:
        """Return a column of finite numbers, or raise DataError for its first other cell."""
        values, unparsed_rows = self.parse_column(column)
        is_invalid = np.isinf(values) if allow_missing else ~np.isfinite(values)
        is_invalid[unparsed_rows] = True
        if not is_invalid.any():
            return values
        row = is_invalid.argmax()
        if np.isnan(values[row]) and row not in unparsed_rows:
            raise self.make_error(row, column, "the value is missing")
        cause = f"{self.format_cell(row, column)} is not a finite number"
        raise self.make_error(row, column, cause)

    def require_matrix(self, columns: Sequence[int]) -> np.ndarray:
        """Return columns of finite numbers as one row-major array."""
        selected = self.cells.select(columns)
        if pa.string() not in selected.schema.types:
            tensors = [batch.to_tensor(null_to_nan=True) for batch in selected.to_batches()]
            X = np.concatenate([tensor.to_numpy() for tensor in tensors], dtype=np.float64)
            if np.isfinite(X).all():
                return X
        self.prefetch_columns(columns)
        return np.column_stack([self.require_numbers(column) for column in columns])

    def _encode_dictionary(self, column: int) -> pa.DictionaryArray:
        return self._cast_to_text(column).dictionary_encode().combine_chunks()

    def _cast_to_text(self, column: int) -> pa.ChunkedArray:
        cells = self.cells[column]
        if pa.types.is_floating(cells.type):
            with suppress(pa.ArrowInvalid):
                cells = cells.cast(pa.int64())  # otherwise a long id is written as 1e+10
        return cells.cast(pa.string())


def _cast_to_number_or_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_boolean(column.type):
        return pa.array(["False", "True"]).take(column.cast(pa.int8()))
    if pa.types.is_float16(column.type):
        return column.cast(pa.float32())
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return column
    return column.cast(pa.string())
