"""The base class of classifiers whose outputs are Σⱼ coefⱼ·k(xⱼ, x) + b over support vectors."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from sklearn.utils import Tags

from models._numeric.rows import densify
from models._numeric.sample_pool import get_sample_pool
from models._numeric.threads import map_chunks
from models._numeric.validation import validate_prediction_data
from models.base import Array, ArrayLike, Matrix, StagedPredictor, StepwiseClassifier
from models.kernels import Kernel, KernelFunction
from models.solvers.decomposition.indexed_kernel import index_pooled_samples

SAMPLES_PER_BLOCK = 256
VECTORS_PER_BLOCK = 2048
MAX_DENSE_COEF_ROWS = 45  # ten classes; up to here, BLAS is faster than a sparse product
FLOAT32_ERROR = 3e-7  # relative; five roundings of every term, all in the same direction


def compute_kernel_sums(kernel: Kernel, X: Matrix, vectors: Matrix, coef: Matrix) -> Array:
    """Return coef @ k(vectors, X) in float64."""
    kernel.check_range(kernel.compute_norms(X))
    sums, _, _ = _sum_kernel_blocks(kernel, X, vectors, coef, np.float64)
    return sums


def compute_pooled_kernel_sums(kernel: Kernel, X: Matrix, vectors: Matrix, coef: Matrix) -> Array:
    """Like `compute_kernel_sums`, but read the dot products that training has stored, if any."""
    pool = get_sample_pool()
    if pool is not None and pool.is_used and (pooled := index_pooled_samples(kernel, X, vectors)):
        kernel, (X, vectors) = pooled
    return compute_kernel_sums(kernel, X, vectors, coef)


def approximate_kernel_sums(
    kernel: Kernel, X: Matrix, vectors: Matrix, coef: Matrix
) -> tuple[Array, Array]:
    """Return coef @ k(vectors, X) from float32 kernel values, and conservative error estimates."""
    with np.errstate(all="ignore"):  # overflow is detected from the norms
        sums, norms, vector_norms = _sum_kernel_blocks(kernel, X, vectors, coef, np.float32)
    if not (kernel.is_float32_safe(norms) and kernel.is_float32_safe(vector_norms)):
        return compute_kernel_sums(kernel, X, vectors, coef), np.zeros(1)
    # The error of a dot product is proportional to ‖x‖·‖v‖; the kernel's slope amplifies it.
    slopes = kernel.degree + 2 * kernel.gamma * np.sqrt(norms * vector_norms.max())
    output_errors = abs(coef) @ np.sqrt(kernel.compute_diagonal(vector_norms))
    output_errors *= FLOAT32_ERROR * max(1, X.shape[1] / 1000) ** 0.5
    return sums, np.outer(output_errors, slopes * np.sqrt(kernel.compute_diagonal(norms)))


def _sum_kernel_blocks(
    kernel: Kernel, X: Matrix, vectors: Matrix, coef: Matrix, dtype: type
) -> tuple[Array, Array, Array]:
    """Return the sums, and the squared norms of the shifted `X` and `vectors`.

    The blocks are small enough to stay in the CPU cache.
    """
    origin = None if sparse.issparse(X) else kernel.choose_origin(vectors)
    vectors, vector_norms = kernel.shift_samples(vectors, origin, dtype)
    if coef.shape[0] <= MAX_DENSE_COEF_ROWS:
        coef = densify(coef)
    blocks: list[tuple[Matrix, Array, Matrix]] = []
    for offset in range(0, len(vector_norms), VECTORS_PER_BLOCK):
        rows = slice(offset, offset + VECTORS_PER_BLOCK)
        blocks.append((vectors[rows], vector_norms[rows], coef[:, rows].astype(dtype)))
    sums = np.zeros((coef.shape[0], X.shape[0]))
    norms = np.empty(X.shape[0])

    def fill_sums(start: int, stop: int) -> None:
        with np.errstate(all="ignore"):
            samples, norms[start:stop] = kernel.shift_samples(X[start:stop], origin, dtype)
            for block_vectors, block_norms, block_coef in blocks:
                K = kernel.compute_block(block_vectors, samples, block_norms, norms[start:stop])
                sums[:, start:stop] += block_coef @ K

    work = X.size * len(vector_norms) / 10
    map_chunks(fill_sums, len(norms), work=work, size=SAMPLES_PER_BLOCK, blas=True)
    return sums, norms, vector_norms


class KernelMachine(StepwiseClassifier):
    """A classifier made of binary kernel classifiers that share their support vectors.

    Subclasses set the attributes below at each step, and may override `_combine_outputs`.
    """

    kernel: str | KernelFunction
    kernel_: Kernel
    support_: Array  # row indices in the training data, in any order
    support_vectors_: Matrix  # the samples at those indices
    dual_coef_: Matrix  # binary classifiers × support vectors
    intercept_: Array  # one for each binary classifier

    def decision_function(self, X: ArrayLike) -> Array:
        return self.make_staged_predictor(X)([self])[0]

    def make_staged_predictor(self, X: ArrayLike) -> StagedPredictor:
        """Return a predictor that updates its previous sums when few coefficients have changed."""
        X = validate_prediction_data(self, X)
        previous_model: KernelMachine | None = None
        previous_sums = np.zeros(1)

        def predict_snapshots(snapshots: Sequence[KernelMachine]) -> list[Array]:
            nonlocal previous_model, previous_sums
            models = list(snapshots)
            if previous_model is not None:
                models.append(previous_model)
            indices, coef = _align_coefficients(models)
            base_sums = np.zeros(1)
            if previous_model is not None:
                changes = coef[:-1] - coef[-1]
                coef = coef[:-1]
                if _find_nonzero_columns(changes).sum() < _find_nonzero_columns(coef).sum():
                    coef = changes
                    base_sums = previous_sums
            used_indices = indices[_find_nonzero_columns(coef)]
            vectors, vector_indices = _gather_support_vectors(models, used_indices)
            columns = np.searchsorted(indices, vector_indices)
            stacked_coef = coef[:, :, columns].reshape(coef.shape[0] * coef.shape[1], -1)
            sums = compute_pooled_kernel_sums(self.kernel_, X, vectors, stacked_coef)
            sums = sums.reshape(len(snapshots), -1, X.shape[0]) + base_sums
            previous_model = snapshots[-1]
            previous_sums = sums[-1]
            return [
                model._combine_outputs(model_sums + model.intercept_[:, None])
                for model, model_sums in zip(snapshots, sums, strict=True)
            ]

        return predict_snapshots

    def _combine_outputs(self, outputs: Array) -> Array:
        """Return `decision_function` from a row of outputs for each one-vs-rest classifier."""
        return outputs[0] if len(outputs) == 1 else outputs.T

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags


def _align_coefficients(models: Sequence[KernelMachine]) -> tuple[Array, Array]:
    """Return the union of the models' `support_`, and models × classifiers × its coefficients."""
    indices = np.unique(np.concatenate([model.support_ for model in models]))
    coef = np.zeros((len(models), len(models[0].dual_coef_), len(indices)))
    for model_coef, model in zip(coef, models, strict=True):
        model_coef[:, np.searchsorted(indices, model.support_)] = model.dual_coef_
    return indices, coef


def _find_nonzero_columns(coef: Array) -> Array:
    """Return a mask of the support vectors that have a nonzero coefficient in any model."""
    return np.any(coef, axis=(0, 1))


def _gather_support_vectors(
    models: Sequence[KernelMachine], indices: Array
) -> tuple[Matrix, Array]:
    """Return the samples at the sorted training `indices`, and the indices in their order."""
    for model in models:
        if np.array_equal(np.sort(model.support_), indices):
            return model.support_vectors_, model.support_
    blocks = []
    gathered = indices[:0]
    for model in sorted(models, key=lambda model: -len(model.support_)):
        is_missing = np.isin(model.support_, np.setdiff1d(indices, gathered, assume_unique=True))
        blocks.append(model.support_vectors_[is_missing])
        gathered = np.concatenate([gathered, model.support_[is_missing]])
        if len(gathered) == len(indices):
            break
    if sparse.issparse(blocks[0]):
        return sparse.vstack(blocks, "csr"), gathered
    return np.vstack(blocks), gathered
