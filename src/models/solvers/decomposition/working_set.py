"""One round of SMO: select a working set, optimize it, and update every residual."""

import numpy as np

from models._numeric.threads import WORK_PER_CALL
from models.base import Array
from models.solvers.decomposition.gram import Gram
from models.solvers.decomposition.pair_updates import optimize_pairs
from models.solvers.dual import DualSolution

MAX_VIOLATORS = 512  # in one working set
MAX_WORKING_SET_SIZE = 3072
UPDATES_PER_ROW = 50  # the limit of one round
MAX_SHRUNK_ROUNDS = 300
# The cost model, in the unit of `Gram.work`.
UPDATE_COST_PER_ROW = 25
ROUND_COST_PER_SAMPLE = 3000
ROUND_OVERHEAD = 1e7


def run_round(solution: DualSolution, gram: Gram, tol: float) -> tuple[DualSolution, float]:
    """Return the next solution, and the drift of the subproblem's residuals from the full ones."""
    round_tol = max(tol / 2, solution.violation / 10)
    rows = _shrink_samples(solution, gram)
    if rows is None:
        rows, block = gram.compute_block(_select_working_set(solution, seed=gram.update_count))
        new_beta, new_residual = _solve_working_set(solution, gram, rows, block, round_tol)
    else:
        new_beta, new_residual = _solve_shrunk(solution, gram, rows, max(tol / 2, round_tol / 4))
    gram.work += ROUND_COST_PER_SAMPLE * len(solution.beta) + ROUND_OVERHEAD
    change = new_beta - solution.beta[rows]
    changed = np.flatnonzero(change)
    beta = solution.beta.copy()
    beta[rows] = new_beta
    residual = solution.residual - gram.multiply(rows[changed], change[changed])
    drift = float(np.abs(residual[rows] - new_residual).max())
    return DualSolution(solution.problem, beta, residual), drift


def get_update_limit(row_count: int) -> int:
    """Return the maximum number of pair updates in one round on `row_count` samples."""
    return min(UPDATES_PER_ROW * row_count, 2 * WORK_PER_CALL // row_count)


def _shrink_samples(solution: DualSolution, gram: Gram) -> Array | None:
    """Return the samples that are in some violating pair, or None if shrinking saves little."""
    if not gram.should_shrink:
        return None
    up = solution.up_residual
    low = solution.low_residual
    rows = np.flatnonzero((up >= low.min()) | (low <= up.max()))
    return rows if len(rows) < len(solution.beta) / 2 else None


def _solve_working_set(
    solution: DualSolution, gram: Gram, rows: Array, block: Array, tol: float
) -> tuple[Array, Array]:
    """Return β and the residuals of `rows` after pair updates on their `block` of K."""
    beta = solution.beta[rows]
    residual = solution.residual[rows]
    lower = solution.problem.lower[rows]
    upper = solution.problem.upper[rows]
    max_updates = get_update_limit(len(rows))
    is_large = len(rows) > MAX_VIOLATORS and not gram.kernel.is_linear
    dtype = block.dtype if is_large else np.float64
    update_count = optimize_pairs(block, beta, residual, lower, upper, tol, max_updates, dtype)
    gram.work += UPDATE_COST_PER_ROW * len(rows) * update_count
    gram.update_count += update_count
    return beta, residual


def _solve_shrunk(
    solution: DualSolution, gram: Gram, rows: Array, tol: float
) -> tuple[Array, Array]:
    """Return β and the residuals of `rows` after several rounds with the other samples fixed."""
    problem = solution.problem.select_constraints(rows)
    shrunk = DualSolution(problem, solution.beta[rows], solution.residual[rows])
    shrunk_gram = gram.select_samples(rows)
    for _ in range(MAX_SHRUNK_ROUNDS):
        shrunk, drift = run_round(shrunk, shrunk_gram, tol)
        if not shrunk.violation > max(tol, 2 * drift) or shrunk_gram.work > gram.work:
            break
    gram.work += shrunk_gram.work
    gram.update_count += shrunk_gram.update_count
    return shrunk.beta, shrunk.residual


def _select_working_set(solution: DualSolution, seed: int) -> Array:
    """Return the largest violators in both directions, and as many free samples as fit.

    The free samples are drawn at random: those with the largest violations are similar to each
    other, and rounds on them oscillate.
    """
    sample_count = len(solution.beta)
    if sample_count <= MAX_VIOLATORS:
        return np.arange(sample_count)
    is_selected = np.zeros(sample_count, bool)
    free_rows = np.random.default_rng(seed).permutation(np.flatnonzero(solution.is_free))
    is_selected[free_rows[: MAX_WORKING_SET_SIZE - MAX_VIOLATORS]] = True
    up = solution.up_residual
    low = solution.low_residual
    for priority, threshold in ((up, low.min()), (-low, -up.max())):
        violators = np.flatnonzero((priority > threshold) & ~is_selected)
        is_selected[violators[_find_top_k(priority[violators], MAX_VIOLATORS // 2)]] = True
    if not is_selected.any():  # already optimal, so any pair will do
        return np.arange(2)
    return np.flatnonzero(is_selected)


def _find_top_k(values: Array, k: int) -> Array:
    """Return the indices of the `k` largest values, in any order."""
    if len(values) <= k:
        return np.arange(len(values))
    return np.argpartition(values, -k)[-k:]
