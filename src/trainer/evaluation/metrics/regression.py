"""Regression metrics. Errors are averaged over all samples and targets."""

import numpy as np

from models.base import Array
from trainer.evaluation.predictions import Predictions
from trainer.evaluation.scorer import Scorer, compute_weighted_mean


def compute_rmse(predictions: Predictions, weights: Array) -> Array:
    return _compute_root_mean_square(predictions.y_pred - predictions.y_true, weights)


def compute_rmsle(predictions: Predictions, weights: Array) -> Array:
    """Negative predictions count as 0."""
    errors = np.log1p(np.maximum(predictions.y_pred, 0)) - np.log1p(predictions.y_true)
    return _compute_root_mean_square(errors, weights)


def compute_mae(predictions: Predictions, weights: Array) -> Array:
    errors = np.abs(predictions.y_pred - predictions.y_true)
    return compute_weighted_mean(errors.mean(axis=1), weights)


def compute_r2(predictions: Predictions, weights: Array) -> Array:
    """The mean over the targets. A constant target scores 1 if predicted exactly, otherwise 0."""
    centered = predictions.y_true - predictions.y_true.mean(axis=0)
    residual_sum = weights @ (predictions.y_pred - predictions.y_true) ** 2
    total_sum = weights @ centered**2 - (weights @ centered) ** 2 / weights.sum(
        axis=1, keepdims=True
    )
    unexplained = np.divide(residual_sum, total_sum, out=np.sign(residual_sum), where=total_sum > 0)
    return 1 - unexplained.mean(axis=1)


def _compute_root_mean_square(errors: Array, weights: Array) -> Array:
    return np.sqrt(compute_weighted_mean((errors**2).mean(axis=1), weights))


SCORERS = (
    Scorer("rmse", compute_rmse, greater_is_better=False),
    Scorer("r2", compute_r2),
    Scorer("mae", compute_mae, greater_is_better=False),
    Scorer("rmsle", compute_rmsle, greater_is_better=False, uses_log_target=True),
)
