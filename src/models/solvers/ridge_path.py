"""Ridge solutions and leave-one-out errors for a list of λ, from one decomposition.

With A the weighted, centered samples and t the targets transformed alike, w = (AᵀA + λI)⁻¹Aᵀt.
The smaller Gram matrix of A is fast to decompose, but squares the condition number. If its
estimated error is too large, the SVD of A is used. docs/mathematics.md derives the formulas.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from models._numeric.centered import CenteredMatrix
from models._numeric.threads import limit_blas_threads_if_small, map_chunks
from models.base import Array

EPS = np.finfo(np.float64).eps
GRAM_TOLERANCE = 2e-9  # The relative error above which the SVD replaces the Gram matrix.
MAX_DENSIFIED_VALUES = 20_000_000  # Larger sparse input never gets the dense copy for the SVD,
SPARSE_GRAM_TOLERANCE = 1e-5  # and is rejected above this relative error.
MAX_GRAM_SIZE = 15_000
MAX_PATH_VALUES = 500_000_000
EIGENVALUE_NOISE = 1e-13  # Relative to the largest eigenvalue.
# Rounding error that centering dense samples leaves in a Gram matrix, relative to Σs·‖mean‖².
FEATURE_CENTERING_NOISE = 1e-20
SAMPLE_CENTERING_NOISE = 1e-7  # In units of EPS.
# Thresholds on 1 − leverage, which is called the slack of a sample.
CANCELLATION_SLACK = 1e-3  # Below it, the subtraction loses too many digits.
NEGLIGIBLE_SLACK = 1e-12  # Below it, the slack may be rounding error.


@dataclass(frozen=True)
class RidgePath:
    """The solutions of the weighted, centered problem."""

    coef: Array  # Shape (n_lams, n_targets, n_features).
    loo_errors: Array  # Shape (n_lams, n_targets, n_samples), multiplied by √s.
    compute_influence: Callable[[float], Array]  # Maps λ to A(AᵀA + λI)⁻¹.


def solve_path(A: CenteredMatrix, targets: Array, lams: Array) -> RidgePath:
    """Solve for each λ. `targets` has a row for each target, weighted and centered like A."""
    sample_count, feature_count = A.X.shape
    gram_size = min(A.X.shape)
    if gram_size > MAX_GRAM_SIZE:
        raise ValueError(
            f"ridge needs at most {MAX_GRAM_SIZE:,} samples or at most {MAX_GRAM_SIZE:,} features, "
            f"not {sample_count:,} samples and {feature_count:,} features"
        )
    value_count = len(lams) * len(targets) * max(A.X.shape)
    if value_count > MAX_PATH_VALUES:
        raise ValueError(
            f"{len(lams)} values of lam would store {value_count:,} numbers on this data; "
            f"the limit is {MAX_PATH_VALUES:,}"
        )
    can_densify = not A.is_sparse or sample_count * feature_count <= MAX_DENSIFIED_VALUES
    tolerance = GRAM_TOLERANCE if can_densify else SPARSE_GRAM_TOLERANCE
    # Only the decomposition counts as work: products with A run on our own threads.
    with limit_blas_threads_if_small(gram_size**3):
        if feature_count < sample_count - 1:
            path = _solve_by_feature_gram(A, targets, lams, tolerance)
        else:
            path = _solve_by_sample_gram(A, targets, lams, tolerance)
    if path:
        return path
    if not can_densify:
        raise ValueError(
            f"the sparse features are too nearly collinear for lam={lams.min():g}: "
            "raise the smallest lam, or scale the features"
        )
    with limit_blas_threads_if_small(sample_count * feature_count * gram_size):
        return _solve_by_svd(A, targets, lams)


def _solve_by_feature_gram(
    A: CenteredMatrix, targets: Array, lams: Array, tolerance: float
) -> RidgePath | None:
    """Use AᵀA = V·diag(e)·Vᵀ and Z = AV. Return None if the error exceeds `tolerance`."""
    sample_count, feature_count = A.X.shape
    min_lam = lams.min()
    eigenvalues, V = _drop_null_space(A, *_decompose_graded(A.compute_feature_gram()))
    noise = EIGENVALUE_NOISE * eigenvalues.max(initial=0)
    noise += FEATURE_CENTERING_NOISE * A.total_weight * (A.mean @ A.mean)
    if not (len(eigenvalues) and eigenvalues[0] + min_lam > noise):
        return None
    inverses = 1 / (eigenvalues + lams[:, None])
    # A random probe target is fitted too. One step of iterative refinement estimates its error.
    probe = A.sqrt_weights * np.random.default_rng(0).uniform(-2, 2, sample_count)
    projections = A.multiply_left(np.vstack([targets, probe])) @ V
    rotated_coef = (inverses[:, None] * projections[:-1]).reshape(-1, len(eigenvalues))
    probe_coef = projections[-1] / (eigenvalues + min_lam)
    loo_errors = np.empty((len(lams), len(targets), sample_count))
    min_slack = np.empty(sample_count)

    def process_block(start: int, stop: int) -> Array:
        """Fill `loo_errors` and `min_slack`, and return the gradient of the probe's loss."""
        rows = slice(start, stop)
        Z = A.multiply_right(V, rows)
        residuals = (rotated_coef @ Z.T).reshape(len(lams), len(targets), -1)
        residuals -= targets[:, rows]
        probe_gradient = (Z @ probe_coef - probe[rows]) @ Z
        Z *= Z
        slack = (1 - A.weights[rows] / A.total_weight) - inverses @ Z.T
        min_slack[rows] = slack[lams.argmin()]
        with np.errstate(all="ignore"):
            np.divide(residuals, slack[:, None], out=loo_errors[:, :, rows])
        return probe_gradient

    work = sample_count * feature_count * (feature_count + len(rotated_coef))
    gradients = map_chunks(process_block, sample_count, work=work, size=A.rows_per_block, blas=True)
    correction = (sum(gradients) + min_lam * probe_coef) / (eigenvalues + min_lam)
    coef_error = V @ correction
    prediction_errors = np.abs(A.X @ coef_error - A.mean @ coef_error) + 4 * EPS
    if not (
        np.all(prediction_errors <= tolerance * min_slack)
        and np.linalg.norm(correction) <= tolerance * np.linalg.norm(probe_coef)
    ):
        return None
    coef = (rotated_coef @ V.T).reshape(len(lams), -1, feature_count)
    return RidgePath(coef, loo_errors, lambda lam: A.multiply_right(V / (eigenvalues + lam) @ V.T))


