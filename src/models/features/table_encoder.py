"""Features that suit a model family, chosen by the type of each column."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from models._numeric.validation import check_boolean, check_choice, check_positive
from models.base import Array, ArrayLike
from models.features import columns, projections
from models.features.column_encoders import (
    CategoryEncoder,
    ColumnEncoder,
    DateEncoder,
    FeatureSet,
    TextEncoder,
)
from models.features.encoding import is_mostly_distinct
from models.features.matrices import assemble_matrix, should_be_sparse
from models.features.scaling import Scaler
from models.features.targets import make_target_matrix
from models.features.text import has_several_words
from models.preprocessing import BasePreprocessor, Samples

CHOICES = {
    "numbers": ("raw", "robust", "quantile", "splines"),
    "categories": ("native", "one_hot", "target"),
    "text": ("score", "tfidf"),
    "projection": ("none", "whiten", "relevance"),
}
MAX_DISTINCT_FRACTION = 0.9  # a text column with more distinct cells has no categories


class TableEncoder(BasePreprocessor):
    """Encode numbers, categories, dates and free text for a family of models.

    Some features are fitted to the target, so `fit_transform(X, y)` differs from
    `fit(X, y).transform(X)`: it gives each row the value from a fit to other rows. Float targets
    are taken as numbers, and any others as classes. An array is a table of numbers, and a sparse
    matrix is returned unchanged.

    Parameters
    ----------
    numbers : {"raw", "robust", "quantile", "splines"}, default="robust"
        - "raw" keeps the values, and NaN for missing ones.
        - "robust" scales by median and interquartile range, and clips outliers smoothly.
        - "quantile" maps each column to a normal distribution.
        - "splines" adds a basis of linear splines to "robust".

        All but "raw" impute the median, and add missing-value indicators.
    categories : {"native", "one_hot", "target"}, default="one_hot"
        "native" gives categorical columns of a data frame, and "target" the target mean of each
        category. A column with 16 or more categories always gets target means and counts too.
    text : {"score", "tfidf"}, default="score"
        "tfidf" gives sparse TF-IDF features, and "score" the output of a ridge model on them.
    extrapolate : bool, default=False
        Whether to keep the values of `extrapolated_columns`, as a linear trend needs.
    projection : {"none", "whiten", "relevance"}, default="none"
        A final linear map. "whiten" decorrelates the features within classes, and "relevance"
        weights each by its effect on the target. It is skipped for sparse output, and for more
        than 2000 features.
    shrinkage : float, default=0.1
        For "whiten", the fraction of the mean variance that is added along each axis.
    extrapolated_columns : sequence of str, default=()
        Columns whose new values lie outside the training range. Such a date gets only the
        calendar parts whose cycle the training rows cover.
    categorical_columns : sequence of str, default=()
        Text columns that are encoded as categories however rarely their values repeat.

    Attributes
    ----------
    number_columns_, date_columns_ : list of str
        The columns whose values are features, and the date columns.
    encoders_ : list of ColumnEncoder or None
        The encoders of the date and text columns. None if the training samples were a matrix.
    scaler_ : Scaler or None
        The scaling of all numeric features.
    projection_ : ndarray or None
        The matrix of "whiten", or the weights of "relevance".
    dropped_columns_ : dict of str to str
        The reason for each column whose values are left out.
    feature_names_ : list of str or None
        The names of the output features, unless they are whitened or include TF-IDF terms.
    is_sparse_ : bool
        Whether the output is a sparse matrix.
    """

    number_columns_: list[str]
    date_columns_: list[str]
    encoders_: list[ColumnEncoder] | None
    scaler_: Scaler | None
    projection_: Array | None
    dropped_columns_: dict[str, str]
    feature_names_: list[str] | None
    is_sparse_: bool

    def __init__(
        self,
        numbers: str = "robust",
        categories: str = "one_hot",
        text: str = "score",
        extrapolate: bool = False,
        projection: str = "none",
        shrinkage: float = 0.1,
        extrapolated_columns: Sequence[str] = (),
        categorical_columns: Sequence[str] = (),
    ) -> None:
        self.numbers = numbers
        self.categories = categories
        self.text = text
        self.extrapolate = extrapolate
        self.projection = projection
        self.shrinkage = shrinkage
        self.extrapolated_columns = extrapolated_columns
        self.categorical_columns = categorical_columns

    def fit(self, X: Samples, y: ArrayLike | None = None) -> Self:
        """Fit to the training samples. Arguments are as in `fit_transform`."""
        self.fit_transform(X, y)
        return self

    def fit_transform(self, X: Samples, y: ArrayLike | None = None) -> Samples:
        """Fit to the training samples, and return their features.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_columns)
            The training samples.
        y : array-like of shape (n_samples,)
            The targets. Required for a data frame, and for a projection.

        Returns
        -------
        features : ndarray, sparse matrix or data frame of shape (n_samples, n_features)
        """
        self._validate_parameters()
        self.encoders_ = None
        self.scaler_ = None
        self.feature_names_ = None
        self.dropped_columns_ = {}
        if y is None and (isinstance(X, pd.DataFrame) or self.projection != "none"):
            raise ValueError("TableEncoder needs the targets y for a data frame or a projection")
        if isinstance(X, pd.DataFrame):
            frame = columns.stringify_column_names(X)
            self._choose_encoders(frame)
            features = self._transform_frame(frame, make_target_matrix(y))
        else:
            features = self._transform_matrix(X, is_training=True)
        self._fit_projection(features, np.asarray(y))
        return self._project(features)

    def transform(self, X: Samples) -> Samples:
        """Return the features of new samples, which must be a data frame if training had one."""
        check_is_fitted(self)
        if self.encoders_ is None:
            return self._project(self._transform_matrix(X, is_training=False))
        if not isinstance(X, pd.DataFrame):
            raise ValueError("the model was trained on named columns, so it needs a data frame")
        frame = columns.stringify_column_names(X)
        columns.require_columns(frame, [*self.number_columns_, *self._list_columns(ColumnEncoder)])
        return self._project(self._transform_frame(frame, None))

    def get_feature_names(self) -> list[str] | None:
        return self.feature_names_

    def get_notes(self) -> list[str]:
        names_by_action = {
            "Encoded as categories": self._list_columns(CategoryEncoder),
            "Added calendar features of": self._list_columns(DateEncoder),
            "Encoded as free text": self._list_columns(TextEncoder),
        }
        for name, reason in self.dropped_columns_.items():
            names_by_action.setdefault(f"Left out as {reason}", []).append(name)
        return columns.format_notes(names_by_action)

    def describe_uninformative_columns(self, X: Samples) -> str:
        if self.encoders_ is None:
            return ""
        frame = columns.stringify_column_names(X)
        names = [name for name in self.number_columns_ if not frame[name].count()]
        for encoder in self.encoders_:
            if isinstance(encoder, CategoryEncoder):
                codes = encoder.rule.encode(frame[encoder.name], encoder.categories)
                names += [encoder.name] if np.all(codes < 0) else []
        return columns.format_uninformative_columns(names)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = True
        return tags

    def _validate_parameters(self) -> None:
        for name, choices in CHOICES.items():
            check_choice(name, getattr(self, name), choices)
        check_boolean("extrapolate", self.extrapolate)
        if self.categories == "native" and self.text == "tfidf":
            raise ValueError("text=tfidf needs categories=one_hot or categories=target")
        if self.projection != "none" and (self.numbers == "raw" or self.categories == "native"):
            raise ValueError("a projection excludes numbers=raw and categories=native")

    def _fit_projection(self, X: Samples, y: Array) -> None:
        self.projection_ = None
        if sparse.issparse(X) or X.shape[1] > projections.MAX_PROJECTED_FEATURES:
            return
        if self.projection == "relevance":
            self.projection_ = projections.fit_relevance(X, y)
        elif self.projection == "whiten":
            shrinkage = check_positive("shrinkage", self.shrinkage)
            self.projection_ = projections.fit_whitening(X, y, shrinkage)
            self.feature_names_ = None

    def _project(self, X: Samples) -> Samples:
        if self.projection_ is None:
            return X
        return X * self.projection_ if self.projection_.ndim == 1 else X @ self.projection_

    def _list_columns(self, encoder_type: type) -> list[str]:
        return [each.name for each in self.encoders_ or [] if isinstance(each, encoder_type)]

    def _choose_encoders(self, frame: pd.DataFrame) -> None:
        self.number_columns_ = []
        self.date_columns_ = []
        self.encoders_ = []
        for name, column in frame.items():
            if not column.count():
                self.dropped_columns_[name] = "empty"
                continue
            if column.dtype.kind not in columns.NUMERIC_KINDS:
                self.encoders_ += self._choose_text_encoders(name, column)
                continue
            is_extrapolated = name in self.extrapolated_columns
            if is_extrapolated and not self.extrapolate:
                self.dropped_columns_[name] = "outside the training range in new rows"
            else:
                self.number_columns_.append(name)
            if column.dtype.kind == "M":
                self.date_columns_.append(name)
                self.encoders_.append(DateEncoder(name, is_extrapolated, self.numbers != "raw"))

    def _choose_text_encoders(self, name: str, column: pd.Series) -> list[ColumnEncoder]:
        encoders: list[ColumnEncoder] = []
        is_identifier = (
            column.nunique() > MAX_DISTINCT_FRACTION * column.count() and is_mostly_distinct(column)
        )
        if name in self.categorical_columns or not is_identifier:
            encoders.append(CategoryEncoder(name, with_codes=self.categories != "target"))
        if has_several_words(column):
            encoders.append(TextEncoder(name, with_terms=self.text == "tfidf"))
        if not encoders:
            self.dropped_columns_[name] = "names"
        return encoders

    def _transform_matrix(self, X: Samples, is_training: bool) -> Samples:
        if isinstance(X, pd.DataFrame):
            X = X.to_numpy()
        X = validate_data(
            self, X, reset=is_training, accept_sparse="csr", ensure_all_finite="allow-nan"
        )
        if sparse.issparse(X):
            if self.scaler_ is None:
                return X
            X = X.toarray()
        return self._scale_numbers(X.astype(np.float64, copy=False), is_training)

    def _scale_numbers(self, numbers: Array, is_training: bool) -> Array:
        if is_training and self.numbers != "raw":
            self.scaler_ = Scaler.from_numbers(numbers, self.numbers)
        return numbers if self.scaler_ is None else self.scaler_.transform(numbers)

    def _transform_frame(self, frame: pd.DataFrame, y: Array | None) -> Samples:
        features = FeatureSet()
        for encoder in self.encoders_ or []:
            encoder.add_features(frame, features, y)
        numbers = columns.extract_numbers(frame, self.number_columns_, self.date_columns_)
        numbers = np.vstack([numbers.T, *features.numbers.values()]).T
        numbers = self._scale_numbers(numbers, is_training=y is not None)
        if y is not None:
            self._fit_layout(features, len(frame))
        if self.categories == "native":
            return _assemble_frame(numbers, features)
        one_hot = [(codes, len(categories)) for codes, categories in features.categories.values()]
        X = assemble_matrix(numbers, one_hot, self.is_sparse_)
        return sparse.hstack([X, *features.terms.values()], "csr") if features.terms else X

    def _fit_layout(self, features: FeatureSet, row_count: int) -> None:
        names = [*self.number_columns_, *features.numbers]
        if self.scaler_ is not None:
            names = self.scaler_.get_feature_names(names)
        stored_count = len(names) + len(features.categories)
        for name, (_, categories) in features.categories.items():
            if self.categories == "native":
                names.append(name)
            else:
                names += [f"{name}={category}" for category in categories]
        if not names:
            reasons = [f"{name} ({reason})" for name, reason in self.dropped_columns_.items()]
            raise ValueError(f"no column can be a feature: {columns.format_names(reasons)}")
        self.feature_names_ = None if features.terms else names
        self.is_sparse_ = bool(features.terms) or (
            self.categories == "one_hot" and should_be_sparse(row_count, len(names), stored_count)
        )


def _assemble_frame(numbers: Array, features: FeatureSet) -> Samples:
    """Return a data frame with numbered columns, or without categories just `numbers`."""
    if not features.categories:
        return np.ascontiguousarray(numbers)
    categorical_columns = [
        pd.Categorical.from_codes(codes, pd.RangeIndex(len(categories)), validate=False)
        for codes, categories in features.categories.values()
    ]
    return pd.DataFrame(dict(enumerate([*numbers.T, *categorical_columns])), copy=False)
