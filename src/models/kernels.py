"""Linear, polynomial and RBF kernels, and kernels that the user supplies.

A built-in kernel takes one matrix product and one vectorized pass. In this module, `norms` are the
squared Euclidean norms of samples.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, TypeAlias

import numpy as np
from scipy import linalg, sparse
from sklearn.utils import check_array

from models._numeric.jit import jit
from models._numeric.kernel_formulas import KernelParameters, apply_kernel_to_block
from models._numeric.rows import FASTMATH_FLAGS, compute_squared_norms, densify
from models._numeric.threads import map_chunks
from models._numeric.validation import check_choice, check_integer, check_positive
from models.base import Array, ArrayLike, Matrix

KERNEL_NAMES = ("linear", "poly", "rbf", "precomputed")
MAX_KERNEL_VALUE = 1e290  # weighted sums of kernel values still fit in float64
MIN_FLOAT32_NORM = 1e-20
MAX_FLOAT32_EXPONENT = 30  # decimal
# Dense BLAS is faster on sparse blocks once the product of their densities exceeds this.
MIN_DENSITY_PRODUCT = 0.003
MAX_DENSIFIED_SIZE = 1 << 24
ORIGIN_SAMPLE_COUNT = 64
VARIANCE_CHUNK_SIZE = 100_000
MAX_CUSTOM_SAMPLES = 20_000  # their kernel matrix takes 3.2 GB
SYMMETRY_TOLERANCE = 1e-4  # relative to the largest value; allows for float32

KernelFunction: TypeAlias = Callable[[Matrix, Matrix], Matrix]


@dataclass(frozen=True)
class Kernel:
    """exp(−gamma·‖x − x′‖²) if gamma is positive, and (constant + x·x′)^degree otherwise."""

    degree: int = 1
    constant: float = 0.0
    gamma: float = 0.0

    is_custom: ClassVar[bool] = False  # if so, solvers use the stored `compute_matrix`
    supports_float32: ClassVar[bool] = True

    @classmethod
    def from_parameters(
        cls, name: str | KernelFunction, p: int, gamma: float | str, X: Matrix
    ) -> "Kernel":
        """Build the kernel from an estimator's parameters. `X` is used for gamma="scale"."""
        if callable(name):
            return FunctionKernel(function=name)
        if check_choice("kernel", name, KERNEL_NAMES) == "linear":
            return cls()
        if name == "precomputed":
            return PrecomputedKernel()
        if name == "poly":
            return cls(degree=check_integer("p", p), constant=1.0)
        if not isinstance(gamma, str):
            return cls(gamma=check_positive("gamma", gamma))
        if gamma != "scale":
            raise ValueError(f"gamma must be a number above 0, or scale, not {gamma!r}")
        return cls(gamma=_compute_scale_gamma(X))

    @property
    def parameters(self) -> KernelParameters:
        """The fields as a tuple, for compiled code."""
        return self.degree, self.constant, self.gamma

    @property
    def is_linear(self) -> bool:
        return self.parameters == (1, 0, 0) and not self.is_custom

    def is_float32_safe(self, norms: Array) -> bool:
        """Return whether the samples and their kernel values are well within float32's range."""
        max_norm = float(norms.max(initial=0))
        return (
            self.supports_float32
            and max_norm > MIN_FLOAT32_NORM
            and self.degree * math.log10(self.constant + max_norm) < MAX_FLOAT32_EXPONENT
        )

    def check_range(self, norms: Array) -> None:
        """Raise `ValueError` if the kernel would overflow on samples with these squared norms."""
        base = self.constant + float(norms.max())
        if not base < MAX_KERNEL_VALUE:
            raise ValueError(
                f"a sample's squared norm {base:.3g} exceeds the kernel's limit of "
                f"{MAX_KERNEL_VALUE:g}: scale the features down"
            )
        if base <= 1:
            return
        max_degree = int(math.log(MAX_KERNEL_VALUE, base))
        if self.degree > max_degree:
            raise ValueError(
                f"p={self.degree} overflows on features this large: "
                f"use p of at most {max_degree}, or scale the features down"
            )

    def choose_origin(self, X: Matrix) -> Array | None:
        """Return an approximate mean of dense `X` for RBF, where centering reduces rounding."""
        if not self.gamma or sparse.issparse(X) or not len(X):
            return None
        subsample = X[:: 1 + len(X) // ORIGIN_SAMPLE_COUNT]
        return subsample.sum(axis=0, dtype=np.float64) / len(subsample)

    def compute_norms(self, X: Matrix) -> Array:
        return compute_squared_norms(X)

    def shift_samples(self, X: Matrix, origin: Array | None, dtype: type) -> tuple[Matrix, Array]:
        """Return `X - origin` (or `X` if `origin` is None) in `dtype`, and its squared norms."""
        if origin is None:
            return X.astype(dtype, copy=False), compute_squared_norms(X)
        X = np.ascontiguousarray(X)
        shifted: Array = np.empty(X.shape, dtype)
        norms = np.empty(len(X))

        def shift_chunk(start: int, stop: int) -> None:
            _subtract_origin(X[start:stop], origin, shifted[start:stop], norms[start:stop])

        map_chunks(shift_chunk, len(X), work=X.size)
        return shifted, norms

    def select_support_vectors(self, X: Matrix, rows: Array) -> Matrix:
        """Return what prediction needs to know about the training `rows`."""
        return X[rows]

    def compute_matrix(self, X: Matrix) -> Array:
        """Return k(X, X) in float64."""
        X, norms = self.shift_samples(X, self.choose_origin(X), np.float64)
        return self.compute_block(X, X, norms, norms)

    def compute_block(self, A: Matrix, B: Matrix, a_norms: Array, b_norms: Array) -> Array:
        """Return k(A, B) in the dtype of the samples, with a row for each row of `A`."""
        products = np.ascontiguousarray(_compute_dot_products(A, B))
        if not self.is_linear:
            apply_kernel_to_block(products, a_norms, b_norms, self.parameters)
        return products

    def compute_diagonal(self, norms: Array) -> Array:
        """Return k(x, x) of each sample."""
        if self.gamma:
            return np.ones_like(norms)
        return (self.constant + norms) ** self.degree


@dataclass(frozen=True, kw_only=True)
class FunctionKernel(Kernel):
    """A kernel given as `function(A, B)`."""

    function: KernelFunction

    is_custom = True
    supports_float32 = False

    def compute_matrix(self, X: Matrix) -> Array:
        if X.shape[0] > MAX_CUSTOM_SAMPLES:
            raise ValueError(
                f"a callable kernel accepts at most {MAX_CUSTOM_SAMPLES:,} training samples, "
                f"not {X.shape[0]:,}"
            )
        return _check_symmetry(super().compute_matrix(X))

    def compute_block(self, A: Matrix, B: Matrix, a_norms: Array, b_norms: Array) -> Array:
        values = self.function(A, B)
        if sparse.issparse(values):
            values = densify(values)
        block = np.ascontiguousarray(values, np.float64)
        expected_shape = (A.shape[0], B.shape[0])
        if block.shape != expected_shape:
            raise ValueError(f"kernel(A, B) must have shape {expected_shape}, not {block.shape}")
        if not np.isfinite(block).all():
            raise ValueError("kernel(A, B) returned NaN or infinity")
        return block


@dataclass(frozen=True)
class PrecomputedKernel(Kernel):
    """Each sample is its kernel values with the training samples. A support vector is an index."""

    is_custom = True
    supports_float32 = False

    def select_support_vectors(self, X: Matrix, rows: Array) -> Matrix:
        return rows[:, None]

    def compute_matrix(self, X: Matrix) -> Array:
        if X.shape[0] != X.shape[1]:
            raise ValueError(f"kernel=precomputed needs a square training matrix, not {X.shape}")
        return _check_symmetry(np.ascontiguousarray(densify(X), np.float64))

    def compute_block(self, A: Matrix, B: Matrix, a_norms: Array, b_norms: Array) -> Array:
        return densify(B[:, A[:, 0].astype(np.intp)]).T


def _check_symmetry(K: Array) -> Array:
    if not linalg.issymmetric(K, atol=SYMMETRY_TOLERANCE * max(K.max(), -K.min())):
        raise ValueError("the kernel matrix of the training samples must be symmetric")
    return K


def compute_polynomial_kernel(A: ArrayLike, B: ArrayLike, p: int = 3) -> Array:
    """Compute (1 + a·b)^p between all rows of `A` and of `B`.

    Parameters
    ----------
    A : {array-like, sparse matrix} of shape (n_a, n_features)
        Samples. A vector counts as one sample.
    B : {array-like, sparse matrix} of shape (n_b, n_features)
        Samples. A vector counts as one sample.
    p : int, default=3
        The degree.

    Returns
    -------
    K : ndarray of shape (n_a, n_b)
        The kernel values.
    """
    left = _convert_samples(A)
    right = _convert_samples(B)
    kernel = Kernel.from_parameters("poly", p, "scale", left)
    norms = [kernel.compute_norms(left), kernel.compute_norms(right)]
    kernel.check_range(np.concatenate(norms))
    return kernel.compute_block(left, right, *norms)


def compute_gram_matrix(
    X: ArrayLike, kernel: str | KernelFunction = "poly", p: int = 3, gamma: float | str = "scale"
) -> Array:
    """Compute the kernel values between all rows of `X`.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        Samples.
    kernel, p, gamma
        As for `SVM`, except that the default kernel is "poly": (1 + x·x′)^p.

    Returns
    -------
    K : ndarray of shape (n_samples, n_samples)
        The Gram matrix.
    """
    samples = _convert_samples(X)
    function = Kernel.from_parameters(kernel, p, gamma, samples)
    function.check_range(function.compute_norms(samples))
    return function.compute_matrix(samples)


def _convert_samples(X: ArrayLike) -> Matrix:
    samples = X if sparse.issparse(X) else np.atleast_2d(X)
    return check_array(samples, accept_sparse="csr", dtype=np.float64)


@jit(fastmath=FASTMATH_FLAGS)
def _subtract_origin(X: Array, origin: Array, shifted: Array, norms: Array) -> None:
    for i in range(len(X)):
        total = 0.0
        for j in range(len(origin)):
            shifted[i, j] = X[i, j] - origin[j]
            total += np.float64(shifted[i, j]) ** 2
        norms[i] = total


def _compute_dot_products(A: Matrix, B: Matrix) -> Array:
    if sparse.issparse(A) and sparse.issparse(B):
        a_size = math.prod(A.shape)
        b_size = math.prod(B.shape)
        # The `size` of a sparse matrix is its number of stored entries.
        is_dense = A.size * B.size > MIN_DENSITY_PRODUCT * (a_size * b_size)
        if is_dense and max(a_size, b_size) < MAX_DENSIFIED_SIZE:
            return densify(A) @ densify(B).T
    return densify(A @ B.T)


def _compute_scale_gamma(X: Matrix) -> float:
    """Return 1 / (n_features · variance of X), or 1 if `X` is constant."""
    size = math.prod(X.shape)
    if sparse.issparse(X):
        mean = np.sum(X.data, dtype=np.float64) / size
        variance = compute_squared_norms(X).sum() / size - mean**2
    else:
        mean = X.mean(dtype=np.float64)
        chunks = np.array_split(X, 1 + size // VARIANCE_CHUNK_SIZE)
        variance = sum(np.square(chunk - mean).sum() for chunk in chunks) / size
    return float(1 / (X.shape[1] * variance)) if variance > 0 else 1.0
