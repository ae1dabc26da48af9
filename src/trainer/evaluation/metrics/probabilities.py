"""Metrics of class probabilities and of the ranking that scores induce."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from models.base import Array
from trainer.evaluation.predictions import Predictions
from trainer.evaluation.scorer import Scorer, compute_weighted_mean

EPSILON = np.finfo(np.float64).eps  # scikit-learn clips probabilities at this distance from 0 and 1
RankingMetric = Callable[[Array, Array, Array], Array]  # of is_positive, scores and weights


def get_probabilities(predictions: Predictions) -> Array:
    """Return `y_proba`, which calibration provides for a metric that needs it."""
    assert predictions.y_proba is not None
    return predictions.y_proba


def get_positive_scores(predictions: Predictions) -> Array:
    """Return binary scores that increase with the positive class."""
    if predictions.y_score is None:
        return get_probabilities(predictions)[:, predictions.positive_index]
    return predictions.y_score if predictions.positive_index else -predictions.y_score


def compute_log_loss(predictions: Predictions, weights: Array) -> Array:
    true_proba = get_probabilities(predictions)[np.arange(len(predictions)), predictions.y_true]
    return compute_weighted_mean(-np.log(np.clip(true_proba, EPSILON, 1 - EPSILON)), weights)


def compute_brier_score(predictions: Predictions, weights: Array) -> Array:
    """The squared error summed over classes, halved for two classes as in scikit-learn."""
    indicators = predictions.y_true[:, None] == np.arange(predictions.class_count)
    errors = ((get_probabilities(predictions) - indicators) ** 2).sum(axis=1)
    if predictions.class_count == 2:
        errors /= 2
    return compute_weighted_mean(errors, weights)


def compute_average_precision(predictions: Predictions, weights: Array) -> Array:
    if predictions.class_count > 2:
        return _average_one_vs_rest(_integrate_precision, predictions, weights)
    is_positive = predictions.y_true == predictions.positive_index
    scores = get_positive_scores(predictions)
    return np.nan_to_num(_integrate_precision(is_positive, scores, weights))


def compute_roc_auc(predictions: Predictions, weights: Array) -> Array:
    if predictions.class_count > 2:
        return _average_one_vs_rest(_integrate_roc, predictions, weights)
    scores = get_probabilities(predictions)[:, predictions.positive_index]
    is_positive = predictions.y_true == predictions.positive_index
    return _integrate_roc(is_positive, scores, weights)


def count_by_threshold(is_positive: Array, scores: Array) -> tuple[Array, Array]:
    """Count the positives, and all samples, at the k highest distinct scores, for k = 0, 1, …"""
    _, ranks = np.unique(-scores, return_inverse=True)
    positives = np.bincount(ranks, weights=is_positive)
    totals = np.bincount(ranks).astype(float)
    return np.append(0, positives.cumsum()), np.append(0, totals.cumsum())


class _Ranking:
    """The samples of one class by descending score, with their cumulative weights in each draw."""

    def __init__(self, is_member: Array, scores: Array, weights: Array) -> None:
        rows = np.flatnonzero(is_member)
        rows = rows[np.argsort(-scores[rows])]
        self.negated_scores = -scores[rows]
        self.weights = weights.take(rows, axis=1)
        self._cumulative = np.zeros((len(weights), len(rows) + 1))
        np.cumsum(self.weights, axis=1, out=self._cumulative[:, 1:])
        self.total = self._cumulative[:, -1]

    def sum_above(self, other: "_Ranking", include_ties: bool) -> Array:
        """Return the weight that is ranked above each sample of `other`."""
        side: Literal["left", "right"] = "right" if include_ties else "left"
        counts = np.searchsorted(self.negated_scores, other.negated_scores, side)
        return self._cumulative.take(counts, axis=1)


def _integrate_precision(is_positive: Array, scores: Array, weights: Array) -> Array:
    positives = _Ranking(is_positive, scores, weights)
    negatives = _Ranking(~is_positive, scores, weights)
    true_positives = positives.sum_above(positives, include_ties=True)
    false_positives = negatives.sum_above(positives, include_ties=True)
    precision = true_positives / np.maximum(true_positives + false_positives, 1)
    return _divide(np.einsum("dp,dp->d", positives.weights, precision), positives.total)


def _integrate_roc(is_positive: Array, scores: Array, weights: Array) -> Array:
    positives = _Ranking(is_positive, scores, weights)
    negatives = _Ranking(~is_positive, scores, weights)
    doubled_errors = negatives.sum_above(positives, include_ties=False)  # a tie counts half
    doubled_errors += negatives.sum_above(positives, include_ties=True)
    error_count = np.einsum("dp,dp->d", positives.weights, doubled_errors) / 2
    pair_count = positives.total * negatives.total
    return _divide(pair_count - error_count, pair_count)


def _average_one_vs_rest(metric: RankingMetric, predictions: Predictions, weights: Array) -> Array:
    """Average `metric` over the classes for which it is defined."""
    y_proba = get_probabilities(predictions)
    scores = np.array(
        [
            metric(predictions.y_true == index, y_proba[:, index], weights)
            for index in range(predictions.class_count)
        ]
    )
    return _divide(np.nansum(scores, axis=0), np.isfinite(scores).sum(axis=0))


def _divide(numerators: Array, denominators: Array) -> Array:
    """Divide, giving NaN where the denominator is 0."""
    return numerators / np.where(denominators > 0, denominators, np.nan)


SCORERS = (
    Scorer(
        "ap", compute_average_precision, response_method="decision_function", is_rank_based=True
    ),
    Scorer("roc_auc", compute_roc_auc, response_method="predict_proba", is_rank_based=True),
    Scorer("log_loss", compute_log_loss, greater_is_better=False, response_method="predict_proba"),
    Scorer("brier", compute_brier_score, greater_is_better=False, response_method="predict_proba"),
)
