"""Assembling numbers and one-hot columns into a dense or sparse matrix."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from models.base import Array, Matrix

MAX_CELLS = 500_000_000  # of a dense matrix, which is 4 GB
# A matrix is sparse if it has more cells than this, and at most this fraction of them is stored.
MIN_SPARSE_CELLS = 10_000_000
MAX_SPARSE_DENSITY = 0.1
_BLOCK_ROWS = 2048  # a block fits in the CPU cache

# The category index of each row, or -1 for none, and the number of categories.
OneHotColumn = tuple[Array, int]


def should_be_sparse(row_count: int, feature_count: int, stored_count: int) -> bool:
    """Return whether a matrix with `stored_count` values per row is large and mostly zeros."""
    is_large = row_count * feature_count > MIN_SPARSE_CELLS
    return is_large and stored_count <= MAX_SPARSE_DENSITY * feature_count


def assemble_matrix(numbers: Array, one_hot: Sequence[OneHotColumn], is_sparse: bool) -> Matrix:
    """Return `numbers`, then the 0/1 features. A sparse matrix stores every one of `numbers`."""
    row_count, number_count = numbers.shape
    offsets = np.cumsum([number_count, *(width for _, width in one_hot)])
    shape = (row_count, int(offsets[-1]))
    if is_sparse:
        indices = np.empty((row_count, number_count + len(one_hot)), np.int32)
        indices[:, :number_count] = np.arange(number_count)
        for index, (codes, _) in enumerate(one_hot):
            indices[:, number_count + index] = np.where(codes < 0, -1, offsets[index] + codes)
        values = np.ones(indices.shape)
        values[:, :number_count] = numbers
        is_stored = indices >= 0
        row_starts = np.append(0, np.cumsum(is_stored.sum(axis=1)))
        return sparse.csr_matrix((values[is_stored], indices[is_stored], row_starts), shape)

    if row_count * shape[1] > MAX_CELLS:
        size = f"{row_count:,} rows of {shape[1]:,} features"
        raise ValueError(f"{size} exceed the limit of {MAX_CELLS:,} cells; drop some columns")
    X = np.zeros(shape)
    for start in range(0, row_count, _BLOCK_ROWS):
        X[start : start + _BLOCK_ROWS, :number_count] = numbers[start : start + _BLOCK_ROWS]
    for (codes, _), offset in zip(one_hot, offsets, strict=False):
        rows = np.flatnonzero(codes >= 0)
        X[rows, offset + codes[rows]] = 1
    return X
