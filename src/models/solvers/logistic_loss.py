"""The objective of logistic regression and its gradient, computed in one pass over the samples.

Weights have a row for each output, with the intercept last. Two classes have one output.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from models._numeric.jit import jit
from models._numeric.rows import RowView, add_scaled_row, compute_row_dot, get_row_view
from models._numeric.threads import choose_reduction_chunk_size, map_chunks
from models.base import Array, Matrix

VALUES_PER_BLOCK = 1 << 17
MIN_BLOCK_ROWS = 64
WORK_PER_SCORE = 20  # The cost of one exponential, in multiply-adds.
BINARY_BLOCK_SIZE = 8  # Samples whose arithmetic the CPU can pipeline.

# The gradient of the loss, the loss, and the number of correctly classified samples.
ChunkSums = tuple[Array, float, int]


@dataclass(frozen=True)
class Iterate:
    """Weights, and the objective and its derivatives at them."""

    weights: Array
    objective: float
    gradient: Array
    accuracy: float
    curvatures: Array  # p(1 − p), of shape (n_outputs, n_samples).


class LogisticLoss:
    """The objective ½‖W‖² + C·Σ −log P(yᵢ | xᵢ). Subclasses implement `_sum_chunk`."""

    def __init__(self, X: Matrix, labels: Array, C: float, output_count: int) -> None:
        self.X = X
        self.labels = labels
        self.C = C
        self.output_count = output_count

    def compute_initial_iterate(self) -> Iterate:
        """Evaluate the optimal intercept-only model."""
        logits = np.log(np.bincount(self.labels))
        weights = np.zeros((self.output_count, self.X.shape[1] + 1))
        if self.output_count == 1:
            weights[:, -1] = logits[1] - logits[0]
        else:
            weights[:, -1] = logits - logits.mean()
        return self.evaluate(weights)

    def evaluate(self, weights: Array) -> Iterate:
        sample_count = len(self.labels)
        curvatures = np.empty((self.output_count, sample_count))
        work = self.output_count * (self.X.size + WORK_PER_SCORE * sample_count)
        chunk_sums = map_chunks(
            partial(self._sum_chunk, weights, curvatures),
            sample_count,
            size=choose_reduction_chunk_size(sample_count, work, weights.size),
            blas=self.output_count > 1,
        )
        gradients, losses, correct_counts = zip(*chunk_sums, strict=True)
        coef = weights[:, :-1]
        gradient = sum(gradients[1:], gradients[0])
        gradient *= self.C
        gradient[:, :-1] += coef
        objective = float(np.vdot(coef, coef) / 2 + self.C * sum(losses))
        return Iterate(weights, objective, gradient, sum(correct_counts) / sample_count, curvatures)

    def _sum_chunk(self, weights: Array, curvatures: Array, start: int, stop: int) -> ChunkSums:
        """Sum over the samples from `start` to `stop`, and write their `curvatures`."""
        raise NotImplementedError


class BinaryLoss(LogisticLoss):
    """The loss for two classes. It is memory-bound, so one compiled loop computes everything."""

    def __init__(self, X: Matrix, labels: Array, C: float) -> None:
        super().__init__(X, labels, C, output_count=1)

    def _sum_chunk(self, weights: Array, curvatures: Array, start: int, stop: int) -> ChunkSums:
        gradient = np.zeros(weights.shape)
        loss, correct_count = _accumulate_binary_loss(
            get_row_view(self.X), self.labels, start, stop, weights[0], gradient[0], curvatures[0]
        )
        return gradient, loss, correct_count


@jit(error_model="numpy")
def _accumulate_binary_loss(
    rows: RowView,
    labels: Array,
    start: int,
    stop: int,
    w: Array,
    gradient: Array,
    curvatures: Array,
) -> tuple[float, int]:
    loss = 0.0
    correct_count = 0
    derivatives = np.empty(BINARY_BLOCK_SIZE)
    for block_start in range(start, stop, BINARY_BLOCK_SIZE):
        block = range(block_start, min(block_start + BINARY_BLOCK_SIZE, stop))
        product_minus_one = 0.0  # Π(1 + odds) − 1, so that the block needs one logarithm.
        for i in block:
            curvatures[i] = compute_row_dot(rows, i, w) + w[-1]  # Temporarily holds the score.
        for i in block:
            score = curvatures[i]
            sign = 1.0 - 2 * labels[i]
            error_logit = sign * score
            odds = math.exp(-abs(score))  # Of the less probable class.
            max_probability = 1 / (1 + odds)
            product_minus_one += odds + product_minus_one * odds
            loss += max(error_logit, 0.0)
            correct_count += (score > 0) == labels[i]
            curvatures[i] = odds * max_probability * max_probability
            # A branch-free choice of 1 or `odds`. Numba 0.61 has no max(float, bool).
            error_factor = max(odds, np.float64(error_logit > 0))
            derivatives[i - block_start] = sign * max_probability * error_factor
        for i in block:
            add_scaled_row(rows, i, derivatives[i - block_start], gradient)
            gradient[-1] += derivatives[i - block_start]
        loss += math.log1p(product_minus_one)
    return loss, correct_count


class MultinomialLoss(LogisticLoss):
    """The softmax loss, as two matrix products on blocks that stay in the CPU cache."""

    def _sum_chunk(self, weights: Array, curvatures: Array, start: int, stop: int) -> ChunkSums:
        gradient = np.zeros(weights.shape)
        loss = 0.0
        correct_count = 0
        coef = weights[:, :-1].T.copy()
        row_length = max(self.X.size // len(self.labels), self.output_count)
        # A block must be large enough to amortize the addition of its gradient.
        block_size = max(MIN_BLOCK_ROWS, max(VALUES_PER_BLOCK, 4 * len(coef)) // row_length)
        for block_start in range(start, stop, block_size):
            rows = slice(block_start, min(block_start + block_size, stop))
            samples = self.X[rows].astype(np.float64, copy=False)
            labels = self.labels[rows]
            scores = samples @ coef + weights[:, -1]
            correct_count += int(np.count_nonzero(scores.argmax(axis=1) == labels))
            block_loss, derivatives = _compute_softmax_loss(
                scores.T.copy(), labels, curvatures[:, rows]
            )
            loss += block_loss
            gradient[:, :-1] += derivatives @ samples
            gradient[:, -1] += derivatives.sum(axis=1)
        return gradient, loss, correct_count


def _compute_softmax_loss(scores: Array, labels: Array, curvatures: Array) -> tuple[float, Array]:
    """Return the summed loss and its derivative by each score, and write `curvatures`."""
    true_class_entries = (labels, np.arange(len(labels)))
    scores -= scores.max(axis=0)
    probabilities = np.exp(scores)
    normalizers = probabilities.sum(axis=0)
    probabilities /= normalizers
    np.multiply(probabilities, 1 - probabilities, out=curvatures)
    derivatives = probabilities
    derivatives[true_class_entries] -= 1
    return np.log(normalizers).sum() - scores[true_class_entries].sum(), derivatives
