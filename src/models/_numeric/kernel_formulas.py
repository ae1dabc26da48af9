"""Vectorized conversion of dot products to polynomial and RBF kernel values."""

import math
from typing import TypeAlias

import numpy as np

from models._numeric.jit import jit
from models.base import Array

KernelParameters: TypeAlias = tuple[int, float, float]  # degree, constant, gamma


@jit
def apply_kernel_to_block(
    products: Array, a_norms: Array, b_norms: Array, parameters: KernelParameters
) -> None:
    for i in range(len(products)):
        apply_kernel_to_row(products[i], a_norms[i], b_norms, parameters)


@jit(fastmath={"contract"})
def apply_kernel_to_row(
    row: Array, norm: float, norms: Array, parameters: KernelParameters
) -> None:
    """Convert the dot products of one sample with other samples to kernel values, in place."""
    degree, constant, gamma = parameters
    if gamma > 0:
        for j in range(len(row)):
            row[j] = _compute_exp(gamma * (2 * row[j] - norm - norms[j]))
    elif degree < 16:  # exponentiation by squaring, unrolled to four bits so that it vectorizes
        for j in range(len(row)):
            x = constant + row[j]
            x2 = x * x
            x4 = x2 * x2
            low_bits = (x if degree & 1 else 1.0) * (x2 if degree & 2 else 1.0)
            row[j] = low_bits * (x4 if degree & 4 else 1.0) * (x4 * x4 if degree & 8 else 1.0)
    else:
        for j in range(len(row)):
            row[j] = (constant + row[j]) ** degree


_TAYLOR_TERMS = 14
_TAYLOR_COEFFICIENTS = np.array([1 / math.factorial(k) for k in reversed(range(_TAYLOR_TERMS))])
_MIN_EXPONENT = -708.0  # exp underflows below about this value
_LOG2_E = 1.4426950408889634
_LN2_HIGH = 0.6931471803691238
_LN2_LOW = 1.9082149292705877e-10


@jit(inline="always")
def _compute_exp(exponent: float) -> float:
    """Return exp(min(exponent, 0)) to about 1 ulp. Unlike libm's exp, this vectorizes."""
    x = max(min(exponent, 0.0), _MIN_EXPONENT)
    binary_exponent = np.floor(x * _LOG2_E + 0.5)
    remainder = x - binary_exponent * _LN2_HIGH - binary_exponent * _LN2_LOW
    series = 0.0
    for k in range(_TAYLOR_TERMS):
        series = series * remainder + _TAYLOR_COEFFICIENTS[k]
    power_of_two = np.int64((np.int32(binary_exponent) + 1023) << 52).view(np.float64)
    return series * power_of_two if exponent > _MIN_EXPONENT else 0.0
