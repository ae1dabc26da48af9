"""Scorers around scikit-learn's named scorers and around functions from conf/scorer/."""

import warnings
from collections.abc import Callable
from functools import cache, partial
from typing import get_args

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from models.base import Array
from trainer.config.catalog import ConfigNode
from trainer.config.instantiate import instantiate_component
from trainer.evaluation.metrics.probabilities import get_positive_scores, get_probabilities
from trainer.evaluation.predictions import Predictions
from trainer.evaluation.scorer import ResponseMethod, Scorer
from trainer.utils.errors import TrainerError, format_error

RESPONSE_METHODS: tuple[ResponseMethod, ...] = get_args(ResponseMethod)
SklearnScorer = Callable[[BaseEstimator, None, Array], float]


def make_configured_scorer(name: str, node: ConfigNode) -> Scorer[Predictions]:
    """Build the scorer of conf/scorer/<name>.yaml. Further keys are arguments of its function."""
    function_node = dict(node)
    greater_is_better = function_node.pop("greater_is_better", None)
    response_method = function_node.pop("response_method", None) or "predict"
    if isinstance(response_method, list) and response_method:
        response_method = response_method[0]  # every classifier is given all three responses
    if not isinstance(greater_is_better, bool):
        raise TrainerError(f"conf/scorer/{name}.yaml must set greater_is_better to true or false.")
    if response_method not in RESPONSE_METHODS:
        raise TrainerError(
            f"conf/scorer/{name}.yaml: response_method must be one of "
            f"{', '.join(RESPONSE_METHODS)}, not {response_method!r}."
        )
    function = instantiate_component({**function_node, "_partial_": True})

    def score(predictions: Predictions) -> float:
        y_true = _decode_targets(predictions.y_true, predictions)
        if response_method == "predict":
            return function(y_true, _decode_targets(predictions.y_pred, predictions))
        return function(y_true, _get_response(predictions, response_method))

    return _make_scorer(name, score, greater_is_better, response_method)


@cache
def find_sklearn_scorer(name: str, task_name: str) -> Scorer[Predictions] | None:
    """Return scikit-learn's scorer `name` if it accepts the targets of this task."""
    from sklearn.metrics import get_scorer, get_scorer_names

    if name not in get_scorer_names() or task_name == "detection":
        return None
    sklearn_scorer = get_scorer(name)
    response_method = _probe_response_method(sklearn_scorer, task_name)
    if response_method is None:
        return None
    score = partial(_call_sklearn_scorer, sklearn_scorer, response_method)
    return _make_scorer(name, score, True, response_method)


def _make_scorer(
    name: str,
    score: Callable[[Predictions], float],
    greater_is_better: bool,
    response_method: ResponseMethod,
) -> Scorer[Predictions]:
    def score_draws(predictions: Predictions, weights: Array) -> Array:
        """A resampled draw on which the function fails, as for a missing class, scores NaN."""
        scores = np.full(len(weights), np.nan)
        for draw, counts in enumerate(weights.astype(np.intp)):
            try:
                with warnings.catch_warnings(action="ignore"):
                    scores[draw] = score(predictions.take(np.arange(len(counts)).repeat(counts)))
            except (ValueError, TypeError, ZeroDivisionError) as error:
                if (counts == 1).all():
                    raise TrainerError(f"metric={name} failed: {format_error(error)}") from error
        return scores

    return Scorer(name, score_draws, greater_is_better, response_method, is_vectorized=False)


def _decode_targets(targets: Array, predictions: Predictions) -> Array:
    """Return class labels, or regression targets as a vector if there is one target."""
    if predictions.classes is not None:
        return predictions.classes[targets]
    return targets[:, 0] if targets.shape[1] == 1 else targets


def _get_response(predictions: Predictions, response_method: ResponseMethod) -> Array:
    """Return a column per class, or for two classes the column of the positive class."""
    if predictions.class_count == 2 and response_method == "decision_function":
        return get_positive_scores(predictions)
    if response_method == "decision_function" and predictions.y_score is not None:
        return predictions.y_score
    if predictions.class_count == 2:
        return get_probabilities(predictions)[:, predictions.positive_index]
    return get_probabilities(predictions)


class _StoredResponse(BaseEstimator):
    """An estimator whose only response method returns a stored array."""

    def __init__(self, method: ResponseMethod, response: Array, classes: Array | None) -> None:
        self.classes_ = classes
        setattr(self, method, _name_function(lambda X: response, method))


class _StoredClassifier(ClassifierMixin, _StoredResponse): ...


class _StoredRegressor(RegressorMixin, _StoredResponse): ...


def _name_function(function: Callable[[None], Array], name: str) -> Callable[[None], Array]:
    function.__name__ = name  # scikit-learn dispatches on the name of the response method
    return function


def _call_sklearn_scorer(
    sklearn_scorer: SklearnScorer, response_method: ResponseMethod, predictions: Predictions
) -> float:
    """Pass classes as indices. Of two classes, the positive one is 1, as scikit-learn expects."""
    if predictions.classes is None:
        y_pred = _decode_targets(predictions.y_pred, predictions)
        y_true = _decode_targets(predictions.y_true, predictions)
        return sklearn_scorer(_StoredRegressor("predict", y_pred, None), None, y_true)
    classes = np.arange(predictions.class_count)
    codes = classes if predictions.positive_index else classes[::-1]
    if response_method == "predict":
        response = codes[predictions.y_pred]
    elif response_method == "predict_proba":
        response = get_probabilities(predictions)[:, codes]
    else:
        response = _get_response(predictions, response_method)
    estimator = _StoredClassifier(response_method, response, classes)
    return sklearn_scorer(estimator, None, codes[predictions.y_true])


def _probe_response_method(sklearn_scorer: SklearnScorer, task_name: str) -> ResponseMethod | None:
    """Find the response that the scorer reads, for which scikit-learn has no public attribute."""
    labels = np.array([0, 1, 1, 0])
    y_proba = np.array([[0.8, 0.2], [0.3, 0.7], [0.6, 0.4], [0.5, 0.5]])
    regression = Predictions(y_proba[:, :1], y_proba[:, 1:])
    classification = Predictions(labels, labels, y_proba[:, 1], y_proba, classes=np.arange(2))

    def can_score(response_method: ResponseMethod, predictions: Predictions) -> bool:
        try:
            # Clustering scorers only warn about continuous targets.
            with warnings.catch_warnings(action="ignore" if predictions.class_count else "error"):
                _call_sklearn_scorer(sklearn_scorer, response_method, predictions)
        except (AttributeError, ValueError, UserWarning):
            return False
        return True

    if can_score("predict", regression):
        return "predict" if task_name == "regression" else None
    if task_name == "regression":
        return None
    return next((each for each in RESPONSE_METHODS if can_score(each, classification)), None)
