"""Kernel ridge regression and classification, with λ selected by exact leave-one-out error.

The kernel matrix is factored as K = ΦΦᵀ, and `models.ridge` solves the problem on Φ.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np
from scipy.linalg import lapack, solve_triangular
from sklearn.base import RegressorMixin
from sklearn.utils import Tags, check_random_state

from models._numeric.rows import compute_squared_norms
from models._numeric.validation import (
    check_choice,
    check_integer,
    check_positive,
    encode_one_vs_rest,
    validate_classification_data,
    validate_prediction_data,
    validate_training_data,
)
from models.base import (
    Array,
    ArrayLike,
    Matrix,
    StagedPredictor,
    Steps,
    StepwiseClassifier,
    StepwiseEstimator,
)
from models.kernel_machine import compute_kernel_sums
from models.kernels import Kernel
from models.ridge import Ridge

KERNEL_NAMES = ("linear", "poly", "rbf")
MAX_KERNEL_VALUES = 250_000_000  # samples × centers, which is 2 GB
RANK_TOLERANCE = 1e-10  # of a pivot, relative to the largest diagonal entry


class _BaseKernelRidge(StepwiseEstimator):
    """Fitting for both estimators. Subclasses implement `_validate_training_data`."""

    kernel_: Kernel
    support_: Array
    support_vectors_: Matrix
    dual_coef_: Array
    intercept_: Array | float
    lam_: float
    loocv_: float
    loo_errors_: Array

    def __init__(
        self,
        lam: float | Sequence[float] = 1.0,
        kernel: str = "rbf",
        p: int = 3,
        gamma: float | str = "scale",
        gamma_factor: float = 1.0,
        max_centers: int = 2000,
        random_state: int | None = 0,
    ) -> None:
        self.lam = lam
        self.kernel = kernel
        self.p = p
        self.gamma = gamma
        self.gamma_factor = gamma_factor
        self.max_centers = max_centers
        self.random_state = random_state

    def steps(self, X: ArrayLike, y: ArrayLike) -> Steps:
        """Yield `lam` and `loocv` for each λ, then keep the best."""
        X, targets = self._validate_training_data(X, y)
        self.kernel_ = self._make_kernel(X)
        self.support_, factor = _factor_kernel(self.kernel_, X, self._sample_centers(len(targets)))
        self.support_vectors_ = X[self.support_]
        features = _compute_features(self.kernel_, X, self.support_, factor)
        ridge = Ridge(self.lam, keep_loo_weights=False)
        for metrics in ridge.steps(features, targets):
            self._set_solution(ridge, factor)
            yield metrics
        self._set_solution(ridge, factor)

    def best_step_rule(self) -> str:
        """Keep the λ with the lowest leave-one-out error."""
        return "loocv"

    def make_staged_predictor(self, X: ArrayLike) -> StagedPredictor:
        """Return a predictor that computes the kernel values once for all its snapshots."""
        samples = validate_prediction_data(self, X)

        def predict_snapshots(snapshots: Sequence[Self]) -> list[Array]:
            coef = np.vstack([model.dual_coef_ for model in snapshots])
            sums = compute_kernel_sums(self.kernel_, samples, self.support_vectors_, coef)
            sums = sums.reshape(len(snapshots), *self.dual_coef_.shape[:-1], -1)
            return [each.T + model.intercept_ for each, model in zip(sums, snapshots, strict=True)]

        return predict_snapshots

    def arrays(self) -> dict[str, Array]:
        """Return `loo_errors`."""
        return {"loo_errors": self.loo_errors_}

    def _make_kernel(self, X: Matrix) -> Kernel:
        gamma_factor = check_positive("gamma_factor", self.gamma_factor)
        name = check_choice("kernel", self.kernel, KERNEL_NAMES)
        kernel = Kernel.from_parameters(name, self.p, self.gamma, X)
        kernel.check_range(compute_squared_norms(X))
        return Kernel(kernel.degree, kernel.constant, gamma_factor * kernel.gamma)

    def _sample_centers(self, sample_count: int) -> Array:
        center_count = min(sample_count, check_integer("max_centers", self.max_centers))
        if sample_count * center_count > MAX_KERNEL_VALUES:
            raise ValueError(
                f"{sample_count:,} samples and {center_count:,} centers exceed the limit of "
                f"{MAX_KERNEL_VALUES:,} kernel values: use max_centers="
                f"{MAX_KERNEL_VALUES // sample_count} or less"
            )
        order = check_random_state(self.random_state).permutation(sample_count)
        return np.sort(order[:center_count])

    def _set_solution(self, ridge: Ridge, factor: Array) -> None:
        self.dual_coef_ = solve_triangular(
            factor, ridge.coef_.T, trans="T", lower=True, check_finite=False
        ).T
        self.intercept_ = ridge.intercept_
        self.lam_ = ridge.lam_
        self.loocv_ = ridge.loocv_
        self.loo_errors_ = ridge.loo_errors_

    def _validate_training_data(self, X: ArrayLike, y: ArrayLike) -> tuple[Matrix, Array]:
        """Return float64 samples, and targets as a vector or with one column per target."""
        raise NotImplementedError

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _factor_kernel(kernel: Kernel, X: Matrix, centers: Array) -> tuple[Array, Array]:
    """Return linearly independent centers, and the Cholesky factor of their kernel matrix."""
    K = kernel.compute_matrix(X[centers])
    if not K.any():
        return centers[:1], np.ones((1, 1))
    factor, pivots, rank, _ = lapack.dpstrf(K, RANK_TOLERANCE * K.diagonal().max(), lower=True)
    return centers[pivots[:rank] - 1], np.asfortranarray(np.tril(factor[:rank, :rank]))


def _compute_features(kernel: Kernel, X: Matrix, centers: Array, factor: Array) -> Array:
    """Return Φ = k(X, centers)·factor⁻ᵀ."""
    X, norms = kernel.shift_samples(X, kernel.choose_origin(X), np.float64)
    K = kernel.compute_block(X, X[centers], norms, norms[centers])
    return solve_triangular(factor, K.T, lower=True, overwrite_b=True, check_finite=False).T


class KernelRidge(RegressorMixin, _BaseKernelRidge):
    """Kernel ridge regression on one or several targets.

    Minimizes λ‖f‖² + Σ (f(xᵢ) + b − yᵢ)²; the intercept is not penalized. A step is one λ.

    Parameters
    ----------
    lam : float or sequence of float, default=1.0
        The non-negative penalty λ, or the candidates to select from by leave-one-out error.
    kernel : {"rbf", "poly", "linear"}, default="rbf"
        The kernel.
    p : int, default=3
        The degree of (1 + x·x′)^p.
    gamma : float or "scale", default="scale"
        γ in exp(−γ‖x − x′‖²). "scale" is 1 / (n_features · variance of X).
    gamma_factor : float, default=1.0
        Multiplies γ, so that a search can be relative to "scale".
    max_centers : int, default=2000
        With more samples, f is restricted to the span of this many random samples (the Nyström
        method). Leave-one-out errors are then exact for that fixed span.
    random_state : int or None, default=0
        Seed of the choice of centers.

    Attributes
    ----------
    kernel_ : Kernel
        The kernel, with its resolved γ.
    support_ : ndarray of shape (n_centers,)
        Indices of the centers in the training data.
    support_vectors_ : {ndarray, sparse matrix} of shape (n_centers, n_features)
        The centers.
    dual_coef_ : ndarray of shape (n_centers,) or (n_targets, n_centers)
        The coefficient of each center.
    intercept_, lam_, loo_errors_, loocv_
        As in `Ridge`.
    """

    def predict(self, X: ArrayLike) -> Array:
        """Return f(x) + b for each sample."""
        return self.make_staged_predictor(X)([self])[0]

    def _validate_training_data(self, X: ArrayLike, y: ArrayLike) -> tuple[Matrix, Array]:
        return validate_training_data(self, X, y, dtype=np.float64, multi_output=True)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class KernelRidgeClassifier(_BaseKernelRidge, StepwiseClassifier):
    """Kernel ridge regression on targets ±1, one-vs-rest for more than two classes.

    Parameters
    ----------
    lam, kernel, p, gamma, gamma_factor, max_centers, random_state
        As in `KernelRidge`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        Sorted class labels.
    kernel_, support_, support_vectors_, dual_coef_, intercept_, lam_, loo_errors_, loocv_
        As in `KernelRidge`, for the targets ±1.
    """

    def decision_function(self, X: ArrayLike) -> Array:
        """Return a score for each class, or for two classes the score of the second."""
        return self.make_staged_predictor(X)([self])[0]

    def _validate_training_data(self, X: ArrayLike, y: ArrayLike) -> tuple[Matrix, Array]:
        X, labels = validate_classification_data(self, X, y, dtype=np.float64)
        signs = encode_one_vs_rest(labels, len(self.classes_))
        return X, signs[0] if len(signs) == 1 else signs.T
