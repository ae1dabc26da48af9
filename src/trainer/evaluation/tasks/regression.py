"""Regression of one or more targets."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from data.splits import Split, Splits
from data.submissions import write_validation_predictions
from trainer.evaluation.metrics import regression
from trainer.evaluation.predictions import ModelOutput, Predictions
from trainer.evaluation.tasks.base import (
    VAL_PREDICTIONS_FILE,
    Task,
    ValidationResult,
    index_scorers,
)


class Regression(Task[Predictions]):
    """Predictions have a row for each sample and a column for each target."""

    predictions_type = Predictions
    scorers = index_scorers(*regression.SCORERS)
    default_metrics = ("rmse", "r2")
    train_metrics = ("rmse",)

    def make_evaluator(self, split: Split, splits: Splits) -> Callable[[ModelOutput], Predictions]:
        y_true = np.asarray(split.y, float).reshape(len(split), -1)

        def evaluate(output: ModelOutput) -> Predictions:
            y_pred = np.reshape(output.y_pred, y_true.shape)
            return Predictions(y_true, y_pred, row_indices=split.row_indices, groups=split.groups)

        return evaluate

    def write_validation_files(
        self, directory: Path, validation: ValidationResult[Predictions]
    ) -> None:
        path = directory / VAL_PREDICTIONS_FILE
        write_validation_predictions(
            validation.splits.schema, path, validation.val, validation.best.y_pred
        )
