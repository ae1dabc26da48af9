"""One interface to any estimator, whichever of the optional hooks it defines."""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator

from data.splits import Split
from models.base import (
    Array,
    ProbabilisticClassifier,
    StepwiseClassifier,
    StepwiseEstimator,
    predict_class_indices,
)
from models.meta.calibration import compute_decision_scores, to_score_matrix
from trainer.evaluation.predictions import ModelOutput
from trainer.training.boosting import Boosting, BoostingSnapshot, find_boosting
from trainer.utils.errors import TrainerError
from trainer.utils.types import StepMetrics

# Maps snapshots of one fit, in step order, to the output of each.
StagedPredictor = Callable[[Sequence[BaseEstimator]], list[ModelOutput]]


@dataclass(frozen=True)
class Step:
    """An estimator after one iteration, and the metrics that it yielded."""

    metrics: StepMetrics
    estimator: BaseEstimator


class EstimatorAdapter:
    """Calls the hooks that an estimator defines, and supplies defaults for the others."""

    def __init__(self, estimator: BaseEstimator, task_name: str) -> None:
        self.estimator = estimator
        self.task_name = task_name
        self._boosting: Boosting | None = None  # set by `iter_steps`

    def get_best_step_rule(self) -> str:
        """Return "validation", "last", or the name of a yielded metric to minimize."""
        return self.estimator.best_step_rule() if self._has_hook("best_step_rule") else "validation"

    def get_step_name(self) -> str:
        """Return what one step is, such as "epoch", for the axes of plots."""
        return self.estimator.get_step_name() if self._has_hook("get_step_name") else "step"

    def get_summary_metrics(self) -> StepMetrics:
        """Return the numbers of the `figures` hook."""
        figures = self.estimator.figures() if self._has_hook("figures") else {}
        return {name: float(value) for name, value in figures.items()}

    def get_arrays(self) -> dict[str, Array]:
        """Return the arrays of the `arrays` hook."""
        return self.estimator.arrays() if self._has_hook("arrays") else {}

    def iter_steps(self, train: Split) -> Iterator[Step]:
        """Fit, yielding a snapshot after each step: an iteration of `steps` or of boosting."""
        self._boosting = find_boosting(self.estimator)
        if self._boosting is not None:
            self._boosting.fit(train.X, train.y)
            for step in self._boosting.list_steps():
                yield Step({"step": step}, BoostingSnapshot(self._boosting, step))
            return
        if not self._has_hook("steps"):
            self.estimator.fit(train.X, train.y)
            yield Step({"step": 1}, self.estimator)
            return
        for number, yielded in enumerate(self.estimator.steps(train.X, train.y), start=1):
            metrics = {name: _to_builtin(value) for name, value in (yielded or {}).items()}
            yield Step({"step": number, **metrics}, self._take_snapshot())

    def make_staged_predictor(self, split: Split, labels_only: bool = False) -> StagedPredictor:
        """Return a function from snapshots to their outputs on `split`; call it after a step."""
        if self._boosting is not None:
            outputs = self._boosting.iter_outputs(split.X, labels_only)
            return lambda snapshots: [next(outputs) for _ in snapshots]
        if isinstance(self.estimator, StepwiseClassifier):
            compute_scores = self.estimator.make_staged_predictor(split.X)
            has_logits = isinstance(self.estimator, ProbabilisticClassifier) and not labels_only
            classes = self.estimator.classes_
            return lambda snapshots: [
                _convert_scores(scores, classes, has_logits) for scores in compute_scores(snapshots)
            ]
        if self.task_name == "classification":
            return lambda snapshots: [_classify(each, split, labels_only) for each in snapshots]
        if isinstance(self.estimator, StepwiseEstimator):
            predict = self.estimator.make_staged_predictor(split.X)
            return lambda snapshots: [ModelOutput(y_pred) for y_pred in predict(snapshots)]
        return lambda snapshots: [ModelOutput(each.predict(split.X)) for each in snapshots]

    def _take_snapshot(self) -> BaseEstimator:
        if self._has_hook("snapshot"):
            return self.estimator.snapshot()
        return copy.deepcopy(self.estimator)

    def _has_hook(self, name: str) -> bool:
        return callable(getattr(self.estimator, name, None))  # a Pipeline's `steps` is a list


def _to_builtin(value: float | np.generic) -> float:
    return value.item() if isinstance(value, np.generic | np.ndarray) else value


def _convert_scores(scores: Array, classes: Array, are_logits: bool) -> ModelOutput:
    y_proba = softmax(to_score_matrix(scores), axis=1) if are_logits else None
    return ModelOutput(predict_class_indices(scores), scores, y_proba, classes)


def _classify(estimator: BaseEstimator, split: Split, labels_only: bool) -> ModelOutput:
    """Collect the responses of a classifier from another package."""
    labels = np.ravel(estimator.predict(split.X))
    if not hasattr(estimator, "classes_"):
        classes, y_pred = np.unique(labels, return_inverse=True)
        return ModelOutput(y_pred, classes=classes)
    classes = np.asarray(estimator.classes_)
    y_pred = np.searchsorted(classes, labels).clip(max=len(classes) - 1)
    if not np.array_equal(classes[y_pred], labels):
        raise TrainerError(
            f"{type(estimator).__name__} predicts labels outside its sorted classes_."
        )
    y_score = None
    y_proba = None
    if hasattr(estimator, "decision_function") and not labels_only:
        y_score = compute_decision_scores(estimator, split.X)
    if hasattr(estimator, "predict_proba") and not labels_only:
        y_proba = np.asarray(estimator.predict_proba(split.X), np.float64)
    return ModelOutput(y_pred, y_score, y_proba, classes)
