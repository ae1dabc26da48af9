"""Feature means and variances, overall and per class, without copying the samples."""

from collections.abc import Callable

import numpy as np

from models._numeric.jit import jit
from models._numeric.rows import RowView, count_row_entries, get_row_entry, get_row_view
from models._numeric.threads import choose_reduction_chunk_size, map_chunks
from models.base import Array, Matrix

# Relative to the mean square: a smaller one-pass variance is rounding error.
MIN_RELATIVE_VARIANCE = 1e-14


def compute_class_statistics(
    X: Matrix, labels: Array, class_counts: Array
) -> tuple[Array, Array, Array]:
    """Return per-class means and counts of positive values, and a mask of the 0/1 features."""
    # Summing differences from one sample keeps the mean of a constant feature exact.
    origin = X[0].astype(np.float64) if isinstance(X, np.ndarray) else np.zeros(X.shape[1])
    sums, positive_counts, nonbinary_counts = _reduce_rows(
        _accumulate_values, X, (3, len(class_counts)), labels, origin
    )
    return origin + sums / class_counts[:, None], positive_counts, ~nonbinary_counts.any(axis=0)


def compute_class_variances(X: Matrix, labels: Array, means: Array) -> Array:
    """Return variances of shape (n_classes, n_features), given the class means."""
    class_counts = np.bincount(labels)[:, None]
    squares, stored_counts = _reduce_rows(_accumulate_deviations, X, (2, len(means)), labels, means)
    return (squares + (class_counts - stored_counts) * means**2) / class_counts


def estimate_moments(X: Matrix) -> tuple[Array, Array]:
    """Return each feature's mean and variance from one pass. A large mean costs precision."""
    means, mean_squares = _reduce_rows(_accumulate_powers, X, (2, 1))[:, 0] / X.shape[0]
    return means, np.maximum(mean_squares - means**2, MIN_RELATIVE_VARIANCE * mean_squares)


def _reduce_rows(
    accumulate: Callable[..., None], X: Matrix, shape: tuple[int, int], *arguments: Array
) -> Array:
    """Run `accumulate` on chunks of rows, and sum their totals of shape (*shape, n_features)."""
    rows = get_row_view(X)
    sample_count, feature_count = X.shape

    def reduce_chunk(start: int, stop: int) -> Array:
        totals = np.zeros((*shape, feature_count))
        accumulate(rows, start, stop, totals, *arguments)
        return totals

    size = choose_reduction_chunk_size(sample_count, 2 * X.size, 2 * shape[1] * feature_count)
    first, *others = map_chunks(reduce_chunk, sample_count, size=size)
    return sum(others, first)


@jit
def _accumulate_values(
    rows: RowView, start: int, stop: int, totals: Array, labels: Array, origin: Array
) -> None:
    for i in range(start, stop):
        sums = totals[0, labels[i]]
        positive_counts = totals[1, labels[i]]
        nonbinary_counts = totals[2, 0]
        for k in range(count_row_entries(rows, i)):
            j, x = get_row_entry(rows, i, k)
            sums[j] += x - origin[j]
            positive_counts[j] += x > 0
            nonbinary_counts[j] += (x != 0) & (x != 1)


@jit
def _accumulate_deviations(
    rows: RowView, start: int, stop: int, totals: Array, labels: Array, means: Array
) -> None:
    for i in range(start, stop):
        squares = totals[0, labels[i]]
        stored_counts = totals[1, labels[i]]
        mean = means[labels[i]]
        for k in range(count_row_entries(rows, i)):
            j, x = get_row_entry(rows, i, k)
            squares[j] += (x - mean[j]) ** 2
            stored_counts[j] += 1


@jit
def _accumulate_powers(rows: RowView, start: int, stop: int, totals: Array) -> None:
    sums = totals[0, 0]
    squares = totals[1, 0]
    for i in range(start, stop):
        for k in range(count_row_entries(rows, i)):
            j, x = get_row_entry(rows, i, k)
            sums[j] += x
            squares[j] += np.float64(x) ** 2
