"""A preconditioner for logistic regression: diagonal at first, a sampled Hessian on demand."""

import numpy as np
from scipy import linalg, sparse

from models._numeric.centered import CenteredMatrix
from models._numeric.moments import estimate_moments
from models.base import Array
from models.solvers.logistic_loss import Iterate, LogisticLoss

MAX_HESSIAN_VALUES = 30_000_000
TINY = 1e-300  # Keeps a divisor positive.
RELATIVE_JITTER = 1e-12  # Added to a Hessian's diagonal to dominate rounding error.
SAMPLING_THRESHOLD_DECAY = 0.25  # Per refinement.
CALL_OVERHEAD_NANOSECONDS = 150_000


class Preconditioner:
    """An approximate inverse Hessian with one independent block for each output.

    It starts from the feature variances. `refine` replaces them with the feature covariance,
    weighted by each sample's curvature.
    """

    def __init__(self, loss: LogisticLoss) -> None:
        means, self.variances = estimate_moments(loss.X)
        self.loss = loss
        self.means = means[None]
        self.total_curvatures = np.ones((1, 1))
        self.cholesky_factors: list[tuple[Array, bool]] = []
        self.refinement_count = 0

    def estimate_refinement_cost(self, iterate: Iterate) -> float:
        """Estimate the time of `refine` in loss evaluations; infinite if it exceeds the limit."""
        X = self.loss.X
        output_count = self.loss.output_count
        sample_count, feature_count = X.shape
        if output_count * feature_count**2 > MAX_HESSIAN_VALUES:
            return np.inf
        # An empirical cost model, in nanoseconds.
        if sparse.issparse(X):
            product_time = 2.0
            entry_time = 1.2 * output_count
        else:
            product_time = 0.012
            entry_time = 0.3 if output_count == 1 else 0.6 + 0.12 * output_count
        row_length = X.size / sample_count
        row_time = 3 * row_length + row_length**2 * product_time
        gram_time = self._compute_sampling_probabilities(iterate).sum() * row_time
        cholesky_time = 0.007 * feature_count**3 + 3 * feature_count**2
        block_time = cholesky_time + 15 * sample_count + CALL_OVERHEAD_NANOSECONDS
        evaluation_time = (
            entry_time * X.size + 15 * sample_count * output_count + CALL_OVERHEAD_NANOSECONDS
        )
        return float((gram_time + output_count * block_time) / evaluation_time)

    def refine(self, iterate: Iterate) -> None:
        """Factorize each output's Hessian, estimated from a systematic sample of the rows."""
        self.cholesky_factors = []
        means = []
        total_curvatures = []
        all_probabilities = self._compute_sampling_probabilities(iterate)
        for curvatures, probabilities in zip(iterate.curvatures, all_probabilities, strict=True):
            indices = np.flatnonzero(np.diff(np.floor(probabilities.cumsum()), prepend=0))
            weights = self.loss.C * curvatures[indices] / probabilities[indices] + TINY
            A = CenteredMatrix(self.loss.X[indices].astype(np.float64, copy=False), weights)
            hessian = A.compute_feature_gram()
            magnitudes = hessian.diagonal() + A.is_sparse * A.total_weight * A.mean**2
            hessian.flat[:: len(hessian) + 1] += 1 + RELATIVE_JITTER * magnitudes  # 1: the penalty
            factor = linalg.cho_factor(hessian.T, overwrite_a=True, check_finite=False)
            self.cholesky_factors.append(factor)
            means.append(A.mean)
            total_curvatures.append(A.total_weight)
        self.means = np.array(means)
        self.total_curvatures = np.array(total_curvatures)[:, None]
        self.refinement_count += 1

    def update_curvature(self, iterate: Iterate) -> None:
        """Rescale the diagonal approximation to the curvature at `iterate`."""
        if not self.cholesky_factors:
            total = self.loss.C * iterate.curvatures.sum() / self.loss.output_count
            self.total_curvatures = np.full((1, 1), total)

    def center_gradient(self, gradient: Array) -> Array:
        """Return the gradient with respect to the coefficients of the centered features."""
        return gradient[:, :-1] - gradient[:, -1:] * self.means

    def solve(self, gradient: Array) -> Array:
        """Multiply `gradient` by the approximate inverse Hessian."""
        step = np.empty(gradient.shape)
        centered = self.center_gradient(gradient)
        if self.cholesky_factors:
            for output, factor in enumerate(self.cholesky_factors):
                step[output, :-1] = linalg.cho_solve(factor, centered[output], check_finite=False)
        else:
            np.divide(centered, 1 + self.total_curvatures * self.variances, out=step[:, :-1])
        jitter = RELATIVE_JITTER * min(self.loss.C, 1)
        step[:, -1] = gradient[:, -1] / (self.total_curvatures[:, 0] + jitter)
        step[:, -1] -= np.vecdot(step[:, :-1], self.means)
        if len(step) == 1:
            return step
        # The softmax is invariant to a common shift, and the optimal rows sum to 0.
        return step - step.mean(axis=0)

    def _compute_sampling_probabilities(self, iterate: Iterate) -> Array:
        """Compute the probability that each row enters each output's Hessian.

        It is proportional to the row's curvature, up to 1. Each refinement samples more rows,
        because a distant outlier can matter despite a low curvature.
        """
        curvatures = iterate.curvatures + TINY
        min_row_count = min(curvatures.shape[1], 3 * self.loss.X.shape[1] // 2)
        thresholds = np.partition(curvatures, -min_row_count, axis=1)[:, -min_row_count]
        thresholds = np.minimum(thresholds, curvatures.mean(axis=1))[:, None]
        thresholds *= SAMPLING_THRESHOLD_DECAY**self.refinement_count
        return curvatures / np.maximum(curvatures, thresholds)
