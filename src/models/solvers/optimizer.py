"""The base class of the SVM optimizers, and the helpers that they share."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import ClassVar, Generic, TypeVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning

from models._numeric.validation import check_choice, check_integer
from models.base import Array, ArrayLike

SCALING_ADVICE = "scale the features (preprocess=standardize) or lower C"

Problem = TypeVar("Problem")
Solution = TypeVar("Solution")


class Optimizer(BaseEstimator, ABC, Generic[Problem, Solution]):
    """Base class of the optimizers of `SVM` and `MulticlassSVM`.

    A subclass stores its parameters in `__init__`, sets `problem_type` and implements `solve`.
    It holds no training state. A model accepts any optimizer of its own problem type.

    Attributes
    ----------
    problem_type : type
        `DualProblem` for `SVM`, or `MulticlassProblem` for `MulticlassSVM`.
    best_step_rule : {"last", "validation"}
        The step that a run keeps: the last, or the one with the best validation score.
    step_name : str
        What one yielded solution stands for, for the axes of plots.
    """

    problem_type: ClassVar[type]
    best_step_rule: str = "last"
    step_name: ClassVar[str] = "iteration"

    def validate(self, sample_count: int) -> None:
        """Raise `ValueError` before training if a parameter or the problem size is invalid.

        Parameters
        ----------
        sample_count : int
            The number of samples in the largest problem that `solve` will receive.
        """

    @abstractmethod
    def solve(
        self, problem: Problem, start: Array | None, intermediate: bool
    ) -> Iterator[Solution]:
        """Solve `problem` iteratively.

        Parameters
        ----------
        problem : DualProblem or MulticlassProblem
            An instance of `problem_type`.
        start : ndarray or None
            A warm start: α of each sample for a `DualProblem`, or the result of
            `MulticlassSVM.carry_over`. None starts from zero.
        intermediate : bool
            If False, only the last solution is used, so the others may be skipped.

        Yields
        ------
        DualSolution or MulticlassSolution
            At least one solution. Its arrays must not be modified afterwards.
        """


def choose_optimizer(optimizer: object, choices: Mapping[str, type[Optimizer]]) -> Optimizer:
    """Return `optimizer` if it solves the problem of one of `choices`, or build it by name."""
    if not isinstance(optimizer, Optimizer):
        return choices[check_choice("optimizer", optimizer, choices)]()
    expected_types = {choice.problem_type for choice in choices.values()}
    if getattr(optimizer, "problem_type", None) not in expected_types:
        expected = " or ".join(sorted(problem_type.__name__ for problem_type in expected_types))
        raise ValueError(
            f"optimizer must be one of {', '.join(choices)}, or an Optimizer whose problem_type "
            f"is {expected}, not {optimizer!r}"
        )
    return optimizer


def validate_start(start: ArrayLike | None, shape: tuple[int, int]) -> Array:
    """Return a float64 copy of a warm start, or zeros if `start` is None."""
    if start is None:
        return np.zeros(shape)
    values = np.array(start, np.float64, order="C")
    if values.shape != shape or not np.isfinite(values).all():
        raise ValueError(
            f"start must be a finite array of shape {shape}, as carry_over returns; "
            f"its shape is {values.shape}"
        )
    return values


def extend_duals(duals: Array, kept_rows: Array, added_count: int) -> Array:
    """Return `duals[kept_rows]`, followed by `added_count` rows of zeros."""
    return np.vstack([duals[kept_rows], np.zeros((added_count, duals.shape[1]))])


def make_rng(seed: int | None) -> np.random.Generator:
    if seed is not None:
        seed = check_integer("seed", seed, 0)
    return np.random.default_rng(seed)


def warn_unconverged(message: str) -> None:
    warnings.warn(message, ConvergenceWarning, stacklevel=2)
