"""The kernel perceptron, one-vs-rest for more than two classes."""

from dataclasses import replace

import numpy as np

from models._numeric.validation import (
    check_boolean,
    check_integer,
    encode_one_vs_rest,
    validate_classification_data,
)
from models.base import Array, ArrayLike, Matrix, Steps, predict_class_indices
from models.kernel_machine import KernelMachine
from models.kernels import Kernel, KernelFunction
from models.solvers.decomposition.indexed_kernel import (
    index_custom_kernel,
    index_pooled_samples,
)
from models.solvers.kernel_perceptron import KernelPerceptronSolver, is_wide
from models.solvers.optimizer import make_rng


class KernelPerceptron(KernelMachine):
    """Kernel perceptron, one-vs-rest for more than two classes.

    Starting from α = 0, each sample with yᵢ·Σⱼ αⱼyⱼk(xⱼ, xᵢ) ≤ 0 adds 1 to αᵢ. A step is one
    epoch, and yields `train_accuracy` and the numbers of `mistakes` and `support_vectors`.

    Parameters
    ----------
    p : int, default=3
        Degree of the polynomial kernel.
    kernel : {"poly", "linear", "rbf", "precomputed"} or callable, default="poly"
        A bias feature of 1 is implied, so "poly" is (2 + x·x′)^p and "linear" is 1 + x·x′.
        A callable or precomputed kernel is used unchanged; see `SVM`.
    gamma : float or "scale", default="scale"
        γ of the RBF kernel exp(−γ‖x − x′‖²). "scale" is 1 / (n_features · X.var()).
    iters : int, default=15
        Number of epochs.
    shuffle : bool, default=False
        Whether to shuffle the samples before training. All epochs use the same order.
    random_state : int or None, default=0
        Seed of the order when `shuffle` is true.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        Sorted class labels.
    support_ : ndarray of shape (n_support,)
        Indices of the support vectors in the training data, ordered by the epoch that added them.
    support_vectors_ : {ndarray, sparse matrix} of shape (n_support, n_features)
        The support vectors.
    dual_coef_ : ndarray of shape (1, n_support) or (n_classes, n_support)
        αy of each binary problem.
    n_iter_ : int
        Number of completed epochs.
    """

    # Models saved by version 0.1.0 do not store these two parameters.
    shuffle: bool = False
    random_state: int | None = 0
    n_iter_: int

    def __init__(
        self,
        p: int = 3,
        kernel: str | KernelFunction = "poly",
        gamma: float | str = "scale",
        iters: int = 15,
        shuffle: bool = False,
        random_state: int | None = 0,
    ) -> None:
        self.p = p
        self.kernel = kernel
        self.gamma = gamma
        self.iters = iters
        self.shuffle = shuffle
        self.random_state = random_state

    def steps(self, X: ArrayLike, y: ArrayLike) -> Steps:
        iters = check_integer("iters", self.iters)
        shuffle = check_boolean("shuffle", self.shuffle)
        X, labels = validate_classification_data(self, X, y, dtype=np.float64)
        kernel = Kernel.from_parameters(self.kernel, self.p, self.gamma, X)
        if not kernel.is_custom:
            kernel = replace(kernel, constant=kernel.constant + 1)
        self.kernel_ = kernel
        solver_kernel, samples = _index_samples(kernel, X)
        order = np.arange(len(labels))
        if shuffle:  # Only once, because the kernel cache is laid out in visiting order.
            make_rng(self.random_state).shuffle(order)
            samples = samples[order]
            labels = labels[order]
        signs = encode_one_vs_rest(labels, len(self.classes_))
        solver = KernelPerceptronSolver(solver_kernel, samples, signs)
        if solver_kernel is kernel:
            support = _SupportBuffer(samples)
        else:
            support = _SupportBuffer(kernel.select_support_vectors(X, order))
        self.intercept_ = np.zeros(len(signs))
        has_converged = False
        for epoch in range(1, iters + 1):
            if not has_converged:
                mistake_count = solver.run_epoch()
                has_converged = mistake_count == 0
                support.extend(np.count_nonzero(solver.dual_coef, axis=0) > 0)
                self.support_ = order[support.indices]
                self.support_vectors_ = support.vectors
                self.dual_coef_ = solver.dual_coef[:, support.indices]
                predictions = predict_class_indices(self._combine_outputs(solver.scores))
                accuracy = float(np.mean(predictions == labels))
            self.n_iter_ = epoch
            yield {
                "train_accuracy": accuracy,
                "mistakes": mistake_count,
                "support_vectors": len(self.support_),
            }

    def arrays(self) -> dict[str, Array]:
        """Return `alpha`: each support vector's 1-based training row, then its αy per problem."""
        table = np.column_stack([self.support_ + 1, self.dual_coef_.T])
        return {"alpha": table[np.argsort(self.support_)]}


def _index_samples(kernel: Kernel, X: Matrix) -> tuple[Kernel, Matrix]:
    """Switch to a stored matrix if the kernel is custom, or if all of it is needed anyway."""
    if kernel.is_custom:
        return index_custom_kernel(kernel, X)
    if is_wide(X) and (pooled := index_pooled_samples(kernel, X)):
        indexed_kernel, (samples,) = pooled
        return indexed_kernel, samples
    return kernel, X


class _SupportBuffer:
    """Append-only storage of support vectors, so that dense snapshots share one copy."""

    def __init__(self, X: Matrix) -> None:
        self.X = X
        self.indices = np.empty(0, np.intp)
        self.vectors = X[:0]
        self.is_stored = np.zeros(X.shape[0], bool)
        # The operating system commits pages only when they are written.
        self.buffer = np.empty(X.shape, X.dtype) if isinstance(X, np.ndarray) else None

    def extend(self, is_support: Array) -> None:
        """Append the samples of the mask `is_support` that are not stored yet."""
        new_indices = np.flatnonzero(is_support & ~self.is_stored)
        old_count = len(self.indices)
        self.indices = np.concatenate([self.indices, new_indices])
        self.is_stored = is_support
        if self.buffer is not None:
            self.vectors = self.buffer[: len(self.indices)]
            # The default mode="raise" would write through a temporary copy.
            self.X.take(new_indices, axis=0, out=self.vectors[old_count:], mode="clip")
        elif len(new_indices):
            self.vectors = self.X[self.indices]
