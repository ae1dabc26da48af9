"""Kernel values read from a stored matrix, so that solvers see row indices in place of samples.

The matrix holds the values of a custom kernel, or the dot products of the sample pool, which
serve every C, gamma, degree, fold and pair of classes.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from models._numeric.jit import jit
from models._numeric.kernel_formulas import (
    KernelParameters,
    apply_kernel_to_block,
    apply_kernel_to_row,
)
from models._numeric.rows import compute_squared_norms
from models._numeric.sample_pool import MAX_POOL_ROWS, SamplePool, get_sample_pool
from models._numeric.threads import map_chunks
from models.base import Array, Matrix
from models.kernels import Kernel

ROWS_PER_CHUNK = 256
MIRROR_ROWS = 16  # transposed together, for cache locality
# Samples are centered if the squared norm of their mean exceeds this times their variance.
MAX_OFFSET_RATIO = 100
FLOAT32_ROUNDING = 3e-8  # the largest error of a value up to 1


class RowSource(NamedTuple):
    """What compiled code needs to compute the kernel matrix of some samples, row by row."""

    products: Array
    parameters: KernelParameters
    indices: Array  # of the samples in `products`
    norms: Array  # of the samples
    order: Array  # sorts `indices`; memory is read several times faster in ascending order
    sorted_indices: Array


@dataclass(frozen=True, eq=False, kw_only=True)
class IndexedKernel(Kernel):
    """Applies a kernel's formula to entries of `products`. A sample is a row with one index."""

    products: Array
    norms: Array

    supports_float32 = False

    @property
    def is_linear(self) -> bool:
        return False

    def choose_origin(self, X: Matrix) -> None:
        return None

    def compute_norms(self, X: Matrix) -> Array:
        return self.norms[X[:, 0]]

    def shift_samples(self, X: Matrix, origin: Array | None, dtype: type) -> tuple[Matrix, Array]:
        return X, self.compute_norms(X)

    def compute_block(self, A: Matrix, B: Matrix, a_norms: Array, b_norms: Array) -> Array:
        if len(A) > len(B):  # any row is read almost entirely, so read the fewest
            return self.compute_block(B, A, b_norms, a_norms).T
        block = np.empty((len(A), len(B)))
        _fill_rows(self.get_row_source(B), A[:, 0].astype(np.intp), a_norms, block)
        return block

    def get_row_source(self, X: Matrix) -> RowSource:
        indices = X[:, 0].astype(np.intp)
        order = np.argsort(indices)
        norms = self.norms[indices]
        return RowSource(self.products, self.parameters, indices, norms, order, indices[order])


def index_custom_kernel(kernel: Kernel, X: Matrix) -> tuple[IndexedKernel, Array]:
    """Return the stored training matrix of a callable or precomputed kernel, and its samples."""
    K = kernel.compute_matrix(X)
    return IndexedKernel(products=K, norms=np.abs(K.diagonal())), np.arange(len(K))[:, None]


def index_pooled_samples(
    kernel: Kernel, *matrices: Matrix, max_error: float = 0.0
) -> tuple[IndexedKernel, list[Array]] | None:
    """Return `kernel` on the sample pool and each matrix as indices, if the pool has all rows.

    `max_error` is the acceptable absolute error of a kernel value.
    """
    pool = get_sample_pool()
    if pool is None or kernel.is_custom:
        return None
    samples = []
    for X in matrices:
        indices = pool.find_rows(X)
        if indices is None:
            return None
        samples.append(indices[:, None])
    products, norms = _get_pool_products(pool, kernel)
    indexed = IndexedKernel(*kernel.parameters, products=products, norms=norms)
    if kernel.gamma and max_error >= FLOAT32_ROUNDING and len(norms) <= MAX_POOL_ROWS:
        return pool.get_or_compute(kernel, lambda: _store_float32_values(indexed)), samples
    return indexed, samples


def _store_float32_values(kernel: IndexedKernel) -> IndexedKernel:
    """Apply the formula once to all products, which saves it in each fit."""
    values = np.empty(kernel.products.shape, np.float32)

    def fill_rows(start: int, stop: int) -> None:
        block = kernel.products[start:stop].copy()
        apply_kernel_to_block(block, kernel.norms[start:stop], kernel.norms, kernel.parameters)
        values[start:stop] = block

    map_chunks(fill_rows, len(values), size=MIRROR_ROWS)
    return IndexedKernel(products=values, norms=values.diagonal().astype(np.float64))


def _get_pool_products(pool: SamplePool, kernel: Kernel) -> tuple[Array, Array]:
    origin = None
    if kernel.gamma:
        origin = pool.get_or_compute("origin", lambda: _choose_origin(pool.stack_samples(), kernel))

    def compute() -> tuple[Array, Array]:
        return compute_all_products(*kernel.shift_samples(pool.stack_samples(), origin, np.float64))

    return pool.get_or_compute(("products", origin is None), compute)


def _choose_origin(X: Matrix, kernel: Kernel) -> Array | None:
    """Return None if float64 is accurate without centering, so that all kernels share a matrix."""
    origin = kernel.choose_origin(X)
    if origin is None:
        return None
    offset = np.square(origin).sum()
    variance = np.median(compute_squared_norms(X)) - offset
    return origin if offset > MAX_OFFSET_RATIO * variance else None


def compute_all_products(X: Matrix, norms: Array) -> tuple[Array, Array]:
    """Return X·Xᵀ, computed in parallel from its lower triangle, and `norms`."""
    row_count = X.shape[0]
    products = np.empty((row_count, row_count))

    def fill_rows(start_from_end: int, stop_from_end: int) -> None:
        # The last rows are the longest, so they are scheduled first.
        start = row_count - stop_from_end
        stop = row_count - start_from_end
        if sparse.issparse(X):
            block = Kernel().compute_block(X[:stop], X[start:stop], norms, norms)
            products[start:stop, :stop] = block.T
        else:
            np.matmul(X[start:stop], X[:stop].T, out=products[start:stop, :stop])
        symmetrize(products[:stop], start, 0)

    map_chunks(fill_rows, row_count, size=ROWS_PER_CHUNK, blas=True)
    return products, norms


@jit
def _fill_rows(source: RowSource, indices: Array, norms: Array, block: Array) -> None:
    for i in range(len(indices)):
        fill_kernel_row(source, indices[i], norms[i], block[i])


@jit
def fill_kernel_row(source: RowSource, index: int, norm: float, row: Array) -> None:
    """Compute the kernel values between the sample `index` and the samples of `source`."""
    stored_row = source.products[index]
    for j in range(len(row)):
        row[np.uintp(source.order[j])] = stored_row[np.uintp(source.sorted_indices[j])]
    if source.parameters != (1, 0.0, 0.0):
        apply_kernel_to_row(row, norm, source.norms, source.parameters)


@jit
def symmetrize(block: Array, top: int, left: int) -> None:
    """From row `top` on, fill columns before `left` from the upper triangle; mirror the rest."""
    for start in range(top, len(block), MIRROR_ROWS):
        stop = min(start + MIRROR_ROWS, len(block))
        for j in range(left):
            for i in range(start, stop):
                block[i, j] = block[j, i]
        for j in range(left, stop):
            for i in range(max(start, j + 1), stop):
                block[j, i] = block[i, j]
