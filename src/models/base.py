"""Type aliases and base classes of the estimators that are fitted one step at a time."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from numpy import typing as npt
from scipy import sparse
from scipy.special import log_softmax, softmax
from sklearn.base import BaseEstimator, ClassifierMixin

Array: TypeAlias = npt.NDArray[Any]
# A validated feature matrix: dense or CSR.
Matrix: TypeAlias = Array | sparse.csr_matrix | sparse.csr_array
# Input before validation: also lists, data frames and sparse matrices of any format.
ArrayLike: TypeAlias = npt.ArrayLike | sparse.spmatrix | sparse.sparray
Steps: TypeAlias = Iterator[dict[str, float]]
# Maps snapshots to their outputs. Both types depend on the estimator.
StagedPredictor: TypeAlias = Callable[[Sequence[Any]], Sequence[Any]]


class StepwiseEstimator(BaseEstimator):
    """Base class of estimators that can be evaluated after each training iteration.

    A subclass implements `steps`, and may override `best_step_rule` and `make_staged_predictor`.
    It may also define `figures()`, which returns scalar metrics by name for the run's summary, and
    `arrays()`, which returns arrays by name to be written as CSV files.

    Attributes
    ----------
    n_features_in_ : int
        Number of features seen during fitting.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Column names seen during fitting. Defined only if `X` had string column names.
    """

    step_name: ClassVar[str] = "iteration"

    n_features_in_: int
    feature_names_in_: Array

    def steps(self, X: Any, y: Any) -> Steps:
        """Fit the estimator, yielding after each iteration.

        The estimator must be able to predict at every yield. Keep mutable training state in the
        generator, and never modify a fitted attribute in place: `snapshot` is a shallow copy.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training samples. A detector takes a sequence of images.
        y : array-like of shape (n_samples,)
            Targets.

        Yields
        ------
        metrics : dict of str to float
            The solver's metrics for this iteration, such as its objective.
        """
        raise NotImplementedError

    def fit(self, X: Any, y: Any) -> Self:
        """Run `steps` to completion.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training samples.
        y : array-like of shape (n_samples,)
            Targets.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        for _ in self.steps(X, y):
            pass
        return self

    def snapshot(self) -> Self:
        """Copy the estimator at the current step.

        Returns
        -------
        snapshot : object
            A shallow copy, which later steps do not change.
        """
        snapshot = object.__new__(type(self))
        snapshot.__dict__ = self.__dict__.copy()
        return snapshot

    def best_step_rule(self) -> str:
        """Name the rule that selects which step to keep.

        Returns
        -------
        rule : str
            "validation" for the best validation score, "last" for the last step, or the name of a
            metric that `steps` yields, for the step that minimizes it.
        """
        return "validation"

    def get_step_name(self) -> str:
        """Name the unit of a step, for the axes of plots.

        Returns
        -------
        name : str
            A singular noun, such as "iteration" or "epoch".
        """
        return self.step_name

    def make_staged_predictor(self, X: Any) -> StagedPredictor:
        """Build a function that evaluates snapshots of one fit on fixed samples.

        Override this to share computation between snapshots and between calls.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples to evaluate.

        Returns
        -------
        predict_stages : callable
            Maps a sequence of snapshots, in step order, to the output of each on `X`:
            `decision_function` for a classifier, otherwise `predict`.
        """
        if isinstance(self, ClassifierMixin):
            return lambda snapshots: [model.decision_function(X) for model in snapshots]
        return lambda snapshots: [model.predict(X) for model in snapshots]


def predict_class_indices(scores: Array) -> Array:
    """Convert decision scores to indices into `classes_`. A positive binary score gives 1."""
    if scores.ndim == 1:
        return (scores > 0).astype(np.intp)
    return scores.argmax(axis=1)


class StepwiseClassifier(ClassifierMixin, StepwiseEstimator):
    """Base class of stepwise classifiers. A subclass implements `decision_function`."""

    classes_: Array

    def predict(self, X: ArrayLike) -> Array:
        """Predict class labels.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Samples.

        Returns
        -------
        y_pred : ndarray of shape (n_samples,)
            The class with the highest decision score for each sample.
        """
        class_indices = predict_class_indices(self.decision_function(X))
        return self.classes_[class_indices]


class ProbabilisticClassifier(StepwiseClassifier):
    """A classifier whose decision scores are logits, or the log-odds of the second of 2 classes."""

    def predict_proba(self, X: ArrayLike) -> Array:
        """Predict class probabilities.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Samples.

        Returns
        -------
        y_proba : ndarray of shape (n_samples, n_classes)
            Probabilities, with columns in the order of `classes_`.
        """
        return softmax(self._compute_logits(X), axis=1)

    def predict_log_proba(self, X: ArrayLike) -> Array:
        """Predict the natural logarithms of the class probabilities.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Samples.

        Returns
        -------
        y_log_proba : ndarray of shape (n_samples, n_classes)
            Log-probabilities, with columns in the order of `classes_`.
        """
        return log_softmax(self._compute_logits(X), axis=1)

    def best_step_rule(self) -> str:
        """Keep the last step, which is the optimum."""
        return "last"

    def _compute_logits(self, X: ArrayLike) -> Array:
        scores = self.decision_function(X)
        if scores.ndim == 1:
            return np.stack([np.zeros_like(scores), scores]).T
        return scores
