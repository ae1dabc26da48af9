"""The convergence of solvers on the same problem, against steps and against time."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from models.base import Array
from trainer.artifacts.result import Result
from trainer.reports import plotting
from trainer.reports.plots import curves
from trainer.reports.plotting import Plot
from trainer.selection.leaderboard import Leaderboard, LeaderboardRow, find_varying_keys
from trainer.training.loop import FIT_TIME
from trainer.utils import colors
from trainer.utils.formatting import MAX_SLUG_LENGTH, make_slug

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SOLVER_PARAMETERS = ("iters", "tol", "random_state")  # of a model; they leave its problem unchanged
MAXIMIZED_PROBLEM = "binary_svm_dual"
MAX_RELATIVE_GAP = 1e-3  # with a larger duality gap, the best objective is not called the optimum
SUBOPTIMALITY_FLOOR = 1e-12  # relative to the objective; smaller differences are rounding errors

Rows = Sequence[LeaderboardRow]


@dataclass(frozen=True)
class BestObjective:
    """The best objective that any step of any run reached on one problem."""

    value: float
    name: str
    sign: int  # 1 if the objective is minimized, and -1 if it is maximized

    def compute_suboptimality(self, objectives: Array) -> Array:
        """Return the distance from `value`, with NaN where a log axis cannot show it."""
        distances = self.sign * (objectives - self.value)
        return np.where(distances > SUBOPTIMALITY_FLOOR * abs(self.value), distances, np.nan)


def group_by_problem(rows: Rows) -> list[list[LeaderboardRow]]:
    """Return the groups of several rows whose objectives are the same function."""
    groups = defaultdict(list)
    for row in rows:
        problems = set(map(_identify_problem, row.runs))
        if len(problems) == 1 and _has_comparable_objective(row.run):
            groups[problems.pop()].append(row)
    return [
        group
        for group in groups.values()
        if len(group) > 1 and any(len(row.run.history) > 1 for row in group)
    ]


def find_best_objective(runs: Sequence[Result]) -> BestObjective:
    """Return the best objective of runs on one problem."""
    problems = runs[0].config.get_metadata("model").get("problems") or []
    sign = -1 if MAXIMIZED_PROBLEM in problems else 1
    steps = [step for run in runs for step in run.history if "objective" in step]
    value = sign * float(np.nanmin([sign * step["objective"] for step in steps]))
    gap = min(step.get("duality_gap", math.inf) for step in steps)
    name = "optimum" if gap <= MAX_RELATIVE_GAP * abs(value) else "best objective"
    return BestObjective(value, name, sign)


def plot_solvers(leaderboard: Leaderboard, problems: Sequence[Rows]) -> Iterator[Plot]:
    """Yield the objective and the suboptimality on each problem, by step and by time."""
    labels = [_make_problem_label(rows, leaderboard.keys) for rows in problems]
    suffixes = [""]
    if len(problems) != 1:
        slugs = plotting.make_unique_labels(map(make_slug, labels), MAX_SLUG_LENGTH)
        suffixes = [f"_{make_slug(slug)}" for slug in slugs]
    for rows, label, suffix in zip(problems, labels, suffixes, strict=True):
        best = find_best_objective([run for row in rows for run in row.runs])
        for quantity in ("objective", "suboptimality"):
            for x_key in ("step", FIT_TIME):
                yield _plot_convergence(
                    rows, best, quantity, x_key, suffix, f"{label} on {leaderboard.name}"
                )


def _has_comparable_objective(run: Result) -> bool:
    """Mining, a λ path and adding a pairwise classifier each change the problem at every step."""
    return (
        run.metrics.get("objective") is not None
        and run.task != "detection"
        and run.step_name != curves.PAIRWISE_STEP
        and not curves.is_regularization_path(run)
        and FIT_TIME in run.history[0]
    )


def _identify_problem(run: Result) -> str:
    config = run.config
    model = {key: value for key, value in config.model.items() if key not in SOLVER_PARAMETERS}
    subset = config.train_size and (config.train_size, config.seed)
    return repr([model, config.preprocess, config.folds, subset, run.hashes["train"]])


def _make_problem_label(rows: Rows, keys: Sequence[str]) -> str:
    solver_keys = find_varying_keys(keys, [row.run.config for row in rows])
    config = rows[0].run.config
    return config.format_label([key for key in keys if key not in ("optimizer", *solver_keys)])


def _plot_convergence(
    rows: Rows, best: BestObjective, quantity: str, x_key: str, suffix: str, subject: str
) -> Plot:
    x_name = "step"
    xlabel = curves.join_step_names(row.run for row in rows)
    if x_key == FIT_TIME:
        x_name = "time"
        xlabel = "solver seconds"
    figure, axes = plotting.make_panel(f"{quantity} by {xlabel}", xlabel, quantity)
    x_values = []
    y_values = []
    for color, row in zip(colors.PALETTE, rows, strict=False):
        x = np.median(_stack_seeds(row, x_key), axis=0)
        bounds = np.quantile(_stack_seeds(row, "objective"), [0, 0.5, 1], axis=0)
        if quantity == "suboptimality":
            bounds = best.compute_suboptimality(bounds)
        _draw_band(axes, x, bounds, color, row.label)
        x_values += x.tolist()
        y_values += bounds[np.isfinite(bounds)].tolist()

    reference = f"the {best.name}, {best.value:.6g}"
    caption = f"The distance from {reference}. A distance of 0 is omitted."
    if quantity == "objective":
        caption = f"The dashed line is {reference}."
        label = f"{best.name} {best.value:.6g}"
        axes.axhline(best.value, color=colors.GRAY, ls="--", lw=1, label=label)
    if any(len(row.runs) > 1 for row in rows):
        caption += " A line is the median over seeds, and its band is their range."
    if plotting.needs_log_scale(x_values):
        plotting.set_log_scale(axes, "x")
    elif x_key == "step":
        axes.locator_params(axis="x", integer=True)
    if plotting.needs_log_scale(y_values):
        plotting.set_log_scale(axes, "y")
    plotting.add_legend(axes)
    return Plot(f"{quantity}_by_{x_name}{suffix}", caption, figure, subject)


def _stack_seeds(row: LeaderboardRow, name: str) -> Array:
    """Return a metric as (seeds, steps). A run that stopped early keeps its last value."""
    series = [[step.get(name, math.nan) for step in run.history] for run in row.runs]
    length = max(map(len, series))
    stacked = np.array([np.pad(values, (0, length - len(values)), "edge") for values in series])
    if name == "step":
        return stacked.max(axis=0, keepdims=True)
    return stacked


def _draw_band(axes: "Axes", x: Array, bounds: Array, color: str, label: str) -> None:
    low, median, high = bounds
    marker = "." if len(x) <= curves.MAX_MARKED_STEPS else ""
    axes.plot(x, median, color=color, marker=marker, label=label)
    if not np.array_equal(low, high, equal_nan=True):
        axes.fill_between(x, low, high, color=color, alpha=0.2, lw=0)
