"""The number grammar and the missing-value tokens, applied to Arrow string columns."""

import re
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MISSING_VALUES = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", "-", ".")
_UNITS = "$€£¥₹%"  # may precede or follow a number
_GROUP_SEPARATORS = " '’\u00a0\u202f"  # between thousands, like the unused one of "." and ","
_OTHER_SEPARATOR = {".": ",", ",": "."}
_PROBE_ROW_COUNT = 20  # a failed cast is slow, so it is tried on these rows first
_SEARCH_ROW_COUNT = 100  # a search usually succeeds within these rows


def _make_number_pattern(decimal: str) -> str:
    thousands = _OTHER_SEPARATOR[decimal] + _GROUP_SEPARATORS
    integer = rf"[0-9]+|[1-9][0-9]{{0,2}}([{thousands}][0-9]{{3}})+"
    return rf"^[+-]?(({integer})([{decimal}][0-9]*)?|[{decimal}][0-9]+)([eE][+-]?[0-9]+)?$"


_NUMBER_PATTERNS = {decimal: _make_number_pattern(decimal) for decimal in ".,"}
_ANY_NUMBER = re.compile("|".join(_NUMBER_PATTERNS.values()))
_AFFIX_CHARACTERS = f"+-−{_UNITS} \t\r\n\u00a0\u202f"


class ParsedNumbers(NamedTuple):
    """The numeric content of a column."""

    values: np.ndarray  # NaN where the cell is not a number
    unparsed_rows: np.ndarray  # the rows whose cell is neither a number nor missing

    def find_missing_rows(self) -> np.ndarray:
        """Return the indices of the rows with a missing value."""
        is_missing_row = np.isnan(self.values)
        is_missing_row[self.unparsed_rows] = False
        return np.flatnonzero(is_missing_row)


def is_missing(cell: str) -> bool:
    """Return whether `cell` is a missing-value token."""
    return cell.strip().lower() in MISSING_VALUES


def is_number(cell: str) -> bool:
    """Return whether `cell`, without sign and unit, is a number with either decimal separator."""
    return _ANY_NUMBER.match(cell.strip(_AFFIX_CHARACTERS)) is not None


def may_contain(column: pa.ChunkedArray, character: str) -> bool:
    """Scan the raw bytes of `column` for `character`, which is far cheaper than a match."""
    buffers = (chunk.buffers()[2] for chunk in column.chunks)
    return any(character.encode() in buffer.to_pybytes() for buffer in buffers if buffer)


def find_number_with(column: pa.ChunkedArray, separator: str) -> int | None:
    """Return the row of the first number that contains `separator`."""
    if not may_contain(column, separator):
        return None
    for cells in (column[:_SEARCH_ROW_COUNT], column):
        is_candidate = pc.and_(pc.match_substring(cells, separator), _may_be_number(cells))
        if not pc.any(is_candidate).as_py():
            continue
        candidates = _strip_affixes(pc.if_else(is_candidate, cells, None))
        row = pc.index(pc.match_substring_regex(candidates, _ANY_NUMBER.pattern), True).as_py()
        if row >= 0:
            return row
    return None


def detect_decimal_separator(table: pa.Table) -> str | None:
    """Return the separator with which more cells are numbers, or None if both fit equally."""
    cells = pa.concat_arrays([chunk for column in table.columns for chunk in column.chunks])
    return _choose_separator(_strip_affixes(cells))


def parse_numbers(column: pa.ChunkedArray, decimal: str) -> ParsedNumbers:
    """Parse a string column. `decimal` resolves 1.234 and 1,234 if no other cell does."""
    if decimal == "." or not may_contain(column, "."):
        with suppress(pa.ArrowInvalid):
            plain = _use_decimal_points(column, decimal)
            plain[:_PROBE_ROW_COUNT].cast(pa.float64())
            return ParsedNumbers(plain.cast(pa.float64()).to_numpy(), np.empty(0, np.intp))
    encoded = column.fill_null("").dictionary_encode().combine_chunks()
    distinct = pa.chunked_array([encoded.dictionary])
    values = np.full(len(distinct), np.nan)
    is_candidate = _may_be_number(distinct)
    values[_to_mask(is_candidate)] = _parse_formatted(distinct.filter(is_candidate), decimal)
    tokens = pc.ascii_lower(pc.utf8_trim_whitespace(distinct))
    values[_to_mask(pc.equal(tokens, "false"))] = 0
    values[_to_mask(pc.equal(tokens, "true"))] = 1
    is_unparsed = np.isnan(values) & ~_to_mask(pc.is_in(tokens, pa.array(MISSING_VALUES)))
    codes = encoded.indices.to_numpy()
    return ParsedNumbers(values[codes], np.flatnonzero(is_unparsed[codes]))


def _use_decimal_points(column: pa.ChunkedArray, decimal: str) -> pa.ChunkedArray:
    if decimal == ".":
        return column
    return pa.chunked_array(map(_replace_commas, column.chunks), pa.string())


def _replace_commas(cells: pa.StringArray) -> pa.StringArray:
    """Replace commas with points in the raw bytes, which is far faster than cell by cell."""
    validity, offsets, text = cells.buffers()
    replaced = pa.py_buffer(bytes(text or b"").replace(b",", b"."))
    return pa.StringArray.from_buffers(len(cells), offsets, replaced, validity, offset=cells.offset)


def _may_be_number(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Rule out the cells with a letter other than the exponent's, before the full grammar runs."""
    return pc.match_substring_regex(column, "^[^a-df-zA-DF-Z]+$")


def _parse_formatted(column: pa.ChunkedArray, decimal: str) -> np.ndarray:
    """Parse numbers that have units, parentheses or thousands separators."""
    stripped = _strip_affixes(column)
    decimal = _choose_separator(stripped) or decimal
    is_valid = pc.match_substring_regex(stripped, _NUMBER_PATTERNS[decimal])
    numbers = pc.if_else(is_valid, stripped, None)
    for separator in _GROUP_SEPARATORS + _OTHER_SEPARATOR[decimal]:
        if may_contain(numbers, separator):
            numbers = pc.replace_substring(numbers, separator, "")
    values = _use_decimal_points(numbers, decimal).cast(pa.float64()).to_numpy()
    return np.where(_to_mask(pc.match_substring(column, "%")), values / 100, values)


def _choose_separator(cells: pa.ChunkedArray) -> str | None:
    counts = {
        decimal: pc.sum(pc.match_substring_regex(cells, pattern), min_count=0).as_py()
        for decimal, pattern in _NUMBER_PATTERNS.items()
    }
    if counts["."] == counts[","]:
        return None
    return max(counts, key=counts.__getitem__)


def _strip_affixes(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Remove surrounding spaces and units, and write (5), 5- and −5 as -5."""
    column = pc.utf8_trim_whitespace(column)
    unit = f"[{_UNITS}]"
    if not pc.any(pc.match_substring_regex(column, rf"{unit}|[(−]|-$")).as_py():
        return column
    column = pc.replace_substring(column, "−", "-")
    column = pc.replace_substring_regex(column, r"^\((.+)\)$|^(.+)-$", r"-\1\2")
    return pc.replace_substring_regex(column, rf"^([+-]?){unit}\pZ*|\pZ*{unit}$", r"\1")


def _to_mask(flags: pa.ChunkedArray) -> np.ndarray:
    return flags.fill_null(False).to_numpy()
