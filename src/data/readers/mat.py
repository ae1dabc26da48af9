"""MATLAB files of versions 5 and 7.3."""

import math
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from data.splits import DataError, require_file

_SPARSE_CLASSES = ("sparse", "logical")  # SciPy reports a sparse logical matrix as the latter


def read_mat(
    path: Path, names: Collection[str] | None = None, packed: bool = False
) -> dict[str, Any]:
    """Read the variables of a MAT file, or only those in `names`.

    Matrices have their MATLAB shape and class, so a double is float64 even if the file stores it
    as bytes. `packed=True` keeps the stored dtype and avoids that copy. A cell array becomes an
    object array, and a character matrix an array with one string per row.
    """
    from scipy.io import matlab

    require_file(path)
    with _convert_errors(path), path.open("rb") as file:
        if matlab.matfile_version(file)[0] == 2:
            return _read_hdf5(path, names)
        variables = matlab.loadmat(file, mat_dtype=not packed, variable_names=names)
    return {name: value for name, value in variables.items() if not name.startswith("__")}


def count_mat_values(path: Path) -> int:
    """Count the values of the dense variables from their headers, without loading them."""
    from scipy.io import matlab

    with _convert_errors(path), path.open("rb") as file:
        if matlab.matfile_version(file)[0] != 2:
            variables = matlab.whosmat(file)
            return sum(
                math.prod(shape) for _, shape, kind in variables if kind not in _SPARSE_CLASSES
            )
        import h5py

        sizes = []
        with h5py.File(path, "r") as root:
            root.visititems(lambda _, node: sizes.append(getattr(node, "size", 0) or 0))
        return sum(sizes)


@contextmanager
def _convert_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # a damaged file raises almost any exception type
        raise DataError(f"{path}: is damaged or not a MAT file ({error})") from error


def _read_hdf5(path: Path, names: Collection[str] | None) -> dict[str, Any]:
    import h5py

    with h5py.File(path, "r") as file:
        return {
            name: _read_node(file[name])
            for name in file
            if not name.startswith("#")
            and (names is None or name in names)
            and isinstance(file.get(name, getlink=True), h5py.HardLink)
        }


def _read_node(node: Any) -> Any:
    """Read one variable of a 7.3 file, which stores matrices transposed. A struct gives None."""
    matlab_class = np.bytes_(node.attrs.get("MATLAB_class", b"")).decode()
    if "MATLAB_sparse" in node.attrs:
        shape = int(node.attrs["MATLAB_sparse"]), len(node["jc"]) - 1
        values, rows = (np.asarray(node.get(key, ())) for key in ("data", "ir"))
        return sparse.csc_matrix((values, rows, node["jc"][()]), shape)
    if not hasattr(node, "dtype"):
        return None
    if node.external or node.is_virtual:
        raise ValueError(f"{node.name} is stored in another file")
    if node.attrs.get("MATLAB_empty"):
        return np.zeros(node[()].ravel(), object if matlab_class == "cell" else float)
    matrix = np.asarray(node[()]).T
    if matlab_class == "char":
        return np.array([row.astype("<u2").tobytes().decode("utf-16-le") for row in matrix])
    if matrix.dtype == object:
        for index, reference in np.ndenumerate(matrix):
            matrix[index] = _read_node(node.file[reference])
    return matrix
