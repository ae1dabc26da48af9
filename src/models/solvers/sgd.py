"""Stochastic subgradient descent on the Crammer–Singer objective."""

import math
from collections.abc import Iterator
from dataclasses import replace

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
from models._numeric.threads import WORK_PER_CALL, limit_blas_threads
from models._numeric.validation import (
    check_choice,
    check_integer,
    check_non_negative,
    check_positive,
)
from models.base import Array
from models.solvers.crammer_singer import MulticlassProblem, MulticlassSolution
from models.solvers.optimizer import (
    Optimizer,
    make_rng,
    validate_start,
    warn_unconverged,
)

MAX_BATCH_EPOCHS = 64  # evaluated in one matrix product
MAX_BATCH_VALUES = 1 << 21
MAX_QR_WORK = 50 * WORK_PER_CALL
MAX_OBJECTIVE_RATIO = 1.01  # to the objective at W = 0; a higher final objective gives a warning
MIN_SCALE = 1e-50
MAX_SCALE = 1e50
STEP_SIZE_ADVICE = "lower eta0, raise eta1, or scale the features (preprocess=l2)"


class SGD(Optimizer[MulticlassProblem, MulticlassSolution]):
    """Stochastic subgradient descent, for `MulticlassSVM`.

    Epoch e = 1, …, `iters` visits the samples in a new random order, with the step size
    eta0 / (eta1 + e). There is no stopping criterion.

    Parameters
    ----------
    eta0 : float, default=1.0
        The numerator of the step size.
    eta1 : float, default=100.0
        The offset of the epoch in the step size.
    iters : int, default=2000
        The number of epochs.
    random_state : int or None, default=0
        The seed of the sample order.
    best_step_rule : {"validation", "last"}, default="validation"
        The epoch that a run keeps: the one with the best validation score, or the last.
    """

    problem_type = MulticlassProblem
    best_step_rule: str = "validation"  # the value for models saved without this parameter
    step_name = "epoch"

    def __init__(
        self,
        eta0: float = 1.0,
        eta1: float = 100.0,
        iters: int = 2000,
        random_state: int | None = 0,
        best_step_rule: str = "validation",
    ) -> None:
        self.eta0 = eta0
        self.eta1 = eta1
        self.iters = iters
        self.random_state = random_state
        self.best_step_rule = best_step_rule

    def solve(
        self, problem: MulticlassProblem, start: Array | None, intermediate: bool
    ) -> Iterator[MulticlassSolution]:
        """Yield the solution after each epoch. `start` holds weights."""
        eta0 = check_positive("eta0", self.eta0)
        eta1 = check_non_negative("eta1", self.eta1)
        iters = check_integer("iters", self.iters)
        check_choice("best_step_rule", self.best_step_rule, ("validation", "last"))
        rng = make_rng(self.random_state)
        weights = validate_start(start, problem.weight_shape)
        batch_size = MAX_BATCH_EPOCHS
        max_batch_size = MAX_BATCH_VALUES // (problem.class_count * max(problem.X.shape))
        basis = None
        if _should_project(problem, iters):
            problem, weights, basis = _project_onto_span(problem, weights)
        sample_count = len(problem.labels)
        inputs = (get_row_view(problem.X), problem.fit_intercept, problem.labels, problem.costs)
        epoch_work = problem.class_count * (problem.X.size + sample_count)
        chunk_size = max(1, WORK_PER_CALL * sample_count // epoch_work)
        if intermediate:
            batch_size = max(1, min(batch_size, max_batch_size, WORK_PER_CALL // epoch_work))

        for first_epoch in range(1, iters + 1, batch_size):
            epochs = range(first_epoch, min(first_epoch + batch_size, iters + 1))
            reported_epochs = epochs if intermediate else epochs[-1:]
            iterates = np.empty((len(reported_epochs), *weights.shape))
            for epoch in epochs:
                order = rng.permutation(sample_count)
                step_size = eta0 / (eta1 + epoch)
                for offset in range(0, sample_count, chunk_size):
                    chunk = order[offset : offset + chunk_size]
                    _update_weights(*inputs, chunk, step_size, weights)
                if epoch in reported_epochs:
                    iterates[epoch - reported_epochs[0]] = weights
            solutions = _evaluate_iterates(problem, iterates, basis)
            for epoch, solution in zip(reported_epochs, solutions, strict=True):
                objective = solution.metrics["objective"]
                if not math.isfinite(objective):
                    raise ValueError(f"sgd had diverged by epoch {epoch}: {STEP_SIZE_ADVICE}")
                yield solution

        objective_at_zero = problem.costs.sum()
        if objective > MAX_OBJECTIVE_RATIO * objective_at_zero:
            warn_unconverged(
                f"sgd ended with the objective {objective:.4g}, above the objective "
                f"{objective_at_zero:.4g} of zero weights: {STEP_SIZE_ADVICE}"
            )


def _should_project(problem: MulticlassProblem, iters: int) -> bool:
    """Return whether `_project_onto_span` saves more time than its QR decomposition takes."""
    sample_count, feature_count = problem.X.shape
    rank = sample_count + problem.class_count
    return (
        not sparse.issparse(problem.X)
        and 2 * rank <= min(feature_count, iters * problem.class_count)
        and rank**2 * feature_count <= MAX_QR_WORK
    )


def _project_onto_span(
    problem: MulticlassProblem, weights: Array
) -> tuple[MulticlassProblem, Array, Array]:
    """Return the problem and weights in an orthonormal basis of their span, and the basis rows.

    The weights stay in that span during training, and every dot product is preserved.
    """
    sample_count = len(problem.labels)
    coef, intercepts = problem.split_weights(weights)
    with limit_blas_threads():
        Q, R = np.linalg.qr(np.vstack([problem.X, coef]).T)
    coordinates = np.ascontiguousarray(R.T)
    weights = coordinates[sample_count:]
    basis = Q.T
    if problem.fit_intercept:  # the intercept keeps an axis of its own
        weights = np.ascontiguousarray(np.column_stack([weights, intercepts]))
        basis = np.pad(basis, (0, 1))
        basis[-1, -1] = 1
    return replace(problem, X=coordinates[:sample_count]), weights, basis


def _evaluate_iterates(
    problem: MulticlassProblem, iterates: Array, basis: Array | None
) -> list[MulticlassSolution]:
    """Return a solution for each iterate, with its weights in the input feature space."""
    with limit_blas_threads(), np.errstate(all="ignore"):  # the caller reports divergence
        solutions = problem.evaluate(iterates)
        if basis is None:
            return solutions
        iterates = np.tensordot(iterates, basis, 1)
    return [
        MulticlassSolution(weights, solution.support_mask, solution.metrics)
        for weights, solution in zip(iterates, solutions, strict=True)
    ]


@jit(error_model="numpy")
def _update_weights(
    rows: RowView,
    fit_intercept: bool,
    labels: Array,
    costs: Array,
    order: Array,
    step_size: float,
    weights: Array,
) -> None:
    """Take one subgradient step for each sample in `order`.

    Inside the loop the model is `scale * weights`, so weight decay is one multiplication. Two
    classes are stored as their mean, which only decays, and half their difference.
    """
    scale = 1.0
    decay = 1 - step_size / len(labels)
    flat_weights = weights.reshape(weights.size)
    is_binary = len(weights) == 2
    if is_binary:
        _rotate_vectors(weights[0], weights[1], 0.5, 0.5)
    for index, i in enumerate(order):
        prefetch_row(rows, order[min(index + 2, len(order) - 1)])
        label = labels[i]
        true_score = 0.0
        other_class = 0
        other_score = -np.inf
        if is_binary:
            score = compute_row_dot(rows, i, weights[1])
            if fit_intercept:
                score += weights[1, -1]
            true_score = (2 * label - 1) * scale * score
            other_score = -true_score
        else:
            for j in range(len(weights)):
                score = compute_row_dot(rows, i, weights[j])
                if fit_intercept:
                    score += weights[j, -1]
                score *= scale
                if j == label:
                    true_score = score
                elif score > other_score:
                    other_class = j
                    other_score = score
        scale *= decay
        if not MIN_SCALE < abs(scale) < MAX_SCALE:
            _scale_vector(flat_weights, scale)
            scale = 1.0
        if 1 + other_score - true_score > 0:
            step = step_size * costs[i] / scale
            if is_binary:
                add_scaled_row(rows, i, (2 * label - 1) * step, weights[1])
                if fit_intercept:
                    weights[1, -1] += (2 * label - 1) * step
            else:
                add_scaled_row(rows, i, step, weights[label])
                add_scaled_row(rows, i, -step, weights[other_class])
                if fit_intercept:
                    weights[label, -1] += step
                    weights[other_class, -1] -= step
    if is_binary:
        _rotate_vectors(weights[0], weights[1], scale, -scale)
    else:
        _scale_vector(flat_weights, scale)


@jit(inline="always")
def _rotate_vectors(a: Array, b: Array, cos: float, sin: float) -> None:
    """Apply a scaled Givens rotation to `a` and `b` in place."""
    for k in range(len(a)):
        a_value = a[k]
        b_value = b[k]
        a[k] = cos * a_value + sin * b_value
        b[k] = cos * b_value - sin * a_value


@jit(inline="always")
def _scale_vector(values: Array, scale: float) -> None:
    for k in range(len(values)):
        values[k] *= scale
