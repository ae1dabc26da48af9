"""The training loop: take an estimator's steps, score them, and report them to callbacks."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import cache

from sklearn.base import BaseEstimator

from data.splits import Split
from models._numeric.clock import solver_clock
from models._numeric.sample_pool import use_sample_pool
from trainer.evaluation.predictions import BasePredictions
from trainer.training.adapter import EstimatorAdapter, StagedPredictor, Step
from trainer.training.build import build_estimator
from trainer.training.callbacks import Callback, EarlyStopping, StepEvent, notify_step_end
from trainer.training.recorder import ScoredStep
from trainer.training.scoring import add_prefix
from trainer.training.setup import JobSetup, PreparedData
from trainer.utils.types import StepMetrics

# Fast steps are scored together, which for a linear model is one matrix product.
MAX_BATCH_STEPS = 64
MAX_BATCH_SECONDS = 0.2
FIT_TIME = "fit_time"

BatchEvaluator = Callable[[Sequence[Step]], list[BasePredictions]]


class TrainingLoop:
    """One estimator on one training set. After an interrupt, `recorder` holds the steps so far."""

    def __init__(self, setup: JobSetup, data: PreparedData) -> None:
        task_name = setup.splits.task
        self.setup = setup
        self.data = data
        self.adapter = EstimatorAdapter(build_estimator(setup.config, task_name), task_name)
        self.best_step_rule = self.adapter.get_best_step_rule()
        self.recorder = setup.make_recorder(self.best_step_rule)
        self.patience: int | None = None
        if self.best_step_rule == "validation":
            default_patience = setup.config.get_metadata("model").get("patience")
            self.patience = setup.config.patience or default_patience

    def run(
        self,
        callbacks: Sequence[Callback],
        retain: Callable[[ScoredStep], None] = lambda step: None,
        fold: str | None = None,
    ) -> None:
        """Train and score until the estimator finishes or a callback stops it."""
        if self.patience:
            callbacks = [*callbacks, EarlyStopping(self.patience)]
        assert self.data.val is not None
        with use_sample_pool(self.data.train.X, self.data.val.X):
            for batch in self._iter_scored_batches(self.data.val):
                for step in batch:
                    self.recorder.add(step)
                    retain(step)
                    event = StepEvent(step.metrics, self.recorder.history, fold, step is batch[-1])
                    if notify_step_end(callbacks, event):
                        return

    def fit_to_step(self, last_step: float) -> BaseEstimator:
        """Train without scoring. A solver that stops at a tolerance runs until it does."""
        with use_sample_pool(self.data.train.X):
            for step in self._iter_steps():
                if self.best_step_rule != "last" and step.metrics["step"] >= last_step:
                    break
        return step.estimator

    def _iter_steps(self) -> Iterator[Step]:
        """Yield the steps with their cumulative solver time, without scoring and compilation."""
        fit_seconds = 0.0
        resumed_at = solver_clock.get_seconds()
        for step in self.adapter.iter_steps(
            self.setup.postprocessor.transform_targets(self.data.train)
        ):
            fit_seconds += solver_clock.get_seconds() - resumed_at
            step.metrics[FIT_TIME] = round(fit_seconds, 6)
            yield step
            resumed_at = solver_clock.get_seconds()

    def _iter_scored_batches(self, val: Split) -> Iterator[list[ScoredStep]]:
        postprocessor = self.setup.postprocessor
        evaluate_val = self._make_evaluator(val, labels_only=False)
        evaluate_train = self._make_evaluator(self.data.train, labels_only=True)
        for batch in _iter_batches(self._iter_steps(), self._get_max_batch_steps):
            raw_steps = evaluate_val(batch)
            scored_steps = [postprocessor.cross_fit(raw) for raw in raw_steps]
            val_rows = self.setup.score_steps(scored_steps)
            train_rows = self._score_training_set(batch, evaluate_train)
            columns = zip(batch, raw_steps, scored_steps, train_rows, val_rows, strict=True)
            yield [
                ScoredStep(_merge_metrics(step.metrics, train | val), raw, scored, step.estimator)
                for step, raw, scored, train, val in columns
            ]

    def _get_max_batch_steps(self) -> int:
        """Return a batch size that takes no step beyond an early stop."""
        if not self.patience:
            return MAX_BATCH_STEPS
        return min(MAX_BATCH_STEPS, self.patience - self.recorder.history.steps_since_best)

    def _score_training_set(self, batch: list[Step], evaluate: BatchEvaluator) -> list[StepMetrics]:
        """Compute the training metrics that the estimator does not yield on the right scale."""
        task = self.setup.task
        scorers = [
            task.scorers[name]
            for name in task.train_metrics
            if f"train_{name}" not in batch[0].metrics or self.setup.postprocessor.changes_outputs
        ]
        if not scorers:
            return [{} for _ in batch]
        return [add_prefix("train", row) for row in task.score_steps(evaluate(batch), scorers)]

    def _make_evaluator(self, split: Split, labels_only: bool) -> BatchEvaluator:
        evaluate = self.setup.task.make_evaluator(split, self.setup.splits)
        transform_output = self.setup.postprocessor.transform_output

        @cache
        def get_predictor() -> StagedPredictor:  # needs an estimator that has made a step
            return self.adapter.make_staged_predictor(split, labels_only)

        def evaluate_batch(batch: Sequence[Step]) -> list[BasePredictions]:
            outputs = get_predictor()([step.estimator for step in batch])
            return [evaluate(transform_output(output)) for output in outputs]

        return evaluate_batch


def _merge_metrics(yielded: StepMetrics, computed: StepMetrics) -> StepMetrics:
    """Order the columns: step, training metrics, validation metrics, the estimator's own."""
    leading = {
        name: value for name, value in yielded.items() if name.startswith(("step", "train_"))
    }
    return leading | computed | yielded | computed


def _iter_batches(steps: Iterator[Step], get_max_steps: Callable[[], int]) -> Iterator[list[Step]]:
    """Yield the first step alone, for early feedback. An interrupt first flushes the batch."""
    batch: list[Step] = []
    deadline = 0.0
    while True:
        try:
            batch.append(next(steps))
        except (StopIteration, KeyboardInterrupt) as end:
            if batch:
                yield batch
            if isinstance(end, StopIteration):
                return
            raise
        if len(batch) >= get_max_steps() or time.monotonic() >= deadline:
            yield batch
            batch = []
            deadline = time.monotonic() + MAX_BATCH_SECONDS
