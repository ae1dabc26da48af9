"""The base class of estimators whose output is a function of a sum over trees."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, check_X_y, validate_data

from models._numeric.validation import encode_classes
from models.base import Array, ArrayLike, Matrix, StagedPredictor, StepwiseEstimator
from models.trees.forest import CATEGORY_CODE_COUNT, Forest

# The last code stands for missing, rare and unseen categories.
MAX_CATEGORIES = CATEGORY_CODE_COUNT - 1


class TreeEnsemble(StepwiseEstimator):
    """Accepts missing values and categorical columns. A subclass implements `_convert_sums`."""

    forest_: Forest
    categories_: dict[int, list[object]]  # by feature index, most frequent first
    _dtype: type = np.float64  # in which the trees compare features

    def make_staged_predictor(self, X: ArrayLike) -> StagedPredictor:
        """Return a predictor that evaluates only the trees added since its previous snapshot."""
        check_is_fitted(self)
        samples = self._validate_samples(X, reset=False)
        sums = np.zeros(1)
        tree_count = 0

        def predict_snapshot(model: Self) -> Array:
            nonlocal sums, tree_count
            if len(model.forest_) < tree_count:
                sums = np.zeros(1)
                tree_count = 0
            sums = sums + model.forest_.sum_outputs(samples, tree_count)
            tree_count = len(model.forest_)
            return model._convert_sums(sums)

        def predict_snapshots(snapshots: Sequence[Self]) -> list[Array]:
            return [predict_snapshot(model) for model in snapshots]

        return predict_snapshots

    def figures(self) -> dict[str, float]:
        """Return the number of trees."""
        return {"trees": len(self.forest_)}

    def _convert_sums(self, sums: Array) -> Array:
        """Return `decision_function` or `predict` from the output of `Forest.sum_outputs`."""
        raise NotImplementedError

    def _compute_output(self, X: ArrayLike) -> Array:
        return self.make_staged_predictor(X)([self])[0]

    def _validate_training_data(self, X: ArrayLike, y: ArrayLike) -> tuple[Matrix, Array]:
        """Return the samples, and class indices or float targets."""
        self.categories_ = _find_categories(X) if isinstance(X, pd.DataFrame) else {}
        samples, targets = check_X_y(
            self._validate_samples(X, reset=True),
            y,
            accept_sparse=True,
            ensure_all_finite=False,
            estimator=self,
        )
        if is_classifier(self):
            return samples, encode_classes(self, targets)
        return samples, targets.astype(np.float64)

    def _validate_samples(self, X: ArrayLike, reset: bool) -> Matrix:
        if self.categories_:
            if not isinstance(X, pd.DataFrame):
                raise ValueError("the model has categorical columns, so it needs a data frame")
            validate_data(self, X, reset=reset, skip_check_array=True)
            return _encode_categories(X, self.categories_, self._dtype)
        return validate_data(
            self,
            X,
            reset=reset,
            accept_sparse="csr",
            dtype=self._dtype,
            order="C",
            ensure_all_finite="allow-nan",
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = True
        return tags


def _find_categories(frame: pd.DataFrame) -> dict[int, list[object]]:
    categories = {}
    for index, (_, column) in enumerate(frame.items()):
        if isinstance(column.dtype, pd.CategoricalDtype):
            codes = column.array.codes
            counts = np.bincount(codes[codes >= 0])
            order = np.argsort(-counts, kind="stable")[:MAX_CATEGORIES]
            categories[index] = column.array.categories[order[counts[order] > 0]].tolist()
    return categories


def _encode_categories(
    frame: pd.DataFrame, categories: dict[int, list[object]], dtype: type
) -> Array:
    X: Array = np.empty(frame.shape, dtype)
    for index, (_, column) in enumerate(frame.items()):
        if index not in categories:
            X[:, index] = column.to_numpy(dtype, na_value=np.nan)
            continue
        values = pd.Categorical(column.array)
        lookup = {category: code for code, category in enumerate(categories[index])}
        codes = [lookup.get(category, len(lookup)) for category in values.categories.tolist()]
        X[:, index] = np.array([*codes, len(lookup)])[values.codes]
    return X
