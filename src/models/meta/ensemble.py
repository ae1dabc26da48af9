"""Weighted averages of fitted models, each with its own preprocessor."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin
from sklearn.utils.metaestimators import available_if

from models.base import Array, ArrayLike, predict_class_indices
from models.meta.calibration import compute_decision_scores, convert_to_scores


@dataclass(frozen=True)
class Member:
    """A fitted estimator, the preprocessor of its input, and its weight in the average."""

    estimator: BaseEstimator
    preprocessor: TransformerMixin | None
    weight: float


class _Ensemble(BaseEstimator):
    def __init__(self, members: list[Member]) -> None:
        self.members = members

    def _average(self, respond: Callable[[BaseEstimator, ArrayLike], Array], X: ArrayLike) -> Array:
        weighted_responses = []
        for member in self.members:
            features = X if member.preprocessor is None else member.preprocessor.transform(X)
            weighted_responses.append(member.weight * respond(member.estimator, features))
        return np.sum(weighted_responses, axis=0)


class EnsembleRegressor(RegressorMixin, _Ensemble):
    """The weighted mean of the predictions of fitted regressors.

    Parameters
    ----------
    members : list of Member
        The regressors, with weights that sum to 1.
    """

    def predict(self, X: ArrayLike) -> Array:
        """Return the mean prediction for each sample."""
        return self._average(lambda estimator, features: estimator.predict(features), X)


class EnsembleClassifier(ClassifierMixin, _Ensemble):
    """The weighted mean of the probabilities of fitted classifiers, or else of their scores.

    Parameters
    ----------
    members : list of Member
        Classifiers with the same `classes_`, and weights that sum to 1.
    """

    @property
    def classes_(self) -> Array:
        """The class labels, in the order of the probability columns."""
        return np.asarray(self.members[0].estimator.classes_)

    def _has_probabilities(self) -> bool:
        return all(hasattr(member.estimator, "predict_proba") for member in self.members)

    @available_if(_has_probabilities)
    def predict_proba(self, X: ArrayLike) -> Array:
        """Return the mean probability of each class."""
        return self._average(lambda estimator, features: estimator.predict_proba(features), X)

    def decision_function(self, X: ArrayLike) -> Array:
        """Return the logits of the mean probabilities, or the mean decision scores."""
        if self._has_probabilities():
            return convert_to_scores(self.predict_proba(X))
        return self._average(compute_decision_scores, X)

    def predict(self, X: ArrayLike) -> Array:
        """Return the class with the highest mean."""
        return self.classes_[predict_class_indices(self.decision_function(X))]


def make_ensemble(members: list[Member], task_name: str) -> EnsembleClassifier | EnsembleRegressor:
    """Return the ensemble class of the task."""
    if task_name == "classification":
        return EnsembleClassifier(members)
    return EnsembleRegressor(members)
