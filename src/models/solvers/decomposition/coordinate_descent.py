"""Dual coordinate descent for the linear kernel (Hsieh et al., ICML 2008), with a free bias.

A single β can change only if Σβ = 0 is relaxed, so the bias is found by the method of multipliers:
during a pass it is `bias + penalty·Σβ`, and after the pass that value becomes `bias`. The samples
are centered implicitly, which changes only the bias and improves the conditioning.
"""

import numpy as np
from scipy import sparse

from models._numeric.jit import jit
from models._numeric.rows import (
    RowView,
    add_scaled_row,
    compute_row_dot,
    get_row_view,
    prefetch_row,
)
from models._numeric.threads import split_interruptible_ranges
from models.base import Array
from models.solvers.decomposition.products import (
    PREFETCH_DISTANCE,
    multiply_by_vector,
    sum_weighted_rows,
)
from models.solvers.dual import DualProblem, DualSolution
from models.solvers.fallback import DOT_COST_RATIO, DOT_OVERHEAD, PASS_OVERHEAD
from models.solvers.hinge import compute_primal_objective

# Below these sizes, pair updates are about as fast and more precise.
MIN_SPARSE_SAMPLES = 4096
MIN_DENSE_SAMPLES = 10_000
MIN_SAMPLES_PER_FEATURE = 50  # of dense samples; also of a subsample
MEAN_SAMPLE_COUNT = 2000
MIN_MEAN_RATIO = 0.1  # of the squared mean to the variance; below it, centering saves no time
PENALTY_RATIO = 0.1  # to the mean squared norm of the centered samples
FIRST_ROUND_PASSES = 2  # a round's limit, in passes over all samples, doubles up to the maximum
MAX_ROUND_PASSES = 32
SHRINKING_RATIO = 0.5  # of the gradient that removes a sample at a bound to the typical violation
SUBSAMPLE_RATIO = 8
MIN_SUBSAMPLE_SIZE = 1000
MAX_SUBSAMPLE_ROUNDS = 6
SUBSAMPLE_TOL = 3e-3
NEAR_MARGIN_FRACTION = 0.15  # of the samples, which stay active after solving a subsample


def should_use_coordinate_descent(problem: DualProblem) -> bool:
    sample_count, feature_count = problem.X.shape
    if not problem.kernel.is_linear:
        return False
    if sparse.issparse(problem.X):
        return sample_count >= MIN_SPARSE_SAMPLES
    return sample_count >= max(MIN_DENSE_SAMPLES, MIN_SAMPLES_PER_FEATURE * feature_count)


