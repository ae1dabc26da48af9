"""One-vs-one classification: a binary SVM for each pair (0, 1), (0, 2), (1, 2), (0, 3), …

In each pair the lower class index is the negative class, and the higher is the positive class.
"""

import math
import threading
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy import sparse

from models._numeric.jit import jit
from models._numeric.threads import map_chunks
from models.base import Array, Matrix
from models.kernels import Kernel
from models.solvers.decomposition.indexed_kernel import index_custom_kernel, index_pooled_samples
from models.solvers.decomposition.products import sum_weighted_rows
from models.solvers.decomposition.working_set import MAX_VIOLATORS
from models.solvers.dual import DualProblem, DualSolution
from models.solvers.optimizer import Optimizer
from models.solvers.smo import SMO

MAX_CLASSES = 300
MAX_WEIGHTS = 1 << 28
REPORT_GROWTH = 1.1  # the minimum ratio between two reported round counts


@dataclass(frozen=True)
class BinarySVM:
    support: Array  # row indices in the training data
    dual_coef: Array  # αy of those rows
    bias: float
    objective: float
    weights: Array | None  # w, for the linear kernel


class OneVsOneTrainer:
    """Trains the binary SVMs in order. An untrained one votes for its negative class."""

    def __init__(
        self,
        X: Matrix,
        labels: Array,
        costs: Array,
        kernel: Kernel,
        optimizer: Optimizer[DualProblem, DualSolution],
        initial_duals: Array,
    ) -> None:
        self.X = X
        self.labels = labels
        self.costs = costs
        self.kernel = kernel
        self.optimizer = optimizer
        self.initial_duals = initial_duals
        self.class_count = initial_duals.shape[1] + 1
        pair_count = self.class_count * (self.class_count - 1) // 2
        weight_count = pair_count * X.shape[1] if kernel.is_linear else 0
        if self.class_count > MAX_CLASSES or weight_count > MAX_WEIGHTS:
            raise ValueError(
                f"{self.class_count:,} classes need {pair_count:,} binary SVMs, which is too many "
                f"for model=svm on {X.shape[1]:,} features: use model=multiclass_svm"
            )
        self.class_rows = [
            np.flatnonzero((labels == label) & (costs > 0)) for label in range(self.class_count)
        ]
        class_sizes = sorted(map(len, self.class_rows))
        max_pair_size = sum(class_sizes[-2:])
        optimizer.validate(max_pair_size)
        # What the optimizer sees: the same kernel and samples, or their indexed form.
        self.solver_kernel, self.solver_samples = self._index_samples(max_pair_size)
        self.squared_norms = self.solver_kernel.compute_norms(self.solver_samples)
        self.solver_kernel.check_range(self.squared_norms)
        weights = np.zeros(X.shape[1]) if kernel.is_linear else None
        self.estimators = [BinarySVM(labels[:0], costs[:0], -1.0, 0.0, weights)] * pair_count
        self.duals = np.zeros_like(initial_duals)
        self.true_class_votes = np.zeros(len(labels), np.intp)
        self.last_trained_class = 1
        self._has_small_pairs = isinstance(optimizer, SMO) and max_pair_size <= MAX_VIOLATORS
        self._duality_gaps = np.zeros(pair_count)

    @property
    def duality_gap(self) -> float:
        return float(self._duality_gaps.sum())

    def train(self, track_metrics: bool) -> Iterator[int]:
        """Yield the number of rounds done or, with more than two classes, of pairs done.

        `duality_gap` and `true_class_votes` are updated only if `track_metrics` is set.
        """
        self._track_metrics = track_metrics
        if self.class_count == 2:
            return self._train_binary()
        return self._train_multiclass()

    def _index_samples(self, max_pair_size: int) -> tuple[Kernel, Matrix]:
        """Switch to a stored matrix if the kernel is custom, or if the sample pool saves time."""
        if self.kernel.is_custom:
            return index_custom_kernel(self.kernel, self.X)
        # With few features or one pair, the linear kernel is faster and more precise through w.
        is_wide = self.class_count > 2 and self.X.size / len(self.labels) > max_pair_size
        if isinstance(self.optimizer, SMO) and (is_wide or not self.kernel.is_linear):
            # Independent errors of the kernel values add up to at most tol / 4 in a residual.
            max_error = self.optimizer.tol / (4 * np.sqrt(np.square(self.costs).sum()))
            pooled = index_pooled_samples(self.kernel, self.X, max_error=max_error)
            if pooled is not None:
                kernel, (samples,) = pooled
                return kernel, samples
        return self.kernel, self.X

    def _train_binary(self) -> Iterator[int]:
        """Yield after each of the first rounds, and then at geometrically growing intervals."""
        rows, solutions = self._fit_pair(0, 1)
        reported_count = 0
        for round_count, solution in enumerate(solutions, 1):
            if self._track_metrics and round_count > REPORT_GROWTH * reported_count:
                self._store_solution(0, (0, 1), rows, solution)
                reported_count = round_count
                yield round_count
        if reported_count < round_count:
            self._store_solution(0, (0, 1), rows, solution)
            yield round_count

    def _train_multiclass(self) -> Iterator[int]:
        """Yield only when the number of trained classes doubles, as scoring is expensive."""
        class_costs = np.bincount(self.labels, self.costs)
        negatives, positives = get_class_pairs(self.class_count)
        self._duality_gaps = 2 * np.minimum(class_costs[negatives], class_costs[positives])  # α = 0
        for positive in range(1, self.class_count):
            if len(self.class_rows[positive]):
                self._train_against_lower_classes(positive)
            self.last_trained_class = positive
            trained_count = positive + 1
            has_doubled = trained_count.bit_count() == 1 and 2 * trained_count <= self.class_count
            if has_doubled or trained_count == self.class_count:
                yield math.comb(trained_count, 2)

    def _train_against_lower_classes(self, positive: int) -> None:
        """Small pairs cannot use several threads each, so they are divided among the threads."""
        lock = threading.Lock()

        def train_pairs(start: int, stop: int) -> None:
            for negative in range(start, stop):
                index = math.comb(positive, 2) + negative
                if not len(self.class_rows[negative]):  # its weight is zero
                    self.estimators[index] = replace(self.estimators[index], bias=1.0)
                    continue
                rows, solutions = self._fit_pair(negative, positive)
                solution = deque(solutions, maxlen=1).pop()
                with lock:
                    self._store_solution(index, (negative, positive), rows, solution)

        map_chunks(train_pairs, positive, work=math.inf if self._has_small_pairs else 0, blas=True)

    def _fit_pair(self, negative: int, positive: int) -> tuple[Array, Iterator[DualSolution]]:
        """Return the rows of two classes, and the optimizer's solutions on them."""
        rows = np.concatenate([self.class_rows[negative], self.class_rows[positive]])
        rows.sort(kind="stable")  # merges two sorted runs
        X = self.solver_samples if len(rows) == len(self.labels) else self.solver_samples[rows]
        signs = np.where(self.labels[rows] == positive, 1.0, -1.0)
        problem = DualProblem(
            X, self.squared_norms[rows], signs, self.costs[rows], self.solver_kernel
        )
        alpha = self.initial_duals[rows, _get_dual_columns(signs, negative, positive)]
        # Independent of `track_metrics`, so that `fit` and `steps` give the same model.
        intermediate = self.class_count == 2
        return rows, self.optimizer.solve(problem, alpha, intermediate)

    def _store_solution(
        self, index: int, pair: tuple[int, int], rows: Array, solution: DualSolution
    ) -> None:
        (support,) = solution.beta.nonzero()
        signs = solution.problem.signs
        weights = None
        if self.solver_kernel.is_linear:
            weights = solution.weights
        elif self.kernel.is_linear:
            weights = sum_weighted_rows(self.X, rows[support], solution.beta[support])
        self.estimators[index] = BinarySVM(
            rows[support], solution.beta[support], solution.bias, solution.objective, weights
        )
        self.duals[rows, _get_dual_columns(signs, *pair)] = np.abs(solution.beta)
        if self._track_metrics:
            self._duality_gaps[index] = solution.duality_gap
            is_correct = (signs * solution.margins > 0) == (signs > 0)
            if index == 0:  # with two classes, each round replaces the votes of the previous one
                self.true_class_votes[rows] = 0
            self.true_class_votes[rows] += is_correct


