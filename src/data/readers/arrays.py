"""Files of named arrays: MAT, NPZ and NPY."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from scipy import sparse

from data.names import format_names
from data.parsing.file_options import FileOptions
from data.parsing.raw_table import RawTable
from data.readers.base import FileContent, ReadOptions
from data.readers.content import BYTES_PER_NUMBER, check_archive_size, check_size, exceeds_size
from data.readers.mat import count_mat_values, read_mat
from data.schema import Samples
from data.splits import DataError, Split

ARRAY_SUFFIXES = (".mat", ".npz", ".npy")
MAX_SPARSE_FEATURES = 50_000_000
# The recognized names, in lower case, of each split's samples and labels.
_SPLIT_VARIABLES = {
    "train": [("trd", "trlb"), ("x_train", "y_train"), ("xtrain", "ytrain")],
    "val": [("vald", "vallb"), ("x_val", "y_val"), ("x_valid", "y_valid"), ("xval", "yval")],
    "test": [("tstd", "tstlb"), ("x_test", "y_test"), ("xtest", "ytest")],
}
_SAMPLE_VARIABLES = ("x", "data", "features")
_LABEL_VARIABLES = ("y", "labels", "label", "target", "targets")
_ID_VARIABLES = ("id", "ids")
_TRANSPOSED_VARIABLES = ("trd", "vald", "tstd")  # one sample per column
_MAX_DEFLATE_RATIO = 1032
_COPY_BLOCK_ROWS = 256  # a block fits in the CPU cache


def read_arrays(path: Path, options: ReadOptions) -> FileContent:
    """Read the samples of a MAT, NPZ or NPY file."""
    return ArrayFile.load(path, options.file).select_content(options)


@dataclass(frozen=True)
class ArrayFile:
    """The variables of one file, by name."""

    path: Path
    variables: dict[str, Samples]

    @classmethod
    def load(cls, path: Path, options: FileOptions) -> Self:
        """Load every array in the file. Pickled objects are rejected."""
        suffix = path.suffix.lower()
        if suffix not in ARRAY_SUFFIXES:
            raise DataError(f"{path}: holds a file of arrays; unpack it and name that file")
        file_size = path.stat().st_size
        check_size(path, file_size, options)
        try:
            if suffix != ".mat":
                return cls(path, _read_numpy(path, options))
            if exceeds_size(file_size * _MAX_DEFLATE_RATIO * BYTES_PER_NUMBER, options):
                check_size(path, count_mat_values(path) * BYTES_PER_NUMBER, options)
            variables = read_mat(path, packed=True)
        except MemoryError as error:
            raise DataError(f"{path}: does not fit in the available memory") from error
        return cls(path, {name: each for name, each in variables.items() if each is not None})

    def format_variable_names(self) -> str:
        return format_names(list(self.variables)) or "nothing"

    def find_split(self, split_name: str) -> Split | None:
        """Return the samples whose variable is named for `split_name`, such as X_train."""
        for sample_key, label_key in _SPLIT_VARIABLES[split_name]:
            sample_name = self._find_variable(sample_key)
            if sample_name:
                return self._build_split(sample_name, self._find_variable(label_key))
        return None

    def select_content(self, options: ReadOptions) -> FileContent:
        """Return the best match for `options.split_name`, or a table if all are vectors."""
        for split_name in (options.split_name, "test", "val", "train"):
            split = self.find_split(split_name)
            if split is not None:
                return split
        matrices = [name for name, value in self.variables.items() if not _is_vector(value)]
        sample_name = self._find_variable(*_SAMPLE_VARIABLES) or _get_only_name(matrices)
        if sample_name is None:
            if self.variables and not matrices:
                return self._build_table()
            names = self.format_variable_names()
            raise DataError(f"{self.path}: holds {names}; name the samples X and their labels y")
        id_name = self._find_variable(options.id, *_ID_VARIABLES)
        others = [name for name in self.variables if name not in (sample_name, id_name)]
        if sample_name not in matrices and len(others) > 1:
            return self._build_table()
        label_name = self._find_variable(options.label, *_LABEL_VARIABLES)
        return self._build_split(sample_name, label_name or _get_only_name(others), id_name)

    def _find_variable(self, *keys: str | int | None) -> str | None:
        """Return the name of the first of `keys` that is present, in any letter case."""
        for key in keys:
            if key is not None and str(key).lower() in self._names_by_lower_case:
                return self._names_by_lower_case[str(key).lower()]
        return None

    @cached_property
    def _names_by_lower_case(self) -> dict[str, str]:
        return {name.lower(): name for name in self.variables}

    def _build_table(self) -> RawTable:
        vectors = {name: self._get_vector(name) for name in self.variables}
        return RawTable.from_vectors(self.path, vectors)

    def _build_split(
        self, sample_name: str, label_name: str | None, id_name: str | None = None
    ) -> Split:
        X = self.variables[sample_name]
        y = self._get_vector(label_name) if label_name else None
        ids = self._get_vector(id_name) if id_name else None
        if ids is not None and ids.dtype.kind == "f" and (ids % 1 == 0).all():
            ids = ids.astype(np.int64)  # MATLAB stores every number as a double
        if X.ndim != 2:
            X = np.atleast_1d(X)
            X = X.reshape(len(X), np.prod(X.shape[1:], dtype=int))
        elif sample_name.lower() in _TRANSPOSED_VARIABLES or _has_label_per_column(X, y):
            X = X.T
        for name, vector in ((label_name, y), (id_name, ids)):
            if vector is not None and len(vector) != X.shape[0]:
                cause = f"{sample_name} has {X.shape[0]} samples, but {name} has {len(vector)}"
                raise DataError(f"{self.path}: {cause}")
        return Split(to_float_matrix(self.path, sample_name, X), y, ids)

    def _get_vector(self, name: str) -> np.ndarray:
        """Return a variable with one entry per sample. A MATLAB cell of strings gives text."""
        value = self.variables[name]
        if not _is_vector(value):
            cause = f"has shape {value.shape}, but must have one value per sample"
            raise DataError(f"{self.path}: {name} {cause}")
        vector = np.ravel(value.toarray() if sparse.issparse(value) else value)
        if vector.dtype == object:
            vector = np.array([np.ravel(cell)[0] if np.size(cell) else "" for cell in vector])
        if vector.dtype.kind not in "biufSU":
            raise DataError(f"{self.path}: {name} holds neither real numbers nor text")
        if vector.dtype.kind == "S":
            return np.char.decode(vector, "utf-8")
        return vector


def _read_numpy(path: Path, options: FileOptions) -> dict[str, Samples]:
    try:
        with path.open("rb") as file:
            loaded = np.load(file, allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return {"X": loaded}
            check_archive_size(path, loaded.zip, options)
            variables = dict(loaded)
        if {"format", "shape", "data"} <= variables.keys():
            return {"X": sparse.load_npz(path)}
    except (DataError, MemoryError):
        raise
    except Exception as error:  # a damaged file raises almost any exception type
        raise DataError(
            f"{path}: is damaged or holds Python objects; "
            "save arrays of numbers or text with np.savez"
        ) from error
    return variables


def to_float_matrix(path: Path, name: str, X: Samples) -> Samples:
    """Convert the variable `name` to a row-major or CSR matrix of float64. float32 is kept."""
    if X.dtype.kind not in "biuf":
        raise DataError(f"{path}: {name} does not hold real numbers")
    if 0 in X.shape:
        raise DataError(f"{path}: {name} is empty")
    dtype = np.float32 if X.dtype.kind == "f" and X.dtype.itemsize <= 4 else np.float64
    if not sparse.issparse(X):
        return _to_row_major(X, dtype)
    if X.shape[1] > MAX_SPARSE_FEATURES:
        cause = f"has {X.shape[1]:,} features; the limit is {MAX_SPARSE_FEATURES:,}"
        raise DataError(f"{path}: {name} {cause}")
    try:
        if X.format in ("csr", "csc", "bsr"):
            X.check_format(full_check=True)  # compiled code does not check the indices
    except ValueError as error:
        raise DataError(f"{path}: {name} is a damaged sparse matrix ({error})") from error
    X = X.tocsr()
    X = sparse.csr_matrix((X.data, X.indices, X.indptr), X.shape, dtype)  # narrows the indices
    X.sum_duplicates()
    return X


def _to_row_major(X: np.ndarray, dtype: type) -> np.ndarray:
    if X.flags.c_contiguous:
        return X.astype(dtype, copy=False)
    copy: np.ndarray = np.empty(X.shape, dtype)
    for start in range(0, len(X), _COPY_BLOCK_ROWS):
        copy[start : start + _COPY_BLOCK_ROWS] = X[start : start + _COPY_BLOCK_ROWS]
    return copy


def _is_vector(value: Samples) -> bool:
    return sum(length != 1 for length in value.shape) <= 1


def _has_label_per_column(X: Samples, y: np.ndarray | None) -> bool:
    return y is not None and X.shape[0] != len(y) == X.shape[1]


def _get_only_name(names: list[str]) -> str | None:
    return names[0] if len(names) == 1 else None
