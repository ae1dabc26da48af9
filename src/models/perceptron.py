"""The online and the averaged perceptron, one-vs-rest for more than two classes."""

from functools import partial

import numpy as np

from models._numeric.jit import jit
from models._numeric.rows import RowView, add_scaled_row, compute_row_dot, get_row_view
from models._numeric.threads import map_chunks, split_interruptible_ranges
from models._numeric.validation import (
    check_boolean,
    check_integer,
    list_positive_classes,
    validate_classification_data,
)
from models.base import Array, ArrayLike, Matrix, Steps
from models.linear import LinearClassifier
from models.solvers.optimizer import make_rng

# Samples that stay in the CPU cache while each binary problem is trained on them.
BLOCK_SIZE = 32


class Perceptron(LinearClassifier):
    """Online perceptron.

    Starting from w = 0 and b = 0, each sample with y·(w·x + b) ≤ 0 adds y·x to w and y to b.
    A step is one epoch, and yields its number of `mistakes`.

    Parameters
    ----------
    iters : int, default=15
        Number of epochs.
    shuffle : bool, default=False
        Whether each epoch visits the samples in a new random order instead of the given one.
    random_state : int or None, default=0
        Seed of the order when `shuffle` is true.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        Sorted class labels.
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        Weights of each binary problem.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        Bias of each binary problem.
    n_iter_ : int
        Number of completed epochs.
    """

    # Models saved by version 0.1.0 do not store these two parameters.
    shuffle: bool = False
    random_state: int | None = 0
    n_iter_: int
    _is_averaged = False

    def __init__(
        self, iters: int = 15, shuffle: bool = False, random_state: int | None = 0
    ) -> None:
        self.iters = iters
        self.shuffle = shuffle
        self.random_state = random_state

    def steps(self, X: ArrayLike, y: ArrayLike) -> Steps:
        iters = check_integer("iters", self.iters)
        shuffle = check_boolean("shuffle", self.shuffle)
        rng = make_rng(self.random_state) if shuffle else None
        X, labels = validate_classification_data(self, X, y)
        solver = _PerceptronSolver(X, labels, len(self.classes_), self._is_averaged)
        for epoch in range(1, iters + 1):
            order = rng.permutation(len(labels)) if rng else None
            mistake_count = solver.run_epoch(order)
            if self._is_averaged:
                weights = solver.compute_averaged_weights()
            else:
                weights = solver.weights.copy()
            self.coef_ = weights[:, :-1]
            self.intercept_ = weights[:, -1]
            self.n_iter_ = epoch
            yield {"mistakes": mistake_count}


class AveragedPerceptron(Perceptron):
    """Averaged perceptron.

    Predicts with the mean of the online perceptron's weight vectors, each counted once for every
    sample that it classified correctly. A step is one epoch, and yields its number of `mistakes`.

    Parameters
    ----------
    iters : int, default=15
        Number of epochs.
    shuffle : bool, default=False
        Whether each epoch visits the samples in a new random order instead of the given one.
    random_state : int or None, default=0
        Seed of the order when `shuffle` is true.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        Sorted class labels.
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        Averaged weights of each binary problem.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        Averaged bias of each binary problem.
    n_iter_ : int
        Number of completed epochs.
    """

    _is_averaged = True


class _PerceptronSolver:
    """Training state: a row of weights for each binary problem, with the bias last.

    After s correctly classified samples the averaged weights are w − u / s, where u
    (`weighted_updates`) sums each update times the value of s when it was made. An update
    therefore touches only the sample's nonzero features.
    """

    def __init__(self, X: Matrix, labels: Array, class_count: int, is_averaged: bool) -> None:
        self.rows = get_row_view(X)
        self.labels = labels
        self.entry_count = X.size
        self.positive_classes = list_positive_classes(class_count)
        problem_count = len(self.positive_classes)
        weight_count = X.shape[1] + 1
        self.weights = np.zeros((problem_count, weight_count))
        self.weighted_updates = np.zeros((problem_count, weight_count if is_averaged else 0))
        self.correct_counts = np.zeros(problem_count, np.int64)
        self.active_problems = np.arange(problem_count)

    def run_epoch(self, order: Array | None) -> int:
        """Visit each sample once, in `order` if it is given, and return the number of mistakes."""
        sample_count = len(self.labels)
        active = self.active_problems
        # Counts at the end of an epoch without mistakes, which is exact for inactive problems.
        correct_counts = self.correct_counts + sample_count
        work = self.entry_count * len(active)
        for start, stop in split_interruptible_ranges(sample_count, work):
            map_chunks(partial(self._train_problems, order, start, stop), len(active), work=work)
        mistake_counts = (correct_counts - self.correct_counts)[active]
        correct_counts[active] -= mistake_counts
        self.correct_counts = correct_counts
        # A problem without mistakes has converged, whatever the order of later epochs.
        self.active_problems = active[mistake_counts > 0]
        return int(mistake_counts.sum())

    def compute_averaged_weights(self) -> Array:
        counts = self.correct_counts[:, None]
        return (counts * self.weights - self.weighted_updates) / np.maximum(counts, 1)

    def _train_problems(
        self, order: Array | None, start: int, stop: int, problem_start: int, problem_stop: int
    ) -> None:
        _train_on_samples(
            self.rows,
            self.labels,
            order,
            start,
            stop,
            self.active_problems[problem_start:problem_stop],
            self.positive_classes,
            self.weights,
            self.weighted_updates,
            self.correct_counts,
        )


@jit
def _train_on_samples(
    rows: RowView,
    labels: Array,
    order: Array | None,
    start: int,
    stop: int,
    problems: Array,
    positive_classes: Array,
    weights: Array,
    weighted_updates: Array,
    correct_counts: Array,
) -> None:
    """Train each of `problems` on positions `start` to `stop` of the epoch."""
    for block_start in range(start, stop, BLOCK_SIZE):
        for k in problems:
            w = weights[k]
            correct_count = correct_counts[k]
            for position in range(block_start, min(block_start + BLOCK_SIZE, stop)):
                i = position if order is None else order[position]
                y = 1.0 if labels[i] == positive_classes[k] else -1.0
                if y * (compute_row_dot(rows, i, w) + w[-1]) > 0:
                    correct_count += 1
                    continue
                add_scaled_row(rows, i, y, w)
                w[-1] += y
                if weighted_updates.size:
                    add_scaled_row(rows, i, y * correct_count, weighted_updates[k])
                    weighted_updates[k, -1] += y * correct_count
            correct_counts[k] = correct_count
