"""Matrix-vector products that accumulate in float64 without a float64 copy of the matrix."""

import numpy as np

from models._numeric.jit import jit
from models._numeric.rows import (
    RowView,
    add_scaled_row,
    compute_row_dot,
    get_row_view,
    prefetch_row,
)
from models._numeric.threads import choose_reduction_chunk_size, map_chunks
from models.base import Array, Matrix

ROWS_PER_SUM = 10_000  # more rows are summed in parallel
PREFETCH_DISTANCE = 4  # rows


def sum_weighted_rows(X: Matrix, indices: Array, coef: Array) -> Array:
    """Return coef @ X[indices]."""
    rows = get_row_view(X)

    def sum_chunk(start: int, stop: int) -> Array:
        total = np.zeros(X.shape[1])
        _add_weighted_rows(rows, indices[start:stop], coef[start:stop], total)
        return total

    if len(indices) <= ROWS_PER_SUM:
        return sum_chunk(0, len(indices))
    chunk_size = choose_reduction_chunk_size(len(indices), X.size, X.shape[1])
    return np.sum(map_chunks(sum_chunk, len(indices), size=chunk_size), axis=0)


def multiply_by_vector(X: Matrix, vector: Array) -> Array:
    """Return X @ vector."""
    rows = get_row_view(X)
    result = np.empty(X.shape[0])
    map_chunks(
        lambda start, stop: _fill_row_dots(rows, vector, start, result[start:stop]),
        len(result),
        work=X.size,
    )
    return result


def add_dense_rows(matrix: Array, indices: Array, coef: Array, total: Array) -> None:
    """Add coef @ matrix[indices] to `total`, with the columns split among threads."""
    map_chunks(
        lambda start, stop: _add_row_segments(matrix, indices, coef, start, total[start:stop]),
        len(total),
        work=len(indices) * len(total),
    )


@jit
def _add_weighted_rows(rows: RowView, indices: Array, coef: Array, total: Array) -> None:
    for k in range(len(indices)):
        prefetch_row(rows, indices[min(k + PREFETCH_DISTANCE, len(indices) - 1)])
        add_scaled_row(rows, indices[k], coef[k], total)


@jit
def _fill_row_dots(rows: RowView, vector: Array, start: int, result: Array) -> None:
    for k in range(len(result)):
        result[k] = compute_row_dot(rows, start + k, vector)


@jit(fastmath={"contract"})
def _add_row_segments(matrix: Array, indices: Array, coef: Array, start: int, total: Array) -> None:
    """Add the columns from `start` on. Four rows at a time use more of the memory bandwidth."""
    unrolled_count = len(indices) // 4 * 4
    for k in range(0, unrolled_count, 4):
        row0 = matrix[indices[k], start:]
        row1 = matrix[indices[k + 1], start:]
        row2 = matrix[indices[k + 2], start:]
        row3 = matrix[indices[k + 3], start:]
        coef0 = coef[k]
        coef1 = coef[k + 1]
        coef2 = coef[k + 2]
        coef3 = coef[k + 3]
        for j in range(len(total)):
            total[j] += coef0 * row0[j] + coef1 * row1[j] + coef2 * row2[j] + coef3 * row3[j]
    for k in range(unrolled_count, len(indices)):
        row = matrix[indices[k], start:]
        scale = coef[k]
        for j in range(len(total)):
            total[j] += scale * row[j]
