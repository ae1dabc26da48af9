"""Reading the bytes of a file, which may be compressed, within the size limits."""

import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO

import pyarrow as pa

from data.names import format_names
from data.parsing.file_options import FileOptions
from data.splits import DataError

BYTES_PER_NUMBER = 8
_BYTES_PER_MEGABYTE = 1_000_000
_ARROW_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
COMPRESSION_SUFFIXES = (*_ARROW_CODECS, ".xz", ".zip")
_CHUNK_BYTES = 32 << 20
# zipfile raises RuntimeError for an encrypted member or an unknown compression method.
_READ_ERRORS = (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)
_DOCUMENT_NAMES = ("readme", "license", "licence")


def exceeds_size(byte_count: int, options: FileOptions) -> bool:
    """Return whether `byte_count` is above `options.max_megabytes`."""
    return byte_count > options.max_megabytes * _BYTES_PER_MEGABYTE


def check_size(path: Path, byte_count: int, options: FileOptions) -> None:
    """Raise DataError if `byte_count`, the expanded size of `path`, exceeds the limit."""
    if exceeds_size(byte_count, options):
        raise DataError(
            f"{path}: its expanded size exceeds the limit of {options.max_megabytes:,} MB; "
            "raise dataset.max_megabytes if it fits in memory several times over"
        )


def check_archive_size(path: Path, archive: zipfile.ZipFile, options: FileOptions) -> None:
    """Check the expanded size of a format that is a zip archive, such as NPZ or XLSX."""
    check_size(path, sum(member.file_size for member in archive.infolist()), options)


def check_column_count(location: Path | str, column_count: int, options: FileOptions) -> None:
    """Raise DataError if `column_count` exceeds the limit."""
    if column_count > options.max_columns:
        raise DataError(
            f"{location}: has {column_count:,} columns; "
            f"the limit is {options.max_columns:,} (dataset.max_columns)"
        )


def check_cell_length(location: str, length: int, options: FileOptions) -> None:
    """Raise DataError if the `length` of a cell exceeds the limit."""
    if length > options.max_cell_length:
        raise DataError(
            f"{location}: a cell has {length:,} characters; "
            f"the limit is {options.max_cell_length:,} (dataset.max_cell_length)"
        )


def get_content_name(path: Path) -> str:
    """Return the name of the file after decompression, in lower case."""
    suffix = path.suffix.lower()
    if suffix == ".zip":
        with _convert_errors(path), zipfile.ZipFile(path) as archive:
            return PurePosixPath(_find_only_member(path, archive)).name.lower()
    if suffix in COMPRESSION_SUFFIXES:
        return path.stem.lower()
    return path.name.lower()


@contextmanager
def open_binary(path: Path) -> Iterator[IO[bytes]]:
    """Open a byte stream, decompressed according to the suffix of `path`."""
    suffix = path.suffix.lower()
    with _convert_errors(path):
        if suffix == ".zip":
            with zipfile.ZipFile(path) as archive:
                stream = archive.open(_find_only_member(path, archive))
        elif suffix == ".xz":
            stream = lzma.open(path)  # noqa: SIM115
        else:
            stream = pa.input_stream(path, compression=_ARROW_CODECS.get(suffix))
        with stream:
            yield stream


def read_bytes(path: Path, options: FileOptions) -> bytes:
    """Return the decompressed content. A large one is measured before it is held in memory."""
    if path.suffix.lower() not in COMPRESSION_SUFFIXES:
        with _convert_errors(path):
            check_size(path, path.stat().st_size, options)
            return path.read_bytes()
    with open_binary(path) as stream:
        chunk = stream.read(_CHUNK_BYTES)
        byte_count = len(chunk)
        check_size(path, byte_count, options)
        if byte_count < _CHUNK_BYTES:
            return chunk
        while chunk := stream.read(_CHUNK_BYTES):
            byte_count += len(chunk)
            check_size(path, byte_count, options)
    with open_binary(path) as stream:
        return stream.read(byte_count)


def read_utf8(path: Path, options: FileOptions) -> bytes:
    """Return the text of a file in `options.encoding` as UTF-8 without a byte order mark."""
    content = read_bytes(path, options)
    if options.encoding == "utf-8" and content.isascii():
        return content
    try:
        return content.decode(options.encoding).removeprefix("\ufeff").encode()
    except UnicodeError as error:
        raise DataError(
            f"{path}: is not {options.encoding.upper()} text; save it as UTF-8, or name its "
            "encoding, as in dataset.encoding=latin-1, cp1252 or utf-16"
        ) from error


@contextmanager
def _convert_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except _READ_ERRORS as error:
        raise DataError(f"{path}: cannot be read ({error})") from error


def _find_only_member(path: Path, archive: zipfile.ZipFile) -> str:
    """Return the archive's one file, apart from hidden files, a README and a license."""
    names = [
        member.filename
        for member in archive.infolist()
        if not member.is_dir()
        and not PurePosixPath(member.filename).name.lower().startswith((".", *_DOCUMENT_NAMES))
    ]
    if len(names) != 1:
        cause = f"must hold one table, but holds {format_names(names) or 'none'}"
        raise DataError(f"{path}: {cause}; unpack it and name the file")
    return names[0]
