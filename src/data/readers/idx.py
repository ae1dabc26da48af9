"""IDX files, the format of MNIST: a type code, the dimensions, then big-endian values."""

import re
from pathlib import Path

import numpy as np

from data.parsing.file_options import FileOptions
from data.readers.arrays import to_float_matrix
from data.readers.base import ReadOptions
from data.readers.content import BYTES_PER_NUMBER, COMPRESSION_SUFFIXES, check_size, read_bytes
from data.splits import DataError, Split

_DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_FIELD_BYTES = 4  # of the magic number and of each dimension


def read_idx(path: Path, options: ReadOptions) -> Split:
    """Read flattened images, with the labels in the file beside them whose name has "labels"."""
    images = _read_array(path, options.file)
    if images.ndim < 2:
        raise DataError(f"{path}: holds labels; name the images file, and its labels are found")
    check_size(path, images.size * BYTES_PER_NUMBER, options.file)
    X = to_float_matrix(path, "the data", images.reshape(len(images), np.prod(images.shape[1:])))
    name = path.stem if path.suffix.lower() in COMPRESSION_SUFFIXES else path.name
    label_name = re.sub(r"idx\d", "idx1", name.replace("images", "labels"))
    candidates = [path.with_name(label_name + suffix) for suffix in ("", *COMPRESSION_SUFFIXES)]
    label_path = next((each for each in candidates if each.is_file() and each != path), None)
    if label_path is None:
        if options.split_name != "test":
            raise DataError(f"{path}: its labels must be beside it, in {label_name}")
        return Split(X)
    y = _read_array(label_path, options.file)
    if y.shape != (len(X),):
        raise DataError(f"{label_path}: has shape {y.shape}, but {path.name} has {len(X)} images")
    return Split(X, y.astype(y.dtype.newbyteorder("=")))


def _read_array(path: Path, options: FileOptions) -> np.ndarray:
    content = read_bytes(path, options)
    try:
        _, _, type_code, dimension_count = content[:_FIELD_BYTES]
        shape = np.frombuffer(content, ">u4", dimension_count, _FIELD_BYTES)
        offset = _FIELD_BYTES * (1 + dimension_count)
        return np.frombuffer(content, _DTYPES[type_code], offset=offset).reshape(shape.tolist())
    except (KeyError, ValueError) as error:
        raise DataError(f"{path}: is damaged or not an IDX file") from error
