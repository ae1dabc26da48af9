"""Binary and multinomial logistic regression with an L2 penalty, by preconditioned L-BFGS."""

import warnings
from collections import deque

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from models._numeric.threads import limit_blas_threads
from models._numeric.validation import check_integer, check_positive, validate_classification_data
from models.base import Array, ArrayLike, ProbabilisticClassifier, Steps
from models.linear import LinearClassifier
from models.solvers.logistic_hessian import TINY, Preconditioner
from models.solvers.logistic_loss import BinaryLoss, Iterate, LogisticLoss, MultinomialLoss

HISTORY_SIZE = 12  # Correction pairs that L-BFGS stores.
FIRST_REFINEMENT_FRACTION = 0.7  # The first refinement helps most, so its cost is discounted.
CONVERGENCE_WINDOW_DIVISOR = 12  # The stopping test covers the last 1/12 of the iterations.
GRADIENT_BOUND_FACTOR = 100  # Multiple of `tol` at which the gradient confirms convergence.
ARMIJO_FRACTION = 1e-4
MIN_RELATIVE_DECREASE = 1e-16
MIN_BACKTRACK_FACTOR = 0.1
MAX_BACKTRACK_FACTOR = 0.5


class LogisticRegression(ProbabilisticClassifier, LinearClassifier):
    """Logistic regression with an L2 penalty, multinomial for more than two classes.

    Minimizes ½‖W‖² + C·Σ −log P(yᵢ | xᵢ); the intercept is not penalized. A step is one L-BFGS
    iteration, and yields `objective` and `train_accuracy`.

    Parameters
    ----------
    C : float, default=1.0
        Weight of the loss relative to the penalty.
    iters : int, default=2000
        Maximum number of iterations. Reaching it issues a `ConvergenceWarning`.
    tol : float, default=1e-7
        Stop when the estimated relative distance of the objective from its minimum is below this.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        Sorted class labels.
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        Weights.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        Intercepts.
    objective_ : float
        Value of the objective.
    n_iter_ : int
        Number of completed iterations.
    """

    objective_: float
    n_iter_: int

    def __init__(self, C: float = 1.0, iters: int = 2000, tol: float = 1e-7) -> None:
        self.C = C
        self.iters = iters
        self.tol = tol

    def steps(self, X: ArrayLike, y: ArrayLike) -> Steps:
        C = check_positive("C", self.C)
        tol = check_positive("tol", self.tol)
        iters = check_integer("iters", self.iters)
        X, labels = validate_classification_data(self, X, y)
        if len(self.classes_) == 2:
            loss: LogisticLoss = BinaryLoss(X, labels, C)
        else:
            loss = MultinomialLoss(X, labels, C, len(self.classes_))
        with limit_blas_threads():
            solver = _LbfgsSolver(loss, tol)
        advice = "raise iters"
        for iteration in range(1, iters + 1):
            with limit_blas_threads():
                has_decreased = solver.take_step()
            iterate = solver.iterate
            self.coef_ = iterate.weights[:, :-1]
            self.intercept_ = iterate.weights[:, -1]
            self.objective_ = iterate.objective
            self.n_iter_ = iteration
            yield {"objective": iterate.objective, "train_accuracy": iterate.accuracy}
            if solver.has_converged:
                return
            if not has_decreased:
                advice = "rounding error prevents progress; raise tol"
                break
        warnings.warn(
            f"logistic regression did not converge to tol={tol:g} after {self.n_iter_} "
            f"iterations: {advice}, or scale the features",
            ConvergenceWarning,
            stacklevel=2,
        )


