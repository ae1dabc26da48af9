"""Base classes of the models whose output is w·x + b."""

from collections.abc import Sequence

import numpy as np
from sklearn.utils import Tags

from models._numeric.threads import map_chunks
from models._numeric.validation import validate_prediction_data
from models.base import (
    Array,
    ArrayLike,
    Matrix,
    StagedPredictor,
    StepwiseClassifier,
    StepwiseEstimator,
)

VALUES_PER_CHUNK = 1 << 18
MIN_CHUNK_ROWS = 64
WEIGHTS_PER_BATCH = 1 << 22  # Of the snapshots that one matrix product evaluates.


def compute_linear_outputs(X: Matrix, weights: Array, biases: Array) -> Array:
    """Compute X·wᵀ + b in float64, with shape (len(weights), n_samples)."""
    if not isinstance(X, np.ndarray):
        return np.add((X @ weights.T).T, biases[:, None], order="C")
    outputs = np.empty((len(weights), len(X)))

    def fill_chunk(start: int, stop: int) -> None:
        outputs[:, start:stop] = (X[start:stop] @ weights.T + biases).T

    chunk_size = max(MIN_CHUNK_ROWS, VALUES_PER_CHUNK // X.shape[1])
    map_chunks(fill_chunk, len(X), work=X.size * len(weights), size=chunk_size, blas=True)
    return outputs


class LinearModel(StepwiseEstimator):
    """A model that sets `coef_`, with a row for each output, and `intercept_` at each step."""

    coef_: Array
    intercept_: Array | float

    def make_staged_predictor(self, X: ArrayLike) -> StagedPredictor:
        samples = validate_prediction_data(self, X)
        batch_size = max(1, WEIGHTS_PER_BATCH // self.coef_.size)

        def predict_stages(snapshots: Sequence[LinearModel]) -> list[Array]:
            outputs: list[Array] = []
            for start in range(0, len(snapshots), batch_size):
                batch = snapshots[start : start + batch_size]
                weights = np.vstack([model.coef_ for model in batch], dtype=np.float64)
                biases = np.hstack([model.intercept_ for model in batch])
                stacked = compute_linear_outputs(samples, weights, biases)
                outputs.extend(stacked.reshape(len(batch), -1, samples.shape[0]))
            if self._has_one_output():
                return [output[0] for output in outputs]
            return [output.T for output in outputs]

        return predict_stages

    def arrays(self) -> dict[str, Array]:
        """Return the weights `w`, of shape (n_features, n_outputs), and the biases `b`."""
        return {"w": np.atleast_2d(self.coef_).T, "b": np.atleast_1d(self.intercept_)}

    def _has_one_output(self) -> bool:
        return len(self.coef_) == 1

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class LinearClassifier(StepwiseClassifier, LinearModel):
    """A classifier whose `coef_` has a row for each class, or one row for two classes."""

    def decision_function(self, X: ArrayLike) -> Array:
        """Compute the decision scores w·x + b.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Samples.

        Returns
        -------
        scores : ndarray of shape (n_samples,) or (n_samples, n_classes)
            With two classes, a positive score predicts `classes_[1]`.
        """
        return self.make_staged_predictor(X)([self])[0]
