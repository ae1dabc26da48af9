"""What all fits of one job share."""

import json
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from sklearn.base import TransformerMixin

from data.schema import Schema
from data.splits import Split, Splits
from data.splitters import RandomHoldout
from models._numeric.cache import get_shared_cache, hash_matrix
from models.base import Array
from trainer.config.instantiate import instantiate_component
from trainer.config.job_config import JobConfig
from trainer.evaluation.metric_selection import resolve_selection_metric
from trainer.evaluation.predictions import BasePredictions
from trainer.evaluation.tasks import AnyScorer, get_task
from trainer.training.history import History
from trainer.training.postprocessing import make_postprocessor
from trainer.training.recorder import StepRecorder
from trainer.training.scoring import add_prefix, score_predictions
from trainer.utils.errors import TrainerError
from trainer.utils.types import StepMetrics

# With more folds their copies of the data would only displace each other from the cache.
MAX_CACHED_FOLDS = 20


@dataclass(frozen=True)
class PreparedData:
    """A preprocessor that was fitted on `train`, and the samples that it transformed."""

    preprocessor: TransformerMixin | None
    train: Split
    val: Split | None


class JobSetup:
    """The task, metric and postprocessing of a job, and the preparation of its data."""

    def __init__(self, config: JobConfig, splits: Splits) -> None:
        self.config = config
        self.splits = splits
        self.task = get_task(splits.task)
        self.metric = resolve_selection_metric(config, splits.task)
        self.schema = _adapt_submission(
            splits.schema, self.metric.scorer if config.metric else None
        )
        needs_probabilities = bool(self.schema.submission.probability_columns)
        self.postprocessor = make_postprocessor(self.metric.scorer, splits, needs_probabilities)
        # Enabled here only in a sweep. A single job prepares each fold once, and retains none.
        self._sweep_cache = get_shared_cache()

    def make_recorder(self, best_step_rule: str) -> StepRecorder:
        """Return a recorder with an empty history."""
        is_metric_explicit = self.config.metric is not None
        return StepRecorder(History.for_rule(best_step_rule, self.metric, is_metric_explicit))

    def score_steps(self, steps: Sequence[BasePredictions]) -> list[StepMetrics]:
        """Return the `val_*` metrics of successive steps."""
        rows = score_predictions(self.task, steps, self.metric.scorer)
        return [add_prefix("val", row) for row in rows]

    def prepare_holdout(self) -> PreparedData:
        """Preprocess the training and validation splits."""
        return self._sweep_cache.get_or_compute(
            self._make_cache_key("holdout"),
            lambda: self._prepare(self.splits.train, self.splits.val),
        )

    def prepare_refit(self) -> PreparedData:
        """Preprocess the training and validation splits as one training set."""
        return self._sweep_cache.get_or_compute(
            self._make_cache_key("refit"),
            lambda: self._prepare(self.splits.train.concatenate(self.splits.val), None),
        )

    def prepare_fold(self, pool: Split, train_indices: Array, val_indices: Array) -> PreparedData:
        """Preprocess one fold of `pool`, or all of it if `val_indices` is empty."""

        def prepare() -> PreparedData:
            if not len(val_indices):
                return self._prepare(pool, None)
            return self._prepare(pool.take(train_indices), pool.take(val_indices))

        if int(self.config.folds or 0) > MAX_CACHED_FOLDS:
            return prepare()
        key = self._make_cache_key((hash_matrix(train_indices), hash_matrix(val_indices)))
        return self._sweep_cache.get_or_compute(key, prepare)

    def _make_cache_key(self, rows: Hashable) -> Hashable:
        config = self.config
        seed = config.seed if config.train_size else None
        settings = json.dumps([config.dataset, config.preprocess, config.train_size, seed])
        return (
            "prepared",
            self.splits.content_hash,
            settings,
            self.postprocessor.changes_outputs,
            rows,
        )

    def _prepare(self, train: Split, val: Split | None) -> PreparedData:
        train = self._limit_rows(train)
        if not (self.task.uses_preprocessing and self.config.preprocess):
            return PreparedData(None, train, val)
        preprocessor = self._build_preprocessor()
        targets = self.postprocessor.transform_targets(train).y
        if hasattr(preprocessor, "fit_transform"):
            features = preprocessor.fit_transform(train.X, targets)
        else:
            features = preprocessor.fit(train.X, targets).transform(train.X)
        if val is not None:
            val = replace(val, X=preprocessor.transform(val.X))
        return PreparedData(preprocessor, replace(train, X=features), val)

    def _build_preprocessor(self) -> TransformerMixin:
        """Instantiate it, and pass what the data set knows to any parameter that asks for it."""
        preprocessor = instantiate_component(self.config.preprocess)
        column_lists = {
            "extrapolated_columns": self.splits.extrapolated_columns,
            "categorical_columns": self.splits.schema.categorical_columns,
        }
        parameters = preprocessor.get_params() if hasattr(preprocessor, "get_params") else {}
        for name, columns in column_lists.items():
            if name in parameters and not parameters[name] and columns:
                preprocessor.set_params(**{name: list(columns)})
        return preprocessor

    def _limit_rows(self, train: Split) -> Split:
        """Apply `train_size`: a seeded subset, stratified by class, in the original order."""
        size = self.config.train_size
        if size is None:
            return train
        if isinstance(size, int) and size > len(train):
            raise TrainerError(f"train_size={size} is more than the {len(train)} training samples.")
        share = size if isinstance(size, float) else size / len(train)
        if round(share * len(train)) == len(train):
            return train
        # The rows to omit are a hold-out, so every class keeps a row and smaller sets are nested.
        splitter = RandomHoldout(1 - share, self.config.seed, self.splits.task == "classification")
        ((kept_indices, _),) = splitter.split(np.arange(len(train)), train.y)
        return train.take(kept_indices)


def _adapt_submission(schema: Schema, scorer: AnyScorer | None) -> Schema:
    """Let an explicit metric decide whether a sample's one column holds labels or probabilities."""
    submission = schema.submission
    names = [name for name in submission.header if name != submission.id_name]
    if scorer is None or schema.pos_label is None or len(names) != 1:
        return schema
    columns = {} if scorer.response_method == "predict" else {names[0]: schema.pos_label}
    return replace(schema, submission=replace(submission, probability_columns=columns))
