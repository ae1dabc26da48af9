"""Naive Bayes over Boolean (Bernoulli) and continuous (Gaussian) features in one model."""

from collections.abc import Iterable, Sequence
from numbers import Integral

import numpy as np
from scipy import sparse
from sklearn.utils import Tags

from models._numeric.jit import jit
from models._numeric.moments import compute_class_statistics, compute_class_variances
from models._numeric.rows import FASTMATH_FLAGS
from models._numeric.threads import map_chunks
from models._numeric.validation import (
    check_boolean,
    check_positive,
    validate_classification_data,
    validate_prediction_data,
)
from models.base import Array, ArrayLike, Matrix, ProbabilisticClassifier, Steps

VALUES_PER_CHUNK = 1 << 16
MIN_CHUNK_ROWS = 16
MIN_RELATIVE_STD = 1e-15  # Relative to its mean: a feature that varies less is constant.
MIN_VARIANCE = 1e-300


class NaiveBayes(ProbabilisticClassifier):
    """Naive Bayes with Bernoulli and Gaussian features. Fitting takes one step.

    Parameters
    ----------
    alpha : float, default=1.0
        Additive smoothing of the counts of true and false values.
    var_floor : float, default=1e-9
        Fraction of the largest variance of a continuous feature that is added to every variance.
    shared_variance : bool, default=False
        Whether all classes share each feature's variance, which makes the posterior logistic.
    boolean : "auto" or sequence of int, default="auto"
        Zero-based indices of the Boolean features, in which any positive value is true. "auto"
        selects the features that contain only 0 and 1.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        Sorted class labels.
    class_prior_ : ndarray of shape (n_classes,)
        Relative frequency of each class.
    boolean_columns_ : ndarray of shape (n_boolean,)
        Indices of the Boolean features.
    log_true_, log_false_ : ndarray of shape (n_classes, n_boolean)
        Log-probability that each Boolean feature is true, and false, given the class.
    gaussian_columns_ : ndarray of shape (n_gaussian,)
        Indices of the continuous features that are not constant.
    means_, variances_ : ndarray of shape (n_classes, n_gaussian)
        Parameters of each Gaussian feature, given the class.
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        θ of the logistic form. Defined only if all classes have the same variances.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        θ₀ of the logistic form. Defined together with `coef_`.
    """

    class_prior_: Array
    boolean_columns_: Array
    log_true_: Array
    log_false_: Array
    gaussian_columns_: Array
    means_: Array
    variances_: Array

    def __init__(
        self,
        alpha: float = 1.0,
        var_floor: float = 1e-9,
        shared_variance: bool = False,
        boolean: str | Sequence[int] = "auto",
    ) -> None:
        self.alpha = alpha
        self.var_floor = var_floor
        self.shared_variance = shared_variance
        self.boolean = boolean

    def steps(self, X: ArrayLike, y: ArrayLike) -> Steps:
        alpha = check_positive("alpha", self.alpha)
        var_floor = check_positive("var_floor", self.var_floor)
        check_boolean("shared_variance", self.shared_variance)
        X, labels = validate_classification_data(self, X, y)
        class_counts = np.bincount(labels)
        self.class_prior_ = class_counts / len(labels)
        means, positive_counts, is_binary = compute_class_statistics(X, labels, class_counts)
        is_boolean = self._find_boolean_mask(is_binary, positive_counts.sum(axis=0) / len(labels))

        self.boolean_columns_ = np.flatnonzero(is_boolean)
        true_counts = _take_columns(positive_counts, self.boolean_columns_)
        false_counts = class_counts[:, None] - true_counts
        smoothed_totals = class_counts[:, None] + 2 * alpha
        self.log_true_ = np.log((true_counts + alpha) / smoothed_totals)
        self.log_false_ = np.log((false_counts + alpha) / smoothed_totals)

        self.gaussian_columns_ = np.empty(0, np.intp)
        self.means_ = self.variances_ = np.empty((len(class_counts), 0))
        if not is_boolean.all():
            variances = compute_class_variances(X, labels, means)
            self._fit_gaussians(means, variances, ~is_boolean, var_floor)
        yield {}

    def decision_function(self, X: ArrayLike) -> Array:
        """Compute the logits.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Samples.

        Returns
        -------
        scores : ndarray of shape (n_samples,) or (n_samples, n_classes)
            The log-odds of `classes_[1]` for two classes, otherwise log P(x, class).
        """
        scores = self._compute_joint_log_likelihood(validate_prediction_data(self, X, order="C"))
        if not np.isfinite(scores).all():
            sample_number = np.isfinite(scores).all(axis=1).argmin() + 1
            raise ValueError(
                f"the log-likelihood of sample {sample_number} overflows: "
                "it is too far from the training data"
            )
        if len(self.classes_) == 2:
            return scores[:, 1] - scores[:, 0]
        return scores

    @property
    def coef_(self) -> Array:
        """θ of the logistic form: one row for two classes, otherwise one for each class."""
        return self._compute_logistic_form()[0]

    @property
    def intercept_(self) -> Array:
        """θ₀ of the logistic form."""
        return self._compute_logistic_form()[1]

    def arrays(self) -> dict[str, Array]:
        """Return the logistic form as `w` and `b`, if it exists."""
        if not hasattr(self, "coef_"):
            return {}
        return {"w": self.coef_.T, "b": self.intercept_}

    def _find_boolean_mask(self, is_binary: Array, positive_fractions: Array) -> Array:
        if isinstance(self.boolean, str) and self.boolean == "auto":
            if is_binary.all():
                return is_binary
            # Among continuous features, a constant one is more likely a blank pixel than a flag.
            return is_binary & (positive_fractions > 0) & (positive_fractions < 1)
        columns = range(len(is_binary))
        if not isinstance(self.boolean, Iterable) or not all(
            isinstance(index, Integral) and not isinstance(index, bool) and index in columns
            for index in self.boolean
        ):
            raise ValueError(
                f"boolean must be auto or a list of column indices from 0 to {columns[-1]}, "
                f"not {self.boolean!r}"
            )
        return np.isin(columns, np.fromiter(self.boolean, np.intp))

    def _fit_gaussians(
        self, means: Array, variances: Array, is_continuous: Array, var_floor: float
    ) -> None:
        overall_means = self.class_prior_ @ means
        pooled_variances = self.class_prior_ @ variances
        overall_variances = pooled_variances + self.class_prior_ @ (means - overall_means) ** 2
        # A constant feature carries no information, and would only add rounding error.
        is_varying = np.sqrt(overall_variances) > MIN_RELATIVE_STD * np.abs(overall_means)
        columns = np.flatnonzero(is_continuous & is_varying)
        if self.shared_variance:
            variances[:] = pooled_variances
        smoothing = max(var_floor * overall_variances[columns].max(initial=0), MIN_VARIANCE)
        self.gaussian_columns_ = columns
        self.means_ = _take_columns(means, columns)
        self.variances_ = _take_columns(variances, columns) + smoothing

    def _compute_joint_log_likelihood(self, X: Matrix) -> Array:
        constants = np.log(self.class_prior_) + self.log_false_.sum(axis=1)
        constants -= np.log(2 * np.pi * self.variances_).sum(axis=1) / 2
        log_odds = self.log_true_ - self.log_false_
        precisions = 1 / self.variances_

        def score_rows(rows: Matrix) -> Array:
            scores = np.tile(constants, (rows.shape[0], 1))
            if log_odds.size:
                scores += _binarize(_take_columns(rows, self.boolean_columns_)) @ log_odds.T
            if precisions.size:
                values = _take_columns(rows, self.gaussian_columns_)
                scores -= _compute_distances(values, self.means_, precisions) / 2
            return scores

        if sparse.issparse(X):
            return score_rows(X)
        chunks = map_chunks(
            lambda start, stop: score_rows(X[start:stop]),
            len(X),
            work=X.size * len(constants),
            size=max(MIN_CHUNK_ROWS, VALUES_PER_CHUNK // X.shape[1]),
            blas=True,
        )
        return np.vstack(chunks)

    def _compute_logistic_form(self) -> tuple[Array, Array]:
        if np.any(self.variances_ != self.variances_[0]):
            raise AttributeError("the posterior is logistic only with shared_variance=True")
        # Terms common to all classes cancel. Centering the means keeps those terms small.
        center = self.means_.mean(axis=0)
        gaussian_coef = (self.means_ - center) / self.variances_
        coef = np.zeros((len(self.classes_), self.n_features_in_))
        coef[:, self.boolean_columns_] = self.log_true_ - self.log_false_
        coef[:, self.gaussian_columns_] = gaussian_coef
        intercept = np.log(self.class_prior_) + self.log_false_.sum(axis=1)
        intercept -= np.vecdot(gaussian_coef, self.means_ + center) / 2
        if len(self.classes_) == 2:
            return np.diff(coef, axis=0), np.diff(intercept)
        return coef, intercept

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _take_columns(X: Matrix, columns: Array) -> Matrix:
    if len(columns) == X.shape[1]:
        return X
    if sparse.issparse(X):
        return X[:, columns]
    return X.take(columns, axis=1)


def _binarize(X: Matrix) -> Matrix:
    """Map positive values to 1.0 and all others to 0.0."""
    if isinstance(X, np.ndarray):
        return (X > 0).astype(np.float64)
    return sparse.csr_array((_binarize(X.data), X.indices, X.indptr), X.shape)


def _compute_distances(X: Matrix, means: Array, precisions: Array) -> Array:
    """Compute Σⱼ precisionⱼ·(xⱼ − meanⱼ)², with shape (n_samples, n_classes)."""
    if isinstance(X, np.ndarray):
        return _compute_dense_distances(X, means, precisions)
    values = X.astype(np.float64)
    scaled_means = precisions * means
    quadratic_terms = values.power(2) @ precisions.T
    return quadratic_terms - 2 * (values @ scaled_means.T) + np.vecdot(scaled_means, means)


@jit(fastmath=FASTMATH_FLAGS)
def _compute_dense_distances(X: Array, means: Array, precisions: Array) -> Array:
    distances = np.empty((len(X), len(means)))
    for i in range(len(X)):
        for k in range(len(means)):
            total = 0.0
            for j in range(X.shape[1]):
                total += precisions[k, j] * (X[i, j] - means[k, j]) ** 2
            distances[i, k] = total
    return distances
