"""The inner loop of SMO, on a dense block of the kernel matrix.

Pairs are selected by second-order gain (Fan, Chen and Lin, JMLR 2005).
"""

from typing import TypeAlias

import numpy as np
from numba import types
from numba.extending import overload
from numpy.typing import DTypeLike

from models._numeric.jit import jit
from models._numeric.kernel_formulas import apply_kernel_to_row
from models._numeric.rows import Implementation, NumbaArgument
from models.base import Array
from models.solvers.decomposition.indexed_kernel import RowSource, fill_kernel_row

INDEX_MASK = (1 << 13) - 1  # also the largest row index of a block
BOUND_TOLERANCE = 1e-12  # a step this close to a bound, in relative terms, ends on it

# A source of rows, a buffer, each row's slot in the buffer or -1, and the number of used slots.
LazyRows: TypeAlias = tuple[RowSource, Array, Array, Array]
KernelRows: TypeAlias = Array | LazyRows


def make_lazy_rows(source: RowSource) -> LazyRows:
    """Return a block that computes each row on first use. Most non-support rows are never used."""
    size = len(source.indices)
    buffer = np.empty((size, size), source.products.dtype)
    return source, buffer, np.full(size, -1), np.zeros(1, np.intp)


def optimize_pairs(
    block: KernelRows,
    beta: Array,
    residual: Array,
    lower: Array,
    upper: Array,
    tol: float,
    max_updates: int,
    selection_dtype: DTypeLike = np.float64,
) -> int:
    """Update `beta` and `residual` in place until the violation is below `tol`.

    Return the number of pair updates, which is at most `max_updates`. Updates are always float64.
    Selecting their pairs in float32 is twice as fast, and needs a diagonal from 1 to 1e30.
    """
    values = np.empty((2, len(beta)), selection_dtype)
    key_limits = np.empty((2, len(beta)), f"i{values.itemsize}")
    return _update_pairs(block, beta, residual, lower, upper, tol, max_updates, values, key_limits)


@jit(error_model="numpy", fastmath={"contract"})
def _update_pairs(
    block: KernelRows,
    beta: Array,
    residual: Array,
    lower: Array,
    upper: Array,
    tol: float,
    max_updates: int,
    values: Array,
    key_limits: Array,
) -> int:
    size = len(beta)
    to_selection_type = values.dtype.type
    min_key = key_limits.dtype.type(np.iinfo(key_limits.dtype).min)
    diagonal = values[0]
    shifted = values[1]  # residual − center, which keeps small differences in float32
    up_limits = key_limits[0]
    low_limits = key_limits[1]
    for k in range(size):
        diagonal[k] = _get_diagonal_entry(block, k)
        _set_key_limits(key_limits, k, beta[k] < upper[k], beta[k] > lower[k])
    row_i = _get_row(block, 0)
    row_j = row_i
    step = 0.0
    center = 0.0
    is_confirming = False
    update_count = 0
    while update_count < max_updates:
        for k in range(size):  # applies the previous update
            residual[k] -= step * (np.float64(row_i[k]) - np.float64(row_j[k]))
            shifted[k] = residual[k] - center
        up_key = min_key
        low_key = min_key
        for k in range(size):
            up_key = max(up_key, min(_make_sort_key(shifted[k], k), up_limits[k]))
            low_key = max(low_key, min(_make_sort_key(-shifted[k], k), low_limits[k]))
        if up_key == min_key or low_key == min_key:
            break
        i = up_key & INDEX_MASK
        violation = residual[i] - residual[low_key & INDEX_MASK]
        if values.itemsize < residual.itemsize:
            center = residual[i] - violation / 2
        if not violation >= tol:
            if is_confirming:
                break
            is_confirming = True  # selects again around the new center
            step = 0.0
            continue
        is_confirming = False

        row_i = _get_row(block, i)
        shifted_i = shifted[i]
        diagonal_i = diagonal[i]
        min_curvature = 1e-15 * abs(diagonal_i) + 1e-290  # positive for duplicate samples
        gain_key = min_key
        for k in range(size):
            slope = shifted_i - shifted[k]
            k_ik = to_selection_type(row_i[k])
            curvature = diagonal_i + diagonal[k] - (k_ik + k_ik)
            gain = slope * abs(slope) / max(curvature, to_selection_type(min_curvature))
            gain_key = max(gain_key, min(_make_sort_key(gain, k), low_limits[k]))
        j = gain_key & INDEX_MASK
        if not residual[i] > residual[j]:  # float32 could not tell the residuals apart
            j = low_key & INDEX_MASK
        row_j = _get_row(block, j)

        max_increase = upper[i] - beta[i]
        max_decrease = beta[j] - lower[j]
        pair_curvature = max(np.float64(row_i[i]) + row_j[j] - 2 * row_i[j], min_curvature)
        step = min((residual[i] - residual[j]) / pair_curvature, max_increase, max_decrease)
        beta[i] = upper[i] if step >= max_increase * (1 - BOUND_TOLERANCE) else beta[i] + step
        beta[j] = lower[j] if step >= max_decrease * (1 - BOUND_TOLERANCE) else beta[j] - step
        for k in (i, j):
            _set_key_limits(key_limits, k, beta[k] < upper[k], beta[k] > lower[k])
        update_count += 1
    return update_count


