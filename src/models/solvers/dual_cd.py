"""Dual coordinate descent on the Crammer–Singer problem (Keerthi et al., KDD 2008).

The dual has a row τᵢ for each sample, with W = τᵀX. It maximizes Σᵢ τᵢ[yᵢ] − ½‖W‖² subject to
Σⱼ τᵢⱼ = 0 and an upper bound on τᵢⱼ: the sample's cost for j = yᵢ, and 0 for the other classes.
"""

from collections.abc import Iterator

import numpy as np

from models._numeric.rows import compute_squared_norms, get_row_view
from models._numeric.threads import WORK_PER_CALL
from models._numeric.validation import check_integer, check_positive
from models.base import Array, Matrix
from models.kernels import Kernel
from models.solvers.crammer_singer import MulticlassProblem, MulticlassSolution
from models.solvers.dual_cd_updates import reset_active_set, update_samples
from models.solvers.fallback import (
    DOT_COST_RATIO,
    DOT_OVERHEAD,
    PASS_OVERHEAD,
    InteriorPointFallback,
)
from models.solvers.hinge import find_best_scale
from models.solvers.interior_point import append_constant_feature, minimize_hinge_loss
from models.solvers.optimizer import (
    SCALING_ADVICE,
    Optimizer,
    make_rng,
    validate_start,
    warn_unconverged,
)

PASSES_PER_STEP = 3  # the work limit of a step, in passes over all samples and classes
MIN_WORK_PER_STEP = 2e7
GAP_REDUCTION = 0.1  # a step ends once the active samples reach this fraction of the last gap


class DualCD(Optimizer[MulticlassProblem, MulticlassSolution]):
    """Dual coordinate descent with shrinking, for `MulticlassSVM`.

    It switches to an interior-point method when convergence is slow.

    Parameters
    ----------
    tol : float, default=1e-3
        Stop when the duality gap is at most this fraction of the objective.
    iters : int, default=1000
        The maximum number of steps. A step does the work of a few passes over the samples.
    random_state : int or None, default=0
        The seed of the sample order.
    """

    problem_type = MulticlassProblem

    def __init__(self, tol: float = 1e-3, iters: int = 1000, random_state: int | None = 0) -> None:
        self.tol = tol
        self.iters = iters
        self.random_state = random_state

    def solve(
        self, problem: MulticlassProblem, start: Array | None, intermediate: bool
    ) -> Iterator[MulticlassSolution]:
        """Yield the solution after each step. `start` holds dual variables."""
        tol = check_positive("tol", self.tol)
        iters = check_integer("iters", self.iters)
        state = _DescentState(problem, start, make_rng(self.random_state))
        fallback = InteriorPointFallback(problem.X, Kernel(), problem.class_count)
        gap = np.inf
        for _ in range(iters):
            features = fallback.build_features_if_due(state.work)
            if features is None:
                state.run_passes(target_gap=GAP_REDUCTION * gap)
            else:
                state.run_interior_point(features, fallback.uses_input_features)
            solution = state.evaluate()
            yield solution
            gap = solution.metrics["duality_gap"]
            relative_gap = gap / solution.metrics["objective"]
            if relative_gap <= tol * (1 - relative_gap):  # gap ≤ tol · dual ≤ tol · optimum
                return
        warn_unconverged(
            f"dual_cd stopped at iters={iters} with a duality gap of {relative_gap:.2g} of the "
            f"objective, above tol={tol:g}: raise iters, {SCALING_ADVICE}"
        )


