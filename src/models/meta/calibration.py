"""Probabilities from decision scores, and decisions from probabilities."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit, logit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin

from models.base import Array, ArrayLike

# Maps parameters to the loss, its gradient and its Hessian.
Objective = Callable[[Array], tuple[float, Array, Array]]

MAX_NEWTON_ITERATIONS = 50
MAX_STEP_HALVINGS = 30
LOSS_TOLERANCE = 1e-9
HESSIAN_DAMPING = 1e-9
# The lower bound of the slope on standardized scores, so that calibration preserves their order.
MIN_SLOPE = 1e-3
MIN_PROBABILITY = 1e-12


def to_score_matrix(scores: Array) -> Array:
    """Return one column per class. A binary score becomes the difference of two columns."""
    if scores.ndim == 1:
        return np.column_stack([-scores / 2, scores / 2])
    return scores


def compute_log_probabilities(y_proba: Array) -> Array:
    """Return finite logarithms, for probabilities that may be 0."""
    return np.log(np.maximum(y_proba, MIN_PROBABILITY))


def convert_to_scores(y_proba: Array) -> Array:
    """Return log-probabilities, or for two classes the log-odds of the second."""
    log_proba = compute_log_probabilities(y_proba)
    if log_proba.shape[1] == 2:
        return log_proba[:, 1] - log_proba[:, 0]
    return log_proba


@dataclass(frozen=True)
class Calibrator:
    """Platt scaling for two classes, and temperature scaling (no intercept) for more."""

    slope: float
    intercept: float

    @classmethod
    def fit(cls, scores: Array, y_true: Array) -> Self:
        """Minimize the log loss of held-out `scores` for the class indices `y_true`."""
        scale = float(np.sqrt(np.mean(scores**2))) or 1.0
        if scores.ndim == 1:
            slope, intercept = _fit_sigmoid(scores / scale, y_true)
            return cls(slope / scale, intercept)
        return cls(_fit_temperature(scores / scale, y_true) / scale, 0.0)

    def predict_proba(self, scores: Array) -> Array:
        """Return one probability column per class."""
        return softmax(to_score_matrix(self.slope * scores + self.intercept), axis=1)


def _fit_sigmoid(scores: Array, y_true: Array) -> tuple[float, float]:
    """Fit slope and intercept to Platt's targets, which keep the optimum finite."""
    positive_count = np.count_nonzero(y_true)
    negative_count = len(y_true) - positive_count
    targets = np.where(y_true, 1 - 1 / (positive_count + 2), 1 / (negative_count + 2))
    features = np.stack([scores, np.ones_like(scores)])

    def evaluate(parameters: Array) -> tuple[float, Array, Array]:
        logits = parameters @ features
        y_proba = expit(logits)
        loss = np.sum(np.logaddexp(0, logits) - targets * logits)
        hessian = (features * (y_proba * (1 - y_proba))) @ features.T
        return loss, features @ (y_proba - targets), hessian

    prior_logit = float(logit(targets.mean()))
    slope, intercept = _minimize(evaluate, np.array([0.0, prior_logit]))
    if slope < MIN_SLOPE:
        return MIN_SLOPE, prior_logit
    return float(slope), float(intercept)


def _fit_temperature(scores: Array, y_true: Array) -> float:
    """Fit the inverse temperature, with one pseudo-sample spread evenly over the classes."""
    scores = scores - scores.max(axis=1, keepdims=True)
    smoothing = 1 / (len(y_true) + 1)
    true_scores = scores[np.arange(len(y_true)), y_true]
    target_sum = (1 - smoothing) * true_scores.sum() + smoothing * scores.mean(axis=1).sum()

    def evaluate(parameters: Array) -> tuple[float, Array, Array]:
        slope = max(parameters[0], 0.0)
        exponentials = np.exp(slope * scores)
        totals = exponentials.sum(axis=1)
        weighted = exponentials * scores
        means = weighted.sum(axis=1) / totals
        variances = (weighted * scores).sum(axis=1) / totals - means**2
        loss = np.log(totals).sum() - slope * target_sum
        return loss, np.array([means.sum() - target_sum]), np.array([[variances.sum()]])

    return max(float(_minimize(evaluate, np.zeros(1))[0]), MIN_SLOPE)


def _minimize(evaluate: Objective, parameters: Array) -> Array:
    """Newton's method with step halving. It runs at every training step, where SciPy's is slow."""
    loss, gradient, hessian = evaluate(parameters)
    for _ in range(MAX_NEWTON_ITERATIONS):
        step = np.linalg.solve(hessian + HESSIAN_DAMPING * np.eye(len(parameters)), gradient)
        if gradient @ step <= LOSS_TOLERANCE * loss:
            break
        for _ in range(MAX_STEP_HALVINGS):
            candidate = evaluate(parameters - step)
            if candidate[0] < loss:
                break
            step = step / 2
        else:
            break
        parameters = parameters - step
        loss, gradient, hessian = candidate
    return parameters


def choose_classes(y_proba: Array, offsets: Array) -> Array:
    """Return the index of the class with the highest log-probability plus offset."""
    return np.argmax(compute_log_probabilities(y_proba) + offsets, axis=1)


class CalibratedClassifier(ClassifierMixin, BaseEstimator):
    """A fitted classifier with calibrated probabilities and a tuned decision rule.

    Parameters
    ----------
    estimator : classifier
        The fitted classifier.
    calibrator : Calibrator or None
        Maps the decision scores of `estimator` to probabilities. None uses its `predict_proba`.
    offsets : ndarray of shape (n_classes,)
        Added to the log-probabilities before the most probable class is chosen.
    """

    def __init__(
        self, estimator: BaseEstimator, calibrator: Calibrator | None, offsets: Array
    ) -> None:
        self.estimator = estimator
        self.calibrator = calibrator
        self.offsets = offsets

    @property
    def classes_(self) -> Array:
        """The class labels, in the order of the probability columns."""
        return np.asarray(self.estimator.classes_)

    def predict_proba(self, X: ArrayLike) -> Array:
        """Return one probability column per class."""
        if self.calibrator is None:
            return self.estimator.predict_proba(X)
        return self.calibrator.predict_proba(compute_decision_scores(self.estimator, X))

    def predict(self, X: ArrayLike) -> Array:
        """Return the class labels under the tuned decision rule."""
        return self.classes_[choose_classes(self.predict_proba(X), self.offsets)]


def compute_decision_scores(estimator: BaseEstimator, X: ArrayLike) -> Array:
    """Return `decision_function`, or indicators of the predicted class if there is none."""
    if hasattr(estimator, "decision_function"):
        scores = np.asarray(estimator.decision_function(X), np.float64)
    else:
        scores = (np.reshape(estimator.predict(X), (-1, 1)) == estimator.classes_).astype(float)
    if scores.ndim == 2 and scores.shape[1] == 2:
        return scores[:, 1] - scores[:, 0]
    if scores.ndim == 2 and scores.shape[1] == 1:
        return scores[:, 0]
    return scores
