"""A weighted, centered sample matrix, which removes the intercept from a least-squares problem."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse

from models._numeric.rows import densify
from models._numeric.threads import map_chunks, split_interruptible_ranges
from models.base import Array, Matrix

VALUES_PER_BLOCK = 100_000
MIN_BLOCK_ROWS = 1024
# Divisors that convert the multiply-adds of a matrix product to those of a compiled loop. The
# first is generous, because each interruptible call allocates its own partial sums.
BLAS_CALL_DISCOUNT = 250
BLAS_THREAD_DISCOUNT = 8


class CenteredMatrix:
    """The implicit matrix A with rows √sᵢ·(xᵢ − mean). Products keep a sparse X sparse."""

    def __init__(self, X: Matrix, weights: Array) -> None:
        self.X = X
        self.weights = weights
        self.sqrt_weights = np.sqrt(weights)
        self.total_weight = float(weights.sum())
        self.is_sparse = sparse.issparse(X)
        self.is_weighted = bool(np.any(weights != 1))
        self.mean: Array = (weights @ X) / self.total_weight
        self.rows_per_block = max(MIN_BLOCK_ROWS, VALUES_PER_BLOCK // X.shape[1])

    @property
    def bias_direction(self) -> Array:
        """The unit vector to which centering makes every column of A orthogonal."""
        return self.sqrt_weights / np.sqrt(self.total_weight)

    def compute_block(self, rows: slice = slice(None), columns: slice = slice(None)) -> Array:
        """Compute A[rows, columns] as a dense array."""
        block = densify(self.X[rows, columns]) - self.mean[columns]
        if self.is_weighted:
            block *= self.sqrt_weights[rows, None]
        return block

    def multiply_right(self, matrix: Array, rows: slice = slice(None)) -> Array:
        """Compute A[rows] @ matrix."""
        if self.is_sparse:
            return (self.X[rows] @ matrix - self.mean @ matrix) * self.sqrt_weights[rows, None]
        return self.compute_block(rows) @ matrix

    def multiply_left(self, matrix: Array) -> Array:
        """Compute matrix @ A."""
        if self.is_sparse:
            scaled = matrix * self.sqrt_weights
            return scaled @ self.X - np.outer(scaled.sum(axis=1), self.mean)

        def multiply_block(start: int, stop: int) -> Array:
            return matrix[:, start:stop] @ self.compute_block(slice(start, stop))

        return _sum_blocks(multiply_block, len(self.X), (len(matrix), self.X.shape[1]))

    def compute_feature_gram(self) -> Array:
        """Compute AᵀA."""
        if self.is_sparse:
            scaled = sparse.diags_array(self.sqrt_weights) @ self.X
            return densify(scaled.T @ scaled) - self.total_weight * np.outer(self.mean, self.mean)

        def multiply_block(start: int, stop: int) -> Array:
            block = self.compute_block(slice(start, stop))
            return block.T @ block

        return _sum_blocks(multiply_block, len(self.X), (self.X.shape[1],) * 2)

    def compute_sample_gram(self) -> Array:
        """Compute AAᵀ."""
        if self.is_sparse:
            shift = self.X @ self.mean - self.mean @ self.mean / 2
            gram = densify(self.X @ self.X.T) - shift - shift[:, None]
            return gram * self.sqrt_weights * self.sqrt_weights[:, None]

        def multiply_block(start: int, stop: int) -> Array:
            block = self.compute_block(columns=slice(start, stop))
            return block @ block.T

        return _sum_blocks(multiply_block, self.X.shape[1], (len(self.X),) * 2)


def _sum_blocks(
    multiply_block: Callable[[int, int], Array], count: int, shape: tuple[int, ...]
) -> Array:
    """Sum `multiply_block(start, stop)`, of shape `shape`, over blocks of `range(count)`."""
    block_size = max(min(4 * min(shape), MIN_BLOCK_ROWS), VALUES_PER_BLOCK // max(shape))
    work = count * math.prod(shape)

    def sum_chunk(offset: int, start: int, stop: int) -> Array:
        start += offset
        stop += offset
        chunk_sum = multiply_block(start, min(start + block_size, stop))
        for block_start in range(start + block_size, stop, block_size):
            chunk_sum += multiply_block(block_start, min(block_start + block_size, stop))
        return chunk_sum

    total = np.zeros(shape)
    for start, stop in split_interruptible_ranges(count, work / BLAS_CALL_DISCOUNT):
        for chunk_sum in map_chunks(
            partial(sum_chunk, start), stop - start, work=work / BLAS_THREAD_DISCOUNT, blas=True
        ):
            total += chunk_sum
    return total
