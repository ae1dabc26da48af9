"""The kernel matrix of a training set, computed in blocks on demand."""

import math
from abc import ABC, abstractmethod

import numpy as np

from models._numeric.jit import jit
from models._numeric.threads import map_chunks
from models.base import Array, Matrix
from models.kernels import Kernel
from models.solvers.decomposition.indexed_kernel import symmetrize
from models.solvers.decomposition.products import (
    add_dense_rows,
    multiply_by_vector,
    sum_weighted_rows,
)

TILE_SIZE = 512
ROWS_PER_CHUNK = 128
# Costs for each matrix entry, in the unit of `Gram.work`.
KERNEL_OVERHEAD = 50
COPY_COST = 50
LINEAR_PRODUCT_COST = 25
CACHED_PRODUCT_COST = 15
BLAS_SPEEDUP = 50  # converts `Gram.work` to the scalar multiply-adds that `map_chunks` expects


class Gram(ABC):
    """The matrix K, with entries in `dtype` and sums of entries in float64."""

    def __init__(self, X: Matrix, squared_norms: Array, kernel: Kernel, dtype: type) -> None:
        self.X = X
        self.squared_norms = squared_norms
        self.kernel = kernel
        self.dtype = dtype
        self.size = len(squared_norms)
        self.entry_cost = KERNEL_OVERHEAD + (X.size / self.size) * (1 if dtype == np.float32 else 2)
        self.work = 0.0  # cumulative, in float32 multiply-adds of a matrix product
        self.update_count = 0  # pair updates made on this matrix

    @property
    @abstractmethod
    def should_shrink(self) -> bool:
        """Whether a round would cost much less after `select_samples`."""

    @abstractmethod
    def select_samples(self, rows: Array) -> "Gram":
        """Return the Gram matrix of `rows`, valid until this one is used again."""

    @abstractmethod
    def compute_block(self, rows: Array) -> tuple[Array, Array]:
        """Return `rows` reordered, and K[rows, rows] in that order, valid until the next call."""

    @abstractmethod
    def multiply(self, rows: Array, coef: Array) -> Array:
        """Return K[:, rows] @ coef."""

    def _copy_entries(self, source: Array, rows: Array, columns: Array, block: Array) -> None:
        """Copy the given rows and columns of `source` to the top left corner of `block`."""
        entry_count = len(rows) * len(columns)
        map_chunks(
            lambda start, stop: _gather(source, rows[start:stop], columns, block[start:stop]),
            len(rows),
            work=4 * entry_count,
        )
        self.work += COPY_COST * entry_count

    def _complete_block(self, block: Array, rows: Array, top: int, left: int) -> None:
        """Compute the lower triangle from row `top` and column `left` on, and mirror the rest."""
        if top == len(rows):
            return
        samples: Matrix = self.X[rows[left:]].astype(self.dtype, copy=False)
        norms = self.squared_norms[rows[left:]]
        corner = block[left:, left:]

        def fill_rows(start_from_end: int, stop_from_end: int) -> None:
            # The last rows are the longest, so they are scheduled first.
            start = len(norms) - stop_from_end
            stop = len(norms) - start_from_end
            corner[start:stop, :stop] = self.kernel.compute_block(
                samples[start:stop], samples[:stop], norms[start:stop], norms[:stop]
            )

        new_count = len(rows) - top
        work = new_count * (len(norms) - new_count / 2) * self.entry_cost
        map_chunks(fill_rows, new_count, work=work / BLAS_SPEEDUP, size=ROWS_PER_CHUNK, blas=True)
        symmetrize(block, top, left)
        self.work += work


class LinearGram(Gram):
    """Computes products through w in float64, so it caches only the latest block."""

    def __init__(self, X: Matrix, squared_norms: Array, kernel: Kernel, dtype: type) -> None:
        super().__init__(X, squared_norms, kernel, dtype)
        self._block: Array = np.empty((0, 0), dtype)
        self._slots = np.full(self.size, -1)  # each sample's index in `_block`, or -1

    @property
    def should_shrink(self) -> bool:
        return self.size > 16 * TILE_SIZE

    def select_samples(self, rows: Array) -> Gram:
        return LinearGram(self.X[rows], self.squared_norms[rows], self.kernel, self.dtype)

    def compute_block(self, rows: Array) -> tuple[Array, Array]:
        rows, cached_count = _sort_cached_first(rows, self._slots)
        block: Array = np.empty((len(rows), len(rows)), self.dtype)
        slots = self._slots[rows[:cached_count]]
        self._copy_entries(self._block, slots, slots, block)
        self._complete_block(block, rows, cached_count, 0)
        self._block = block
        self._slots.fill(-1)
        self._slots[rows] = np.arange(len(rows))
        return rows, block

    def multiply(self, rows: Array, coef: Array) -> Array:
        self.work += LINEAR_PRODUCT_COST * self.X.size
        return multiply_by_vector(self.X, sum_weighted_rows(self.X, rows, coef))


