"""Training a job with a validation set, or with cross-validation."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

from sklearn.base import BaseEstimator, TransformerMixin

from data.schema import Samples
from data.splits import Split, Splits
from data.splitters import make_folds
from models.base import Array
from models.meta.ensemble import EnsembleClassifier, EnsembleRegressor
from trainer.config.job_config import JobConfig
from trainer.evaluation.predictions import BasePredictions
from trainer.evaluation.tasks.base import ValidationResult
from trainer.training.callbacks import Callback
from trainer.training.cross_validation import CrossValidation
from trainer.training.loop import TrainingLoop
from trainer.training.recorder import StepRecorder
from trainer.training.responses import Response
from trainer.training.scoring import score_model
from trainer.training.setup import JobSetup, PreparedData
from trainer.training.trained_model import TrainedModel
from trainer.utils.types import StepMetrics

REFIT_NOTE = "The saved model was refitted on training and validation data together."
# folds=auto: the fold count for each maximum number of rows. More rows need only a hold-out.
AUTO_FOLD_COUNTS = {20_000: 6, 60_000: 4}

_VALIDATION_HASHES: WeakKeyDictionary[Splits, dict[int, str]] = WeakKeyDictionary()


@dataclass(frozen=True)
class TrainingResult:
    """The recorded steps of a job, and its model at the best step."""

    recorder: StepRecorder
    model: TrainedModel  # with postprocessing
    validation: ValidationResult
    holdout_metrics: StepMetrics = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    is_refitted: bool = False
    # Of an ensemble: its members' weights, its own score estimate, and data for its plots.
    member_weights: dict[str, float] = field(default_factory=dict)
    score_estimate: dict[str, float] | None = None
    plot_data: dict[str, Array] = field(default_factory=dict)
    test_response: Response | None = None  # if it is known without predicting
    train_features: Samples = None  # the preprocessed samples that `model` was fitted on


class Validator:
    """Runs the fits of one job."""

    def __init__(self, setup: JobSetup, callbacks: Sequence[Callback]) -> None:
        self.setup = setup
        self.callbacks = callbacks
        self._latest_fit: tuple[TrainingLoop, Split, Array | slice] | None = None

    def run(self) -> TrainingResult:
        """Train and validate as the job's config says."""
        if self.setup.config.folds:
            return self._cross_validate()
        result = self._validate()
        config = self.setup.config
        # After a time split the submitted model must have seen the latest rows. Any job may join
        # an ensemble, so there the refit cannot wait for the winner.
        if not (self.setup.splits.is_time_split or (config.refit and config.ensemble)):
            return result
        best = result.recorder.best
        model = refit_model(self.setup, best.metrics["step"], best.raw_predictions)
        notes = [*result.notes, REFIT_NOTE]
        return replace(result, model=model, notes=notes, is_refitted=True, train_features=None)

    def get_partial_result(self) -> TrainingResult | None:
        """After an interrupt, return the latest fit that has made a step."""
        if self._latest_fit is None:
            return None
        loop, samples, val_rows = self._latest_fit
        return self._make_loop_result(loop, samples.take(val_rows))

    def _record_latest_fit(
        self, loop: TrainingLoop, samples: Split, val_rows: Array | slice
    ) -> None:
        self._latest_fit = (loop, samples, val_rows)

    def _validate(self) -> TrainingResult:
        loop = TrainingLoop(self.setup, self.setup.prepare_holdout())
        val = self.setup.splits.val
        loop.run(self.callbacks, lambda step: self._record_latest_fit(loop, val, slice(None)))
        loop.recorder.history.check_score()
        return self._make_loop_result(loop, val)

    def _cross_validate(self) -> TrainingResult:
        splits = self.setup.splits
        folds = CrossValidation(self.setup, self.callbacks, self._record_latest_fit)
        held_out = folds.run()
        estimator, data = folds.make_final_model()
        result = self._make_result(estimator, data, folds.recorder, held_out)
        origin = f"was fitted on all {len(folds.pool)}"
        if isinstance(estimator, EnsembleClassifier | EnsembleRegressor):
            origin = "averages the fold models"
        result.notes.append(
            f"{len(held_out)} samples were each scored in one of {folds.fold_count} folds; "
            f"the saved model {origin}."
        )
        if splits.val_is_carved:
            return result
        holdout_metrics = score_model(result.model, splits.val, self.setup.metric.scorer)
        return replace(result, holdout_metrics=holdout_metrics)

    def _make_loop_result(self, loop: TrainingLoop, val: Split) -> TrainingResult:
        return self._make_result(loop.recorder.best.estimator, loop.data, loop.recorder, val)

    def _make_result(
        self,
        estimator: BaseEstimator,
        data: PreparedData,
        recorder: StepRecorder,
        val: Split,
    ) -> TrainingResult:
        best = recorder.best
        model = make_model(self.setup, estimator, data.preprocessor, best.raw_predictions)
        validation = ValidationResult(
            estimator, self.setup.splits, val, best.predictions, recorder.first.predictions
        )
        notes = self.setup.postprocessor.describe(best.raw_predictions)
        return TrainingResult(recorder, model, validation, notes=notes, train_features=data.train.X)


def make_model(
    setup: JobSetup,
    estimator: BaseEstimator,
    preprocessor: TransformerMixin | None,
    held_out: BasePredictions,
) -> TrainedModel:
    """Return the model to save, with the job's postprocessing fitted on `held_out`."""
    estimator = setup.postprocessor.wrap(estimator, held_out)
    return TrainedModel(setup.splits.task, estimator, preprocessor, setup.schema)


def refit_model(setup: JobSetup, step: float, held_out: BasePredictions) -> TrainedModel:
    """Fit on training and validation data together, up to `step`."""
    data = setup.prepare_refit()
    return make_model(
        setup, TrainingLoop(setup, data).fit_to_step(step), data.preprocessor, held_out
    )


def resolve_fold_count(config: JobConfig, splits: Splits) -> JobConfig:
    """Replace `folds=auto` by a count, or by a hold-out for a large table or a validation file."""
    if config.folds != "auto":
        return config
    row_count = len(splits.train) + len(splits.val)
    counts = (count for max_rows, count in AUTO_FOLD_COUNTS.items() if row_count <= max_rows)
    return replace(config, folds=next(counts, None) if splits.val_is_carved else None)


def compute_validation_hash(splits: Splits, fold_count: int) -> str:
    """Return a hash that is equal for jobs that are scored on the same samples."""
    if not fold_count:
        return splits.sample_hashes["val"]
    hashes = _VALIDATION_HASHES.setdefault(splits, {})
    if fold_count not in hashes:
        val_indices = [val for _, val in make_folds(splits, fold_count)[1]]
        held_out_hash = splits.val_is_carved and splits.sample_hashes["val"]
        content = Split([splits.sample_hashes["train"], held_out_hash, val_indices])
        hashes[fold_count] = content.content_hash
    return hashes[fold_count]
