"""Extremely randomized trees. scikit-learn fits them; prediction needs only their arrays."""

from functools import partial

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.utils import check_random_state

from models._numeric.threads import map_chunks
from models._numeric.validation import check_fraction, check_integer
from models.base import Array, ArrayLike, Matrix, ProbabilisticClassifier, Steps
from models.meta.calibration import convert_to_scores
from models.trees.base import TreeEnsemble
from models.trees.conversion import convert_sklearn_tree
from models.trees.forest import ForestBuilder, Tree

TREES_PER_STEP = 25
MAX_SEED = 2**31 - 1
PRIOR_TREE_COUNT = 0.1  # the weight of a uniform vote, which keeps every probability above 0


class _BaseExtraTrees(TreeEnsemble):
    """Fitting for both estimators. Subclasses implement `_make_tree` and `_transform_targets`."""

    _dtype = np.float32

    def __init__(
        self,
        n_estimators: int = 100,
        max_features: float = 0.5,
        min_samples_leaf: int = 1,
        random_state: int | None = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_features = max_features
        self.min_samples_leaf = min_samples_leaf
        self.random_state = random_state

    def steps(self, X: ArrayLike, y: ArrayLike) -> Steps:
        tree_count = check_integer("n_estimators", self.n_estimators)
        template = self._make_tree().set_params(
            max_features=check_fraction("max_features", self.max_features),
            min_samples_leaf=check_integer("min_samples_leaf", self.min_samples_leaf),
        )
        X, y = self._validate_training_data(X, y)
        X = np.asfortranarray(X) if isinstance(X, np.ndarray) else X.tocsc()
        targets = self._transform_targets(y)
        seeds = check_random_state(self.random_state).randint(MAX_SEED, size=tree_count)
        builder = None
        for first in range(0, tree_count, TREES_PER_STEP):
            step_seeds = seeds[first : first + TREES_PER_STEP]
            fit_tree = partial(_fit_tree, template, X, targets, step_seeds)
            trees = map_chunks(fit_tree, len(step_seeds), work=X.size * len(step_seeds), size=1)
            builder = builder or ForestBuilder(self.n_features_in_, trees[0].leaf_values.shape[1])
            self.forest_ = builder.add_trees(trees)
            yield {"trees": len(self.forest_)}

    def best_step_rule(self) -> str:
        """Keep the last step, since more trees only lower the variance."""
        return "last"

    def _make_tree(self) -> BaseEstimator:
        raise NotImplementedError

    def _transform_targets(self, y: Array) -> Array:
        return y


def _fit_tree(
    template: BaseEstimator, X: Matrix, y: Array, seeds: Array, index: int, _: int
) -> Tree:
    return convert_sklearn_tree(
        clone(template).set_params(random_state=seeds[index]).fit(X, y).tree_
    )


class ExtraTreesClassifier(_BaseExtraTrees, ProbabilisticClassifier):
    """The mean of the class frequencies of extremely randomized trees. A step is 25 trees.

    Missing values need no imputation. A data frame's categorical columns are ordered by frequency.

    Parameters
    ----------
    n_estimators : int, default=100
        Number of trees.
    max_features : float, default=0.5
        Fraction of the features that each split chooses from.
    min_samples_leaf : int, default=1
        Minimum number of samples in a leaf.
    random_state : int or None, default=0
        Seed of the splits.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        Sorted class labels.
    forest_ : Forest
        The trees.
    categories_ : dict of int to list
        The categories that the trees distinguish, by feature index.
    """

    def decision_function(self, X: ArrayLike) -> Array:
        """Return the log-probabilities, or for two classes the log-odds of the second."""
        return self._compute_output(X)

    def _make_tree(self) -> BaseEstimator:
        from sklearn.tree import ExtraTreeClassifier

        return ExtraTreeClassifier()

    def _convert_sums(self, sums: Array) -> Array:
        votes = sums + PRIOR_TREE_COUNT / sums.shape[1]
        return convert_to_scores(votes / (len(self.forest_) + PRIOR_TREE_COUNT))


class ExtraTreesRegressor(RegressorMixin, _BaseExtraTrees):
    """The mean of extremely randomized regression trees, for one target.

    Parameters
    ----------
    n_estimators, max_features, min_samples_leaf, random_state
        As in `ExtraTreesClassifier`.

    Attributes
    ----------
    target_offset_ : float
        The mean target. The leaves store differences from it, as float32.
    forest_, categories_
        As in `ExtraTreesClassifier`.
    """

    target_offset_: float

    def predict(self, X: ArrayLike) -> Array:
        """Return the predicted target of each sample."""
        return self._compute_output(X)

    def _make_tree(self) -> BaseEstimator:
        from sklearn.tree import ExtraTreeRegressor

        return ExtraTreeRegressor()

    def _transform_targets(self, y: Array) -> Array:
        self.target_offset_ = float(y.mean())
        return y - self.target_offset_

    def _convert_sums(self, sums: Array) -> Array:
        return self.target_offset_ + sums[:, 0] / len(self.forest_)
