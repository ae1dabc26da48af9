"""Permutation importance of a table's columns for an ensemble."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from data.splits import Split
from models.base import Array
from models.meta.calibration import CalibratedClassifier
from models.meta.ensemble import EnsembleClassifier, EnsembleRegressor
from models.meta.log_target import LogTargetRegressor
from trainer.evaluation.predictions import ModelOutput
from trainer.training.setup import JobSetup

MAX_PREDICTED_ROWS = 4000  # over all permuted columns together
MIN_ROWS = 30
REPEAT_COUNT = 2
MAX_MEMBERS = 2


def compute_permutation_importance(
    ensemble: EnsembleClassifier | EnsembleRegressor, held_out: Split, setup: JobSetup
) -> dict[str, Array]:
    """Return how much the loss of the heaviest members rises when each column is shuffled.

    `held_out` is the first fold, and is predicted by the models of that fold. The loss is the log
    loss or the RMSE, which vary less than counting metrics on few rows.
    """
    if not isinstance(held_out.X, pd.DataFrame):
        return {}
    names = list(held_out.X.columns)
    row_count = min(len(held_out), MAX_PREDICTED_ROWS // (REPEAT_COUNT * len(names)))
    if row_count < min(MIN_ROWS, len(held_out)):
        row_count = min(len(held_out), MAX_PREDICTED_ROWS // len(names))
    if row_count < min(MIN_ROWS, len(held_out)):
        return {}
    sample = held_out.take(slice(None, None, math.ceil(len(held_out) / row_count)))
    repeat_count = min(REPEAT_COUNT, max(1, MAX_PREDICTED_ROWS // (len(sample) * len(names))))

    # One frame holds the sample itself, then a copy for each column and repeat.
    rows = np.tile(np.arange(len(sample)), (1 + repeat_count * len(names), 1))
    rng = np.random.default_rng(0)
    columns = {}
    for index, name in enumerate(names):
        permuted_rows = rows.copy()
        copies = slice(1 + index * repeat_count, 1 + (index + 1) * repeat_count)
        permuted_rows[copies] = rng.permuted(rows[copies], axis=1)
        columns[name] = sample.X[name].array.take(permuted_rows.ravel())
    losses = _compute_losses(_select_first_fold(ensemble), pd.DataFrame(columns), sample, setup)
    increases = (losses[1:] - losses[0]).reshape(len(names), repeat_count)
    return {
        "importance_names": np.array(names, str),
        "importance_means": increases.mean(axis=1),
        "importance_stds": increases.std(axis=1),
    }


def _compute_losses(
    estimator: BaseEstimator, frame: pd.DataFrame, sample: Split, setup: JobSetup
) -> Array:
    evaluate = setup.task.make_evaluator(sample, setup.splits)
    copy_count = len(frame) // len(sample)
    if setup.splits.task == "classification":
        scorer = setup.task.scorers["log_loss"]
        parts = np.split(estimator.predict_proba(frame), copy_count)
        outputs = [
            ModelOutput(part.argmax(axis=1), None, part, estimator.classes_) for part in parts
        ]
    else:
        scorer = setup.task.scorers["rmse"]
        outputs = [ModelOutput(part) for part in np.split(estimator.predict(frame), copy_count)]
    return np.array([scorer.score(evaluate(output)) for output in outputs])


def _select_first_fold(ensemble: EnsembleClassifier | EnsembleRegressor) -> BaseEstimator:
    """Return the heaviest members, each reduced to its first fold model if it averages folds."""
    members = ensemble.members[:MAX_MEMBERS]
    total_weight = sum(member.weight for member in members)
    return type(ensemble)(
        [
            replace(
                member,
                estimator=_reduce_folds(member.estimator),
                weight=member.weight / total_weight,
            )
            for member in members
        ]
    )


def _reduce_folds(estimator: BaseEstimator) -> BaseEstimator:
    if isinstance(estimator, CalibratedClassifier | LogTargetRegressor):
        parameters = estimator.get_params(deep=False)
        return type(estimator)(**{**parameters, "estimator": _reduce_folds(estimator.estimator)})
    if isinstance(estimator, EnsembleClassifier | EnsembleRegressor):
        return type(estimator)([replace(estimator.members[0], weight=1.0)])
    return estimator