class _DescentState:
    """The dual variables, the weights τᵀX and the active set of one call of `solve`."""

    def __init__(
        self, problem: MulticlassProblem, start: Array | None, rng: np.random.Generator
    ) -> None:
        self.problem = problem
        self.rng = rng
        self.squared_norms = compute_squared_norms(problem.X) + problem.fit_intercept
        self.true_class_index = (np.arange(len(problem.labels)), problem.labels)
        self.work = 0.0  # in multiply-adds of a matrix product
        self.primal_weights: Array | None = None  # more accurate than τᵀX, if set
        self._set_duals(-validate_start(start, (len(problem.labels), problem.class_count)))

    def _set_duals(self, alpha: Array) -> None:
        """Set feasible duals from `alpha`, which is −τ for the classes other than the true one."""
        problem = self.problem
        alpha = np.maximum(alpha, 0)
        alpha[self.true_class_index] = 0
        totals = alpha.sum(axis=1)
        exceeds_cost = totals > problem.costs
        alpha[exceeds_cost] *= (problem.costs[exceeds_cost] / totals[exceeds_cost])[:, None]
        self.duals = -alpha
        self.duals[self.true_class_index] = np.minimum(totals, problem.costs)
        support = np.flatnonzero(totals)
        weights = self.duals[support].T @ problem.X[support]
        if problem.fit_intercept:
            weights = np.column_stack([weights, self.duals.sum(axis=0)])
        self.weights = np.ascontiguousarray(weights)
        self.active = np.ones(self.duals.shape, bool)

    def run_passes(self, target_gap: float) -> None:
        """Update the active samples until their gap is below `target_gap`, within a work limit."""
        problem = self.problem
        self.primal_weights = None
        rows = get_row_view(problem.X)
        dot_cost = problem.X.size / len(problem.labels) + DOT_OVERHEAD
        dot_budget = max(PASSES_PER_STEP * self.duals.size, MIN_WORK_PER_STEP / dot_cost)
        chunk_size = max(1, int(WORK_PER_CALL / dot_cost / problem.class_count))
        inputs = (rows, problem.fit_intercept, problem.labels, problem.costs, self.squared_norms)
        variables = (self.duals, self.weights, self.active)
        order = np.flatnonzero(self.active.any(axis=1) & (problem.costs > 0))
        while dot_budget > 0 and len(order):
            order = self.rng.permutation(order)
            stays_active = np.empty(len(order), bool)
            gap = 0.0
            dot_count = 0.0
            for start in range(0, len(order), chunk_size):
                chunk = slice(start, start + chunk_size)
                chunk_gap, chunk_dot_count = update_samples(
                    *inputs, *variables, order[chunk], stays_active[chunk]
                )
                gap += chunk_gap
                dot_count += chunk_dot_count
            dot_count += PASS_OVERHEAD / dot_cost
            self.work += DOT_COST_RATIO * dot_count * dot_cost
            dot_budget -= dot_count
            order = order[stays_active]
            if gap < target_gap:
                break
        if problem.class_count == 2:
            self.weights[0] = -self.weights[1]

    def run_interior_point(self, features: Matrix, are_input_features: bool) -> None:
        """Replace the duals with the solution of the interior-point method on `features`."""
        problem = self.problem
        rows = np.flatnonzero(problem.costs)
        labels = problem.labels[rows]
        features = features[rows]
        if problem.fit_intercept:
            features = append_constant_feature(features)
        # Adding one vector to every class changes no margin, so the optimal weights have mean 0.
        centering = np.eye(problem.class_count - 1) - 1 / problem.class_count
        penalty = np.kron(centering, np.eye(features.shape[1]))
        weights, duals, slacks = minimize_hinge_loss(features, labels, problem.costs[rows], penalty)
        duals[labels, np.arange(len(rows))] = 0
        alpha = np.zeros_like(self.duals)
        alpha[rows] = np.where(duals > slacks * duals.max(), duals, 0).T
        self._set_duals(alpha)
        self.primal_weights = weights - weights.mean(axis=0) if are_input_features else None

    def evaluate(self) -> MulticlassSolution:
        """Score all samples, rebuild the active set from the scores, and return the solution."""
        problem = self.problem
        weights = self.weights if self.primal_weights is None else self.primal_weights
        (scores,), (margins,), (accuracy,) = problem.compute_margins(weights[None])
        reset_active_set(scores, problem.labels, problem.costs, self.duals, self.active)
        squared_norm = float(np.square(weights).sum())
        scale, objective = find_best_scale(squared_norm, margins, problem.costs)
        true_class_duals = self.duals[self.true_class_index]
        dual_objective = float(true_class_duals.sum() - np.square(self.weights).sum() / 2)
        metrics = {
            "objective": objective,
            "duality_gap": max(0.0, objective - dual_objective),
            "squared_norm": scale**2 * squared_norm,
            "support_vectors": int(np.count_nonzero(true_class_duals)),
            "train_accuracy": float(accuracy),
        }
        return MulticlassSolution(scale * weights, true_class_duals > 0, metrics, self.duals.copy())
