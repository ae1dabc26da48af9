"""The kernel support vector machine, with one binary SVM for each pair of classes."""

from collections import deque
from typing import Self

import numpy as np
from scipy import sparse

from models._numeric.validation import validate_classification_data, validate_prediction_data
from models.base import Array, ArrayLike, Matrix, StagedPredictor, Steps, predict_class_indices
from models.kernel_machine import (
    KernelMachine,
    approximate_kernel_sums,
    compute_kernel_sums,
    compute_pooled_kernel_sums,
)
from models.kernels import Kernel, KernelFunction
from models.linear import compute_linear_outputs
from models.solvers.hinge import ClassWeight, compute_sample_costs
from models.solvers.one_vs_one import OneVsOneTrainer, compute_class_scores, predict_by_votes
from models.solvers.optimizer import Optimizer, choose_optimizer, extend_duals, validate_start
from models.solvers.qp import QP
from models.solvers.smo import SMO

OPTIMIZERS: dict[str, type[Optimizer]] = {"smo": SMO, "qp": QP}
MAX_OUTPUTS_PER_BATCH = 1 << 22
MIN_FLOAT32_WORK = 1 << 20  # multiply-adds, below which float32 prediction saves no time
MAX_EXPORTED_WEIGHTS = 1 << 20


class SVM(KernelMachine):
    """Kernel support vector classifier, one-vs-one for more than two classes.

    Each binary SVM maximizes Σα − ½ ΣΣ αᵢαⱼyᵢyⱼk(xᵢ, xⱼ) subject to Σ αᵢyᵢ = 0 and 0 ≤ α ≤ C.

    Parameters
    ----------
    C : float, default=1.0
        The cost of a unit of hinge loss.
    kernel : {"linear", "poly", "rbf", "precomputed"} or callable, default="linear"
        x·x′, (1 + x·x′)^p, or exp(−gamma·‖x − x′‖²). A callable maps two matrices of samples to
        the kernel values between their rows. With "precomputed", each row of `X` holds a sample's
        kernel values with all training samples.
    p : int, default=3
        The degree of the polynomial kernel.
    gamma : float or "scale", default="scale"
        The coefficient of the RBF kernel. "scale" is 1 / (n_features · variance of X).
    class_weight : dict, "balanced" or None, default=None
        A factor on C for each label. "balanced" gives each class the same total weight.
    optimizer : {"smo", "qp"} or Optimizer, default="smo"
        A name, or an optimizer whose `problem_type` is `DualProblem`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels. Their pairs are ordered (0, 1), (0, 2), (1, 2), (0, 3), …, and a positive
        output favors the second class of a pair.
    coef_ : ndarray of shape (n_pairs, n_features)
        The weights. Linear kernel only.
    intercept_ : ndarray of shape (n_pairs,)
        The biases.
    support_ : ndarray of shape (n_support,)
        The training row indices of the support vectors.
    support_vectors_ : ndarray or CSR matrix of shape (n_support, n_features)
        The support vectors. Not set for the linear kernel.
    dual_coef_ : ndarray or CSR matrix of shape (n_pairs, n_support)
        αy. It is sparse for more than two classes.
    duals_ : ndarray of shape (n_samples, n_classes - 1)
        α of each training sample against each other class.
    objective_ : float
        The dual objective, summed over the pairs.
    """

    coef_: Array
    duals_: Array
    objective_: float

    def __init__(
        self,
        C: float = 1.0,
        kernel: str | KernelFunction = "linear",
        p: int = 3,
        gamma: float | str = "scale",
        class_weight: ClassWeight = None,
        optimizer: str | Optimizer = "smo",
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.p = p
        self.gamma = gamma
        self.class_weight = class_weight
        self.optimizer = optimizer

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
        start : ndarray of shape (n_samples, n_classes - 1), default=None
            Initial dual variables, from `carry_over`.

        Returns
        -------
        self
        """
        trainer = self._make_trainer(X, y, sample_weight, start)
        deque(trainer.train(track_metrics=False), maxlen=0)
        self._set_fitted_attributes(trainer)
        return self

    def steps(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        start: Array | None = None,
    ) -> Steps:
        """Fit as `fit` does, and yield metrics. "step" counts rounds, or pairs if multiclass."""
        trainer = self._make_trainer(X, y, sample_weight, start)
        for step in trainer.train(track_metrics=True):
            self._set_fitted_attributes(trainer)
            yield {
                "step": step,
                "objective": self.objective_,
                "duality_gap": trainer.duality_gap,
                "support_vectors": len(self.support_),
                "train_accuracy": self._compute_train_accuracy(trainer),
            }

    def carry_over(self, kept: Array, added: int) -> Array:
        """Build a warm start for some of the training rows, followed by new rows.

        Parameters
        ----------
        kept : ndarray
            The indices, or a mask, of the training rows that remain.
        added : int
            The number of new rows.

        Returns
        -------
        ndarray
            The `start` argument of `fit` or `steps`.
        """
        return extend_duals(self.duals_, kept, added)

    def best_step_rule(self) -> str:
        return choose_optimizer(self.optimizer, OPTIMIZERS).best_step_rule

    def get_step_name(self) -> str:
        if len(getattr(self, "classes_", ())) > 2:
            return "pairwise classifier"
        return choose_optimizer(self.optimizer, OPTIMIZERS).step_name

    def figures(self) -> dict[str, float]:
        """Return the bias of a binary model."""
        if len(self.classes_) > 2:
            return {}
        return {"bias": float(self.intercept_[0])}

    def arrays(self) -> dict[str, Array]:
        """Return b, alpha (each support vector's 1-based row, then α) and, if linear, w."""
        alpha = np.column_stack([self.support_ + 1, self.duals_[self.support_]])
        arrays = {"b": self.intercept_, "alpha": alpha}
        is_binary = len(self.classes_) == 2
        if self.kernel_.is_linear and (is_binary or self.coef_.size <= MAX_EXPORTED_WEIGHTS):
            arrays["w"] = self.coef_.T
        return arrays

    def make_staged_predictor(self, X: ArrayLike) -> StagedPredictor:
        if len(self.classes_) == 2 and not self.kernel_.is_linear:
            return super().make_staged_predictor(X)
        X = validate_prediction_data(self, X)
        return lambda snapshots: [model._compute_decision_values(X) for model in snapshots]

    def decision_function(self, X: ArrayLike) -> Array:
        """Return the output for two classes, or else each class's votes plus a tie-breaker."""
        return self._compute_decision_values(validate_prediction_data(self, X))

    def predict(self, X: ArrayLike) -> Array:
        """Return the label with the most votes for each sample."""
        class_indices = self._predict_class_indices(validate_prediction_data(self, X))
        return self.classes_[class_indices]

    def _compute_decision_values(self, X: Matrix) -> Array:
        scores = []
        for batch in self._split_batches(X):
            if self.kernel_.is_linear:
                outputs = compute_linear_outputs(batch, self.coef_, self.intercept_)
            else:
                outputs = compute_pooled_kernel_sums(
                    self.kernel_, batch, self.support_vectors_, self.dual_coef_
                )
                outputs += self.intercept_[:, None]
            scores.append(compute_class_scores(outputs, len(self.classes_)))
        return np.concatenate(scores)

    def _predict_class_indices(self, X: Matrix) -> Array:
        """Predict in float32, and recompute in float64 where rounding could change the class."""
        is_small = X.size * len(self.support_) < MIN_FLOAT32_WORK
        if is_small or self.kernel_.is_linear or not self.kernel_.supports_float32:
            return predict_class_indices(self._compute_decision_values(X))
        predictions = []
        for batch in self._split_batches(X):
            outputs, errors = approximate_kernel_sums(
                self.kernel_, batch, self.support_vectors_, self.dual_coef_
            )
            outputs += self.intercept_[:, None]
            class_indices, ambiguous_rows = predict_by_votes(outputs, errors, len(self.classes_))
            if len(ambiguous_rows):
                scores = self._compute_decision_values(batch[ambiguous_rows])
                class_indices[ambiguous_rows] = predict_class_indices(scores)
            predictions.append(class_indices)
        return np.concatenate(predictions)

    def _split_batches(self, X: Matrix) -> list[Matrix]:
        batch_size = MAX_OUTPUTS_PER_BATCH // len(self.intercept_)
        if X.shape[0] <= batch_size:
            return [X]
        return [X[start : start + batch_size] for start in range(0, X.shape[0], batch_size)]

    def _make_trainer(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None, start: Array | None
    ) -> OneVsOneTrainer:
        optimizer = choose_optimizer(self.optimizer, OPTIMIZERS)
        X, labels = validate_classification_data(self, X, y)
        classes = self.classes_
        costs = compute_sample_costs(self.C, self.class_weight, sample_weight, classes, labels)
        kernel = Kernel.from_parameters(self.kernel, self.p, self.gamma, X)
        initial_duals = validate_start(start, (len(labels), len(classes) - 1))
        return OneVsOneTrainer(X, labels, costs, kernel, optimizer, initial_duals)

    def _set_fitted_attributes(self, trainer: OneVsOneTrainer) -> None:
        estimators = trainer.estimators
        self.kernel_ = trainer.kernel
        self.duals_ = trainer.duals.copy()
        self.support_ = np.flatnonzero(self.duals_.any(axis=1))
        values = np.concatenate([estimator.dual_coef for estimator in estimators])
        if len(estimators) == 1:
            self.dual_coef_ = values[None]
        else:
            supports = [estimator.support for estimator in estimators]
            columns = np.searchsorted(self.support_, np.concatenate(supports))
            row_starts = np.cumsum([0, *map(len, supports)])
            shape = (len(estimators), len(self.support_))
            self.dual_coef_ = sparse.csr_matrix((values, columns, row_starts), shape)
        self.intercept_ = np.array([estimator.bias for estimator in estimators])
        self.objective_ = sum(estimator.objective for estimator in estimators)
        for name in ("coef_", "support_vectors_"):  # from a previous fit with another kernel
            self.__dict__.pop(name, None)
        if self.kernel_.is_linear:
            self.coef_ = np.array([estimator.weights for estimator in estimators])
        else:
            self.support_vectors_ = self.kernel_.select_support_vectors(trainer.X, self.support_)

    def _compute_train_accuracy(self, trainer: OneVsOneTrainer) -> float:
        """Predict only the samples whose class does not follow from the training margins."""
        labels = trainer.labels
        is_correct = trainer.true_class_votes == trainer.last_trained_class
        is_unknown = ~is_correct & (labels <= trainer.last_trained_class)
        if len(self.classes_) == 2:
            is_unknown &= trainer.costs == 0
        rows = np.flatnonzero(is_unknown)
        if len(rows):
            is_correct[rows] = self._predict_training_rows(trainer, rows) == labels[rows]
        return float(is_correct.mean())

    def _predict_training_rows(self, trainer: OneVsOneTrainer, rows: Array) -> Array:
        if self.kernel_.is_linear or trainer.solver_kernel is self.kernel_:
            return self._predict_class_indices(trainer.X[rows])
        samples = trainer.solver_samples
        outputs = compute_kernel_sums(
            trainer.solver_kernel, samples[rows], samples[self.support_], self.dual_coef_
        )
        outputs += self.intercept_[:, None]
        return predict_class_indices(compute_class_scores(outputs, len(self.classes_)))
