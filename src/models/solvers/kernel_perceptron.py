"""The epochs of the kernel perceptron, which compute kernel rows only for misclassified samples."""

import numpy as np

from models._numeric.jit import jit
from models._numeric.kernel_formulas import apply_kernel_to_row
from models._numeric.rows import RowView, add_scaled_row, compute_row_dot, get_row_view
from models._numeric.threads import limit_blas_threads, map_chunks
from models.base import Array, Matrix
from models.kernels import Kernel
from models.solvers.decomposition.indexed_kernel import IndexedKernel

BLOCK_SIZE = 256  # Samples whose scores are updated by one matrix product.
MAX_PENDING = 256  # Pending updates that trigger a flush.
CACHE_BYTES = 1 << 30


def is_wide(X: Matrix) -> bool:
    """Return whether the Gram matrix is smaller than `X`, and so fastest to compute at once."""
    return 2 * X.shape[0] ** 2 <= X.size


class KernelPerceptronSolver:
    """Maintains every sample's score, so that a correct sample needs no kernel evaluation.

    A mistake whose kernel row is cached updates all scores at once. Other updates are queued as
    pending, so that their rows come from matrix products. They are applied to a block just before
    it is visited, and to all blocks when the queue is full or the epoch ends.
    """

    def __init__(self, kernel: Kernel, X: Matrix, signs: Array) -> None:
        sample_count = X.shape[0]
        self.kernel = kernel
        self.X = X
        self.signs = signs
        self.norms = kernel.compute_norms(X)
        kernel.check_range(self.norms)
        self.dual_coef = np.zeros(signs.shape)
        self.scores = np.zeros(signs.shape)
        self.blocks = [X[i : i + BLOCK_SIZE] for i in range(0, sample_count, BLOCK_SIZE)]
        self.dense_row = np.zeros(X.shape[1])

        self.pending_indices = np.empty(MAX_PENDING + BLOCK_SIZE, np.intp)
        self.pending_updates = np.empty((len(self.pending_indices), len(signs)))
        self.pending_count = 0
        self.applied_counts = np.zeros(len(self.blocks), np.intp)  # Pending updates, per block.

        capacity = min(sample_count, CACHE_BYTES // (8 * sample_count))
        if isinstance(kernel, IndexedKernel) or (is_wide(X) and capacity == sample_count):
            self.cache = kernel.compute_block(X, X, self.norms, self.norms)
            self.cached_count = sample_count
            self.cache_slots = np.arange(sample_count)
        else:
            self.cache = np.empty((capacity, sample_count))
            self.cached_count = 0
            self.cache_slots = np.full(sample_count, -1)

    def run_epoch(self) -> int:
        """Visit each sample once, and return the number of mistakes."""
        previous_total = np.abs(self.dual_coef).sum()
        with limit_blas_threads():
            for block_index in range(len(self.blocks)):
                self._update_block_scores(block_index)
                self._train_block(block_index)
                if self.pending_count >= MAX_PENDING:
                    self._flush_pending()
            self._flush_pending()
        return int(np.abs(self.dual_coef).sum() - previous_total)

    def _train_block(self, block_index: int) -> None:
        start = block_index * BLOCK_SIZE
        self.pending_count = _train_on_block(
            (get_row_view(self.blocks[block_index]), self.norms[start : start + BLOCK_SIZE], start),
            self.kernel.parameters,
            (self.signs, self.dual_coef, self.scores),
            (self.cache, self.cache_slots),
            (self.pending_indices, self.pending_updates, self.pending_count),
            self.dense_row,
        )

    def _update_block_scores(self, block_index: int) -> None:
        """Apply the pending updates to the scores of one block, in parallel."""
        self.applied_counts[block_index] = self.pending_count
        if not self.pending_count:
            return
        vectors = self.X[self.pending_indices[: self.pending_count]]
        block = self.blocks[block_index]

        def update_chunk(start: int, stop: int) -> None:
            self._apply_pending(vectors, 0, block[start:stop], block_index * BLOCK_SIZE + start)

        work = block.size * self.pending_count / 4
        map_chunks(update_chunk, block.shape[0], work=work, size=BLOCK_SIZE // 2)

    def _flush_pending(self) -> None:
        """Apply the pending updates to all scores, and register their cached kernel rows."""
        if not self.pending_count:
            return
        indices = self.pending_indices[: self.pending_count]
        vectors = self.X[indices]

        def update_block(block_index: int, _stop: int) -> None:
            first = self.applied_counts[block_index]
            if first < self.pending_count:
                block = self.blocks[block_index]
                self._apply_pending(vectors[first:], first, block, block_index * BLOCK_SIZE)

        map_chunks(update_block, len(self.blocks), work=self.X.size * self.pending_count, size=1)
        cached_indices = indices[: len(self.cache) - self.cached_count]
        self.cache_slots[cached_indices] = self.cached_count + np.arange(len(cached_indices))
        self.cached_count += len(cached_indices)
        self.pending_count = 0
        self.applied_counts[:] = 0

    def _apply_pending(self, vectors: Matrix, first: int, samples: Matrix, start: int) -> None:
        """Apply the pending updates from index `first` to `samples`, which begin at row `start`."""
        pending = slice(first, self.pending_count)
        columns = slice(start, start + samples.shape[0])
        norms = self.norms[self.pending_indices[pending]]
        kernel_values = self.kernel.compute_block(vectors, samples, norms, self.norms[columns])
        self.scores[:, columns] += self.pending_updates[pending].T @ kernel_values
        free_rows = self.cache[self.cached_count :][pending, columns]
        free_rows[:] = kernel_values[: len(free_rows)]


@jit
def _train_on_block(
    block: tuple[RowView, Array, int],
    kernel_parameters: tuple[int, float, float],
    state: tuple[Array, Array, Array],
    kernel_cache: tuple[Array, Array],
    queue: tuple[Array, Array, int],
    dense_row: Array,
) -> int:
    """Run the perceptron over one block, and return the new number of pending updates."""
    rows, norms, start = block
    signs, dual_coef, scores = state
    cache, cache_slots = kernel_cache
    pending_indices, pending_updates, pending_count = queue
    row_count = len(norms)
    # What the updates queued in this block add to its scores.
    pending_scores = np.zeros((len(signs), row_count))
    kernel_row = np.zeros(row_count)
    for i in range(row_count):
        sample = start + i
        update = pending_updates[pending_count]
        is_mistake = False
        for k in range(len(signs)):
            y = signs[k, sample]
            update[k] = 0.0 if y * (scores[k, sample] + pending_scores[k, i]) > 0 else y
            dual_coef[k, sample] += update[k]
            is_mistake |= update[k] != 0
        if is_mistake and cache_slots[sample] >= 0:
            _add_outer_product(update, cache[cache_slots[sample]], scores)
        elif is_mistake:
            add_scaled_row(rows, i, 1.0, dense_row)
            for j in range(i + 1, row_count):
                kernel_row[j] = compute_row_dot(rows, j, dense_row)
            add_scaled_row(rows, i, -1.0, dense_row)
            apply_kernel_to_row(kernel_row[i + 1 :], norms[i], norms[i + 1 :], kernel_parameters)
            # Entries up to i are stale, but those scores are not read again.
            _add_outer_product(update, kernel_row, pending_scores)
            pending_indices[pending_count] = sample
            pending_count += 1
    return pending_count


@jit
def _add_outer_product(factors: Array, values: Array, out: Array) -> None:
    for k in range(len(factors)):
        factor = factors[k]
        if factor != 0:
            for j in range(len(values)):
                out[k, j] += factor * values[j]
