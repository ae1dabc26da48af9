"""Metrics of predicted class labels."""

from functools import partial

import numpy as np

from models.base import Array
from trainer.evaluation.predictions import Predictions
from trainer.evaluation.scorer import CountFunction, Scorer, compute_weighted_mean


def compute_accuracy(predictions: Predictions, weights: Array) -> Array:
    return compute_weighted_mean(predictions.y_true == predictions.y_pred, weights)


def compute_balanced_accuracy(correct: Array, actual: Array, predicted: Array, _: int) -> Array:
    return _average_over_present_classes(correct, actual)


def compute_macro_f1(correct: Array, actual: Array, predicted: Array, _: int) -> Array:
    return _average_over_present_classes(2 * correct, actual + predicted)


def compute_f1(correct: Array, actual: Array, predicted: Array, positive_index: int) -> Array:
    return (2 * correct / np.maximum(actual + predicted, 1))[:, positive_index]


def compute_mcc(correct: Array, actual: Array, predicted: Array, _: int) -> Array:
    """Matthews' correlation coefficient, which is 0 where either labeling is constant."""
    total = actual.sum(axis=1)
    covariance = correct.sum(axis=1) * total - (actual * predicted).sum(axis=1)
    actual_variance = total**2 - (actual**2).sum(axis=1)
    predicted_variance = total**2 - (predicted**2).sum(axis=1)
    return covariance / np.sqrt(np.maximum(actual_variance * predicted_variance, 1))


def _average_over_present_classes(numerators: Array, denominators: Array) -> Array:
    ratios = numerators / np.maximum(denominators, 1)
    return ratios.sum(axis=1) / (denominators > 0).sum(axis=1)


def _score_class_counts(
    count_func: CountFunction, predictions: Predictions, weights: Array
) -> Array:
    draw_count = len(weights)
    first_bins = predictions.class_count * np.arange(draw_count)[:, None]
    bin_count = predictions.class_count * draw_count

    def count_by_class(labels: Array, counts: Array) -> Array:
        totals = np.bincount((first_bins + labels).ravel(), counts.ravel(), bin_count)
        return totals.reshape(draw_count, -1)

    is_correct = predictions.y_true == predictions.y_pred
    return count_func(
        count_by_class(predictions.y_true, weights * is_correct),
        count_by_class(predictions.y_true, weights),
        count_by_class(predictions.y_pred, weights),
        predictions.positive_index,
    )


def _make_count_scorer(
    name: str, count_func: CountFunction, is_binary: bool = False
) -> Scorer[Predictions]:
    score_func = partial(_score_class_counts, count_func)
    return Scorer(name, score_func, count_func=count_func, is_binary=is_binary)


SCORERS = (
    Scorer("accuracy", compute_accuracy),
    _make_count_scorer("balanced_accuracy", compute_balanced_accuracy),
    _make_count_scorer("macro_f1", compute_macro_f1),
    _make_count_scorer("f1", compute_f1, is_binary=True),
    _make_count_scorer("mcc", compute_mcc),
)