def _get_dual_columns(signs: Array, negative: int, positive: int) -> Array:
    """Return each sample's column in `duals`: the other class's index, skipping its own class."""
    return np.where(signs > 0, negative, positive - 1)


@lru_cache(maxsize=4)
def get_class_pairs(class_count: int) -> tuple[Array, Array]:
    """Return the negative and the positive class of each binary SVM."""
    positives, negatives = np.tril_indices(class_count, -1)
    return negatives, positives


def compute_class_scores(outputs: Array, class_count: int) -> Array:
    """Return samples × classes: the votes, plus a confidence below half a vote to break ties."""
    if class_count == 2:
        return outputs[0]
    is_negative, is_positive = _get_class_indicators(class_count)
    confidence = is_positive @ outputs - is_negative @ outputs
    votes = is_positive @ (outputs > 0) + is_negative @ (outputs <= 0)
    return (votes + confidence / (3 * (abs(confidence) + 1))).T


def predict_by_votes(outputs: Array, errors: Array, class_count: int) -> tuple[Array, Array]:
    """Return the class with most votes, and the rows that `errors` or a tie leave ambiguous."""
    certain_votes, uncertain_votes = np.zeros((2, class_count, outputs.shape[1]), np.int32)
    errors = np.broadcast_to(errors, outputs.shape)
    _count_votes(outputs, errors, *get_class_pairs(class_count), certain_votes, uncertain_votes)
    is_candidate = certain_votes + uncertain_votes >= certain_votes.max(axis=0)
    return certain_votes.argmax(axis=0), np.flatnonzero(np.count_nonzero(is_candidate, axis=0) > 1)


@jit
def _count_votes(
    outputs: Array,
    errors: Array,
    negatives: Array,
    positives: Array,
    certain_votes: Array,
    uncertain_votes: Array,
) -> None:
    for pair in range(len(outputs)):
        negative = negatives[pair]
        positive = positives[pair]
        for i in range(outputs.shape[1]):
            output = outputs[pair, i]
            error = errors[pair, i]
            certain_votes[negative, i] += output < -error
            certain_votes[positive, i] += output > error
            uncertain_votes[negative, i] += not abs(output) > error
            uncertain_votes[positive, i] += not abs(output) > error


@lru_cache(maxsize=4)
def _get_class_indicators(class_count: int) -> list[sparse.csr_array]:
    """Return two classes × pairs indicator matrices: of the negative and the positive classes."""
    identity = sparse.eye_array(class_count, format="csr")
    return [identity[:, classes] for classes in get_class_pairs(class_count)]
