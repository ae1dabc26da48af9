"""A finished model's response to new samples, and the prediction files made from it."""

from dataclasses import dataclass
from pathlib import Path

from sklearn.base import BaseEstimator

from data import formats
from data.schema import Samples, Schema, Targets
from data.splits import Split
from data.submissions import write_probabilities, write_probability_submission
from models.base import Array, ProbabilisticClassifier
from models.meta.calibration import CalibratedClassifier, choose_classes
from models.meta.ensemble import EnsembleClassifier


@dataclass(frozen=True)
class Response:
    """Labels, targets or boxes, with class probabilities if the estimator has them."""

    y_pred: Targets
    y_proba: Array | None = None
    classes: Array | None = None


def compute_response(estimator: BaseEstimator, features: Samples) -> Response:
    """Predict, in one pass where the labels follow from the probabilities."""
    if not (hasattr(estimator, "predict_proba") and hasattr(estimator, "classes_")):
        return Response(estimator.predict(features))
    classes = estimator.classes_
    y_proba = estimator.predict_proba(features)
    if isinstance(estimator, CalibratedClassifier):
        y_pred = classes[choose_classes(y_proba, estimator.offsets)]
    elif isinstance(estimator, ProbabilisticClassifier | EnsembleClassifier):
        y_pred = classes[y_proba.argmax(axis=1)]
    else:
        y_pred = estimator.predict(features)
    return Response(y_pred, y_proba, classes)


def write_response(schema: Schema, path: Path, split: Split, response: Response) -> None:
    """Write the prediction file, and beside a file of labels any probabilities."""
    if response.y_proba is not None and schema.submission.probability_columns:
        write_probability_submission(schema, path, split, response.classes, response.y_proba)
        return
    formats.write_predictions(schema, path, split, response.y_pred)
    if response.y_proba is not None:
        probabilities_path = path.with_name(f"{path.stem}_probabilities.csv")
        write_probabilities(schema, probabilities_path, split, response.classes, response.y_proba)
