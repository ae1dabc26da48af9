"""A fitted estimator together with its preprocessor and input schema."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from data import formats
from data.schema import Samples, Schema, Targets
from data.splits import Split, TaskName
from models.base import Array
from trainer.training.responses import compute_response, write_response
from trainer.utils.imports import isolate_project_packages


@dataclass(frozen=True)
class TrainedModel:
    """A model that predicts from raw samples, as returned by `trainer.load`.

    Attributes
    ----------
    task : {"classification", "regression", "detection"}
        The learning problem.
    estimator : estimator
        The fitted estimator, which takes preprocessed samples.
    preprocessor : transformer or None
        The fitted preprocessor. None if the task uses no preprocessing.
    schema : Schema
        How input files are read and prediction files are written.
    returns_booleans : bool, default=True
        Whether the classes True and False are predicted as Booleans. If not, as text, which is
        what a model from version 0.1.0 does.
    """

    task: TaskName
    estimator: Any
    preprocessor: Any
    schema: Schema
    returns_booleans: bool = True

    def predict(self, X: Samples) -> Targets:
        """Predict labels, targets or boxes.

        Parameters
        ----------
        X : array, sparse matrix, data frame, sequence of images, or path
            Samples before preprocessing, or a file or image directory that holds them. The
            columns of a data frame are matched by name.

        Returns
        -------
        y_pred : ndarray, or list of ndarray
            One prediction per sample. For detection, a (n_boxes, 5) array per image.
        """
        with isolate_project_packages():
            y_pred = self.estimator.predict(self.transform(self._read_samples(X)))
        return self._restore_booleans(y_pred)

    def predict_proba(self, X: Samples) -> Array:
        """Predict class probabilities, if the estimator has them.

        Parameters
        ----------
        X : array, sparse matrix, data frame or path
            As in `predict`.

        Returns
        -------
        y_proba : ndarray of shape (n_samples, n_classes)
            The columns are in the order of `estimator.classes_`.
        """
        with isolate_project_packages():
            return self.estimator.predict_proba(self.transform(self._read_samples(X)))

    def transform(self, X: Samples) -> Samples:
        """Apply the preprocessor.

        Parameters
        ----------
        X : array, sparse matrix, data frame or sequence of images
            Samples in the form of the training samples.

        Returns
        -------
        features : array, sparse matrix, data frame or sequence of images
            The input of `estimator`.
        """
        if self.preprocessor is None:
            return X
        return self.preprocessor.transform(X)

    def write_predictions(self, path: Path, split: Split) -> Targets:
        """Write a prediction file, and `<stem>_probabilities.csv` if there are probabilities.

        Parameters
        ----------
        path : Path
            The prediction file.
        split : Split
            The samples and their ids.

        Returns
        -------
        y_pred : ndarray, or list of ndarray
            As in `predict`.
        """
        response = compute_response(self.estimator, self.transform(split.X))
        write_response(self.schema, path, split, response)
        return self._restore_booleans(response.y_pred)

    @property
    def has_boolean_labels(self) -> bool:
        """Whether `predict` converts the estimator's text labels to Booleans."""
        classes = sorted(name.lower() for name in self.schema.labels.text_classes)
        return self.returns_booleans and classes == ["false", "true"]

    def _restore_booleans(self, y_pred: Targets) -> Targets:
        if not self.has_boolean_labels:
            return y_pred
        return np.char.lower(np.asarray(y_pred, str)) == "true"

    def _read_samples(self, X: Samples) -> Samples:
        if isinstance(X, str | Path):
            return formats.read_samples(self.schema, Path(X)).X
        if self.preprocessor is None and isinstance(X, pd.DataFrame):
            X = self._convert_text_columns(X)
        return self.schema.validate_table(X)

    def _convert_text_columns(self, X: pd.DataFrame) -> pd.DataFrame:
        """Make text and Boolean values categorical text, which is how a file's are read."""
        X = X.copy(deep=False)
        for feature in self.schema.features:
            if feature.type != "text" or feature.name not in X:
                continue
            if pd.api.types.infer_dtype(X[feature.name]) in ("string", "boolean"):
                texts = X[feature.name].map(str, na_action="ignore")
                X[feature.name] = texts.astype("category")
        return X
