"""Finding duplicate rows, which must not be divided between training and validation."""

from collections.abc import Iterator
from functools import reduce

import numpy as np
from scipy import sparse

from data.schema import Samples
from data.splits import Split


def find_duplicate_groups(samples: Split) -> np.ndarray:
    """For each sample, return the index of the first one with the same features and label.

    If the features have so few combinations that rows repeat by chance, none is a duplicate.
    """
    indices = np.arange(len(samples))
    keys = _hash_rows(samples.X)
    if keys is None or _are_unique(keys):
        return indices
    class_indices = np.unique(samples.y, return_inverse=True)[1]
    labeled_keys = keys + 1j * class_indices
    _, first_rows, key_indices = np.unique(labeled_keys, return_index=True, return_inverse=True)
    groups = first_rows[key_indices]
    duplicates = np.flatnonzero(groups != indices)
    if not len(duplicates) or not _has_more_combinations(samples.X, len(first_rows) ** 2):
        return indices
    # Keys collide when one feature is so large that rounding removes the others.
    collisions = duplicates[_find_differing_rows(samples.X, duplicates, groups[duplicates])]
    groups[collisions] = collisions
    return groups


def count_shared_rows(train: Split, val: Split) -> int:
    """Count the validation samples that duplicate a training sample."""
    if val.content_hash == train.content_hash:
        return len(val)
    groups = find_duplicate_groups(train.concatenate(val))
    return int(np.count_nonzero(groups[len(train) :] < len(train)))


def _hash_rows(X: Samples) -> np.ndarray | None:
    """Return a random projection of each row, or None once all rows are known to differ."""
    weights = np.random.RandomState(0).random_sample(X.shape[1]) + 1
    if sparse.issparse(X):
        return X @ weights
    if isinstance(X, np.ndarray):
        return np.einsum("ij,j->i", X, weights)  # unlike BLAS, it rounds every row the same way
    keys = np.zeros(len(X))
    for count, column in enumerate(_iter_numeric_columns(X), start=1):
        keys += weights[count - 1] * column
        if count.bit_count() == 1 and _are_unique(keys):
            return None  # a few columns usually distinguish all rows; check after 1, 2, 4, ...
    return keys


def _are_unique(keys: np.ndarray) -> bool:
    return len(np.unique(keys)) == len(keys)


def _find_differing_rows(X: Samples, rows: np.ndarray, other_rows: np.ndarray) -> np.ndarray:
    """Return the mask of the pairs of rows that differ in any feature."""
    if sparse.issparse(X):
        return np.diff((X[rows] != X[other_rows]).indptr) > 0
    masks = (column[rows] != column[other_rows] for column in _iter_numeric_columns(X))
    return reduce(np.logical_or, masks)


def _iter_numeric_columns(X: Samples) -> Iterator[np.ndarray]:
    """Yield each column as numbers that are equal where the cells are, even missing ones."""
    if isinstance(X, np.ndarray):
        yield from X.T
        return
    for _, column in X.items():
        if column.dtype.kind == "f":
            yield np.nan_to_num(column.to_numpy(), nan=np.e)
        else:
            yield column.factorize()[0]


def _has_more_combinations(X: Samples, threshold: float) -> bool:
    """Return whether the features' values have more than `threshold` combinations."""
    if sparse.issparse(X):
        return X.shape[1] > np.log2(threshold)
    for column in _iter_numeric_columns(X):
        threshold /= len(np.unique(column))
        if threshold < 1:
            return True
    return False
