"""Fitting the folds of a job, and pooling their held-out predictions step by step."""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from data.splits import Fold, Split
from data.splitters import make_folds
from models._numeric.threads import map_chunks
from models.base import Array, StepwiseEstimator
from models.meta.ensemble import Member, make_ensemble
from trainer.evaluation.predictions import BasePredictions, Predictions
from trainer.training.adapter import EstimatorAdapter
from trainer.training.build import build_estimator
from trainer.training.callbacks import Callback, StepEvent, notify_step_end
from trainer.training.loop import TrainingLoop
from trainer.training.recorder import ScoredStep, StepRecorder
from trainer.training.setup import JobSetup, PreparedData
from trainer.utils.types import StepMetrics

# Folds run in threads between these numbers of feature values. Below, the GIL leaves nothing to
# gain. Above, one fit uses every core, and each further thread would hold a copy of the data.
MIN_THREADED_VALUES = 10_000
MAX_THREADED_VALUES = 20_000_000
NO_ROWS = np.empty(0, np.intp)
T = TypeVar("T")


@dataclass
class FoldSteps:
    """What is retained of each step of one fold."""

    val_indices: Array
    preprocessor: TransformerMixin | None
    rows: list[StepMetrics] = field(default_factory=list)
    predictions: list[BasePredictions] = field(default_factory=list)
    estimators: list[BaseEstimator] = field(default_factory=list)  # only if folds are averaged


class _SharedCallbacks(Callback):
    """Calls the callbacks from one thread at a time, and stops every fit once `stop` is set."""

    def __init__(self, callbacks: Sequence[Callback]) -> None:
        self.callbacks = callbacks
        self.stop = threading.Event()
        self._lock = threading.Lock()

    def on_step_end(self, event: StepEvent) -> bool:
        with self._lock:
            return self.stop.is_set() or notify_step_end(self.callbacks, event)


