"""Row operations that let one compiled loop handle both dense and CSR matrices.

Pass `get_row_view(X)` to a compiled function, and call the operations on it there. Numba's cache
does not track this file for callers in other modules: delete `__pycache__` after editing it.
"""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from models._numeric.threads import limit_blas_threads, map_chunks
from models.base import Array, Matrix

# A row-major array, or the data, indices and indptr of a CSR matrix.
RowView: TypeAlias = Array | tuple[Array, Array, Array]
# Numba calls an overload with types and its result with values, and compares their annotations.
NumbaArgument: TypeAlias = Any
Implementation: TypeAlias = Callable[..., object]

# Allows vectorized sums, but preserves NaN and infinity.
FASTMATH_FLAGS = {"reassoc", "contract"}
CACHE_LINE_BYTES = 64
DENSE_PREFETCH_BYTES = 8192
SPARSE_PREFETCH_ENTRIES = 64
MAX_SERIAL_DOT_LENGTH = 10_000  # Above it OpenBLAS starts threads, which then busy-wait.


def get_row_view(X: Matrix) -> RowView:
    if isinstance(X, np.ndarray):
        return np.ascontiguousarray(X)
    return X.data, X.indices, X.indptr


def densify(X: Matrix) -> Array:
    if isinstance(X, np.ndarray):
        return X
    return X.toarray()


def compute_squared_norms(X: Matrix) -> Array:
    """Compute ‖x‖² of each row in float64."""
    if not isinstance(X, np.ndarray):
        squares = np.square(X.data, dtype=np.float64)
        return type(X)((squares, X.indices, X.indptr), X.shape) @ np.ones(X.shape[1])
    norms = np.empty(len(X))

    def fill_norms(start: int, stop: int) -> None:
        rows = X[start:stop]
        if X.dtype == np.float64 and X.flags.c_contiguous:
            norms[start:stop] = np.vecdot(rows, rows)
        else:
            norms[start:stop] = np.einsum("ij,ij->i", rows, rows, dtype=np.float64)

    with limit_blas_threads() if X.shape[1] > MAX_SERIAL_DOT_LENGTH else nullcontext():
        map_chunks(fill_norms, len(X), work=X.size)
    return norms


def compute_row_dot(rows: RowView, i: int, w: Array) -> float:
    """Compute w·xᵢ in the dtype of `w`, which may be longer than a row."""
    raise NotImplementedError("compute_row_dot is available only in compiled code")


@overload(compute_row_dot, jit_options={"fastmath": FASTMATH_FLAGS})
def _overload_row_dot(rows: NumbaArgument, i: int, w: Array) -> Implementation:
    def compute_dense(rows: NumbaArgument, i: int, w: Array) -> float:
        total = w.dtype.type(0)
        for j in range(rows.shape[1]):
            total += rows[i, j] * w[j]
        return total

    def compute_sparse(rows: NumbaArgument, i: int, w: Array) -> float:
        data, indices, indptr = rows
        total = w.dtype.type(0)
        # Unsigned indices avoid Numba's check for negative ones.
        for k in range(np.uintp(indptr[i]), np.uintp(indptr[i + 1])):
            total += data[k] * w[np.uintp(indices[k])]
        return total

    return compute_dense if isinstance(rows, types.Array) else compute_sparse


def add_scaled_row(rows: RowView, i: int, scale: float, w: Array) -> None:
    """Add scale·xᵢ to `w` in place."""
    raise NotImplementedError("add_scaled_row is available only in compiled code")


@overload(add_scaled_row, jit_options={"fastmath": FASTMATH_FLAGS})
def _overload_add_row(rows: NumbaArgument, i: int, scale: float, w: Array) -> Implementation:
    def add_dense(rows: NumbaArgument, i: int, scale: float, w: Array) -> None:
        for j in range(rows.shape[1]):
            w[j] += scale * rows[i, j]

    def add_sparse(rows: NumbaArgument, i: int, scale: float, w: Array) -> None:
        data, indices, indptr = rows
        for k in range(np.uintp(indptr[i]), np.uintp(indptr[i + 1])):
            w[np.uintp(indices[k])] += scale * data[k]

    return add_dense if isinstance(rows, types.Array) else add_sparse


def count_row_entries(rows: RowView, i: int) -> int:
    """Count the stored entries of row `i`."""
    raise NotImplementedError("count_row_entries is available only in compiled code")


@overload(count_row_entries)
def _overload_count_entries(rows: NumbaArgument, i: int) -> Implementation:
    def count_dense(rows: NumbaArgument, i: int) -> int:
        return rows.shape[1]

    def count_sparse(rows: NumbaArgument, i: int) -> int:
        return rows[2][i + 1] - rows[2][i]

    return count_dense if isinstance(rows, types.Array) else count_sparse


def get_row_entry(rows: RowView, i: int, k: int) -> tuple[int, float]:
    """Return the column index and value of stored entry `k` of row `i`."""
    raise NotImplementedError("get_row_entry is available only in compiled code")


@overload(get_row_entry)
def _overload_get_entry(rows: NumbaArgument, i: int, k: int) -> Implementation:
    def get_dense(rows: NumbaArgument, i: int, k: int) -> tuple[int, float]:
        return k, rows[i, k]

    def get_sparse(rows: NumbaArgument, i: int, k: int) -> tuple[int, float]:
        data, indices, indptr = rows
        return indices[indptr[i] + k], data[indptr[i] + k]

    return get_dense if isinstance(rows, types.Array) else get_sparse


def prefetch_row(rows: RowView, i: int) -> None:
    """Start loading row `i` into the CPU cache. Hardware prefetching misses a random order."""
    raise NotImplementedError("prefetch_row is available only in compiled code")


@overload(prefetch_row)
def _overload_prefetch_row(rows: NumbaArgument, i: int) -> Implementation:
    def prefetch_dense(rows: NumbaArgument, i: int) -> None:
        for offset in range(0, min(rows.strides[0], DENSE_PREFETCH_BYTES), CACHE_LINE_BYTES):
            _prefetch_address(rows.ctypes.data + i * rows.strides[0] + offset)

    def prefetch_sparse(rows: NumbaArgument, i: int) -> None:
        data, indices, indptr = rows
        stop = min(indptr[i + 1], indptr[i] + SPARSE_PREFETCH_ENTRIES)
        for k in range(indptr[i], stop, CACHE_LINE_BYTES // 8):
            _prefetch_address(data.ctypes.data + k * data.itemsize)
            _prefetch_address(indices.ctypes.data + k * indices.itemsize)

    return prefetch_dense if isinstance(rows, types.Array) else prefetch_sparse


def _define_prefetch(_typing_context: object, address: object) -> tuple[object, Implementation]:
    def generate_code(
        context: object, builder: ir.IRBuilder, signature: object, arguments: tuple[ir.Value]
    ) -> None:
        pointer_type = cgutils.voidptr_t
        function_type = ir.FunctionType(ir.VoidType(), [pointer_type, *[cgutils.int32_t] * 3])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer_type], function_type)
        flags = map(cgutils.int32_t, (0, 2, 1))  # Read access, L2 cache, data.
        builder.call(function, [builder.inttoptr(arguments[0], pointer_type), *flags])

    return types.void(types.intp), generate_code


_prefetch_address: Any = intrinsic(_define_prefetch)
