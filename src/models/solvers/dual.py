"""The dual problem of the binary SVM, and the evaluation of a solution."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from models.base import Array, Matrix
from models.kernels import Kernel
from models.solvers.decomposition.products import sum_weighted_rows
from models.solvers.hinge import find_best_scale


@dataclass(frozen=True)
class DualProblem:
    """With β = y∘α, maximize y·β − ½ βᵀKβ subject to Σβ = 0 and lower ≤ β ≤ upper.

    The gradient y − Kβ is called the residual. β is optimal when no sample whose β can increase
    has a larger residual than a sample whose β can decrease.

    Attributes
    ----------
    X : ndarray or CSR matrix of shape (n_samples, n_features)
        The training samples.
    squared_norms : ndarray of shape (n_samples,)
        ‖x‖² of each sample.
    signs : ndarray of shape (n_samples,)
        The labels y, as ±1.
    costs : ndarray of shape (n_samples,)
        C times the weight of each sample; all are positive.
    kernel : Kernel
        The kernel that defines K.
    """

    X: Matrix
    squared_norms: Array
    signs: Array
    costs: Array
    kernel: Kernel

    @cached_property
    def lower(self) -> Array:
        return np.minimum(self.signs * self.costs, 0)

    @cached_property
    def upper(self) -> Array:
        return np.maximum(self.signs * self.costs, 0)

    def select_constraints(self, rows: Array) -> "DualProblem":
        """Return the labels and bounds of `rows`. Its `X` has no columns, which avoids a copy."""
        X = np.empty((len(rows), 0))
        squared_norms = self.squared_norms[rows]
        return DualProblem(X, squared_norms, self.signs[rows], self.costs[rows], self.kernel)

    def is_free(self, beta: Array) -> Array:
        """Return whether each β is strictly between its bounds."""
        return (beta > self.lower) & (beta < self.upper)

    def make_feasible(self, alpha: Array | None) -> Array:
        """Return β for `alpha`, clipped and adjusted to Σβ = 0, in the free samples if possible."""
        if alpha is None or not np.count_nonzero(alpha):
            return np.zeros(len(self.signs))
        beta = self.signs * np.minimum(np.maximum(alpha, 0), self.costs)
        excess = beta.sum()
        if abs(excess) <= 1e-15 * np.abs(beta).sum():
            return beta
        has_excess_sign = beta * excess > 0
        is_free = self.is_free(beta)
        all_decreased = np.where(has_excess_sign, 0, beta)
        free_decreased = np.where(is_free, all_decreased, beta)
        free_increased = np.where(is_free & ~has_excess_sign, self.signs * self.costs, beta)
        for endpoint in (free_decreased, free_increased, all_decreased):
            max_change = (beta - endpoint).sum()
            if abs(max_change) >= abs(excess):
                return beta + (endpoint - beta) * (excess / max_change)
        return all_decreased

    def round_to_bounds(self, alpha: Array, margins: Array) -> Array:
        """Return β for the α of an interior-point method, which never reaches its bounds.

        At the optimum, either α is at a bound or the margin is 1. Whichever of the two distances
        is smaller is taken to be 0.
        """
        at_zero = alpha / alpha.max() < margins - 1
        at_cost = 1 - alpha / self.costs < 1 - margins
        return self.make_feasible(np.where(at_zero, 0, np.where(at_cost, self.costs, alpha)))


@dataclass(frozen=True)
class DualSolution:
    """One iterate of an optimizer of `DualProblem`, from which the bias and objective follow.

    Attributes
    ----------
    problem : DualProblem
        The problem being solved.
    beta : ndarray of shape (n_samples,)
        The feasible values y∘α.
    residual : ndarray of shape (n_samples,)
        y − Kβ.
    primal_weights : ndarray of shape (n_features,) or None
        For the linear kernel, weights that are more accurate than Σβx. `residual` is then y − Xw.
    primal_bias : float or None
        The bias that belongs to `primal_weights`, if the optimizer has one.
    dual_weights : ndarray of shape (n_features,) or None
        Σβx, if the optimizer has already computed it.
    """

    problem: DualProblem
    beta: Array
    residual: Array
    primal_weights: Array | None = None
    primal_bias: float | None = None
    dual_weights: Array | None = None

    @cached_property
    def is_free(self) -> Array:
        return self.problem.is_free(self.beta)

    @cached_property
    def weights(self) -> Array:
        """w, for the linear kernel."""
        return self._dual_weights if self.primal_weights is None else self.primal_weights

    @cached_property
    def _dual_weights(self) -> Array:
        if self.dual_weights is not None:
            return self.dual_weights
        (support,) = self.beta.nonzero()
        return sum_weighted_rows(self.problem.X, support, self.beta[support])

    @cached_property
    def up_residual(self) -> Array:
        """The residual where β can increase (LIBSVM's I_up), and −∞ elsewhere."""
        return np.where(self.beta < self.problem.upper, self.residual, -np.inf)

    @cached_property
    def low_residual(self) -> Array:
        """The residual where β can decrease (LIBSVM's I_low), and +∞ elsewhere."""
        return np.where(self.beta > self.problem.lower, self.residual, np.inf)

    @cached_property
    def violation(self) -> float:
        """The largest violation of the optimality conditions by a pair of samples."""
        return float(self.up_residual.max() - self.low_residual.min())

    @cached_property
    def bias(self) -> float:
        """The mean over the free support vectors, or else the midpoint of the optimal interval."""
        if self.primal_bias is not None:
            return float(self.primal_bias)
        free_residuals = self.residual[self.is_free]
        if len(free_residuals):
            return float(free_residuals.sum() / len(free_residuals))
        return float(self.up_residual.max() + self.low_residual.min()) / 2

    @cached_property
    def margins(self) -> Array:
        """y·f(x) of each sample."""
        return 1 + self.problem.signs * (self.bias - self.residual)

    @cached_property
    def squared_norm(self) -> float:
        """βᵀKβ."""
        if self.problem.kernel.is_linear:
            return float(np.square(self._dual_weights).sum())
        return float((self.beta * (self.problem.signs - self.residual)).sum())

    @cached_property
    def objective(self) -> float:
        return float(np.abs(self.beta).sum() - self.squared_norm / 2)

    @property
    def duality_gap(self) -> float:
        """An upper bound on the distance from `objective` to the optimum."""
        squared_norm = self.squared_norm
        if self.primal_weights is not None:
            squared_norm = np.square(self.primal_weights).sum()
        _, primal_objective = find_best_scale(squared_norm, self.margins, self.problem.costs)
        return max(0.0, primal_objective - self.objective)
