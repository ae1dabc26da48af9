"""Classification: class indices, scores and probabilities, and the confusion matrix."""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from data.splits import Split, Splits
from data.submissions import write_validation_predictions
from models.base import Array
from models.meta.calibration import to_score_matrix
from trainer.evaluation.metrics import labels, probabilities
from trainer.evaluation.predictions import ModelOutput, Predictions
from trainer.evaluation.scorer import Scorer
from trainer.evaluation.tasks.base import (
    VAL_PREDICTIONS_FILE,
    Table,
    Task,
    ValidationResult,
    index_scorers,
)
from trainer.utils.types import StepMetrics

MAX_STORED_MISTAKES = 32
MAX_TABULATED_CLASSES = 1000


class Classification(Task[Predictions]):
    """Predictions refer to the sorted classes of the training and the scored samples together."""

    predictions_type = Predictions
    scorers = index_scorers(*labels.SCORERS, *probabilities.SCORERS)
    default_metrics = ("accuracy", "balanced_accuracy", "macro_f1", "ap")
    train_metrics = ("accuracy",)

    def make_evaluator(self, split: Split, splits: Splits) -> Callable[[ModelOutput], Predictions]:
        classes = splits.classes
        positive_index = splits.positive_index
        y_true = np.searchsorted(classes, np.asarray(split.y))

        def evaluate(output: ModelOutput) -> Predictions:
            if output.classes is not None and len(output.classes) < len(classes):
                output = _add_missing_classes(
                    output, np.searchsorted(classes, output.classes), classes
                )
            y_pred = np.asarray(output.y_pred)
            return Predictions(
                y_true,
                y_pred,
                output.y_score,
                output.y_proba,
                split.row_indices,
                split.groups,
                classes,
                positive_index,
            )

        return evaluate

    def list_default_scorers(self, predictions: Predictions) -> list[Scorer[Predictions]]:
        has_scores = predictions.y_score is not None or predictions.y_proba is not None
        has_ranking = predictions.class_count == 2 and has_scores
        scorers = super().list_default_scorers(predictions)
        return [scorer for scorer in scorers if has_ranking or not scorer.is_rank_based]

    def score_steps(
        self, steps: Sequence[Predictions], scorers: Sequence[Scorer[Predictions]]
    ) -> list[StepMetrics]:
        """Reuse the metrics of labels, and only those, while no predicted label changes."""
        continuous_scorers = [scorer for scorer in scorers if scorer.response_method != "predict"]
        rows = super().score_steps(steps[:1], scorers)
        for previous, step in pairwise(steps):
            has_same_labels = previous.y_pred.tobytes() == step.y_pred.tobytes()
            stale_scorers = continuous_scorers if has_same_labels else scorers
            rows.append(rows[-1] | {scorer.name: scorer.score(step) for scorer in stale_scorers})
        return rows

    def compute_plot_data(self, validation: ValidationResult[Predictions]) -> dict[str, Array]:
        splits = validation.splits
        best = validation.best
        assert best.classes is not None
        names = [str(splits.class_names.get(label, label)) for label in best.classes.tolist()]
        plot_data = {"class_names": np.array(names)}
        mistakes = np.flatnonzero(best.y_true != best.y_pred)
        if splits.image_shape and len(mistakes):
            if best.y_score is not None and best.y_score.ndim == 1:
                mistakes = mistakes[np.argsort(-np.abs(best.y_score[mistakes]), kind="stable")]
            mistakes = mistakes[:MAX_STORED_MISTAKES]
            pixels = validation.val.X[mistakes].astype(np.float32)
            plot_data["mistakes"] = mistakes
            plot_data["mistake_images"] = pixels.reshape(-1, *splits.image_shape)
        return plot_data

    def write_validation_files(
        self, directory: Path, validation: ValidationResult[Predictions]
    ) -> None:
        best = validation.best
        classes = validation.splits.classes
        write_validation_predictions(
            validation.splits.schema,
            directory / VAL_PREDICTIONS_FILE,
            validation.val,
            classes[best.y_pred],
            classes,
            best.y_proba,
        )

    def make_tables(self, arrays: Mapping[str, Array]) -> dict[str, Table]:
        names = arrays["class_names"].tolist()
        if len(names) > MAX_TABULATED_CLASSES:
            return {}
        counts = compute_confusion_matrix(arrays).tolist()
        rows = [[name, *row] for name, row in zip(names, counts, strict=True)]
        return {"confusion.csv": [["true \\ predicted", *names], *rows]}


def compute_confusion_matrix(arrays: Mapping[str, Array]) -> Array:
    """Count the validation samples by true class (rows) and predicted class (columns)."""
    class_count = len(arrays["class_names"])
    cells = arrays["y_true"] * class_count + arrays["y_pred"]
    return np.bincount(cells, minlength=class_count**2).reshape(class_count, class_count)


def _add_missing_classes(output: ModelOutput, known_indices: Array, classes: Array) -> ModelOutput:
    """Give the classes that a fit never saw the lowest score and a probability of 0."""

    def widen(columns: Array, fill_value: float) -> Array:
        widened = np.full((len(columns), len(classes)), fill_value)
        widened[:, known_indices] = columns
        return widened

    y_score = None
    y_proba = None
    if output.y_score is not None:
        scores = to_score_matrix(output.y_score)
        y_score = widen(scores, float(scores.min()))
    if output.y_proba is not None:
        y_proba = widen(output.y_proba, 0.0)
    return ModelOutput(known_indices[output.y_pred], y_score, y_proba, classes)