class CrossValidation:
    """Fits the folds of a job. `on_step` gets the loop and the validation rows of each step."""

    def __init__(
        self,
        setup: JobSetup,
        callbacks: Sequence[Callback],
        on_step: Callable[[TrainingLoop, Split, Array], None],
    ) -> None:
        self.setup = setup
        self.callbacks = callbacks
        self.on_step = on_step
        self.fold_count = int(setup.config.folds or 0)
        self.pool, self._remaining_folds = _enumerate_folds(setup, self.fold_count)
        estimator = build_estimator(setup.config, setup.splits.task)
        self.best_step_rule = EstimatorAdapter(estimator, setup.splits.task).get_best_step_rule()
        self.recorder = setup.make_recorder(self.best_step_rule)
        # Other packages' estimators may not be thread-safe.
        self._is_thread_safe = isinstance(estimator, StepwiseEstimator)
        # After a time split, only a model that is fitted on all rows has seen the latest ones.
        self._averages_folds = (
            setup.config.ensemble
            and setup.task.supports_ensembles
            and not setup.splits.is_time_split
        )
        self._shared_callbacks = _SharedCallbacks(callbacks)
        self._lock = threading.Lock()
        self._folds: dict[int, FoldSteps] = {}
        self._final_fit: tuple[BaseEstimator, PreparedData] | None = None

    def run(self) -> Split:
        """Fit every fold, record the pooled steps, and return the scored samples in order."""
        value_count = math.prod(getattr(self.pool.X, "shape", (0,)))
        is_threaded = (
            self._is_thread_safe and MIN_THREADED_VALUES <= value_count <= MAX_THREADED_VALUES
        )
        # A final fit that does not depend on the best step is one more task for the threads.
        task_count = self.fold_count + (self.best_step_rule == "last" and not self._averages_folds)
        try:
            work = math.inf if is_threaded else 0
            map_chunks(self._run_next_task, task_count, work=work, size=1, blas=True)
        finally:
            self._shared_callbacks.stop.set()
        folds = self._list_folds()
        _record_pooled_steps(self.setup, folds, self.recorder, self.callbacks)
        return self.pool.take(np.concatenate([fold.val_indices for fold in folds]))

    def make_final_model(self) -> tuple[BaseEstimator, PreparedData]:
        """Return the averaged fold models, or else a fit on all rows, and its training data."""
        if self._averages_folds:
            members = [
                Member(
                    _get_step(fold.estimators, self.recorder.history.best_index),
                    fold.preprocessor,
                    1 / len(self._folds),
                )
                for fold in self._list_folds()
            ]
            if all(self._has_every_class(member.estimator) for member in members):
                ensemble = make_ensemble(members, self.setup.splits.task)
                return ensemble, PreparedData(None, self.pool, None)
        return self._final_fit or self._fit_all_rows(self.recorder.history.best_row["step"])

    def _list_folds(self) -> list[FoldSteps]:
        return [self._folds[number] for number in sorted(self._folds)]

    def _has_every_class(self, estimator: BaseEstimator) -> bool:
        if self.setup.splits.task != "classification":
            return True
        return hasattr(estimator, "classes_") and len(estimator.classes_) == len(
            self.setup.splits.classes
        )

    def _run_next_task(self, start: int, stop: int) -> None:
        with self._lock:
            numbered_fold = next(self._remaining_folds, None)
        try:
            if numbered_fold is not None:
                self._fit_fold(*numbered_fold)
            elif start == self.fold_count:
                self._final_fit = self._fit_all_rows(math.inf)
        except BaseException:
            self._shared_callbacks.stop.set()
            raise

    def _fit_all_rows(self, last_step: float) -> tuple[BaseEstimator, PreparedData]:
        data = self.setup.prepare_fold(self.pool, np.arange(len(self.pool)), NO_ROWS)
        return TrainingLoop(self.setup, data).fit_to_step(last_step), data

    def _fit_fold(self, number: int, fold: Fold) -> None:
        train_indices, val_indices = fold
        data = self.setup.prepare_fold(self.pool, train_indices, val_indices)
        loop = TrainingLoop(self.setup, data)
        steps = FoldSteps(val_indices, data.preprocessor if self._averages_folds else None)

        def retain(step: ScoredStep) -> None:
            self.on_step(loop, self.pool, val_indices)
            if steps.rows and self.best_step_rule == "last":  # the previous step cannot be kept
                steps.predictions[-1] = self._drop_unscored_responses(steps.predictions[-1])
                steps.estimators.clear()
            steps.rows.append(step.metrics)
            steps.predictions.append(step.raw_predictions)
            if self._averages_folds:
                steps.estimators.append(step.estimator)

        loop.run([self._shared_callbacks], retain, f"fold {number}/{self.fold_count}")
        if not steps.rows:
            loop.recorder.history.check_score()
        self._folds[number] = steps

    def _drop_unscored_responses(self, predictions: BasePredictions) -> BasePredictions:
        """Free multiclass scores unless a metric reads them."""
        if not isinstance(predictions, Predictions) or predictions.class_count <= 2:
            return predictions
        if self.setup.postprocessor.reads_scores:
            return predictions
        return replace(predictions, y_score=None, y_proba=None)


def _enumerate_folds(setup: JobSetup, fold_count: int) -> tuple[Split, Iterator[tuple[int, Fold]]]:
    pool, folds = make_folds(setup.splits, fold_count)
    if pool.row_indices is None:
        pool = replace(pool, row_indices=np.arange(len(pool)))
    return pool, enumerate(folds, start=1)


def _record_pooled_steps(
    setup: JobSetup, folds: list[FoldSteps], recorder: StepRecorder, callbacks: Sequence[Callback]
) -> None:
    """Score each step on all held-out predictions together; a mean of small folds is biased.

    Other metrics are means over the folds.
    """
    longest_rows = max((fold.rows for fold in folds), key=len)
    for index, template in enumerate(longest_rows):
        rows = [_get_step(fold.rows, index) for fold in folds]
        parts = [_get_step(fold.predictions, index) for fold in folds]
        raw = setup.task.predictions_type.concatenate(parts)
        scored = setup.postprocessor.cross_fit(raw)
        means = {
            name: sum(row.get(name, math.nan) for row in rows) / len(rows) for name in template
        }
        metrics = means | setup.score_steps([scored])[0] | {"step": template["step"]}
        recorder.add(ScoredStep(metrics, raw, scored))
        is_last = index + 1 == len(longest_rows)
        notify_step_end(callbacks, StepEvent(metrics, recorder.history, None, is_last))
    recorder.history.check_score()


def _get_step(steps: Sequence[T], index: int) -> T:
    """A fold that ended early keeps its last step."""
    return steps[min(index, len(steps) - 1)]
