"""A metric with its direction, and the model response that it needs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

import numpy as np

from models.base import Array
from trainer.evaluation.predictions import BasePredictions

PredictionsT = TypeVar("PredictionsT", bound=BasePredictions)
ResponseMethod = Literal["predict", "decision_function", "predict_proba"]
# Maps true positives, true counts and predicted counts, each (draws, classes), and the index of
# the positive class to one score per draw.
CountFunction = Callable[[Array, Array, Array, int], Array]


@dataclass(frozen=True)
class Scorer(Generic[PredictionsT]):
    """A validation metric.

    Attributes
    ----------
    name : str
        The metric is logged as `val_<name>`.
    score_func : callable
        Maps predictions and integer sample weights of shape (n_draws, n_samples) to one score per
        draw. A row of ones gives the plain score, and bootstrap counts give its distribution.
    greater_is_better : bool
        The direction in which the metric is selected.
    response_method : {"predict", "decision_function", "predict_proba"}
        The response that `score_func` reads.
    count_func : callable or None
        The metric as a function of class counts. If given, the decision threshold is tuned.
    is_binary : bool
        Whether the metric is defined for two classes only.
    is_rank_based : bool
        Whether an increasing transformation of binary scores leaves the metric unchanged.
    is_vectorized : bool
        False if each draw costs a Python call, so that fewer draws should be taken.
    uses_log_target : bool
        Whether regressors are fitted to log(1 + y) when this metric is selected.
    """

    name: str
    score_func: Callable[[PredictionsT, Array], Array]
    greater_is_better: bool = True
    response_method: ResponseMethod = "predict"
    count_func: CountFunction | None = None
    is_binary: bool = False
    is_rank_based: bool = False
    is_vectorized: bool = True
    uses_log_target: bool = False

    @property
    def sign(self) -> int:
        """The factor that makes higher values better."""
        return 1 if self.greater_is_better else -1

    def score(self, predictions: PredictionsT) -> float:
        """Return the metric with every sample counted once."""
        return float(self.score_func(predictions, np.ones((1, len(predictions))))[0])


def compute_weighted_mean(values: Array, weights: Array) -> Array:
    """Return the mean of one value per sample under each row of `weights`."""
    return weights @ values / weights.sum(axis=1)
