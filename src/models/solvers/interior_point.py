"""A primal-dual interior-point method for hinge losses, with Mehrotra's predictor-corrector."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from models._numeric.rows import densify
from models._numeric.threads import limit_blas_threads_if_small
from models.base import Array, Matrix

MAX_ITERATIONS = 200
CHUNK_VALUES = 1 << 21
STEP_FRACTION = 0.99  # of the distance to the boundary of the feasible set
# Tolerances, relative to the objective.
RESIDUAL_TOLERANCE = 1e-9
GAP_TOLERANCE = 1e-11
MIN_GAP = 1e-15  # stops the method whatever the residual
DIAGONAL_JITTER = 1e-13  # collinear features make the Newton matrix nearly singular


def minimize_hinge_loss(
    X: Matrix, labels: Array, costs: Array, penalty: Array
) -> tuple[Array, Array, Array]:
    """Minimize ½ vᵀ·penalty·v + Σᵢ costᵢ·maxⱼ (scoreᵢⱼ − scoreᵢ[yᵢ] + [j ≠ yᵢ]).

    Class 0 has the score 0, and v concatenates the weights of the other classes. Return the
    weights of all classes, and the dual variables and the slacks, each as classes × samples.
    """
    with limit_blas_threads_if_small((len(labels) + len(penalty) / 3) * len(penalty) ** 2):
        return _follow_central_path(X.astype(np.float64, copy=False), labels, costs, penalty)


def append_constant_feature(X: Matrix) -> Matrix:
    """Return a copy of `X` with a last column of ones."""
    ones = np.ones((X.shape[0], 1))
    if sparse.issparse(X):
        return sparse.hstack([X, ones], "csr")
    return np.hstack([X, ones])


def _follow_central_path(
    X: Matrix, labels: Array, costs: Array, penalty: Array
) -> tuple[Array, Array, Array]:
    class_count = len(penalty) // X.shape[1] + 1
    is_other_class = np.arange(class_count)[:, None] != labels
    weights = np.zeros(len(penalty))
    slacks = 2.0 - is_other_class
    duals = costs / slacks / (1 / slacks).sum(axis=0)
    for _ in range(MAX_ITERATIONS):
        tau = np.where(is_other_class, -duals, (duals * is_other_class).sum(axis=0))
        residual = penalty @ weights - (tau[1:] @ X).ravel()
        gap = (duals * slacks).sum()
        objective = weights @ penalty @ weights / 2 + costs @ slacks[labels, np.arange(len(labels))]
        is_stationary = residual @ residual < RESIDUAL_TOLERANCE * objective
        if gap < objective * (GAP_TOLERANCE if is_stationary else MIN_GAP):
            break
        try:
            system = _NewtonSystem(X, penalty, duals, slacks, residual)
        except linalg.LinAlgError:
            break  # precision is exhausted; the caller checks the duality gap
        predictor = system.solve(0.0)
        predicted_duals = duals + predictor.max_step * predictor.duals
        predicted_slacks = slacks + predictor.max_step * predictor.slacks
        predicted_gap = (predicted_duals * predicted_slacks).sum()
        centering = (predicted_gap / gap) ** 3 * gap / duals.size
        corrector = system.solve(centering - predictor.duals * predictor.slacks)
        step = STEP_FRACTION * corrector.max_step
        weights = weights + step * corrector.weights
        duals = duals + step * corrector.duals
        slacks = slacks + step * corrector.slacks
    return _unflatten_weights(weights, X.shape[1]), duals, slacks


class _Direction(NamedTuple):
    weights: Array
    duals: Array
    slacks: Array
    max_step: float  # at most 1; keeps the duals and slacks non-negative


class _NewtonSystem:
    """The optimality conditions, linearized at one point and reduced to the weights."""

    def __init__(
        self, X: Matrix, penalty: Array, duals: Array, slacks: Array, residual: Array
    ) -> None:
        self.X = X
        self.duals = duals
        self.slacks = slacks
        self.residual = residual
        self.ratios = duals / slacks
        self.normalized_ratios = self.ratios / self.ratios.sum(axis=0)
        self.max_ratio_index = (self.ratios.argmax(axis=0), np.arange(X.shape[0]))
        matrix = penalty.copy()
        blocks = matrix.reshape(len(duals) - 1, X.shape[1], len(duals) - 1, X.shape[1])
        for j, k in combinations(range(len(duals)), 2):
            scatter = _compute_scatter_matrix(X, self.ratios[j] * self.normalized_ratios[k])
            blocks[k - 1, :, k - 1] += scatter
            if j > 0:
                blocks[j - 1, :, j - 1] += scatter
                blocks[j - 1, :, k - 1] -= scatter
        matrix.flat[:: len(matrix) + 1] *= 1 + DIAGONAL_JITTER
        self.factor = linalg.cho_factor(matrix.T, lower=True, overwrite_a=True, check_finite=False)

    def solve(self, target_products: Array | float) -> _Direction:
        """Return the Newton direction toward duals · slacks = `target_products`."""
        slack_error = target_products / self.duals - self.slacks
        correction = ((self.ratios * self._center(slack_error))[1:] @ self.X).ravel()
        d_weights = linalg.cho_solve(self.factor, -self.residual - correction, check_finite=False)
        d_scores = _unflatten_weights(d_weights, self.X.shape[1]) @ self.X.T
        change = self._center(slack_error + d_scores)
        d_duals = self.ratios * change
        d_slacks = slack_error - change
        min_relative_change = min((d_duals / self.duals).min(), (d_slacks / self.slacks).min(), -1)
        return _Direction(d_weights, d_duals, d_slacks, -1 / min_relative_change)

    def _center(self, values: Array) -> Array:
        """Subtract each sample's mean over the classes, weighted by `ratios`."""
        values = values - values[self.max_ratio_index]  # avoids cancellation in the dominant class
        return values - (self.normalized_ratios * values).sum(axis=0)


def _unflatten_weights(weights: Array, feature_count: int) -> Array:
    """Return a row for each class, with zeros for class 0."""
    return np.vstack([np.zeros(feature_count), weights.reshape(-1, feature_count)])


def _compute_scatter_matrix(X: Matrix, weights: Array) -> Array:
    """Return Σ weight·xxᵀ."""
    total = np.zeros((X.shape[1], X.shape[1]))
    chunk_size = CHUNK_VALUES // X.shape[1]
    for start in range(0, len(weights), chunk_size):
        rows = slice(start, start + chunk_size)
        scaled = densify(X[rows]) * np.sqrt(weights[rows, None])
        total += scaled.T @ scaled
    return total
