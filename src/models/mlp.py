"""Multilayer perceptrons with ReLU units, trained by AdamW with parameter averaging."""

import math

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags, check_random_state

from models._numeric.losses import (
    check_classification_loss,
    compute_training_metric,
    resolve_regression_loss,
)
from models._numeric.threads import limit_blas_threads, map_chunks
from models._numeric.validation import (
    check_integer,
    check_non_negative,
    check_positive,
    validate_classification_data,
    validate_prediction_data,
    validate_training_data,
)
from models.base import Array, ArrayLike, Matrix, ProbabilisticClassifier, Steps, StepwiseEstimator
from models.solvers.backpropagation import NetworkOptimizer, compute_activations, split_layers

REGRESSION_LOSSES = ("squared_error", "absolute_error")
MIN_BATCHES_PER_EPOCH = 8  # on small data, `batch_size` is lowered to give this many updates
MAX_PARAMETERS = 100_000_000
PREDICTION_BLOCK_ROWS = 1024


class _BaseMLP(StepwiseEstimator):
    """Fitting for both estimators. Subclasses define the targets, the loss and the output."""

    parameters_: Array
    layer_sizes_: list[int]
    n_iter_: int

    def __init__(
        self,
        width: int = 128,
        depth: int = 2,
        iters: int = 50,
        learning_rate: float = 0.003,
        weight_decay: float = 0.01,
        batch_size: int = 128,
        loss: str = "auto",
        metric: str | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.width = width
        self.depth = depth
        self.iters = iters
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.batch_size = batch_size
        self.loss = loss
        self.metric = metric
        self.random_state = random_state

    def steps(self, X: ArrayLike, y: ArrayLike) -> Steps:
        iters = check_integer("iters", self.iters)
        batch_size = check_integer("batch_size", self.batch_size)
        X, y, targets = self._validate_training_data(X, y)
        batch_size = min(batch_size, math.ceil(len(y) / MIN_BATCHES_PER_EPOCH))
        self.layer_sizes_ = self._choose_layer_sizes(targets.shape[1])
        rng = check_random_state(self.random_state)
        optimizer = NetworkOptimizer(
            self.layer_sizes_,
            check_positive("learning_rate", self.learning_rate),
            check_non_negative("weight_decay", self.weight_decay),
            rng,
        )
        outputs = np.empty_like(targets)
        for epoch in range(1, iters + 1):
            batches = np.array_split(rng.permutation(len(y)), math.ceil(len(y) / batch_size))
            with limit_blas_threads(), np.errstate(all="ignore"):
                for rows in batches:
                    activations = compute_activations(X[rows], optimizer.layers)
                    outputs[rows] = activations[-1]
                    gradient = self._compute_loss_gradient(activations[-1], targets[rows])
                    optimizer.backpropagate(activations, gradient / len(rows))
                    optimizer.update_parameters()
            if not np.isfinite(optimizer.average).all():
                raise ValueError("training diverged: lower learning_rate, or scale the features")
            self.parameters_ = optimizer.average.copy()
            self.n_iter_ = epoch
            yield compute_training_metric(self._convert_outputs(outputs.astype(np.float64)), y)

    def best_step_rule(self) -> str:
        """Keep the epoch with the best validation score."""
        return "validation"

    def get_step_name(self) -> str:
        """Return what one step is."""
        return "epoch"

    def _choose_layer_sizes(self, output_count: int) -> list[int]:
        width = check_integer("width", self.width)
        depth = check_integer("depth", self.depth)
        weight_count = width * (self.n_features_in_ + (depth - 1) * width + output_count)
        if weight_count > MAX_PARAMETERS:
            raise ValueError(
                f"width={width} and depth={depth} give {weight_count:,} weights; "
                f"the limit is {MAX_PARAMETERS:,}"
            )
        return [self.n_features_in_, *[width] * depth, output_count]

    def _compute_output(self, X: ArrayLike) -> Array:
        samples = validate_prediction_data(self, X)
        layers = split_layers(self.parameters_.astype(np.float64), self.layer_sizes_)

        def predict_block(start: int, stop: int) -> Array:
            return compute_activations(samples[start:stop], layers)[-1]

        row_count = samples.shape[0]
        work = row_count * len(self.parameters_)
        size = PREDICTION_BLOCK_ROWS
        blocks = map_chunks(predict_block, row_count, work=work, size=size, blas=True)
        return self._convert_outputs(np.concatenate(blocks))

    def _validate_training_data(self, X: ArrayLike, y: ArrayLike) -> tuple[Matrix, Array, Array]:
        """Return float32 samples, class indices or float targets, and a target for each output."""
        raise NotImplementedError

    def _compute_loss_gradient(self, outputs: Array, targets: Array) -> Array:
        """Return the derivative of each sample's loss with respect to its outputs."""
        raise NotImplementedError

    def _convert_outputs(self, outputs: Array) -> Array:
        """Return `decision_function` or `predict` from the outputs of the last layer."""
        raise NotImplementedError

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class MLPClassifier(_BaseMLP, ProbabilisticClassifier):
    """A multilayer perceptron that minimizes the log loss. A step is an epoch.

    The model is a running average of the parameters, which replaces a learning-rate schedule.
    The training metric of a step is that of its minibatches, before each update.

    Parameters
    ----------
    width : int, default=128
        Units in each hidden layer.
    depth : int, default=2
        Number of hidden layers.
    iters : int, default=50
        Number of epochs.
    learning_rate : float, default=0.003
        AdamW's step size.
    weight_decay : float, default=0.01
        Each update multiplies the parameters by 1 − learning_rate · weight_decay.
    batch_size : int, default=128
        Samples in a minibatch. It is capped at an eighth of the samples.
    loss : {"auto", "log_loss"}, default="auto"
        Both mean the log loss.
    metric : str, optional
        Ignored by the classifier.
    random_state : int or None, default=0
        Seed of the initial weights and of the order of the samples.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        Sorted class labels.
    layer_sizes_ : list of int
        The numbers of features, of units in each hidden layer, and of outputs.
    parameters_ : ndarray of shape (n_parameters,)
        For each layer, its inputs × outputs weights in row-major order, then its biases.
    n_iter_ : int
        Number of completed epochs.
    """

    def decision_function(self, X: ArrayLike) -> Array:
        """Return the logits, or for two classes the log-odds of the second."""
        return self._compute_output(X)

    def _validate_training_data(self, X: ArrayLike, y: ArrayLike) -> tuple[Matrix, Array, Array]:
        check_classification_loss(self.loss)
        X, labels = validate_classification_data(self, X, y, dtype=np.float32)
        return X, labels, np.eye(len(self.classes_), dtype=np.float32)[labels]

    def _compute_loss_gradient(self, outputs: Array, targets: Array) -> Array:
        exponentials = np.exp(outputs - outputs.max(axis=1, keepdims=True))
        return exponentials / exponentials.sum(axis=1, keepdims=True) - targets

    def _convert_outputs(self, outputs: Array) -> Array:
        return outputs[:, 1] - outputs[:, 0] if len(self.classes_) == 2 else outputs


class MLPRegressor(RegressorMixin, _BaseMLP):
    """A multilayer perceptron for one target. A step is an epoch.

    Parameters
    ----------
    loss : {"auto", "squared_error", "absolute_error"}, default="auto"
        "auto" follows `metric`.
    metric : str, optional
        The metric that the model is scored by. "mae" selects the absolute error.
    width, depth, iters, learning_rate, weight_decay, batch_size, random_state
        As in `MLPClassifier`.

    Attributes
    ----------
    loss_ : str
        The loss that was minimized.
    target_offset_, target_scale_ : float
        The network is fitted to (y − offset) / scale.
    layer_sizes_, parameters_, n_iter_
        As in `MLPClassifier`.
    """

    loss_: str
    target_offset_: float
    target_scale_: float

    def predict(self, X: ArrayLike) -> Array:
        """Return the predicted target of each sample."""
        return self._compute_output(X)

    def _validate_training_data(self, X: ArrayLike, y: ArrayLike) -> tuple[Matrix, Array, Array]:
        self.loss_ = resolve_regression_loss(self.loss, self.metric, REGRESSION_LOSSES)
        X, y = validate_training_data(self, X, y, dtype=np.float32)
        y = y.astype(np.float64)
        self.target_offset_ = float(y.mean())
        self.target_scale_ = float(y.std()) or 1.0
        targets = (y - self.target_offset_) / self.target_scale_
        return X, y, targets.astype(np.float32)[:, None]

    def _compute_loss_gradient(self, outputs: Array, targets: Array) -> Array:
        errors = outputs - targets
        return np.sign(errors) if self.loss_ == "absolute_error" else errors

    def _convert_outputs(self, outputs: Array) -> Array:
        return self.target_offset_ + self.target_scale_ * outputs[:, 0]
