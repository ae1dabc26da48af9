"""The Crammer–Singer multiclass SVM."""

from collections import deque
from typing import Self

import numpy as np

from models._numeric.validation import check_boolean, validate_classification_data
from models.base import Array, ArrayLike, Steps
from models.linear import LinearClassifier
from models.solvers.crammer_singer import MulticlassProblem
from models.solvers.dual_cd import DualCD
from models.solvers.hinge import ClassWeight, compute_sample_costs
from models.solvers.optimizer import Optimizer, choose_optimizer, extend_duals
from models.solvers.plugins.pegasos import Pegasos
from models.solvers.sgd import SGD

OPTIMIZERS: dict[str, type[Optimizer]] = {"dual_cd": DualCD, "sgd": SGD, "pegasos": Pegasos}


class MulticlassSVM(LinearClassifier):
    """Linear multiclass support vector classifier of Crammer and Singer.

    With the scores sⱼ(x) = wⱼ·x + bⱼ, it minimizes
    ½ Σⱼ (‖wⱼ‖² + bⱼ²) + C Σᵢ max(0, 1 + s_ŷ(xᵢ) − s_yᵢ(xᵢ)), where ŷ is the wrong class with the
    highest score.

    Parameters
    ----------
    C : float, default=1.0
        The cost of a unit of hinge loss.
    class_weight : dict, "balanced" or None, default=None
        A factor on C for each label. "balanced" gives each class the same total weight.
    optimizer : {"dual_cd", "sgd", "pegasos"} or Optimizer, default="dual_cd"
        A name, or an optimizer whose `problem_type` is `MulticlassProblem`.
    fit_intercept : bool, default=False
        Whether to fit the intercepts bⱼ, which are 0 otherwise. As in LIBLINEAR, they are
        regularized like the weights.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    weights_ : ndarray of shape (n_classes, n_features)
        wⱼ of each class.
    coef_ : ndarray of shape (n_classes, n_features) or (1, n_features)
        `weights_`, or w₁ − w₀ for two classes.
    intercept_ : ndarray of shape (n_classes,) or (1,)
        bⱼ of each class, or b₁ − b₀ for two classes.
    support_ : ndarray of shape (n_support,)
        The training row indices of the support vectors; for sgd, of the samples on or inside the
        margin.
    duals_ : ndarray of shape (n_samples, n_classes) or None
        The dual variables. None for sgd.
    objective_ : float
        The primal objective.
    """

    fit_intercept: bool = False  # the value for models saved without this parameter
    weights_: Array
    intercept_: Array
    support_: Array
    duals_: Array | None
    objective_: float

    def __init__(
        self,
        C: float = 1.0,
        class_weight: ClassWeight = None,
        optimizer: str | Optimizer = "dual_cd",
        fit_intercept: bool = False,
    ) -> None:
        self.C = C
        self.class_weight = class_weight
        self.optimizer = optimizer
        self.fit_intercept = fit_intercept

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        start: Array | None = None,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training samples.
        y : array-like of shape (n_samples,)
            The labels.
        sample_weight : array-like of shape (n_samples,), default=None
            A non-negative factor on C for each sample.
        start : ndarray, default=None
            A warm start, from `carry_over`.

        Returns
        -------
        self
        """
        deque(self._train(X, y, sample_weight, start, intermediate=False), maxlen=0)
        return self

    def steps(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        start: Array | None = None,
    ) -> Steps:
        """Fit as `fit` does, and yield the optimizer's metrics after each step."""
        return self._train(X, y, sample_weight, start, intermediate=True)

    def carry_over(self, kept: Array, added: int) -> Array:
        """Build a warm start for the rows `kept`, then `added` new rows; see `SVM.carry_over`."""
        if self.duals_ is not None:
            return extend_duals(self.duals_, kept, added)
        if self.fit_intercept:
            return np.column_stack([self.weights_, self._get_class_intercepts()])
        return self.weights_

    def best_step_rule(self) -> str:
        return choose_optimizer(self.optimizer, OPTIMIZERS).best_step_rule

    def get_step_name(self) -> str:
        return choose_optimizer(self.optimizer, OPTIMIZERS).step_name

    def arrays(self) -> dict[str, Array]:
        """Return w as features × classes and, with `fit_intercept`, b for each class."""
        arrays = {"w": self.weights_.T}
        if self.fit_intercept:
            arrays["b"] = self._get_class_intercepts()
        return arrays

    def _train(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        start: Array | None,
        intermediate: bool,
    ) -> Steps:
        optimizer = choose_optimizer(self.optimizer, OPTIMIZERS)
        fit_intercept = check_boolean("fit_intercept", self.fit_intercept)
        X, labels = validate_classification_data(self, X, y)
        classes = self.classes_
        costs = compute_sample_costs(self.C, self.class_weight, sample_weight, classes, labels)
        problem = MulticlassProblem(X, labels, len(classes), costs, fit_intercept)
        optimizer.validate(len(labels))
        for solution in optimizer.solve(problem, start, intermediate):
            self.weights_, intercepts = problem.split_weights(solution.weights)
            if len(classes) == 2:
                self.coef_ = self.weights_[1:] - self.weights_[:1]
                self.intercept_ = intercepts[1:] - intercepts[:1]
            else:
                self.coef_ = self.weights_
                self.intercept_ = intercepts.copy()
            (self.support_,) = solution.support_mask.nonzero()
            self.duals_ = solution.duals
            self.objective_ = solution.metrics["objective"]
            yield dict(solution.metrics)

    def _get_class_intercepts(self) -> Array:
        """Return bⱼ of each class. For two classes, the regularizer makes b₀ = −b₁."""
        if len(self.classes_) == 2:
            return np.array([-0.5, 0.5]) * self.intercept_
        return self.intercept_
