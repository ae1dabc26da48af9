"""Sequential minimal optimization of the SVM dual.

Kernel values are float32 as long as checks against float64 show that this is accurate enough.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import DTypeLike

from models._numeric.threads import limit_blas_threads
from models._numeric.validation import check_integer, check_positive
from models.base import Array, Matrix
from models.kernel_machine import compute_kernel_sums
from models.solvers.decomposition.coordinate_descent import (
    CoordinateDescent,
    should_use_coordinate_descent,
)
from models.solvers.decomposition.gram import CachedGram, Gram, LinearGram
from models.solvers.decomposition.indexed_kernel import IndexedKernel
from models.solvers.decomposition.pair_updates import KernelRows, make_lazy_rows, optimize_pairs
from models.solvers.decomposition.products import multiply_by_vector
from models.solvers.decomposition.working_set import (
    MAX_VIOLATORS,
    MAX_WORKING_SET_SIZE,
    get_update_limit,
    run_round,
)
from models.solvers.dual import DualProblem, DualSolution
from models.solvers.fallback import InteriorPointFallback
from models.solvers.interior_point import append_constant_feature, minimize_hinge_loss
from models.solvers.optimizer import SCALING_ADVICE, Optimizer, warn_unconverged

MIN_UPDATES_PER_ITER = 1000
FIRST_CHECKED_ROUND = 32  # precision is checked at each power of two from this round on
CHECKED_ROWS = 24
MAX_ROUNDING_ERROR = 0.1  # relative to the margin
MIN_FLOAT32_SIZE = 50_000  # values in X, below which float32 saves no time
GAP_TO_TOL_RATIO = 1e-2  # a relative duality gap below this times tol counts as converged


class SMO(Optimizer[DualProblem, DualSolution]):
    """Sequential minimal optimization with working sets and shrinking, for `SVM`.

    A linear kernel with many samples is solved by dual coordinate descent instead, in linear time.
    Either method switches to an interior-point method when convergence is slow.

    Parameters
    ----------
    tol : float, default=1e-3
        Stop when no pair of samples violates the optimality conditions by `tol`, as in LIBSVM.
        Coordinate descent stops when the duality gap is at most this fraction of the objective.
    iters : int, default=10000
        The maximum number of rounds for one binary problem. The number of pair updates is also
        limited, to iters · max(1000, n_samples / 10).
    cache_mb : float, default=1024
        The maximum size of the kernel row cache, in MiB.
    """

    problem_type = DualProblem

    def __init__(self, tol: float = 1e-3, iters: int = 10_000, cache_mb: float = 1024) -> None:
        self.tol = tol
        self.iters = iters
        self.cache_mb = cache_mb

    def validate(self, sample_count: int) -> None:
        check_positive("tol", self.tol)
        check_integer("iters", self.iters)
        check_positive("cache_mb", self.cache_mb)

    def solve(
        self, problem: DualProblem, start: Array | None, intermediate: bool
    ) -> Iterator[DualSolution]:
        """Yield the solution after each round. `start` holds α."""
        beta = problem.make_feasible(start)
        max_size = (
            MAX_WORKING_SET_SIZE if isinstance(problem.kernel, IndexedKernel) else MAX_VIOLATORS
        )
        if not intermediate and len(beta) <= max_size:
            solution = _solve_in_one_round(problem, beta.copy(), self.tol)
            if solution is not None:
                yield solution
                return
        if should_use_coordinate_descent(problem):
            yield from self._run_coordinate_descent(problem, beta)
        else:
            yield from self._run_pair_updates(problem, beta)

    def _run_coordinate_descent(self, problem: DualProblem, beta: Array) -> Iterator[DualSolution]:
        descent = CoordinateDescent(problem, beta, self.tol)
        fallback = InteriorPointFallback(problem.X, problem.kernel, class_count=2)
        for _ in range(int(self.iters)):
            solution = descent.run_round()
            yield solution
            if descent.is_converged:
                return
            if fallback.uses_input_features and fallback.is_due(descent.work):
                yield from self._run_pair_updates(problem, solution.beta, descent.work)
                return
        warn_unconverged(
            f"smo stopped at iters={self.iters} with a duality gap of {solution.duality_gap:.3g} "
            f"at the objective {solution.objective:.3g}: raise iters, {SCALING_ADVICE}"
        )

    def _run_pair_updates(
        self, problem: DualProblem, beta: Array, previous_work: float = 0.0
    ) -> Iterator[DualSolution]:
        state = _SMOState(problem, beta, self.tol, self.cache_mb * 2**20)
        state.previous_work = previous_work
        max_updates = self.iters * max(MIN_UPDATES_PER_ITER, len(beta) / 10)
        for round_count in range(1, int(self.iters) + 1):
            state.advance()
            is_check_due = round_count >= FIRST_CHECKED_ROUND and round_count.bit_count() == 1
            if state.is_converged or is_check_due:
                state.check_precision()
            yield state.solution
            if state.is_converged:
                return
            if state.is_precision_exhausted:
                warn_unconverged(
                    f"smo cannot reach tol={self.tol:g}, because the rounding error is larger: "
                    + SCALING_ADVICE
                )
                return
            if state.gram.update_count > max_updates:
                break
        warn_unconverged(
            f"smo stopped at iters={self.iters} with a violation of "
            f"{state.solution.violation:.2g}, above tol={self.tol:g}: raise iters, {SCALING_ADVICE}"
        )


def _solve_in_one_round(problem: DualProblem, beta: Array, tol: float) -> DualSolution | None:
    """Optimize `beta` in place on the full kernel matrix; return None unless it converges."""
    kernel = problem.kernel
    max_updates = get_update_limit(len(beta))
    rows: KernelRows
    selection_dtype: DTypeLike = np.float64
    if isinstance(kernel, IndexedKernel) and not beta.any():
        rows = make_lazy_rows(kernel.get_row_source(problem.X))
        residual = problem.signs.copy()
        selection_dtype = kernel.products.dtype
    else:
        with limit_blas_threads():
            rows = kernel.compute_matrix(problem.X)
            residual = problem.signs - rows @ beta
    update_count = optimize_pairs(
        rows, beta, residual, problem.lower, problem.upper, tol / 2, max_updates, selection_dtype
    )
    max_norm = problem.squared_norms.max(keepdims=True)
    (magnitude,) = kernel.compute_diagonal(max_norm) * (1 + kernel.gamma * max_norm)
    rounding_error = 1e-14 * magnitude * (beta @ problem.signs)
    if update_count < max_updates and rounding_error < tol:
        return DualSolution(problem, beta, residual)
    return None


class _SMOState:
    """The current solution and Gram matrix of one call of `solve`."""

    def __init__(self, problem: DualProblem, beta: Array, tol: float, cache_bytes: float) -> None:
        self.problem = problem
        self.tol = tol
        self.cache_bytes = cache_bytes
        self.fallback = InteriorPointFallback(problem.X, problem.kernel, class_count=2)
        self.is_precision_exhausted = False
        self.is_gap_converged = False
        self.previous_work = 0.0  # before the current Gram matrix
        is_large = problem.X.size > MIN_FLOAT32_SIZE
        use_float32 = is_large and problem.kernel.is_float32_safe(problem.squared_norms)
        self.gram = self._make_gram(np.float32 if use_float32 else np.float64)
        self.solution = self._make_solution(beta)

    @property
    def is_converged(self) -> bool:
        if self.is_gap_converged:
            return True
        return self.solution.violation < self.tol and not self.is_precision_exhausted

    def advance(self) -> None:
        """Run one round, or the interior-point method if it is due."""
        features = self.fallback.build_features_if_due(self.previous_work + self.gram.work)
        if features is not None:
            self._run_interior_point(features)
            return
        with limit_blas_threads():
            self.solution, drift = run_round(self.solution, self.gram, self.tol)
        if not drift < max(self.tol, self.solution.violation) / 2:
            self.check_precision(has_drifted=True)

    def check_precision(self, has_drifted: bool = False) -> None:
        """Switch to float64 if float32 is too inaccurate; in float64, estimate the error."""
        support = np.flatnonzero(self.solution.beta)
        if self.is_gap_converged or not len(support):
            return
        if self.gram.dtype == np.float64:
            self._check_float64_precision(support)
        elif has_drifted or self._measure_float32_error(support) > self.tol / 4:
            self._restart_in_float64(self.solution.beta)

    def _measure_float32_error(self, support: Array) -> float:
        """Return the largest error of the residual on a few support vectors."""
        problem = self.problem
        if problem.kernel.is_linear:  # its residuals are computed in float64
            return 0.0
        rows = support[:: 1 + len(support) // CHECKED_ROWS]
        coef = self.solution.beta[None, support]
        with limit_blas_threads():
            (sums,) = compute_kernel_sums(problem.kernel, problem.X[rows], problem.X[support], coef)
        return float(np.abs(problem.signs[rows] - sums - self.solution.residual[rows]).max())

    def _check_float64_precision(self, support: Array) -> None:
        """Set `is_precision_exhausted`, and raise if the rounding error makes the model useless."""
        kernel = self.problem.kernel
        lengths = np.sqrt(kernel.compute_diagonal(self.problem.squared_norms[support]))
        errors = 2e-16 * lengths * np.abs(self.solution.beta[support] * lengths).max()
        errors *= 1 + kernel.gamma * _find_upper_median(self.gram.squared_norms[support])
        median_error = _find_upper_median(errors)
        # The error of an outlier does not stop training early, but it invalidates convergence.
        if self.solution.violation < self.tol and not kernel.is_linear:
            self.is_precision_exhausted = not errors.max() < self.tol
        else:
            self.is_precision_exhausted = not (median_error < self.tol or self.fallback.is_pending)
        if self.is_precision_exhausted and not median_error < MAX_ROUNDING_ERROR:
            raise ValueError(
                f"the estimated rounding error {median_error:.2g} exceeds {MAX_ROUNDING_ERROR} of "
                f"the margin: {SCALING_ADVICE}"
            )

    def _restart_in_float64(self, beta: Array) -> None:
        self.previous_work += self.gram.work
        self.gram = self._make_gram(np.float64)
        self.solution = self._make_solution(beta)

    def _make_gram(self, dtype: type) -> Gram:
        problem = self.problem
        if problem.kernel.is_linear:
            return LinearGram(problem.X, problem.squared_norms, problem.kernel, dtype)
        X, norms = problem.kernel.shift_samples(
            problem.X, problem.kernel.choose_origin(problem.X), dtype
        )
        return CachedGram(X, norms, problem.kernel, dtype, np.empty(0, dtype), self.cache_bytes)

    def _make_solution(self, beta: Array) -> DualSolution:
        support = np.flatnonzero(beta)
        residual = self.problem.signs
        if len(support):
            residual = residual - self.gram.multiply(support, beta[support])
        return DualSolution(self.problem, beta, residual)

    def _run_interior_point(self, features: Matrix) -> None:
        """Take the solution of the interior-point method, unless its objective is worse."""
        problem = self.problem
        features = append_constant_feature(features)
        labels = (problem.signs > 0).astype(np.intp)
        penalty = np.diag(np.append(np.ones(features.shape[1] - 1), 0))  # the bias has no penalty
        (_, weights), duals, _ = minimize_hinge_loss(features, labels, problem.costs, penalty)
        alpha = np.where(labels, duals[0], duals[1])
        beta = problem.round_to_bounds(alpha, problem.signs * (features @ weights))
        if self.fallback.uses_input_features:
            # On large features, Σβx is less accurate than the primal weights.
            coef = weights[:-1]
            residual = problem.signs - multiply_by_vector(problem.X, coef)
            solution = DualSolution(problem, beta, residual, coef)
            if solution.duality_gap < GAP_TO_TOL_RATIO * self.tol * solution.objective:
                self.solution = solution
                self.is_gap_converged = True
                return
        previous = self.solution
        self._restart_in_float64(beta)
        if not self.solution.objective > previous.objective * (1 - self.tol):
            self.solution = self._make_solution(previous.beta)
        self.check_precision()


def _find_upper_median(values: Array) -> float:
    return float(np.sort(values)[len(values) // 2])