class _LbfgsSolver:
    """L-BFGS (Nocedal, 1980) with an adaptive preconditioner as the initial inverse Hessian.

    The preconditioner is refined when convergence is slow and the loss evaluations since the last
    refinement have cost as much as a refinement. An easy problem never pays for one, and a hard
    problem approaches Newton's method.
    """

    def __init__(self, loss: LogisticLoss, tol: float) -> None:
        self.loss = loss
        self.tol = tol
        self.preconditioner = Preconditioner(loss)
        self.iterate = loss.compute_initial_iterate()
        self.objectives = [self.iterate.objective]
        # Each correction is (step, gradient change, their dot product).
        self.corrections: deque[tuple[Array, Array, float]] = deque(maxlen=HISTORY_SIZE)
        self.refinement_cost = 0.0  # In loss evaluations.
        self.has_converged = False
        # These two restart at each refinement.
        self.predicted_decreases: list[float] = []
        self.evaluation_count = 0
        self._update_direction()

    def take_step(self) -> bool:
        """Run one iteration, set `has_converged`, and return whether the objective decreased."""
        accepted = self._search_line()
        if accepted:
            step = accepted.weights - self.iterate.weights
            gradient_change = accepted.gradient - self.iterate.gradient
            curvature = float(np.vdot(step, gradient_change))
            if curvature > 0:
                self.corrections.append((step, gradient_change, curvature))
            self.iterate = accepted
        self.objectives.append(self.iterate.objective)
        self._update_direction()
        if self._should_refine():
            self._refine_preconditioner()
        is_stalled = accepted is None
        self.has_converged = self._is_within_tolerance(is_stalled)
        if self.has_converged and not self._is_gradient_small() and self._can_refine():
            # A poor preconditioner underestimates the decrease along low-curvature directions.
            self._refine_preconditioner()
            self.has_converged = self._is_within_tolerance(is_stalled)
        return not is_stalled

    def _can_refine(self) -> bool:
        return self.evaluation_count > 0 and bool(np.isfinite(self.refinement_cost))

    def _should_refine(self) -> bool:
        """Whether a refinement is amortized, and cheaper than converging at the current rate."""
        fraction = 1.0 if self.preconditioner.cholesky_factors else FIRST_REFINEMENT_FRACTION
        if self.evaluation_count < fraction * self.refinement_cost:
            return False
        self.refinement_cost = self.preconditioner.estimate_refinement_cost(self.iterate)
        decreases = self.predicted_decreases
        window = min(len(decreases) - 1, max(2, len(decreases) // 2))
        rate = min(1, decreases[-1] / decreases[-1 - window]) ** (1 / window)
        is_slow = decreases[-1] * rate**self.refinement_cost > self.tol * self.iterate.objective
        return self.evaluation_count >= fraction * self.refinement_cost and is_slow

    def _refine_preconditioner(self) -> None:
        self.preconditioner.refine(self.iterate)
        self.corrections.clear()
        self.predicted_decreases.clear()
        self.evaluation_count = 0
        self._update_direction()

    def _is_within_tolerance(self, is_stalled: bool) -> bool:
        """Whether the predicted decrease plus the recent decrease is within `tol`."""
        decrease = self.predicted_decreases[-1]
        if not is_stalled:
            window = len(self.objectives) // CONVERGENCE_WINDOW_DIVISOR
            decrease += self.objectives[-1 - window] - self.objectives[-1]
        return decrease <= self.tol * self.iterate.objective

    def _is_gradient_small(self) -> bool:
        """Test the bound ½‖gradient‖² on the remaining decrease, which the penalty implies."""
        gradient = self.preconditioner.center_gradient(self.iterate.gradient)
        threshold = GRADIENT_BOUND_FACTOR * self.tol * self.iterate.objective
        return bool(np.vdot(gradient, gradient) / 2 <= threshold)

    def _update_direction(self) -> None:
        self.preconditioner.update_curvature(self.iterate)
        self.direction = self._compute_direction()
        slope = float(np.vdot(self.iterate.gradient, self.direction))
        self.predicted_decreases.append(max(-slope, TINY))

    def _compute_direction(self) -> Array:
        """Run the L-BFGS two-loop recursion."""
        residual = -self.iterate.gradient
        alphas = []
        for step, gradient_change, curvature in reversed(self.corrections):
            alphas.append(np.vdot(step, residual) / curvature)
            residual -= alphas[-1] * gradient_change
        direction = self.preconditioner.solve(residual)
        if self.corrections:
            _, gradient_change, curvature = self.corrections[-1]
            preconditioned_change = self.preconditioner.solve(gradient_change)
            direction *= curvature / np.vdot(gradient_change, preconditioned_change)
        for step, gradient_change, curvature in self.corrections:
            direction += (alphas.pop() - np.vdot(gradient_change, direction) / curvature) * step
        return direction

    def _search_line(self) -> Iterate | None:
        """Backtrack until the Armijo condition holds. Return None if no step size satisfies it."""
        current = self.iterate
        slope = np.vdot(current.gradient, self.direction)
        step_size = 1.0
        while -step_size * slope > MIN_RELATIVE_DECREASE * current.objective:
            candidate = self.loss.evaluate(current.weights + step_size * self.direction)
            self.evaluation_count += 1
            change = candidate.objective - current.objective
            if change < ARMIJO_FRACTION * step_size * slope:
                return candidate
            # Move to the minimum of the interpolating quadratic.
            factor = -step_size * slope / (2 * (change - step_size * slope))
            step_size *= max(MIN_BACKTRACK_FACTOR, min(MAX_BACKTRACK_FACTOR, factor))
        return None