class CoordinateDescent:
    """Improves `beta` in place until the duality gap is at most `tol` times the objective."""

    def __init__(self, problem: DualProblem, beta: Array, tol: float) -> None:
        self.problem = problem
        self.beta = beta
        self.tol = tol
        self.is_converged = False
        self.work = 0.0  # in multiply-adds of a matrix product
        self._rng = np.random.default_rng(0)
        self._pass_limit = FIRST_ROUND_PASSES
        sample_count, feature_count = problem.X.shape
        rows = np.arange(0, sample_count, 1 + sample_count // MEAN_SAMPLE_COUNT)
        self._mean = sum_weighted_rows(problem.X, rows, np.full(len(rows), 1 / len(rows)))
        self._mean_norm = np.square(self._mean).sum()
        variance = problem.squared_norms[rows].mean() - self._mean_norm
        self._penalty = PENALTY_RATIO * variance if variance > 0 else 1.0
        self._mean_dots = np.full(sample_count, np.nan)  # x·mean, computed on the first visit
        if self._mean_norm < MIN_MEAN_RATIO * variance:
            self._mean[:] = 0
            self._mean_norm = 0.0
            self._mean_dots[:] = 0
        self._bias = 0.0  # for the centered samples
        self._active = np.arange(sample_count)
        min_subsample_size = max(MIN_SUBSAMPLE_SIZE, MIN_SAMPLES_PER_FEATURE * feature_count)
        is_warm_start = beta.any()
        if sample_count >= SUBSAMPLE_RATIO * min_subsample_size and not is_warm_start:
            self._start_from_subsample()
        (support,) = self.beta.nonzero()
        self._weighted_sum = sum_weighted_rows(problem.X, support, self.beta[support])  # Σβx
        if is_warm_start:
            residual = problem.signs - multiply_by_vector(problem.X, self._weighted_sum)
            self._set_bias(DualSolution(problem, beta.copy(), residual).bias, self._weighted_sum)

    def run_round(self) -> DualSolution:
        """Update the active samples, then score all samples and select the next active ones."""
        problem = self.problem
        threshold = self._run_passes()
        weights = self._weighted_sum - self.beta.sum() * self._mean
        bias = self._bias - (weights * self._mean).sum()
        alpha = np.abs(self.beta)
        beta = problem.make_feasible(alpha)
        changed = np.flatnonzero(beta != self.beta)
        correction = sum_weighted_rows(problem.X, changed, beta[changed] - self.beta[changed])
        residual = problem.signs - multiply_by_vector(problem.X, weights)
        solution = DualSolution(
            problem, beta, residual, weights, bias, self._weighted_sum + correction
        )
        margins = solution.margins
        primal = compute_primal_objective(np.square(weights).sum(), margins, problem.costs)
        self.is_converged = bool(primal <= (1 + self.tol) * solution.objective)
        may_increase = (alpha > 0) | (margins < 1 + threshold)
        may_decrease = (alpha < problem.costs) | (margins > 1 - threshold)
        self._active = np.flatnonzero(may_increase & may_decrease)
        return solution

    def _set_bias(self, bias: float, weights: Array) -> None:
        self._bias = bias + (weights * self._mean).sum()

    def _start_from_subsample(self) -> None:
        """With many samples per feature, a subsample shows which α end at which bound."""
        problem = self.problem
        rows = np.flatnonzero(self._rng.random(len(self.beta)) < 1 / SUBSAMPLE_RATIO)
        costs = SUBSAMPLE_RATIO * problem.costs[rows]
        subproblem = DualProblem(
            problem.X[rows], problem.squared_norms[rows], problem.signs[rows], costs, problem.kernel
        )
        descent = CoordinateDescent(subproblem, np.zeros(len(rows)), SUBSAMPLE_TOL)
        for _ in range(MAX_SUBSAMPLE_ROUNDS):
            solution = descent.run_round()
            if descent.is_converged:
                break
        self.work += descent.work
        if not descent.is_converged:
            return
        margins = problem.signs * (multiply_by_vector(problem.X, solution.weights) + solution.bias)
        self.beta[:] = problem.signs * problem.costs * (margins < 1)
        self._set_bias(solution.bias, solution.weights)
        distances = np.abs(margins - 1)
        max_distance = np.quantile(distances[rows], NEAR_MARGIN_FRACTION)
        self._active = np.flatnonzero(distances <= max_distance)

    def _run_passes(self) -> float:
        """Pass over the active samples in random order, and return the last shrinking threshold."""
        problem = self.problem
        dot_cost = problem.X.size / len(self.beta) + DOT_OVERHEAD
        work_limit = self.work + DOT_COST_RATIO * self._pass_limit * len(self.beta) * dot_cost
        self._pass_limit = min(2 * self._pass_limit, MAX_ROUND_PASSES)
        samples = (get_row_view(problem.X), problem.squared_norms, problem.signs, problem.costs)
        centering = (self._mean, self._mean_norm, self._mean_dots)
        sums = np.array([self.beta.sum(), (self._weighted_sum * self._mean).sum()])
        variables = (self.beta, self._weighted_sum, sums)
        alpha_sum = np.abs(self.beta).sum()
        order = self._active
        threshold = np.inf
        while len(order) and self.work < work_limit:
            order = self._rng.permutation(order)
            stays_active = np.empty(len(order), bool)
            pass_work = len(order) * dot_cost + PASS_OVERHEAD
            totals = np.zeros(4)
            for start, stop in split_interruptible_ranges(len(order), pass_work):
                settings = (self._bias, self._penalty, threshold)
                chunk = (order[start:stop], stays_active[start:stop])
                totals += _update_samples(samples, centering, settings, variables, *chunk)
            gap, alpha_change, squared_violation, update_count = totals
            self._bias += self._penalty * sums[0]
            self.work += DOT_COST_RATIO * pass_work
            threshold = SHRINKING_RATIO * np.sqrt(squared_violation / max(update_count, 1))
            order = order[stays_active]
            alpha_sum += alpha_change
            if gap < self.tol * alpha_sum / 2:  # at the optimum, the objective is at least Σα / 2
                break
        return threshold


@jit(error_model="numpy")
def _update_samples(
    samples: tuple[RowView, Array, Array, Array],
    centering: tuple[Array, float, Array],
    settings: tuple[float, float, float],
    variables: tuple[Array, Array, Array],
    order: Array,
    stays_active: Array,
) -> tuple[float, float, float, float]:
    """Maximize over each α of `order` in turn, maintaining Σβx and `sums`: Σβ and Σβx·mean.

    Return the sums over `order` of the duality gap, the change of α, the squared gradient of the
    updated samples, and their number.
    """
    rows, squared_norms, signs, costs = samples
    mean, mean_norm, mean_dots = centering
    bias, penalty, threshold = settings
    beta, weighted_sum, sums = variables
    gap = 0.0
    alpha_change = 0.0
    squared_violation = 0.0
    update_count = 0.0
    columns = (
        squared_norms.reshape(-1, 1),
        signs.reshape(-1, 1),
        costs.reshape(-1, 1),
        mean_dots.reshape(-1, 1),
        beta.reshape(-1, 1),
    )
    for index, i in enumerate(order):
        upcoming = order[min(index + PREFETCH_DISTANCE, len(order) - 1)]
        prefetch_row(rows, upcoming)
        for column in columns:
            prefetch_row(column, upcoming)
        if np.isnan(mean_dots[i]):
            mean_dots[i] = compute_row_dot(rows, i, mean)
        output = compute_row_dot(rows, i, weighted_sum) - sums[1] + bias
        output += sums[0] * (penalty + mean_norm - mean_dots[i])
        gradient = 1 - signs[i] * output
        curvature = max(squared_norms[i] - 2 * mean_dots[i] + mean_norm, 0.0) + penalty
        alpha = signs[i] * beta[i]
        new_alpha = min(max(alpha + gradient / curvature, 0.0), costs[i])
        gap += costs[i] * max(gradient, 0.0) - alpha * gradient
        stays_active[index] = new_alpha != alpha or abs(gradient) < threshold
        if new_alpha != alpha:
            step = signs[i] * (new_alpha - alpha)
            beta[i] = signs[i] * new_alpha
            add_scaled_row(rows, i, step, weighted_sum)
            sums[0] += step
            sums[1] += step * mean_dots[i]
            alpha_change += new_alpha - alpha
            squared_violation += gradient**2
            update_count += 1
    return gap, alpha_change, squared_violation, update_count
