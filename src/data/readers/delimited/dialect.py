"""Inferring the delimiter and the column names of a text table from its first lines."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from data.names import format_names, make_column_names
from data.parsing.file_options import FileOptions
from data.parsing.numbers import is_missing, is_number
from data.readers.base import ReadOptions
from data.readers.content import check_column_count
from data.readers.delimited.header import (
    Row,
    complete_names,
    find_first_row,
    find_known_header,
    is_title,
)
from data.readers.delimited.normalization import collapse_whitespace, escape_literal_quotes
from data.splits import DataError

DELIMITERS = "\t;,| "  # in order of preference
DELIMITER_NAMES = {"tab": "\t", r"\t": "\t", "space": " "}  # for the command line
PADDED_QUOTES = re.compile(r'^ +"(.*)" *$')  # after a space, CSV parsers keep the quotes
HEADER_PADDING = '\ufeff" '  # a concatenated file may bring its byte order mark
_CSV_FIELD_LIMIT = (1 << 31) - 1  # the largest that the csv module accepts on every platform
# The dialect is inferred from up to 200 lines, or from fewer if they are long.
_MAX_HEAD_LINES = 200
_MIN_HEAD_LINES = 12
_MAX_HEAD_CHARACTERS = 1 << 16
_MIN_ALIGNED_SHARE = 0.8  # of the first rows, which must have equally many words
_PADDED_NUMBER = re.compile(r"\d  +[-+.\d]")


@dataclass(frozen=True)
class TextFile:
    """The UTF-8 content of a file."""

    path: Path
    content: bytes
    options: FileOptions

    def iter_lines(self, skip_count: int = 0) -> Iterator[str]:
        """Yield the lines with their line ends. The first `skip_count` come back blank."""
        lines = io.TextIOWrapper(io.BytesIO(self.content), encoding="utf-8", newline="")
        for line_number, line in enumerate(lines, start=1):
            if line_number <= skip_count:
                yield "\n"
                continue
            if len(line) > self.options.max_columns:
                self._check_width(line_number, line)
            yield line

    def read_head(self, skip_count: int) -> list[str]:
        """Return the lines from which the dialect is inferred."""
        lines: list[str] = []
        character_count = 0
        for line in self.iter_lines(skip_count):
            lines.append(line)
            character_count += len(line.strip())
            line_count = len(lines) - skip_count
            if character_count and line_count >= _MAX_HEAD_LINES:
                break
            if character_count > _MAX_HEAD_CHARACTERS and line_count >= _MIN_HEAD_LINES:
                break
        return lines

    def _check_width(self, line_number: int, line: str) -> None:
        """Count the cells of a long line before a parser allocates them."""
        delimiters = self.options.delimiter or DELIMITERS.strip(" ")
        count = max(map(line.count, delimiters)) or line.count(" ") - line.count("  ")
        check_column_count(f"{self.path}, line {line_number}", count + 1, self.options)


@dataclass(frozen=True)
class CsvDialect:
    """The structure of one delimited text file."""

    file: TextFile
    delimiter: str
    names: list[str]
    has_header: bool
    first_data_line: int
    leading_empty_row_count: int  # rows of empty cells between the header and that line
    max_line_length: int  # among the first lines
    has_padded_quotes: bool
    notes: tuple[str, ...]

    @property
    def path(self) -> Path:
        return self.file.path

    def iter_data_rows(self, *, strict: bool = False) -> Iterator[Row]:
        """Parse the file again with the slow `csv` module, which reports line numbers."""
        lines = self.file.iter_lines(self.first_data_line - 1)
        rows = _iter_rows(self.path, lines, self.delimiter, strict=strict)
        return (row for row in rows if not self.is_repeated_header(row.cells))

    def is_repeated_header(self, cells: list[str]) -> bool:
        """Return whether a row repeats the column names, as where files were concatenated."""
        if not self.has_header or len(self.names) == 1:
            return False
        texts = (cell.strip(HEADER_PADDING) for cell in cells)
        names = list(filter(None, self.names))
        return list(filter(None, texts)) == names and not all(map(is_number, names))

    def locate_row(self, row_index: int) -> str:
        """Format the line number of a data row."""
        return f"line {next(islice(self.iter_data_rows(), row_index, None)).line_number}"


def infer_dialect(path: Path, content: bytes, options: ReadOptions) -> CsvDialect:
    """Infer whichever of the delimiter, the title rows and the header `options` leaves open."""
    if options.file.delimiter in (None, "\t"):
        content = escape_literal_quotes(content)
    file = TextFile(path, content, options.file)
    skip_count = options.file.skip_rows or 0
    if options.header and options.column_names:
        header_index = find_known_header(file.read_head(0), options.column_names)
        if header_index is not None:
            skip_count = header_index
            options = replace(options, file=replace(options.file, skip_rows=skip_count))
    lines = file.read_head(skip_count)
    delimiter, width, rows = _infer_delimiter(path, lines, options.file.delimiter)
    if options.file.delimiter in (None, " ") and _is_aligned(file, lines, delimiter, rows):
        file = replace(file, content=collapse_whitespace(content))
        lines = file.read_head(skip_count)
        delimiter, width, rows = _infer_delimiter(path, lines, " ")
    has_padded_quotes = any(f'{delimiter} "' in line for line in lines)
    if has_padded_quotes:
        for row in rows:
            row.cells[:] = [PADDED_QUOTES.sub(r"\1", cell) for cell in row.cells]
    title_count, has_header = find_first_row(path, rows, width, options)
    first_row, *later_rows = rows[title_count:]
    notes = []
    title_lines = [*range(1, skip_count + 1), *(row.line_number for row in rows[:title_count])]
    if title_lines:
        skipped = format_names([f"line {line_number}" for line_number in title_lines])
        notes.append(f"{path.name}: skipped {skipped} as a title (dataset.skip_rows).")
    if has_header:
        names = complete_names(path, first_row, later_rows, width)
        if all(map(is_number, first_row.cells)):
            location = f"line {first_row.line_number}"
            notes.append(f"{path.name}: read the numbers in {location} as names (dataset.header).")
        first_data_line = later_rows[0].line_number
        leading_lines = lines[first_row.line_number : first_data_line - 1]
    else:
        names = make_column_names(width)
        first_data_line = first_row.line_number
        leading_lines = [] if title_count else lines[: first_data_line - 1]
    return CsvDialect(
        file=file,
        delimiter=delimiter,
        names=names,
        has_header=has_header,
        first_data_line=first_data_line,
        leading_empty_row_count=sum(
            is_blank_line(line, delimiter) and line.count(delimiter) == len(names) - 1
            for line in leading_lines
        ),
        max_line_length=max(map(len, lines)),
        has_padded_quotes=has_padded_quotes,
        notes=tuple(notes),
    )


def is_blank_line(line: str, delimiter: str) -> bool:
    """Return whether `line` has only delimiters, quotes and whitespace."""
    return not line.replace(delimiter, "").replace('"', "").strip()


def _iter_rows(
    path: Path, lines: Iterable[str], delimiter: str, strict: bool = False
) -> Iterator[Row]:
    """Yield the rows that are not blank."""
    csv.field_size_limit(max(csv.field_size_limit(), _CSV_FIELD_LIMIT))
    reader = csv.reader(lines, delimiter=delimiter, strict=strict)
    line_number = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield Row(line_number, cells)
            line_number = reader.line_num + 1
    except csv.Error as error:
        raise DataError(f"{path}, line {line_number}: a quotation mark is not closed") from error


def _infer_delimiter(path: Path, lines: list[str], given: str | None) -> tuple[str, int, list[Row]]:
    """Return the delimiter that gives the most rows one width, that width, and the rows."""
    candidates = {}
    scores: dict[str, int] = {}
    for delimiter in given or DELIMITERS:
        is_default = delimiter == (given or ",")  # it applies to a file with one column
        if not is_default and not any(delimiter in line for line in lines):
            continue
        rows = list(_iter_rows(path, lines, delimiter))
        if not rows:
            raise DataError(f"{path}: is empty")
        if delimiter == " " and not given and not all(map(is_number, rows[-1].cells)):
            continue
        width, row_count = _find_common_width(rows)
        if width > 1 and row_count == len(rows) and not any(scores.values()):
            return delimiter, width, rows  # no later delimiter can fit better
        if width > 1 or is_default:
            candidates[delimiter] = (delimiter, width, rows)
            scores[delimiter] = row_count if width > 1 else 0
    return candidates[max(scores, key=scores.__getitem__)]


def _find_common_width(rows: list[Row]) -> tuple[int, int]:
    """Return the most common width and its row count. Ties go to the first non-title row."""
    counts = Counter(len(row.cells) for row in rows)
    row_count = max(counts.values())
    candidates = [row.cells for row in rows if counts[len(row.cells)] == row_count]
    max_width = max(counts)
    non_titles = (cells for cells in candidates if not is_title(cells, max_width))
    return len(next(non_titles, candidates[0])), row_count


def _is_aligned(file: TextFile, lines: list[str], delimiter: str, rows: list[Row]) -> bool:
    """Return whether runs of whitespace separate the cells better than `delimiter` does."""
    width, row_count = _find_common_width(rows)
    text = "".join(lines)
    if width > 1 and delimiter != " " and not (delimiter == "\t" and _PADDED_NUMBER.search(text)):
        return False
    collapsed = collapse_whitespace(text.encode()).decode().splitlines(keepends=True)
    aligned_rows = list(_iter_rows(file.path, collapsed, " "))
    if not aligned_rows:
        return False
    aligned_width, aligned_count = _find_common_width(aligned_rows)
    if delimiter == " ":  # two spaces in a row may enclose an empty cell
        return aligned_count >= row_count and aligned_rows != rows
    if aligned_width <= width or aligned_count < _MIN_ALIGNED_SHARE * len(rows) - 1:
        return False
    cells = aligned_rows[-1].cells
    number_count = sum(is_number(cell) or is_missing(cell) for cell in cells)
    if number_count == len(cells):
        return True
    if len(aligned_rows[0].cells) == 1:  # the header of one column of text, such as 31 Jan 2024
        return False
    return number_count > 1 or (number_count == 1 and ("  " in text or '" ' in text))
