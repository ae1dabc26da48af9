"""Regression on the logarithm of the target."""

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin

from models.base import Array, ArrayLike

# exp of this, squared, is still a finite float64.
MAX_LOG_TARGET = 300.0


def invert_log_target(log_predictions: Array) -> Array:
    """Invert log(1 + y), giving finite predictions of at least 0."""
    return np.expm1(np.clip(log_predictions, 0, MAX_LOG_TARGET))


class LogTargetRegressor(RegressorMixin, BaseEstimator):
    """A regressor that was fitted to log(1 + y), and predicts y.

    Parameters
    ----------
    estimator : regressor
        The fitted regressor.
    """

    def __init__(self, estimator: BaseEstimator) -> None:
        self.estimator = estimator

    def predict(self, X: ArrayLike) -> Array:
        """Return predictions on the scale of the original target."""
        return invert_log_target(self.estimator.predict(X))