@jit(inline="always")
def _set_key_limits(key_limits: Array, k: int, can_increase: bool, can_decrease: bool) -> None:
    """Exclude sample `k` from each direction in which it is at a bound."""
    key_range = np.iinfo(key_limits.dtype)
    key_limits[0, k] = key_range.max if can_increase else key_range.min
    key_limits[1, k] = key_range.max if can_decrease else key_range.min


def _get_row(block: KernelRows, i: int) -> Array:
    raise NotImplementedError("_get_row is available only in compiled code")


@overload(_get_row)
def _overload_get_row(block: NumbaArgument, i: int) -> Implementation:
    def get_stored(block: NumbaArgument, i: int) -> Array:
        return block[i]

    def get_lazy(block: NumbaArgument, i: int) -> Array:
        source, buffer, slots, used_count = block
        if slots[i] < 0:
            slots[i] = used_count[0]
            used_count[0] += 1
            fill_kernel_row(source, source.indices[i], source.norms[i], buffer[slots[i]])
        return buffer[slots[i]]

    return get_stored if isinstance(block, types.Array) else get_lazy


def _get_diagonal_entry(block: KernelRows, i: int) -> float:
    raise NotImplementedError("_get_diagonal_entry is available only in compiled code")


@overload(_get_diagonal_entry)
def _overload_get_diagonal_entry(block: NumbaArgument, i: int) -> Implementation:
    def get_stored(block: NumbaArgument, i: int) -> float:
        return block[i, i]

    def get_lazy(block: NumbaArgument, i: int) -> float:
        source = block[0]
        entry = np.full(1, source.products[source.indices[i], source.indices[i]], np.float64)
        apply_kernel_to_row(entry, source.norms[i], source.norms[i : i + 1], source.parameters)
        return entry[0]

    return get_stored if isinstance(block, types.Array) else get_lazy


def _make_sort_key(value: float, index: int) -> int:
    """Return an integer of the same width that sorts like `value`, with `index` in its low bits.

    The compiler vectorizes an integer maximum, but not a floating-point argmax.
    """
    raise NotImplementedError("_make_sort_key is available only in compiled code")


@overload(_make_sort_key)
def _overload_make_sort_key(value: NumbaArgument, index: int) -> Implementation:
    sign_shift = value.bitwidth - 1
    magnitude_mask = (1 << sign_shift) - 1
    float_type = np.dtype(f"float{value.bitwidth}").type
    key_type = np.dtype(f"int{value.bitwidth}").type

    def make_key(value: NumbaArgument, index: int) -> int:
        bits = float_type(value).view(key_type)
        # Numba widens each integer operation to 64 bits, unless its result is cast back.
        sign = key_type(bits >> sign_shift)
        ordered = key_type(bits ^ key_type(sign & magnitude_mask))
        return key_type(key_type(ordered & ~INDEX_MASK) | key_type(index))

    return make_key
