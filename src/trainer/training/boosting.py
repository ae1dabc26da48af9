"""Boosting estimators of other packages: one fit gives the model after each iteration."""

import copy
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, ClassVar, TypeAlias

import numpy as np
from scipy.special import expit, softmax
from sklearn.base import is_classifier

from data.schema import Samples, Targets
from models.base import Array
from models.meta.label_encoding import LabelEncodedClassifier
from trainer.evaluation.predictions import ModelOutput

Estimator: TypeAlias = Any  # of an untyped package

# Consecutive steps differ by 1 iteration, or by this fraction if that is more.
STEP_GROWTH = 0.02


class Boosting(ABC):
    """The iterations of one estimator. Scoring them costs time linear in their number."""

    def __init__(self, estimator: Estimator) -> None:
        self.estimator = estimator

    def is_supported(self) -> bool:
        """Return whether, with these parameters, the first k iterations are the model after k."""
        return True

    def fit(self, X: Samples, y: Targets) -> None:
        """Fit all iterations."""
        self.estimator.fit(X, y)

    def list_steps(self) -> list[int]:
        """Return the iterations to score. All but the last are the same in every fold."""
        iteration_count = self.count_iterations()
        steps = []
        step = 1
        while step < iteration_count:
            steps.append(step)
            step += max(1, int(STEP_GROWTH * step))
        return [*steps, iteration_count]

    @abstractmethod
    def count_iterations(self) -> int:
        """Return the number of fitted iterations."""

    @abstractmethod
    def iter_outputs(self, X: Samples, labels_only: bool) -> Iterator[ModelOutput]:
        """Yield the output on `X` at each of `list_steps()`."""

    @abstractmethod
    def truncate(self, step: int) -> Estimator:
        """Return an estimator with only the first `step` iterations."""


class BoostingSnapshot:
    """Acts as the estimator after `step` iterations, which is built only if it is used."""

    def __init__(self, boosting: Boosting, step: int) -> None:
        self._boosting = boosting
        self._step = step

    @cached_property
    def truncated_estimator(self) -> Estimator:
        """The estimator to predict with and to save."""
        return self._boosting.truncate(self._step)

    def get_step_name(self) -> str:
        """Return what one step is, for the axes of plots."""
        return "iteration"

    def __getattr__(self, name: str) -> object:
        if name.startswith("_") or name == "truncated_estimator":
            raise AttributeError(name)
        return getattr(self.truncated_estimator, name)


class _SklearnBoosting(Boosting):
    """Uses the `staged_*` methods."""

    count_parameter: ClassVar[str] = "n_estimators"
    # The attributes that have an entry for each iteration, starting with the trees.
    sequence_attributes: ClassVar[Sequence[str]]

    def count_iterations(self) -> int:
        return len(getattr(self.estimator, self.sequence_attributes[0]))

    def iter_outputs(self, X: Samples, labels_only: bool) -> Iterator[ModelOutput]:
        estimator = self.estimator
        stages = [estimator.staged_predict(X)]
        if is_classifier(estimator) and not labels_only:
            stages += [estimator.staged_decision_function(X), estimator.staged_predict_proba(X)]
        steps = set(self.list_steps())
        for step, responses in enumerate(zip(*stages, strict=True), start=1):
            if step in steps:
                yield self._make_output(*responses)

    def truncate(self, step: int) -> Estimator:
        truncated = copy.copy(self.estimator)
        for name in vars(truncated).keys() & set(self.sequence_attributes):
            setattr(truncated, name, getattr(truncated, name)[:step])
        setattr(truncated, self.count_parameter, step)
        return truncated

    def _make_output(
        self, y_pred: Array, y_score: Array | None = None, y_proba: Array | None = None
    ) -> ModelOutput:
        if not is_classifier(self.estimator):
            return ModelOutput(y_pred)
        if y_score is not None and y_score.shape[1:] == (1,):
            y_score = y_score[:, 0]
        classes = self.estimator.classes_
        return ModelOutput(np.searchsorted(classes, y_pred), y_score, y_proba, classes)


class _GradientBoosting(_SklearnBoosting):
    sequence_attributes = ("estimators_", "train_score_", "oob_improvement_", "oob_scores_")

    def truncate(self, step: int) -> Estimator:
        truncated = super().truncate(step)
        truncated.n_estimators_ = step
        return truncated


class _HistGradientBoosting(_SklearnBoosting):
    count_parameter = "max_iter"
    sequence_attributes = ("_predictors",)


class _AdaBoost(_SklearnBoosting):
    sequence_attributes = ("estimators_", "estimator_weights_", "estimator_errors_")


class _AdaBoostRegression(_AdaBoost):
    def iter_outputs(self, X: Samples, labels_only: bool) -> Iterator[ModelOutput]:
        """Yield weighted medians. `staged_predict` would evaluate every tree at every step."""
        X = self.estimator._check_X(X)
        predictions = np.column_stack([each.predict(X) for each in self.estimator.estimators_])
        order = np.argsort(predictions, axis=1)
        weights = self.estimator.estimator_weights_[order]
        rows = np.arange(len(order))
        for step in self.list_steps():
            is_included = order < step
            cumulative_weights = np.cumsum(weights * is_included, axis=1)
            is_past_median = cumulative_weights >= cumulative_weights[:, -1:] / 2
            medians = order[rows, (is_past_median & is_included).argmax(axis=1)]
            yield ModelOutput(predictions[rows, medians])


