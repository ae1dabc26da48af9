"""Encoding and scaling of samples, fitted on the training rows only."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags, gen_batches
from sklearn.utils.validation import check_is_fitted, validate_data

from models.features.encoding import Encoding

METHODS = ("none", "l2", "standardize", "standardise", "scale", "pca")
_FLOAT_DTYPES = (np.float64, np.float32)
_BLOCK_CELLS = 1 << 16  # a block fits in the CPU cache
Samples: TypeAlias = Any  # an array, a SciPy sparse matrix or a data frame


class BasePreprocessor(TransformerMixin, BaseEstimator):
    """A transformer that describes its features for a run's files and summary."""

    def get_feature_names(self) -> list[str] | None:
        """Return the name of each output feature, or None if they have no names."""
        raise NotImplementedError

    def get_notes(self) -> list[str]:
        """Return one sentence for each fitted step, for the run summary."""
        raise NotImplementedError

    def describe_uninformative_columns(self, X: Samples) -> str:
        """Name the columns of `X` that are all missing or all unseen, or return ""."""
        raise NotImplementedError


class Preprocessor(BasePreprocessor):
    """Impute and encode a data frame, then scale or project the features.

    The fitted state is plain arrays, so a saved model does not depend on scikit-learn's version.

    Parameters
    ----------
    method : {"none", "l2", "standardize", "standardise", "scale", "pca"}, default="none"
        - "none" leaves the features unchanged.
        - "l2" scales each sample to unit length.
        - "standardize" gives each feature mean 0 and variance 1. Sparse features are not centered.
        - "scale" standardizes all but 0/1 features. Sparse features are divided by their maximum
          absolute value.
        - "pca" projects onto the principal components.
    components : int or float, default=50
        For "pca", the number of components, or if below 1 the fraction of the variance to keep.
    categorical_columns : sequence of str, default=()
        Text columns that are encoded as categories however rarely their values repeat.
    allow_sparse : bool, default=True
        Whether a data frame's features are sparse if they are many and mostly zeros. Its 0/1
        features are then never centered.

    Attributes
    ----------
    encoding_ : Encoding or None
        The encoding of the columns, if the training samples were a data frame.
    offset_ : ndarray of shape (n_features_in_,) or None
        Subtracted from each sample.
    scale_ : ndarray of shape (n_features_in_,) or None
        Divides each sample, for "standardize" and "scale".
    components_ : ndarray of shape (n_components, n_features_in_) or None
        The principal axes, for "pca".
    explained_variance_fraction_ : float
        The fraction of the variance that the output retains.
    n_features_in_ : int
        The number of features after encoding.
    """

    encoding_: Encoding | None
    offset_: np.ndarray | None
    scale_: np.ndarray | None
    components_: np.ndarray | None
    explained_variance_fraction_: float
    n_features_in_: int

    def __init__(
        self,
        method: str = "none",
        components: float = 50,
        categorical_columns: Sequence[str] = (),
        allow_sparse: bool = True,
    ) -> None:
        self.method = method
        self.components = components
        self.categorical_columns = categorical_columns
        self.allow_sparse = allow_sparse

    def fit(self, X: Samples, y: ArrayLike | None = None) -> Self:
        """Learn the encoding and the statistics of `method`.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_columns)
            The training samples.
        y : ignored

        Returns
        -------
        self : Preprocessor
        """
        if self.method not in METHODS:
            raise ValueError(f"method must be one of {', '.join(METHODS)}, not {self.method!r}")
        self.encoding_ = None
        if isinstance(X, pd.DataFrame):
            allow_sparse = self.allow_sparse and self.method != "pca"
            self.encoding_ = Encoding.from_frame(X, self.categorical_columns, allow_sparse)
        self.offset_ = None
        self.scale_ = None
        self.components_ = None
        self.explained_variance_fraction_ = 1.0
        X = self._to_matrix(X, reset=True)
        if self.method in ("none", "l2"):
            return self
        if self.method == "pca":
            self._fit_pca(X)
        elif sparse.issparse(X):
            self._fit_sparse_scaler(X)
        else:
            self.offset_, self.scale_ = self._compute_dense_statistics(X)
        return self

    def transform(self, X: Samples) -> Samples:
        """Encode `X` and apply `method`.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_columns)
            Must be a data frame if the training samples were one.

        Returns
        -------
        features : ndarray or sparse matrix of shape (n_samples, n_features)
        """
        check_is_fitted(self)
        X = self._to_matrix(X, reset=False)
        if self.method == "l2":
            from sklearn.preprocessing import normalize

            return normalize(X)
        if self.offset_ is None:
            return X
        offset = self.offset_.astype(X.dtype)
        if self.components_ is not None:
            axes = self.components_.T.astype(X.dtype)
            return X @ axes - offset @ axes if sparse.issparse(X) else (X - offset) @ axes
        assert self.scale_ is not None
        if sparse.issparse(X) and (self.encoding_ or not offset.any()):
            X = X.copy()
            if self.encoding_:  # it stores every value of the numeric columns
                X.data -= offset[X.indices]
            X.data /= self.scale_[X.indices]
            return X
        if sparse.issparse(X):
            X = X.toarray()
        X = np.subtract(X, offset, out=X if self.encoding_ else None)  # encoding made a copy
        X /= self.scale_.astype(X.dtype)
        return X

    def get_feature_names(self) -> list[str] | None:
        """Return the name of each output feature, or None unless they are encoded columns."""
        if self.encoding_ is None or self.components_ is not None:
            return None
        return self.encoding_.get_feature_names()

    def get_notes(self) -> list[str]:
        """Return one sentence for each fitted step, for the run summary."""
        notes = self.encoding_.get_notes() if self.encoding_ else []
        if self.method == "l2":
            notes.append("Scaled each sample to unit length.")
        elif self.components_ is not None:
            notes.append(
                f"Kept {len(self.components_)} principal components of {self.n_features_in_} "
                f"features, with {self.explained_variance_fraction_:.1%} of the variance."
            )
        elif self.offset_ is not None:
            changed_count = np.count_nonzero((self.scale_ != 1) | (self.offset_ != 0))
            verb = "Standardized" if self.offset_.any() else "Scaled"
            if changed_count:
                notes.append(f"{verb} {changed_count} of {self.n_features_in_} features.")
        return notes

    def describe_uninformative_columns(self, X: Samples) -> str:
        """Name the columns of `X` that are all missing or all unseen, or return ""."""
        return self.encoding_.describe_uninformative_columns(X) if self.encoding_ else ""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.no_validation = self.method == "none"
        return tags

    def _to_matrix(self, X: Samples, *, reset: bool) -> Samples:
        if self.encoding_ is not None:
            if not isinstance(X, pd.DataFrame):
                raise ValueError("the model was trained on named columns, so it needs a data frame")
            X = self.encoding_.transform(X)
        elif isinstance(X, pd.DataFrame | pd.Series):
            X = X.to_numpy()
        is_valid = type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype in _FLOAT_DTYPES
        checks: dict[str, object]
        if self.method == "none":  # the estimator checks the values
            checks = {"accept_sparse": True, "dtype": None, "ensure_all_finite": False}
        else:
            checks = {"accept_sparse": "csr", "dtype": _FLOAT_DTYPES}
            is_valid = is_valid and bool(np.isfinite(np.einsum("ij->", X)))
        return validate_data(self, X, reset=reset, skip_check_array=is_valid, **checks)

    def _compute_dense_statistics(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the offset and the scale of each feature."""
        # StandardScaler gives the same statistics, but takes over twice as long.
        mean = X.mean(axis=0, dtype=np.float64)
        squared_deviations = np.zeros(X.shape[1])
        is_exempt = np.full(X.shape[1], self.method == "scale")  # stays true for 0/1 features
        for rows in gen_batches(len(X), 1 + _BLOCK_CELLS // X.shape[1]):
            centered = X[rows] - mean
            squared_deviations += np.einsum("ij,ij->j", centered, centered)
            if is_exempt.any():
                is_exempt &= ((X[rows] == 0) | (X[rows] == 1)).all(axis=0)
        std = np.sqrt(squared_deviations / len(X))
        is_constant = std <= len(X) * np.finfo(float).eps * np.abs(mean)
        return np.where(is_exempt, 0, mean), np.where(is_exempt | is_constant, 1, std)

    def _fit_sparse_scaler(self, X: sparse.csr_matrix) -> None:
        self.offset_ = np.zeros(X.shape[1])
        if self.method == "scale":
            # MaxAbsScaler gives the same statistics, but takes four times as long.
            max_abs = np.zeros(X.shape[1])
            np.maximum.at(max_abs, X.indices, np.abs(X.data, dtype=np.float64))
            self.scale_ = np.where(max_abs, max_abs, 1)
        else:
            from sklearn.preprocessing import StandardScaler

            self.scale_ = StandardScaler(with_mean=False).fit(X).scale_
        if self.encoding_ and self.encoding_.fill_values:
            numeric = slice(len(self.encoding_.fill_values))
            statistics = self._compute_dense_statistics(X[:, numeric].toarray())
            self.offset_[numeric], self.scale_[numeric] = statistics

    def _fit_pca(self, X: Samples) -> None:
        from sklearn.decomposition import PCA

        components = self.components
        is_fraction = isinstance(components, float) and 0 < components < 1
        if not is_fraction and not (isinstance(components, Integral) and components >= 1):
            expected = "an integer of at least 1, or a fraction of the variance between 0 and 1"
            raise ValueError(f"components must be {expected}, not {components!r}")
        if sparse.issparse(X) and min(X.shape) <= max(1, components):
            X = X.toarray()  # no larger than the components and the output
        if sparse.issparse(X) and is_fraction:
            raise ValueError(f"components must be an integer for sparse data, not {components!r}")
        pca = PCA(min(components, *X.shape), random_state=0)
        with np.errstate(invalid="ignore", divide="ignore"):  # for data without variance
            pca.fit(X)
        self.offset_ = pca.mean_
        self.components_ = np.ascontiguousarray(pca.components_)
        explained = pca.explained_variance_ratio_.sum()
        self.explained_variance_fraction_ = float(np.nan_to_num(explained, nan=1.0))
