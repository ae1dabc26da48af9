"""The SVM dual as a standard quadratic program, solved by cvxpy."""

import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future

import numpy as np

from models.base import Array
from models.solvers.dual import DualProblem, DualSolution
from models.solvers.optimizer import SCALING_ADVICE, Optimizer, warn_unconverged

MAX_SAMPLES = 3000  # the time is cubic in the number of samples
MAX_RELATIVE_GAP = 1e-4
SOLVER_TOLERANCE = 1e-11
POLL_SECONDS = 0.1
ADVICE = f"use optimizer=smo, {SCALING_ADVICE}"
FAILURE_MESSAGE = f"qp failed on this ill-conditioned problem: {ADVICE}"


class QP(Optimizer[DualProblem, DualSolution]):
    """A general quadratic programming solver (Clarabel, through cvxpy), for `SVM`.

    It minimizes ½ αᵀHα + fᵀα subject to A·α ≤ b, Aeq·α = beq and lb ≤ α ≤ ub, where H = yyᵀ∘K,
    f = −1, A and b are empty, Aeq = yᵀ, beq = 0, lb = 0 and ub = C. It has no parameters, takes
    one step, and accepts at most 3,000 samples in one binary problem.
    """

    problem_type = DualProblem

    def validate(self, sample_count: int) -> None:
        if sample_count > MAX_SAMPLES:
            raise ValueError(
                f"optimizer=qp accepts at most {MAX_SAMPLES:,} samples in one binary problem, "
                f"not {sample_count:,}: use optimizer=smo"
            )

    def solve(
        self, problem: DualProblem, start: Array | None, intermediate: bool
    ) -> Iterator[DualSolution]:
        """Yield the optimum. An interior-point method cannot use `start`."""
        K = problem.kernel.compute_matrix(problem.X)

        def make_solution(beta: Array) -> DualSolution:
            return DualSolution(problem, beta, problem.signs - K @ beta)

        alpha, bias = _solve_program(K * np.outer(problem.signs, problem.signs), problem)
        margins = problem.signs * (K @ (problem.signs * alpha) + bias)
        solution = make_solution(problem.round_to_bounds(alpha, margins))
        if not _is_converged(solution):
            unrounded = make_solution(problem.make_feasible(alpha))
            solution = min(solution, unrounded, key=lambda candidate: candidate.duality_gap)
        if not solution.duality_gap <= solution.objective:
            raise ValueError(FAILURE_MESSAGE)
        if not _is_converged(solution):
            warn_unconverged(
                f"qp stopped with a duality gap of {solution.duality_gap:.3g} at the objective "
                f"{solution.objective:.3g}: {ADVICE}"
            )
        yield solution


def _is_converged(solution: DualSolution) -> bool:
    return solution.duality_gap <= MAX_RELATIVE_GAP * solution.objective


def _solve_program(H: Array, problem: DualProblem) -> tuple[Array, float]:
    """Return α and the bias. α is rescaled, because the solver's tolerances suit values near 1."""
    import cvxpy as cp

    scales = np.minimum(problem.costs, 1 / np.maximum(H.diagonal(), 1e-300))
    max_scale = scales.max()
    scaled_alpha = cp.Variable(len(H))
    quadratic = cp.quad_form(scaled_alpha, cp.psd_wrap(H * np.outer(scales, scales / max_scale)))
    equality = (problem.signs * scales / max_scale) @ scaled_alpha == 0
    upper_bounds = problem.costs / scales
    program = cp.Problem(
        cp.Minimize(quadratic / 2 - (scales / max_scale) @ scaled_alpha),
        [equality, scaled_alpha >= 0, cp.multiply(1 / upper_bounds, scaled_alpha) <= 1],
    )
    tolerances = {"tol_gap_abs": SOLVER_TOLERANCE, "tol_gap_rel": SOLVER_TOLERANCE}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Solution may be inaccurate")  # the caller checks the gap
        try:
            # A forked job that inherits Clarabel's thread pool deadlocks: create none.
            _run_interruptibly(lambda: program.solve(cp.CLARABEL, max_threads=1, **tolerances))
        except cp.SolverError:
            raise ValueError(FAILURE_MESSAGE) from None
    if scaled_alpha.value is None:
        raise ValueError(FAILURE_MESSAGE)
    return scales * scaled_alpha.value, float(equality.dual_value)


def _run_interruptibly(function: Callable[[], object]) -> None:
    """Run `function` on a daemon thread, so that Ctrl-C does not wait for compiled code.

    A `ThreadPoolExecutor` would join its thread at interpreter exit.
    """
    future: Future[object] = Future()

    def run() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    while thread.is_alive():
        thread.join(POLL_SECONDS)
    future.result()