def _identity(scores: Array) -> Array:
    return scores


class _LightGBM(Boosting):
    """Adds up the raw scores of successive ranges of iterations."""

    # By objective. None is the default of the class.
    inverse_links: ClassVar[dict[str | None, Callable[[Array], Array]]] = {
        **dict.fromkeys((None, "binary", "multiclass", "softmax"), _identity),
        **dict.fromkeys(("regression", "regression_l2", "l2", "mse", "rmse"), _identity),
        **dict.fromkeys(("regression_l1", "l1", "mae", "mape"), _identity),
        **dict.fromkeys(("huber", "fair", "quantile"), _identity),
        **dict.fromkeys(("poisson", "gamma", "tweedie"), np.exp),
    }

    def is_supported(self) -> bool:
        params = self.estimator.get_params()
        modes = {params.get(name) for name in ("boosting_type", "boosting", "boost")}
        changes_link = params.keys() & {"sigmoid", "reg_sqrt", "application", "app", "loss"}
        is_additive = modes <= {None, "gbdt", "goss"}
        return is_additive and params["objective"] in self.inverse_links and not changes_link

    def count_iterations(self) -> int:
        return self.estimator.booster_.current_iteration()

    def iter_outputs(self, X: Samples, labels_only: bool) -> Iterator[ModelOutput]:
        scores = np.zeros(1)
        for start, stop in itertools.pairwise([0, *self.list_steps()]):
            scores = scores + self.estimator.booster_.predict(
                X, start_iteration=start, num_iteration=stop - start, raw_score=True
            )
            if not is_classifier(self.estimator):
                yield ModelOutput(self.inverse_links[self.estimator.objective](scores))
            elif scores.ndim == 1:
                y_proba = np.column_stack([1 - expit(scores), expit(scores)])
                yield _make_class_output(y_proba, self.estimator.classes_, scores)
            else:
                yield _make_class_output(softmax(scores, axis=1), self.estimator.classes_, scores)

    def truncate(self, step: int) -> Estimator:
        truncated = copy.copy(self.estimator)
        booster = truncated.booster_
        truncated._Booster = type(booster)(model_str=booster.model_to_string(num_iteration=step))
        truncated.n_estimators = step
        return truncated


class _XGBoost(Boosting):
    """Passes the margins of earlier iterations as `base_margin`, and encodes the labels."""

    classes: Array | None = None

    def is_supported(self) -> bool:
        params = self.estimator.get_params()
        return params["booster"] in (None, "gbtree") and not callable(params["objective"])

    def fit(self, X: Samples, y: Targets) -> None:
        if is_classifier(self.estimator):
            self.classes, y = np.unique(y, return_inverse=True)
        self.estimator.fit(X, y)

    def count_iterations(self) -> int:
        return self.estimator.get_booster().num_boosted_rounds()

    def iter_outputs(self, X: Samples, labels_only: bool) -> Iterator[ModelOutput]:
        margins = None
        for iteration_range in itertools.pairwise([0, *self.list_steps()]):
            options = {"iteration_range": iteration_range, "base_margin": margins}
            if self.classes is None:
                yield ModelOutput(self.estimator.predict(X, **options))
            else:
                yield _make_class_output(self.estimator.predict_proba(X, **options), self.classes)
            margins = self.estimator.predict(X, output_margin=True, **options)

    def truncate(self, step: int) -> Estimator:
        truncated = copy.copy(self.estimator)
        truncated._Booster = truncated.get_booster()[:step]
        truncated.n_estimators = step
        if self.classes is None:
            return truncated
        return LabelEncodedClassifier(truncated, self.classes)


def _make_class_output(y_proba: Array, classes: Array, y_score: Array | None = None) -> ModelOutput:
    return ModelOutput(y_proba.argmax(axis=1), y_score, y_proba.astype(np.float64), classes)


# By package and class name, so that no package is imported. A subclass may predict differently.
_BOOSTING_TYPES: dict[tuple[str, str], type[Boosting]] = {
    ("lightgbm", "LGBMClassifier"): _LightGBM,
    ("lightgbm", "LGBMRegressor"): _LightGBM,
    ("sklearn", "AdaBoostClassifier"): _AdaBoost,
    ("sklearn", "AdaBoostRegressor"): _AdaBoostRegression,
    ("sklearn", "GradientBoostingClassifier"): _GradientBoosting,
    ("sklearn", "GradientBoostingRegressor"): _GradientBoosting,
    ("sklearn", "HistGradientBoostingClassifier"): _HistGradientBoosting,
    ("sklearn", "HistGradientBoostingRegressor"): _HistGradientBoosting,
    ("xgboost", "XGBClassifier"): _XGBoost,
    ("xgboost", "XGBRegressor"): _XGBoost,
}


def find_boosting(estimator: Estimator) -> Boosting | None:
    """Return access to the iterations of `estimator`, or None if it has none."""
    cls = type(estimator)
    boosting_type = _BOOSTING_TYPES.get((cls.__module__.partition(".")[0], cls.__name__))
    if boosting_type is None:
        return None
    boosting = boosting_type(estimator)
    return boosting if boosting.is_supported() else None
