"""Features that are fitted to the target: category means, and linear scores of text.

Each training row gets the value from a fit to other rows. Otherwise the feature would contain the
row's own target, and a model would rely on it too much.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsqr

from models.base import Array, ArrayLike

CROSS_FIT_FOLDS = 5
MAX_ENCODED_CLASSES = 8
PRIOR_SAMPLE_COUNT = 10  # a category's mean is shrunk as if by this many average samples
TEXT_PENALTY = 1.0
TEXT_TOLERANCE = 1e-3


def make_target_matrix(y: ArrayLike) -> Array:
    """Return centered columns: float targets, or indicators of the most frequent classes."""
    y = np.asarray(y)
    if y.dtype.kind == "f":
        targets = y.reshape(len(y), -1)
    else:
        _, labels, counts = np.unique(y, return_inverse=True, return_counts=True)
        encoded_labels = np.argsort(-counts, kind="stable")[:MAX_ENCODED_CLASSES]
        targets = labels[:, None] == (encoded_labels if len(counts) > 2 else [1])
    return targets - targets.mean(axis=0, dtype=np.float64)


def cross_fit(
    X: Array | sparse.csr_matrix, targets: Array, predict: Callable[[Array, Array, Array], Array]
) -> Array:
    """Collect `predict(training X, training targets, held-out X)` over random folds."""
    folds = np.random.default_rng(0).permutation(len(targets)) % CROSS_FIT_FOLDS
    values = np.empty_like(targets)
    for fold in range(min(CROSS_FIT_FOLDS, len(targets))):
        is_held_out = folds == fold
        values[is_held_out] = predict(X[~is_held_out], targets[~is_held_out], X[is_held_out])
    return values


def fit_category_means(codes: Array, targets: Array, category_count: int) -> tuple[Array, Array]:
    """Return the shrunk means, with a last row of 0 for the code -1, and the cross-fitted means."""

    def compute_means(codes: Array, targets: Array) -> Array:
        indices = codes % (category_count + 1)
        counts = np.bincount(indices, minlength=category_count + 1)
        sums = np.column_stack([np.bincount(indices, each, len(counts)) for each in targets.T])
        sums[-1] = 0
        return sums / (counts[:, None] + PRIOR_SAMPLE_COUNT)

    values = cross_fit(codes, targets, lambda X, y, held_out: compute_means(X, y)[held_out])
    return compute_means(codes, targets), values


def fit_linear_scores(X: sparse.csr_matrix, targets: Array) -> tuple[Array, Array]:
    """Return the ridge weights, features × targets, and the cross-fitted scores."""
    values = cross_fit(X, targets, lambda X, y, held_out: held_out @ _solve_ridge(X, y))
    return _solve_ridge(X, targets), values


def _solve_ridge(X: sparse.csr_matrix, targets: Array) -> Array:
    damping = np.sqrt(TEXT_PENALTY)
    weights = [lsqr(X, y, damping, TEXT_TOLERANCE, TEXT_TOLERANCE)[0] for y in targets.T]
    return np.column_stack(weights)
