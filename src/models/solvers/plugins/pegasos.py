"""Pegasos (Shalev-Shwartz, Singer and Srebro, ICML 2007): an example of an optimizer plug-in."""

import math
from collections.abc import Iterator

import numpy as np

from models._numeric.validation import check_integer
from models.base import Array
from models.solvers.crammer_singer import MulticlassProblem, MulticlassSolution
from models.solvers.optimizer import Optimizer


class Pegasos(Optimizer[MulticlassProblem, MulticlassSolution]):
    """Projected mini-batch subgradient descent with the step size 1/t, for `MulticlassSVM`.

    Parameters
    ----------
    iters : int, default=100
        The number of epochs.
    batch_size : int, default=32
        The number of samples in one update.
    random_state : int or None, default=0
        The seed of the sample order.
    """

    problem_type = MulticlassProblem
    best_step_rule = "validation"
    step_name = "epoch"

    def __init__(
        self, iters: int = 100, batch_size: int = 32, random_state: int | None = 0
    ) -> None:
        self.iters = iters
        self.batch_size = batch_size
        self.random_state = random_state

    def solve(
        self, problem: MulticlassProblem, start: Array | None, intermediate: bool
    ) -> Iterator[MulticlassSolution]:
        """Yield the solution after each epoch. The first update would erase `start`."""
        iters = check_integer("iters", self.iters)
        sample_count = len(problem.labels)
        batch_count = math.ceil(sample_count / check_integer("batch_size", self.batch_size))
        rng = np.random.default_rng(self.random_state)
        max_norm = math.sqrt(problem.costs.sum())  # the optimum lies within this ball
        weights = np.zeros(problem.weight_shape)
        update_count = 0
        for _ in range(iters):
            for rows in np.array_split(rng.permutation(sample_count), batch_count):
                update_count += 1
                loss_gradient = problem.compute_loss_gradient(weights, rows)
                gradient = weights + loss_gradient * (sample_count / len(rows))
                weights = weights - gradient / update_count
                weights *= max_norm / max(max_norm, float(np.linalg.norm(weights)))
            yield from problem.evaluate(weights[None])
