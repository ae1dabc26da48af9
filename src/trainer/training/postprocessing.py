"""What the selection metric adds around an estimator: a log target, calibration, a threshold."""

from dataclasses import replace
from typing import Generic

import numpy as np
from sklearn.base import BaseEstimator

from data.splits import Split, Splits
from models.base import Array
from models.meta.calibration import CalibratedClassifier, Calibrator, choose_classes
from models.meta.log_target import LogTargetRegressor, invert_log_target
from trainer.evaluation.predictions import ModelOutput, Predictions
from trainer.evaluation.scorer import PredictionsT, Scorer
from trainer.evaluation.tasks import AnyScorer, get_task
from trainer.evaluation.thresholds import tune_offsets
from trainer.utils.errors import TrainerError

CROSS_FIT_PARTS = 5


class Postprocessor(Generic[PredictionsT]):
    """Leaves targets, outputs and the estimator unchanged."""

    changes_outputs = False
    reads_scores = False

    def transform_targets(self, train: Split) -> Split:
        """Return the samples with the targets that the estimator is fitted to."""
        return train

    def transform_output(self, output: ModelOutput) -> ModelOutput:
        """Undo `transform_targets` on the estimator's output."""
        return output

    def cross_fit(self, held_out: PredictionsT) -> PredictionsT:
        """Return the predictions to score, each postprocessed without its own label."""
        return held_out

    def wrap(self, estimator: BaseEstimator, held_out: PredictionsT) -> BaseEstimator:
        """Return the estimator to save, with postprocessing fitted on all of `held_out`."""
        return estimator

    def describe(self, held_out: PredictionsT) -> list[str]:
        """Return notes for the summary."""
        return []


class LogTarget(Postprocessor[Predictions]):
    """Fits log(1 + y), on which the squared error is the squared logarithmic error of y."""

    changes_outputs = True

    def transform_targets(self, train: Split) -> Split:
        return replace(train, y=np.log1p(train.y))

    def transform_output(self, output: ModelOutput) -> ModelOutput:
        return ModelOutput(invert_log_target(np.asarray(output.y_pred)))

    def wrap(self, estimator: BaseEstimator, held_out: Predictions) -> BaseEstimator:
        return LogTargetRegressor(estimator)

    def describe(self, held_out: Predictions) -> list[str]:
        return ["The model was fitted to log(1 + y), and its predictions are transformed back."]


class Calibration(Postprocessor[Predictions]):
    """Calibrates a classifier that has no probabilities, and tunes the metric's threshold."""

    reads_scores = True

    def __init__(self, scorer: Scorer[Predictions], recalibrates: bool = False) -> None:
        self.scorer = scorer
        self.recalibrates = recalibrates  # whether existing probabilities are replaced too

    def cross_fit(self, held_out: Predictions) -> Predictions:
        if self._is_identity(held_out):
            return held_out
        parts = assign_parts(held_out, CROSS_FIT_PARTS)
        # A binary ranking is unchanged by one calibrator, but would be shuffled by several.
        is_ranking = self.scorer.is_rank_based and held_out.class_count == 2
        if is_ranking or not parts.any():
            return _apply(held_out, *self._fit(held_out))
        y_pred = np.empty(len(held_out), np.intp)
        y_proba = np.empty((len(held_out), held_out.class_count))
        for part in np.unique(parts):
            rule = self._fit(held_out.take(parts != part))
            processed = _apply(held_out.take(parts == part), *rule)
            y_pred[parts == part] = processed.y_pred
            y_proba[parts == part] = processed.y_proba
        return replace(held_out, y_pred=y_pred, y_proba=y_proba)

    def wrap(self, estimator: BaseEstimator, held_out: Predictions) -> BaseEstimator:
        if not hasattr(estimator, "predict_proba"):  # stored predictions are already calibrated
            held_out = replace(held_out, y_proba=None)
        if self._is_identity(held_out):
            return estimator
        if not hasattr(estimator, "classes_"):
            raise TrainerError(
                f"Calibration for metric={self.scorer.name} needs a classifier that sets classes_."
            )
        assert held_out.classes is not None
        calibrator, offsets = self._fit(held_out)
        known_indices = np.searchsorted(held_out.classes, estimator.classes_)
        return CalibratedClassifier(estimator, calibrator, offsets[known_indices])

    def describe(self, held_out: Predictions) -> list[str]:
        notes = []
        if self._needs_calibrator(held_out):
            notes.append("Probabilities were calibrated on the held-out decision scores.")
        if self.scorer.count_func:
            notes.append(
                f"The decision threshold was tuned for {self.scorer.name} on held-out rows."
            )
        return notes

    def _is_identity(self, held_out: Predictions) -> bool:
        return not self._needs_calibrator(held_out) and self.scorer.count_func is None

    def _needs_calibrator(self, held_out: Predictions) -> bool:
        return held_out.y_proba is None or self.recalibrates

    def _fit(self, held_out: Predictions) -> tuple[Calibrator | None, Array]:
        calibrator = None
        offsets = np.zeros(held_out.class_count)
        if self._needs_calibrator(held_out):
            calibrator = Calibrator.fit(_get_scores(held_out), held_out.y_true)
        if self.scorer.count_func:
            offsets = tune_offsets(_apply(held_out, calibrator, offsets), self.scorer.count_func)
        return calibrator, offsets


