"""Decide when to switch to the interior-point method, and build its feature matrix.

Coordinate methods converge slowly when C·‖x‖² is large and the classes overlap. The interior-point
method needs a few dozen iterations at any scale, but each factorizes a matrix with a row for every
weight. An optimizer therefore switches only after it has spent a fraction of that cost.
"""

import numpy as np
from scipy import linalg

from models._numeric.threads import limit_blas_threads
from models.base import Array, Matrix
from models.kernels import Kernel

MAX_UNKNOWNS = 4096  # keeps one factorization, which cannot be interrupted, near one second
MAX_FACTOR_VALUES = 1 << 27
INITIAL_RANK = 32
SWITCH_COST_RATIO = 4  # of the estimated interior-point cost to the work done before switching
EXPECTED_ITERATIONS = 30
LOW_RANK_PROBABILITY = 0.25  # that a kernel matrix has a factor of the rank being tried
RANK_TEST_EXTRA_ROWS = 20
# How coordinate descent counts the work that it reports, in multiply-adds.
DOT_OVERHEAD = 50
PASS_OVERHEAD = 50_000
DOT_COST_RATIO = 20  # of a multiply-add in a row's dot product to one in a matrix product


class InteriorPointFallback:
    """Provides, at most once, features whose dot products equal the kernel values of `X`."""

    def __init__(self, X: Matrix, kernel: Kernel, class_count: int) -> None:
        self.X = X
        self.kernel = kernel
        self.class_count = class_count
        sample_count, feature_count = X.shape
        self.uses_input_features = kernel.is_linear and feature_count <= sample_count
        self._max_rank = min(MAX_UNKNOWNS // (class_count - 1), sample_count)
        self._next_rank = 0  # 0: no attempt remains
        if not self.uses_input_features:
            self._max_rank = min(self._max_rank, MAX_FACTOR_VALUES // sample_count)
            self._next_rank = min(INITIAL_RANK, self._max_rank)
        elif feature_count <= self._max_rank:
            self._next_rank = feature_count

    @property
    def is_pending(self) -> bool:
        return self._next_rank > 0

    def is_due(self, work: float) -> bool:
        """Return whether `work` multiply-adds without convergence justify the switch."""
        return self.is_pending and SWITCH_COST_RATIO * work >= self._estimate_cost(self._next_rank)

    def build_features_if_due(self, work: float) -> Matrix | None:
        """Return the features if the switch is due and possible, and None otherwise."""
        if not self.is_due(work):
            return None
        rank = self._next_rank
        self._next_rank = 0
        if self.uses_input_features:
            return self.X
        with limit_blas_threads():
            factor = self._factorize_kernel(rank)
        if factor is None and rank < self._max_rank:
            self._next_rank = min(2 * rank, self._max_rank)
        return factor

    def _estimate_cost(self, rank: int) -> float:
        """Return the cost in the optimizers' unit, float32 multiply-adds of a matrix product."""
        sample_count = self.X.shape[0]
        pair_count = self.class_count * (self.class_count - 1) / 2
        assembly_cost = pair_count * (sample_count * rank * (rank + 100) + 1e6)
        cholesky_cost = (rank * (self.class_count - 1)) ** 3 / 3
        overhead = 5000 * sample_count * self.class_count + 2e7
        iteration_cost = assembly_cost + cholesky_cost + overhead
        if self.uses_input_features:
            return EXPECTED_ITERATIONS * iteration_cost
        return EXPECTED_ITERATIONS * (iteration_cost + rank * self.X.size) / LOW_RANK_PROBABILITY

    def _factorize_kernel(self, rank: int) -> Array | None:
        """Return L with LLᵀ = K by pivoted Cholesky, or None if it needs over `rank` columns."""
        sample_count = self.X.shape[0]
        if rank < sample_count and self._subsample_exceeds_rank(rank):
            return None
        X, norms = self.kernel.shift_samples(self.X, self.kernel.choose_origin(self.X), np.float64)
        residual = self.kernel.compute_diagonal(norms)
        threshold = 1e-13 * residual
        factor = np.empty((rank, sample_count))
        for k in range(rank + 1):
            residual[residual <= threshold] = 0
            if not residual.any():
                return np.ascontiguousarray(factor[:k].T)
            if k < rank:
                pivot = int(residual.argmax())
                column = self.kernel.compute_block(X[[pivot]], X, norms[[pivot]], norms)[0]
                factor[k] = (column - factor[:k, pivot] @ factor[:k]) / np.sqrt(residual[pivot])
                residual -= factor[k] ** 2
                residual[pivot] = 0
        return None

    def _subsample_exceeds_rank(self, rank: int) -> bool:
        """Return whether K already exceeds `rank` on a few samples, which is a cheap test."""
        stride = self.X.shape[0] // (rank + 1)
        K = self.kernel.compute_matrix(self.X[::stride][: rank + RANK_TEST_EXTRA_ROWS])
        lengths = np.sqrt(np.maximum(K.diagonal(), 1e-300))
        _, _, actual_rank, _ = linalg.lapack.dpstrf(K / lengths / lengths[:, None], tol=1e-12)
        return bool(actual_rank > rank)
