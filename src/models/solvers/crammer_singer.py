"""The Crammer–Singer problem, and the evaluation of a solution."""

from dataclasses import dataclass

import numpy as np

from models._numeric.jit import jit
from models.base import Array, Matrix
from models.linear import compute_linear_outputs
from models.solvers.hinge import compute_primal_objective

MAX_MATRIX_SIZE = 1 << 28  # of samples × classes, and of features × classes


@dataclass(frozen=True)
class MulticlassSolution:
    """One iterate of an optimizer of `MulticlassProblem`.

    Attributes
    ----------
    weights : ndarray of shape `problem.weight_shape`
        A row for each class.
    support_mask : ndarray of shape (n_samples,)
        Whether each sample is a support vector.
    metrics : dict
        The values logged for this step. It must contain "objective".
    duals : ndarray of shape (n_samples, n_classes) or None
        τ, with weights = τᵀX at the optimum. None for a primal method.
    """

    weights: Array
    support_mask: Array
    metrics: dict[str, float]
    duals: Array | None = None


@dataclass(frozen=True)
class MulticlassProblem:
    """Minimize ½ Σⱼ‖wⱼ‖² + Σᵢ costᵢ·max(0, 1 − marginᵢ).

    The margin of a sample is the score of its true class minus the highest other score.

    Attributes
    ----------
    X : ndarray or CSR matrix of shape (n_samples, n_features)
        The training samples.
    labels : ndarray of shape (n_samples,)
        The class index of each sample.
    class_count : int
        The number of classes.
    costs : ndarray of shape (n_samples,)
        C times the weight of each sample.
    fit_intercept : bool
        Whether each wⱼ ends with an intercept: the weight of a constant feature 1, which is not
        stored in `X`.
    """

    X: Matrix
    labels: Array
    class_count: int
    costs: Array
    fit_intercept: bool = False

    def __post_init__(self) -> None:
        for count, axis_name in zip(self.X.shape, ("samples", "features"), strict=True):
            if count * self.class_count > MAX_MATRIX_SIZE:
                raise ValueError(
                    f"{count:,} {axis_name} × {self.class_count:,} classes is too large for "
                    f"multiclass_svm; the limit is {MAX_MATRIX_SIZE:,}"
                )

    @property
    def weight_shape(self) -> tuple[int, int]:
        """The shape of the weight matrix, including the column of intercepts if there is one."""
        return self.class_count, self.X.shape[1] + self.fit_intercept

    def split_weights(self, weights: Array) -> tuple[Array, Array]:
        """Return the feature weights and the intercept of each row of `weights`."""
        if self.fit_intercept:
            return np.ascontiguousarray(weights[:, :-1]), weights[:, -1]
        return weights, np.zeros(len(weights))

    def compute_margins(self, weight_stack: Array) -> tuple[Array, Array, Array]:
        """Return the scores, margins and accuracy of each weight matrix in `weight_stack`."""
        model_count = len(weight_stack)
        coef, intercepts = self.split_weights(weight_stack.reshape(-1, weight_stack.shape[2]))
        scores = compute_linear_outputs(self.X, coef, intercepts)
        scores = scores.reshape(model_count, self.class_count, -1)
        margins = np.empty((model_count, len(self.labels)))
        accuracies = np.empty(model_count)
        _fill_margins(scores, self.labels, margins, accuracies)
        return scores, margins, accuracies

    def compute_loss_gradient(self, weights: Array, rows: Array) -> Array:
        """Compute a subgradient of the weighted hinge loss of some samples, without ½ Σⱼ‖wⱼ‖².

        Parameters
        ----------
        weights : ndarray of shape `weight_shape`
            The point at which to differentiate.
        rows : ndarray of shape (n_rows,)
            The indices of the samples whose losses are summed.

        Returns
        -------
        ndarray of shape `weight_shape`
        """
        X = self.X[rows]
        coef, intercepts = self.split_weights(weights)
        classes = np.arange(self.class_count)
        is_true_class = classes == self.labels[rows, None]
        worst_classes = (X @ coef.T + intercepts - is_true_class).argmax(axis=1)
        signs = np.subtract(classes == worst_classes[:, None], is_true_class, dtype=float)
        score_gradient = self.costs[rows, None] * signs
        gradient = score_gradient.T @ X
        if self.fit_intercept:
            return np.column_stack([gradient, score_gradient.sum(axis=0)])
        return gradient

    def evaluate(self, weight_stack: Array) -> list[MulticlassSolution]:
        """Evaluate the objective for the iterates of a primal method, in one matrix product.

        Parameters
        ----------
        weight_stack : ndarray of shape (n_iterates, *weight_shape)
            The iterates. The solutions hold views of this array.

        Returns
        -------
        list of MulticlassSolution
            One for each iterate. Samples on or inside the margin count as support vectors.
        """
        _, margins, accuracies = self.compute_margins(weight_stack)
        squared_norms = np.square(weight_stack).sum(axis=(1, 2))
        objectives = compute_primal_objective(squared_norms, margins, self.costs)
        support_masks = (margins <= 1) & (self.costs > 0)
        solutions = []
        for index, weights in enumerate(weight_stack):
            metrics = {
                "objective": objectives.item(index),
                "squared_norm": squared_norms.item(index),
                "train_accuracy": accuracies.item(index),
            }
            solutions.append(MulticlassSolution(weights, support_masks[index], metrics))
        return solutions


@jit
def _fill_margins(scores: Array, labels: Array, margins: Array, accuracies: Array) -> None:
    model_count, class_count, sample_count = scores.shape
    for model in range(model_count):
        correct_count = 0
        for i in range(sample_count):
            other_class = 0
            other_score = -np.inf
            for j in range(class_count):
                if j != labels[i] and scores[model, j, i] > other_score:
                    other_class = j
                    other_score = scores[model, j, i]
            margin = scores[model, labels[i], i] - other_score
            margins[model, i] = margin
            # As in argmax, the lower class index wins a tie.
            correct_count += margin > 0 or (margin == 0 and labels[i] < other_class)
        accuracies[model] = correct_count / sample_count
