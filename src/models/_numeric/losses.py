"""The choice of a training loss, and the training metric that iterative models yield."""

from collections.abc import Collection

import numpy as np

from models._numeric.validation import check_choice
from models.base import Array, predict_class_indices

ABSOLUTE_ERROR_METRICS = ("mae", "neg_mean_absolute_error", "neg_median_absolute_error")


def resolve_regression_loss(loss: str, metric: str | None, choices: Collection[str]) -> str:
    """Return `loss`, or for "auto" the loss whose minimum is best by `metric`."""
    if check_choice("loss", loss, ("auto", *choices)) != "auto":
        return loss
    if str(metric).removeprefix("val_") in ABSOLUTE_ERROR_METRICS:
        return "absolute_error"
    return "squared_error"


def check_classification_loss(loss: str) -> None:
    """Raise `ValueError` unless `loss` selects the log loss."""
    check_choice("loss", loss, ("auto", "log_loss"))


def compute_training_metric(outputs: Array, y: Array) -> dict[str, float]:
    """Score decision scores against class indices, or predictions against float targets."""
    if y.dtype.kind == "f":
        return {"train_rmse": float(np.sqrt(np.mean(np.square(outputs - y))))}
    return {"train_accuracy": float(np.mean(predict_class_indices(outputs) == y))}
