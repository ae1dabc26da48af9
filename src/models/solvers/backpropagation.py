"""The forward pass, the gradient and the AdamW update of a ReLU network, in float32."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from models._numeric.jit import jit
from models.base import Array, Matrix

Layer = tuple[Array, Array]  # weights of shape (inputs, outputs), and biases

MOMENTUM_DECAY = 0.9
SQUARE_DECAY = 0.99
ADAM_EPSILON = 1e-8
# The averaged parameters weight update t in proportion to about t ** AVERAGING_EXPONENT.
AVERAGING_EXPONENT = 3
# Smaller state is set to 0, because arithmetic on subnormal numbers is slow.
MIN_MAGNITUDE = 1e-25


def split_layers(parameters: Array, sizes: Sequence[int]) -> list[Layer]:
    """Return views of the flat `parameters`, for layers with `sizes` units, the input first."""
    layers = []
    start = 0
    for input_count, output_count in pairwise(sizes):
        stop = start + (input_count + 1) * output_count
        block = parameters[start:stop].reshape(input_count + 1, output_count)
        layers.append((block[:-1], block[-1]))
        start = stop
    return layers


def compute_activations(X: Matrix, layers: Sequence[Layer]) -> list[Array]:
    """Return the input of each layer, then the output of the last."""
    activations = [X]
    for index, (weights, biases) in enumerate(layers, start=1):
        values = activations[-1] @ weights
        values += biases
        if index < len(layers):
            np.maximum(values, 0, out=values)
        activations.append(values)
    return activations


class NetworkOptimizer:
    """Holds the parameters of a network, their gradient, Adam's moments and a running average."""

    def __init__(
        self,
        sizes: Sequence[int],
        learning_rate: float,
        weight_decay: float,
        rng: np.random.RandomState,
    ) -> None:
        size = sum((inputs + 1) * outputs for inputs, outputs in pairwise(sizes))
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.parameters = np.zeros(size, np.float32)
        self.gradient = np.zeros(size, np.float32)
        self.moments = np.zeros((2, size), np.float32)
        self.average = np.zeros(size, np.float32)
        self.update_count = 0
        self.layers = split_layers(self.parameters, sizes)
        self._layer_gradients = split_layers(self.gradient, sizes)
        for weights, _ in self.layers:
            bound = 1 / math.sqrt(len(weights))
            weights[:] = rng.uniform(-bound, bound, weights.shape)

    def backpropagate(self, activations: Sequence[Array], output_gradient: Array) -> None:
        """Set `gradient`, from the derivatives of the loss with respect to the outputs."""
        delta = output_gradient
        for index in reversed(range(len(self.layers))):
            inputs = activations[index]
            weight_gradient, bias_gradient = self._layer_gradients[index]
            weight_gradient[:] = inputs.T @ delta
            delta.sum(axis=0, out=bias_gradient)
            if index:
                delta = delta @ self.layers[index][0].T
                delta *= inputs > 0

    def update_parameters(self) -> None:
        """Take one AdamW step along `gradient`, and update `average`."""
        self.update_count += 1
        count = self.update_count
        bias_correction = math.sqrt(1 - SQUARE_DECAY**count) / (1 - MOMENTUM_DECAY**count)
        _apply_adamw(
            self.parameters,
            self.gradient,
            self.moments,
            self.average,
            np.float32(self.learning_rate * bias_correction),
            np.float32(1 - self.learning_rate * self.weight_decay),
            np.float32((AVERAGING_EXPONENT + 1) / (count + AVERAGING_EXPONENT)),
        )


@jit(error_model="numpy")
def _apply_adamw(
    parameters: Array,
    gradient: Array,
    moments: Array,
    average: Array,
    step_size: float,
    shrinkage: float,
    averaging_weight: float,
) -> None:
    means = moments[0]
    squares = moments[1]
    for i in range(len(parameters)):
        mean = means[i] + np.float32(1 - MOMENTUM_DECAY) * (gradient[i] - means[i])
        square = squares[i] + np.float32(1 - SQUARE_DECAY) * (gradient[i] ** 2 - squares[i])
        step = step_size * mean / (np.sqrt(square) + np.float32(ADAM_EPSILON))
        means[i] = _flush_to_zero(mean)
        squares[i] = _flush_to_zero(square)
        parameters[i] = _flush_to_zero(shrinkage * parameters[i] - step)
        average[i] += averaging_weight * (parameters[i] - average[i])


@jit(inline="always")
def _flush_to_zero(value: np.float32) -> np.float32:
    return np.float32(0) if abs(value) < np.float32(MIN_MAGNITUDE) else value