class CachedGram(Gram):
    """Keeps rows of K in an LRU cache of `cache_bytes`, reusing `buffer` if it is large enough."""

    def __init__(
        self,
        X: Matrix,
        squared_norms: Array,
        kernel: Kernel,
        dtype: type,
        buffer: Array,
        cache_bytes: float,
    ) -> None:
        super().__init__(X, squared_norms, kernel, dtype)
        capacity = max(1, min(int(cache_bytes // (self.size * buffer.itemsize)), self.size))
        entry_count = capacity * self.size
        if len(buffer) < entry_count:
            buffer = np.empty(entry_count, dtype)
        self._buffer = buffer
        self._cache = buffer[:entry_count].reshape(capacity, self.size)
        self._slots = np.full(self.size, -1)  # each sample's row in `_cache`, or -1
        self._slot_samples = np.full(capacity, -1)  # the inverse of `_slots`
        self._last_used = np.zeros(capacity, np.int64)
        self._clock = 0
        self._miss_count = 0
        self._block_buffer: Array = np.empty(0, dtype)

    @property
    def should_shrink(self) -> bool:
        return self._miss_count > len(self._cache) and self.size > 2 * TILE_SIZE

    def select_samples(self, rows: Array) -> Gram:
        # The new matrix overwrites the shared buffer.
        self._slots.fill(-1)
        self._slot_samples.fill(-1)
        norms = self.squared_norms[rows]
        buffer = self._buffer
        return CachedGram(self.X[rows], norms, self.kernel, self.dtype, buffer, buffer.nbytes)

    def compute_block(self, rows: Array) -> tuple[Array, Array]:
        rows, cached_count = _sort_cached_first(rows, self._slots)
        if len(self._block_buffer) < len(rows) ** 2:  # over-allocate, as page faults are slow
            self._block_buffer = np.empty(min(self.size, 2 * len(rows)) ** 2, self.dtype)
        block = self._block_buffer[: len(rows) ** 2].reshape(len(rows), -1)
        self._copy_entries(self._cache, self._slots[rows[:cached_count]], rows, block)
        self._complete_block(block, rows, cached_count, cached_count)
        if cached_count == 0 and block.shape == self._cache.shape:  # the block is all of K
            self._cache[:, rows] = block
            self._slot_samples[:] = rows
            self._slots[rows] = np.arange(self.size)
            self._last_used[:] = self._clock
        return rows, block

    def multiply(self, rows: Array, coef: Array) -> Array:
        total = np.zeros(self.size)
        is_cached = self._slots[rows] >= 0
        self._add_cached_rows(rows[is_cached], coef[is_cached], total)
        missing_rows = rows[~is_cached]
        missing_coef = coef[~is_cached]
        batch_size = min(len(self._cache), TILE_SIZE)
        for start in range(0, len(missing_rows), batch_size):
            batch = slice(start, start + batch_size)
            self._load_rows(missing_rows[batch])
            self._add_cached_rows(missing_rows[batch], missing_coef[batch], total)
        return total

    def _add_cached_rows(self, rows: Array, coef: Array, total: Array) -> None:
        slots = self._slots[rows]
        self._clock += 1
        self._last_used[slots] = self._clock
        add_dense_rows(self._cache, slots, coef, total)
        self.work += CACHED_PRODUCT_COST * len(rows) * self.size

    def _load_rows(self, rows: Array) -> None:
        """Compute K[rows] into the least recently used slots."""
        slots = np.argsort(self._last_used, kind="stable")[: len(rows)]
        evicted = self._slot_samples[slots]
        self._slots[evicted[evicted >= 0]] = -1
        self._slot_samples[slots] = rows
        self._slots[rows] = slots
        samples = self.X[rows]
        norms = self.squared_norms[rows]

        def fill_columns(start: int, stop: int) -> None:
            self._cache[slots, start:stop] = self.kernel.compute_block(
                samples, self.X[start:stop], norms, self.squared_norms[start:stop]
            )

        work = len(rows) * self.size * self.entry_cost
        width = max(TILE_SIZE, min(TILE_SIZE**2 // (2 * len(rows)), math.ceil(self.size / 8)))
        map_chunks(fill_columns, self.size, work=work / BLAS_SPEEDUP, size=width, blas=True)
        self.work += work
        self._miss_count += len(rows)


def _sort_cached_first(rows: Array, slots: Array) -> tuple[Array, int]:
    """Return `rows` with the cached ones first, and the number of those."""
    is_cached = slots[rows] >= 0
    return np.concatenate([rows[is_cached], rows[~is_cached]]), int(np.count_nonzero(is_cached))


@jit
def _gather(source: Array, rows: Array, columns: Array, target: Array) -> None:
    for i in range(len(rows)):
        row = source[rows[i]]
        for j in range(len(columns)):
            target[i, j] = row[np.uintp(columns[j])]
