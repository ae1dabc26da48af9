"""The set of samples that a fit and its validation use, identified by content.

The folds of a cross-validation divide the same samples differently, so they have the same pool, and
kernel methods compute its dot products once.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from itertools import pairwise
from typing import TypeVar, cast

import numpy as np
import xxhash
from scipy import sparse

from models._numeric.cache import get_shared_cache, hash_matrix
from models.base import Array, Matrix

T = TypeVar("T")

MAX_POOL_ROWS = 6000  # the dot products then take 288 MB
MAX_WIDE_POOL_ROWS = 10_000  # 800 MB
MAX_WIDE_ROWS_PER_FEATURE = 4
MIN_POOL_ROWS = 256
MIN_FEATURES = 100  # with fewer, computing a dot product is as fast as loading it


class SamplePool:
    """The distinct rows of `matrices`, sorted by their hashes."""

    def __init__(self, matrices: Sequence[Matrix]) -> None:
        self._matrices = matrices
        self._values: dict[Hashable, object] = {}

    def get_or_compute(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Return a value shared by all pools with the same rows. This pool keeps a reference."""
        if key not in self._values:
            shared_key = (hash_matrix(self._sorted_hashes), key)
            self._values[key] = get_shared_cache().get_or_compute(shared_key, compute)
        return cast(T, self._values[key])

    @property
    def is_used(self) -> bool:
        """Whether a fit has requested a value from this pool."""
        return bool(self._values)

    def stack_samples(self) -> Matrix:
        """Return the rows of the pool."""
        _, first_indices = np.unique(np.concatenate(self._row_hashes), return_index=True)
        if sparse.issparse(self._matrices[0]):
            return sparse.vstack(self._matrices, "csr")[first_indices]
        return np.vstack(self._matrices)[first_indices]

    def find_rows(self, X: Matrix) -> Array | None:
        """Return the index in the pool of each row of `X`, or None if any row is missing."""
        if X.shape[1] != self._matrices[0].shape[1] or X.dtype != self._matrices[0].dtype:
            return None
        known = zip(self._matrices, self._row_hashes, strict=True)
        hashes = next((hashes for matrix, hashes in known if matrix is X), None)
        if hashes is None:
            hashes = _hash_rows(X)
        indices = np.searchsorted(self._sorted_hashes[:-1], hashes)
        return indices if np.array_equal(self._sorted_hashes[indices], hashes) else None

    @cached_property
    def _row_hashes(self) -> list[Array]:
        return [_hash_rows(matrix) for matrix in self._matrices]

    @cached_property
    def _sorted_hashes(self) -> Array:
        return np.unique(np.concatenate(self._row_hashes))


_current_pool: ContextVar[SamplePool | None] = ContextVar("sample_pool", default=None)


def get_sample_pool() -> SamplePool | None:
    """Return the pool that this thread declared, if its size makes sharing worthwhile."""
    return _current_pool.get()


@contextmanager
def use_sample_pool(*matrices: object) -> Iterator[None]:
    """Declare the preprocessed samples that this thread will fit on and evaluate until exit.

    This is only a hint, and costs nothing unless a kernel method reads it. A result can depend on
    the pool within the solver's tolerance, but never on the contents of the shared cache.
    """
    token = _current_pool.set(_make_pool(matrices))
    try:
        yield
    finally:
        _current_pool.reset(token)


def _make_pool(candidates: Sequence[object]) -> SamplePool | None:
    matrices: list[Matrix] = []
    for X in candidates:
        if not isinstance(X, np.ndarray | sparse.csr_matrix | sparse.csr_array):
            return None
        if X.ndim != 2 or X.dtype not in (np.float32, np.float64):
            return None
        matrices.append(X)
    formats = {(sparse.issparse(X), X.dtype, X.shape[1]) for X in matrices}
    row_count = sum(X.shape[0] for X in matrices)
    if len(formats) != 1 or matrices[0].shape[1] < MIN_FEATURES:
        return None
    max_wide_rows = min(MAX_WIDE_POOL_ROWS, MAX_WIDE_ROWS_PER_FEATURE * matrices[0].shape[1])
    if not MIN_POOL_ROWS <= row_count <= max(MAX_POOL_ROWS, max_wide_rows):
        return None
    return SamplePool(matrices)


def _hash_rows(X: Matrix) -> Array:
    """Return 64 bits for each row. The probability of a collision in a pool is below 1e-11."""
    if isinstance(X, np.ndarray):
        rows = iter(np.ascontiguousarray(X))
    else:
        entries = np.column_stack([X.indices, X.data]).astype(np.float64, copy=False)
        rows = (entries[start:stop] for start, stop in pairwise(X.indptr.tolist()))
    return np.fromiter(map(xxhash.xxh3_64_intdigest, rows), np.uint64, X.shape[0])