def _apply(predictions: Predictions, calibrator: Calibrator | None, offsets: Array) -> Predictions:
    y_proba = predictions.y_proba
    if calibrator is not None:
        y_proba = calibrator.predict_proba(_get_scores(predictions))
    assert y_proba is not None
    return replace(predictions, y_pred=choose_classes(y_proba, offsets), y_proba=y_proba)


def _get_scores(predictions: Predictions) -> Array:
    """Return what `compute_decision_scores` gives for the estimator of these predictions."""
    if predictions.y_score is not None:
        return predictions.y_score
    if predictions.class_count == 2:
        return 2.0 * predictions.y_pred - 1
    return np.eye(predictions.class_count)[predictions.y_pred]


def assign_parts(held_out: Predictions, part_count: int) -> Array:
    """Return a part per sample: whole groups, or else equal shares of each class."""
    if held_out.groups is not None:
        return np.unique(held_out.groups, return_inverse=True)[1] % part_count
    ranks = np.argsort(np.argsort(held_out.y_true.reshape(len(held_out), -1)[:, 0], kind="stable"))
    return ranks % part_count


def unwrap_estimator(estimator: BaseEstimator) -> BaseEstimator:
    """Return the estimator that `Postprocessor.wrap` was given."""
    if isinstance(estimator, CalibratedClassifier | LogTargetRegressor):
        return estimator.estimator
    return estimator


def make_postprocessor(
    scorer: AnyScorer | None, splits: Splits, needs_probabilities: bool
) -> Postprocessor:
    """Choose the postprocessing for the selected scorer, and check that it suits the labels."""
    if scorer is not None and scorer.uses_log_target:
        lowest_label = min(np.min(splits.train.y), np.min(splits.val.y))
        if lowest_label < 0:
            raise TrainerError(
                f"metric={scorer.name} needs labels of at least 0, not {lowest_label:g}."
            )
        return LogTarget()
    if splits.task != "classification":
        return Postprocessor()
    scorer = scorer or get_task("classification").scorers["accuracy"]
    class_count = len(splits.classes)
    if scorer.is_binary and class_count > 2:
        raise TrainerError(
            f"metric={scorer.name} is for two classes, and the label has {class_count}. "
            "Use metric=macro_f1."
        )
    reads_labels = scorer.response_method == "predict" and scorer.count_func is None
    reads_margins = scorer.response_method == "decision_function" and class_count == 2
    if (reads_labels or reads_margins) and not needs_probabilities:
        return Postprocessor()
    return Calibration(scorer)
