"""Supervised linear maps of the features, which change the distances that a model sees."""

import numpy as np
from scipy import linalg

from models.base import Array

MAX_PROJECTED_FEATURES = 2000
# The Laplace-kernel fit whose gradients measure relevance.
RELEVANCE_SAMPLES = 1000
RELEVANCE_ROUNDS = 2
RELEVANCE_OUTPUTS = 4  # more classes are replaced by this many random combinations
RELEVANCE_PENALTY = 0.03
BANDWIDTH_FACTOR = 3.0  # times the root mean square distance from the mean
MIN_RELATIVE_DISTANCE = 1e-5  # the kernel has no gradient at distance 0


def fit_whitening(X: Array, y: Array, shrinkage: float) -> Array:
    """Return the matrix that whitens `X`, within each class unless `y` holds floats.

    `shrinkage` times the mean variance is added to the variance along each axis.
    """
    groups = np.zeros(len(X)) if y.dtype.kind == "f" else y
    residuals = X.copy()
    for group in np.unique(groups):
        residuals[groups == group] -= X[groups == group].mean(axis=0)
    variances, axes = np.linalg.eigh(residuals.T @ residuals / len(X))
    matrix = axes / np.sqrt(np.abs(variances) + shrinkage * (variances.mean() or 1))
    return matrix / _compute_rms_std(X[:: 1 + len(X) // RELEVANCE_SAMPLES] @ matrix)


def fit_relevance(X: Array, y: Array) -> Array:
    """Return a weight for each feature: the root mean square slope of a kernel fit along it.

    This is the diagonal form of the recursive feature machine (Radhakrishnan et al., 2024).
    """
    rng = np.random.default_rng(0)
    rows = rng.permutation(len(X))[:RELEVANCE_SAMPLES]
    X = X[rows] - X[rows].mean(axis=0)
    y = y[rows]
    targets = y.reshape(len(y), -1) if y.dtype.kind == "f" else y[:, None] == np.unique(y)
    targets = targets - targets.mean(axis=0)
    if targets.shape[1] > RELEVANCE_OUTPUTS:
        targets = targets @ rng.normal(size=(targets.shape[1], RELEVANCE_OUTPUTS))
    weights = np.ones(X.shape[1])
    if not (X.any() and targets.any()):
        return weights
    for _ in range(RELEVANCE_ROUNDS):
        weights = weights * _measure_slopes(X * weights, targets)
        weights /= _compute_rms_std(X * weights)
    return weights


def _measure_slopes(X: Array, targets: Array) -> Array:
    """Return, up to a factor, the norm of each feature's partial derivatives at the samples."""
    norms = np.einsum("ij,ij->i", X, X)
    distances = np.sqrt(np.maximum(norms[:, None] + norms - 2 * X @ X.T, 0))
    bandwidth = BANDWIDTH_FACTOR * np.sqrt(norms.mean()) or 1
    K = np.exp(-distances / bandwidth)
    coef = linalg.cho_solve(linalg.cho_factor(K + RELEVANCE_PENALTY * np.eye(len(K))), targets)
    K /= np.where(distances > MIN_RELATIVE_DISTANCE * bandwidth, distances, np.inf)
    gradients = (K @ (each[:, None] * X) - (K @ each)[:, None] * X for each in coef.T)
    return np.sqrt(sum(np.square(gradient).sum(axis=0) for gradient in gradients))


def _compute_rms_std(X: Array) -> float:
    return float(np.sqrt(X.var(axis=0).mean())) or 1.0
