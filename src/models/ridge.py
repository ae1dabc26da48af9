"""Ridge regression and classification, with λ selected by exact leave-one-out error."""

from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted

from models._numeric.centered import CenteredMatrix
from models._numeric.validation import (
    check_non_negative,
    encode_one_vs_rest,
    validate_classification_data,
    validate_training_data,
)
from models.base import Array, ArrayLike, Matrix, Steps
from models.linear import LinearClassifier, LinearModel
from models.solvers.ridge_path import MAX_PATH_VALUES, solve_path

MAX_AUTO_LOO_WEIGHTS = 100_000


class _BaseRidge(LinearModel):
    """Fitting for both ridge estimators. Subclasses implement `_validate_training_data`."""

    lam_: float
    loocv_: float
    loo_errors_: Array
    loo_weights_: Array | None

    def __init__(
        self, lam: float | Sequence[float] = 1.0, keep_loo_weights: bool | str = "auto"
    ) -> None:
        self.lam = lam
        self.keep_loo_weights = keep_loo_weights

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit every λ in `lam`, and keep the one with the lowest `loocv_`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training samples.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Targets. The classifier takes one column of labels.
        sample_weight : array-like of shape (n_samples,), optional
            Non-negative weights sᵢ.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        solutions = self._solve(self._validate_lam(), X, y, sample_weight)
        self._set_fitted_attributes(solutions, solutions.best_index)
        return self

    def steps(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Steps:
        """Yield `lam` and `loocv` for each λ, then keep the best. Arguments are as in `fit`."""
        solutions = self._solve(self._validate_lam(), X, y, sample_weight)
        for index in range(len(solutions.lams)):
            self._set_fitted_attributes(solutions, index)
            yield {"lam": self.lam_, "loocv": self.loocv_}
        self._set_fitted_attributes(solutions, solutions.best_index)

    def best_step_rule(self) -> str:
        """Keep the λ with the lowest leave-one-out error."""
        return "loocv"

    def loo_weights(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Array:
        """Compute the weights at `lam_` with each training sample left out in turn.

        Parameters
        ----------
        X, y, sample_weight
            The arguments that were passed to `fit`.

        Returns
        -------
        weights : ndarray of shape (n_samples, n_features + 1)
            The intercept is last. Several targets add a middle axis of length n_targets.
        """
        check_is_fitted(self)
        # Validation sets attributes, so it runs on a copy.
        solutions = self.snapshot()._solve(np.array([self.lam_]), X, y, sample_weight)
        return solutions.compute_loo_weights(0)

    def figures(self) -> dict[str, float]:
        """Return the intercept as `bias`, if there is one output."""
        if not self._has_one_output():
            return {}
        return {"bias": float(np.ravel(self.intercept_)[0])}

    def arrays(self) -> dict[str, Array]:
        """Return `w`, `b`, `loo_errors` and, if they were kept, `loo_weights`."""
        arrays = {**super().arrays(), "loo_errors": self.loo_errors_}
        if self.loo_weights_ is not None:
            arrays["loo_weights"] = self.loo_weights_.reshape(len(self.loo_errors_), -1)
        return arrays

    def _validate_lam(self) -> Array:
        lam: object = self.lam.tolist() if isinstance(self.lam, np.ndarray) else self.lam
        lams = list(lam) if isinstance(lam, Iterable) and not isinstance(lam, str) else [lam]
        if not lams:
            raise ValueError("lam must be a number or a list of numbers, not an empty list")
        return np.array([check_non_negative("lam", value) for value in lams])

    def _validate_training_data(self, X: ArrayLike, y: ArrayLike) -> tuple[Matrix, Array]:
        """Return float64 samples, and targets as a vector or with one column per target."""
        raise NotImplementedError

    def _solve(
        self, lams: Array, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None
    ) -> "_RidgeSolutions":
        samples, targets = self._validate_training_data(X, y)
        weights = _validate_sample_weight(sample_weight, len(targets))
        return _RidgeSolutions(lams, samples, targets, weights)

    def _should_keep_loo_weights(self, solutions: "_RidgeSolutions") -> bool:
        keep = self.keep_loo_weights
        values_per_lam = solutions.loo_errors[0].size * (self.n_features_in_ + 1)
        if keep == "auto":
            return bool(values_per_lam <= MAX_AUTO_LOO_WEIGHTS)
        if not isinstance(keep, bool | np.bool_):
            raise ValueError(f"keep_loo_weights must be true, false or auto, not {keep!r}")
        value_count = values_per_lam * len(solutions.lams)
        if keep and value_count > MAX_PATH_VALUES:
            raise ValueError(
                f"keep_loo_weights=true would store {value_count:,} numbers over all values of "
                f"lam; the limit is {MAX_PATH_VALUES:,}"
            )
        return bool(keep)

    def _set_fitted_attributes(self, solutions: "_RidgeSolutions", index: int) -> None:
        self.lam_ = float(solutions.lams[index])
        self.loocv_ = float(solutions.loocv[index])
        self.coef_ = solutions.coef[index]
        self.intercept_ = solutions.intercept[index]
        self.loo_errors_ = solutions.loo_errors[index].T.reshape(solutions.target_shape)
        self.loo_weights_ = None
        if self._should_keep_loo_weights(solutions):
            self.loo_weights_ = solutions.compute_loo_weights(index)


class Ridge(RegressorMixin, _BaseRidge):
    """Ridge regression on one or several targets.

    Minimizes λ‖w‖² + Σ sᵢ(w·xᵢ + b − yᵢ)²; the intercept is not penalized. A step is one λ.

    Parameters
    ----------
    lam : float or sequence of float, default=1.0
        The non-negative penalty λ, or the candidates to select from by leave-one-out error.
    keep_loo_weights : bool or "auto", default="auto"
        Whether to compute `loo_weights_`. "auto" does if it has at most 100,000 values.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        Weights.
    intercept_ : float or ndarray of shape (n_targets,)
        Intercept.
    lam_ : float
        The selected λ.
    loo_errors_ : ndarray of shape (n_samples,) or (n_samples, n_targets)
        The prediction for each training sample when it is left out, minus its target.
    loocv_ : float
        Σ sᵢ·`loo_errors_`ᵢ².
    loo_weights_ : ndarray or None
        The result of `loo_weights` on the training data, if it was kept.
    """

    def predict(self, X: ArrayLike) -> Array:
        """Predict w·x + b.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Samples.

        Returns
        -------
        y_pred : ndarray of shape (n_samples,) or (n_samples, n_targets)
            Predicted targets.
        """
        return self.make_staged_predictor(X)([self])[0]

    def _validate_training_data(self, X: ArrayLike, y: ArrayLike) -> tuple[Matrix, Array]:
        X, y = validate_training_data(self, X, y, dtype=np.float64, order=None, multi_output=True)
        return X, check_array(y, dtype=np.float64, ensure_2d=False, input_name="y")

    def _set_fitted_attributes(self, solutions: "_RidgeSolutions", index: int) -> None:
        super()._set_fitted_attributes(solutions, index)
        if len(solutions.target_shape) == 1:
            self.coef_ = solutions.coef[index, 0]
            self.intercept_ = float(solutions.intercept[index, 0])

    def _has_one_output(self) -> bool:
        return self.coef_.ndim == 1

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class RidgeClassifier(LinearClassifier, _BaseRidge):
    """Ridge regression on targets ±1, one-vs-rest for more than two classes.

    Parameters
    ----------
    lam : float or sequence of float, default=1.0
        The non-negative penalty λ, or the candidates to select from by leave-one-out error.
    keep_loo_weights : bool or "auto", default="auto"
        Whether to compute `loo_weights_`. "auto" does if it has at most 100,000 values.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        Sorted class labels.
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        Weights of each binary problem.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        Intercept of each binary problem.
    lam_, loo_errors_, loocv_, loo_weights_
        As in `Ridge`, for the targets ±1.
    """

    def _validate_training_data(self, X: ArrayLike, y: ArrayLike) -> tuple[Matrix, Array]:
        X, labels = validate_classification_data(self, X, y, dtype=np.float64, order=None)
        signs = encode_one_vs_rest(labels, len(self.classes_))
        if len(signs) == 1:
            return X, signs[0]
        return X, signs.T


class _RidgeSolutions:
    """The path with centering and weighting undone. The first axis of each array indexes λ."""

    def __init__(self, lams: Array, X: Matrix, y: Array, weights: Array) -> None:
        self.lams = lams
        self.target_shape = y.shape
        self.has_weight = weights > 0
        has_zero_weights = not self.has_weight.all()
        rows = self.has_weight if has_zero_weights else slice(None)
        self.A = A = CenteredMatrix(X[rows] if has_zero_weights else X, weights[rows])
        targets = np.ascontiguousarray(y.reshape(len(y), -1).T)
        target_means = targets @ weights / A.total_weight
        self.path = solve_path(A, (targets[:, rows] - target_means[:, None]) * A.sqrt_weights, lams)
        self.coef = self.path.coef
        self.intercept = target_means - self.coef @ A.mean

        errors = self.path.loo_errors
        self.loocv = np.einsum("lti,lti->l", errors, errors)
        if not np.isfinite(self.loocv).any():
            raise ValueError("the leave-one-out error overflows: scale the targets or weights down")
        self.best_index = int(np.nanargmin(self.loocv))
        if A.is_weighted:
            errors = errors / A.sqrt_weights
        self.loo_errors = errors
        if has_zero_weights:  # The leave-one-out error of a zero-weight sample is its residual.
            products = np.stack([(X @ coef.T).T for coef in self.coef])
            self.loo_errors = products + self.intercept[..., None] - targets
            self.loo_errors[..., rows] = errors

    def compute_loo_weights(self, index: int) -> Array:
        A = self.A
        coef_influence = self.path.compute_influence(self.lams[index])
        intercept_influence = A.sqrt_weights / A.total_weight - coef_influence @ A.mean
        influence = np.column_stack([coef_influence, intercept_influence])
        full_fit = np.column_stack([self.coef[index], self.intercept[index]])
        weights = np.tile(full_fit, (len(self.has_weight), 1, 1))
        weights[self.has_weight] += self.path.loo_errors[index].T[..., None] * influence[:, None]
        return weights.reshape(*self.target_shape, -1)


def _validate_sample_weight(sample_weight: ArrayLike | None, sample_count: int) -> Array:
    weights = np.asarray(1.0 if sample_weight is None else sample_weight, dtype=np.float64)
    if weights.ndim == 0:
        weights = np.full(sample_count, weights)
    if weights.shape != (sample_count,):
        raise ValueError(
            f"sample_weight has shape {weights.shape}, but there are {sample_count} samples"
        )
    if not np.all(np.isfinite(weights) & (weights >= 0)):
        raise ValueError("each value of sample_weight must be a finite number of at least 0")
    nonzero_count = np.count_nonzero(weights)
    if nonzero_count < 2:
        raise ValueError(
            "leave-one-out needs two samples with a weight above zero, "
            f"not {nonzero_count} sample(s)"
        )
    return weights
