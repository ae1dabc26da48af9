"""Gradient-boosted trees. LightGBM fits them; prediction needs only their arrays."""

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import check_random_state

from models._numeric.losses import (
    check_classification_loss,
    compute_training_metric,
    resolve_regression_loss,
)
from models._numeric.threads import get_thread_count
from models._numeric.validation import (
    check_boolean,
    check_fraction,
    check_integer,
    check_non_negative,
    check_positive,
)
from models.base import Array, ArrayLike, ProbabilisticClassifier, Steps
from models.trees.base import TreeEnsemble
from models.trees.conversion import parse_lightgbm_trees
from models.trees.forest import ForestBuilder

REGRESSION_OBJECTIVES = {"squared_error": "l2", "absolute_error": "l1", "poisson": "poisson"}
MAX_SEED = 2**31 - 1
SAMPLES_PER_MIN_LEAF = 20  # on tiny data, `min_samples_leaf` is lowered to allow this many leaves


class _BaseGradientBoosting(TreeEnsemble):
    """Fitting for both estimators. Subclasses implement `_configure_objective`."""

    n_iter_: int

    def __init__(
        self,
        iters: int = 100,
        learning_rate: float = 0.1,
        max_leaf_nodes: int = 31,
        min_samples_leaf: int = 20,
        max_features: float = 1.0,
        subsample: float = 1.0,
        lam: float = 0.0,
        max_bins: int = 255,
        random_thresholds: bool = False,
        loss: str = "auto",
        metric: str | None = None,
        iters_per_step: int = 10,
        random_state: int | None = 0,
    ) -> None:
        self.iters = iters
        self.learning_rate = learning_rate
        self.max_leaf_nodes = max_leaf_nodes
        self.min_samples_leaf = min_samples_leaf
        self.max_features = max_features
        self.subsample = subsample
        self.lam = lam
        self.max_bins = max_bins
        self.random_thresholds = random_thresholds
        self.loss = loss
        self.metric = metric
        self.iters_per_step = iters_per_step
        self.random_state = random_state

    def steps(self, X: ArrayLike, y: ArrayLike) -> Steps:
        import lightgbm

        iters = check_integer("iters", self.iters)
        iters_per_step = check_integer("iters_per_step", self.iters_per_step)
        X, y = self._validate_training_data(X, y)
        objective, labels = self._configure_objective(y)
        parameters = self._make_parameters(len(y)) | objective
        dataset = lightgbm.Dataset(
            X, labels, categorical_feature=list(self.categories_), params=parameters
        )
        booster = lightgbm.Booster(parameters, dataset)
        output_count = booster.num_model_per_iteration()
        builder = ForestBuilder(self.n_features_in_, output_count)
        metrics: dict[str, float] = {}

        def record_metrics(predictions: Array, _: object) -> list[tuple[str, float, bool]]:
            metrics.update(compute_training_metric(self._convert_predictions(predictions), y))
            return []

        self.n_iter_ = 0
        for first in range(0, iters, iters_per_step):
            for _ in range(min(iters_per_step, iters - first)):
                booster.update()
            if booster.current_iteration() == self.n_iter_:  # no split lowers the loss
                return
            model_text = booster.model_to_string(start_iteration=self.n_iter_)
            self.forest_ = builder.add_trees(parse_lightgbm_trees(model_text, output_count))
            self.n_iter_ = booster.current_iteration()
            booster.eval_train(record_metrics)
            yield {"iterations": self.n_iter_, **metrics}

    def best_step_rule(self) -> str:
        """Keep the step with the best validation score."""
        return "validation"

    def _make_parameters(self, sample_count: int) -> dict[str, object]:
        min_samples_leaf = check_integer("min_samples_leaf", self.min_samples_leaf)
        min_samples_leaf = min(min_samples_leaf, 1 + sample_count // SAMPLES_PER_MIN_LEAF)
        subsample = check_fraction("subsample", self.subsample)
        return {
            "learning_rate": check_positive("learning_rate", self.learning_rate),
            "num_leaves": check_integer("max_leaf_nodes", self.max_leaf_nodes, 2),
            "min_data_in_leaf": min_samples_leaf,
            "min_data_per_group": min_samples_leaf,
            "feature_fraction": check_fraction("max_features", self.max_features),
            "bagging_fraction": max(subsample, 1 / sample_count),
            "bagging_freq": int(subsample < 1),
            "lambda_l2": check_non_negative("lam", self.lam),
            "max_bin": check_integer("max_bins", self.max_bins, 2),
            "extra_trees": check_boolean("random_thresholds", self.random_thresholds),
            "seed": check_random_state(self.random_state).randint(MAX_SEED),
            "num_threads": get_thread_count(),
            "deterministic": True,
            "force_col_wise": True,  # otherwise LightGBM chooses a method by timing both
            "metric": "none",
            "verbosity": -1,
        }

    def _configure_objective(self, y: Array) -> tuple[dict[str, object], Array]:
        """Return LightGBM's parameters for the objective, and the labels to give it."""
        raise NotImplementedError

    def _convert_predictions(self, predictions: Array) -> Array:
        """Convert LightGBM's predictions to the input of `compute_training_metric`."""
        raise NotImplementedError


class GradientBoostingClassifier(_BaseGradientBoosting, ProbabilisticClassifier):
    """Gradient-boosted trees that minimize the log loss.

    Missing values need no imputation. A data frame's categorical columns are split by sets of
    their 63 most frequent categories.

    Parameters
    ----------
    iters : int, default=100
        Number of boosting iterations. Each adds a tree, or one for each of three or more classes.
    learning_rate : float, default=0.1
        Multiplies the leaf values.
    max_leaf_nodes : int, default=31
        Maximum number of leaves of a tree.
    min_samples_leaf : int, default=20
        Minimum number of samples in a leaf. It is capped at 1 + n_samples / 20.
    max_features : float, default=1.0
        Fraction of the features that each tree may use.
    subsample : float, default=1.0
        Fraction of the samples that each tree is fitted to.
    lam : float, default=0.0
        L2 penalty on the leaf values.
    max_bins : int, default=255
        Maximum number of bins of a feature.
    random_thresholds : bool, default=False
        Whether to try one random threshold for each feature, which gives a smoother model.
    loss : {"auto", "log_loss"}, default="auto"
        Both mean the log loss.
    metric : str, optional
        Ignored by the classifier.
    iters_per_step : int, default=10
        Iterations between two yields of `steps`.
    random_state : int or None, default=0
        Seed of the sampling.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        Sorted class labels.
    forest_ : Forest
        The trees.
    categories_ : dict of int to list
        The categories that the trees distinguish, by feature index.
    n_iter_ : int
        Number of completed iterations.
    """

    def decision_function(self, X: ArrayLike) -> Array:
        """Return the logits, or for two classes the log-odds of the second."""
        return self._compute_output(X)

    def _configure_objective(self, y: Array) -> tuple[dict[str, object], Array]:
        check_classification_loss(self.loss)
        if len(self.classes_) == 2:
            return {"objective": "binary"}, y
        return {"objective": "multiclass", "num_class": len(self.classes_)}, y

    def _convert_sums(self, sums: Array) -> Array:
        return sums[:, 0] if len(self.classes_) == 2 else sums

    def _convert_predictions(self, predictions: Array) -> Array:
        return predictions - 0.5  # the probability of the second of two classes is then a score


class GradientBoostingRegressor(RegressorMixin, _BaseGradientBoosting):
    """Gradient-boosted trees for one target.

    Parameters
    ----------
    loss : {"auto", "squared_error", "absolute_error", "poisson"}, default="auto"
        "auto" follows `metric`. "poisson" has a log link, and needs targets of at least 0.
    metric : str, optional
        The metric that the model is scored by. "mae" selects the absolute error.
    iters, learning_rate, max_leaf_nodes, min_samples_leaf, max_features, subsample, lam, \
max_bins, random_thresholds, iters_per_step, random_state
        As in `GradientBoostingClassifier`.

    Attributes
    ----------
    loss_ : str
        The loss that was minimized.
    target_offset_, target_scale_ : float
        The trees are fitted to (y − offset) / scale, since LightGBM's labels are float32.
    forest_, categories_, n_iter_
        As in `GradientBoostingClassifier`.
    """

    loss_: str
    target_offset_: float
    target_scale_: float

    def predict(self, X: ArrayLike) -> Array:
        """Return the predicted target of each sample."""
        return self._compute_output(X)

    def _configure_objective(self, y: Array) -> tuple[dict[str, object], Array]:
        self.loss_ = resolve_regression_loss(self.loss, self.metric, REGRESSION_OBJECTIVES)
        self.target_offset_ = float(y.mean())
        self.target_scale_ = float(y.std()) or 1.0
        if self.loss_ == "poisson":
            if y.min() < 0 or not y.any():
                raise ValueError("loss=poisson needs targets of at least 0, not all equal to 0")
            self.target_offset_ = 0.0
            self.target_scale_ = float(y.mean())
        labels = (y - self.target_offset_) / self.target_scale_
        return {"objective": REGRESSION_OBJECTIVES[self.loss_]}, labels

    def _convert_sums(self, sums: Array) -> Array:
        link_values = sums[:, 0]
        if self.loss_ == "poisson":
            return self._convert_predictions(np.exp(link_values))
        return self._convert_predictions(link_values)

    def _convert_predictions(self, predictions: Array) -> Array:
        return self.target_offset_ + self.target_scale_ * predictions