def _decompose_graded(gram: Array) -> tuple[Array, Array]:
    """Run `eigh` with the largest diagonal entries first, for accurate small eigenvalues."""
    order = np.argsort(-gram.diagonal())
    eigenvalues, eigenvectors = np.linalg.eigh(gram[order][:, order])
    return eigenvalues, eigenvectors[np.argsort(order)]


def _drop_null_space(A: CenteredMatrix, eigenvalues: Array, V: Array) -> tuple[Array, Array]:
    """Remove eigenpairs along which A is only rounding error, as with one-hot columns."""
    candidates = np.flatnonzero(eigenvalues <= EIGENVALUE_NOISE * eigenvalues[-1])
    if not len(candidates):
        return eigenvalues, V
    directions = V[:, candidates]

    def sum_squares(start: int, stop: int) -> Array:
        return np.square(A.multiply_right(directions, slice(start, stop))).sum(axis=0)

    work = A.X.size * len(candidates)
    squares = map_chunks(sum_squares, A.X.shape[0], work=work, size=A.rows_per_block, blas=True)
    mean_scales = np.sqrt(A.total_weight) * np.abs(A.mean) @ np.abs(directions)
    scales = np.sqrt(abs(eigenvalues[-1])) + mean_scales
    null_indices = candidates[np.sqrt(sum(squares)) <= 8 * EPS * np.sqrt(len(V)) * scales]
    return np.delete(eigenvalues, null_indices), np.delete(V, null_indices, axis=1)


def _solve_by_sample_gram(
    A: CenteredMatrix, targets: Array, lams: Array, tolerance: float
) -> RidgePath | None:
    """Use AAᵀ = U·diag(e)·Uᵀ. Return None if the error exceeds `tolerance`."""
    gram = A.compute_sample_gram()
    # Give the null vector that centering creates the largest eigenvalue, to drop it by index.
    null_vector = A.bias_direction
    gram += np.outer(null_vector, (2 * np.linalg.norm(gram) or 1.0) * null_vector)
    eigenvalues, U = np.linalg.eigh(gram)
    centering_noise = 1 if A.is_sparse else SAMPLE_CENTERING_NOISE
    scale = eigenvalues[-1] + A.total_weight * (A.mean @ A.mean) * centering_noise
    if not EPS * scale < tolerance * (eigenvalues[0] + lams.min()):
        return None
    eigenvalues = eigenvalues[:-1]
    U = U[:, :-1]
    duals, diagonals = _compute_duals(U, eigenvalues, targets, lams)
    coef = A.multiply_left(duals.reshape(-1, len(U))).reshape(len(lams), len(targets), -1)
    return RidgePath(
        coef, -duals / diagonals, lambda lam: A.multiply_left(U / (eigenvalues + lam) @ U.T)
    )


def _solve_by_svd(A: CenteredMatrix, targets: Array, lams: Array) -> RidgePath:
    """Use A = U·diag(σ)·Vᵀ. At λ = 0 the result is the limit, the minimum-norm solution."""
    U, sigma, Vt, column_norms = _compute_truncated_svd(A)
    eigenvalues = sigma**2
    duals, diagonals = _compute_duals(U, eigenvalues, targets, lams)
    slack, residuals = _project_out(np.column_stack([A.bias_direction, U]), targets)
    # Treat a slack as 0 if rounding of the features could explain it.
    candidates = np.flatnonzero(slack < NEGLIGIBLE_SLACK)
    noise = 8 * EPS * (10 + np.abs(U[candidates] / sigma @ Vt) @ column_norms)
    full_leverage = candidates[slack[candidates] < noise**2]
    slack[full_leverage] = 0
    residuals[:, full_leverage] = 0
    # If a sample's unpenalized leverage is 1, λ cancels from its error.
    factors = np.where(slack > 0, lams[:, None, None], 1.0)
    loo_errors = -(residuals + factors * duals) / (slack + factors * diagonals)
    coef = (sigma / (eigenvalues + lams[:, None]))[:, None] * (targets @ U) @ Vt
    return RidgePath(coef, loo_errors, lambda lam: U * (sigma / (eigenvalues + lam)) @ Vt)


def _compute_duals(
    U: Array, eigenvalues: Array, targets: Array, lams: Array
) -> tuple[Array, Array]:
    """Compute Gt and the diagonal of G = U·diag(1 / (e + λ))·Uᵀ for each λ."""
    inverses = 1 / (eigenvalues + lams[:, None])
    rotated = (inverses[:, None] * (targets @ U)).reshape(len(lams) * len(targets), -1)
    duals = (rotated @ U.T).reshape(len(lams), -1, len(U))
    diagonals = (inverses @ (U * U).T)[:, None]
    return duals, diagonals


def _compute_truncated_svd(A: CenteredMatrix) -> tuple[Array, Array, Array, Array]:
    """Return U, σ and Vᵀ without rounding-error components, and the uncentered column norms."""
    sample_count, feature_count = A.X.shape
    # Rounding leaves a residual mean in A. The reflection moves it into the first row.
    matrix = _apply_householder(A.compute_block(), A.bias_direction)[1:]
    centered_norms = np.sqrt(np.einsum("ij,ij->j", matrix, matrix))
    column_norms = np.hypot(centered_norms, np.sqrt(A.total_weight) * A.mean)
    # Sorting the columns by decreasing norm keeps the small ones accurate.
    varying_count = np.count_nonzero(centered_norms > 4 * EPS * column_norms)
    order = np.argsort(-centered_norms)[:varying_count]
    matrix = matrix[:, order]
    left, sigma, right = np.linalg.svd(matrix, full_matrices=False)
    noise = 8 * EPS * np.sqrt(min(A.X.shape) * (right**2 @ column_norms[order] ** 2))
    kept = np.flatnonzero(sigma > np.maximum(noise, 4 * EPS * sigma.max(initial=0)))
    U = np.zeros((sample_count, len(kept)))
    U[1:] = left.take(kept, axis=1)
    Vt = np.zeros((len(kept), feature_count))
    Vt[:, order] = right[kept]
    return _apply_householder(U, A.bias_direction), sigma[kept], Vt, column_norms


def _apply_householder(matrix: Array, direction: Array) -> Array:
    """Apply in place the reflection that swaps the unit vector `direction` with −e₁."""
    normal = np.r_[direction[0] + 1, direction[1:]]
    matrix -= np.outer(normal, normal @ matrix / normal[0])
    return matrix


def _project_out(Q: Array, targets: Array) -> tuple[Array, Array]:
    """Return each sample's slack and residuals at λ = 0, given an orthonormal basis Q."""
    if Q.shape[1] == len(Q):
        return np.zeros(len(Q)), np.zeros(targets.shape)
    leverages = np.vecdot(Q, Q)
    slack = 1 - leverages
    residuals = targets - targets @ Q @ Q.T
    # H = QQᵀ satisfies H² = H and H·residuals = 0, which gives both without cancellation.
    indices = np.flatnonzero(slack < CANCELLATION_SLACK)
    hat_rows = Q[indices] @ Q.T
    hat_rows[np.arange(len(indices)), indices] = 0
    slack[indices] = np.vecdot(hat_rows, hat_rows) / leverages[indices]
    residuals[:, indices] = -(residuals @ hat_rows.T) / leverages[indices]
    return slack, residuals
