"""Metrics against the step, for one run or several."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from trainer.artifacts.result import Result
from trainer.reports import plotting
from trainer.reports.plotting import Plot
from trainer.selection.leaderboard import LeaderboardRow
from trainer.utils.formatting import make_slug

SOLVER_METRICS = ("loocv", "objective", "loss", "duality_gap")
UPPERCASE_METRICS = ("loocv", "ap", "rmse", "rmsle", "mae", "mcc")
MAX_MARKED_STEPS = 30
MAX_LINEAR_STEPS = 300  # a longer curve changes most at its start, which a log axis shows
PAIRWISE_STEP = "pairwise classifier"


@dataclass(frozen=True)
class Curve:
    """One line of a plot."""

    label: str
    result: Result
    metric: str


def plot_run_curves(result: Result) -> Iterator[Plot]:
    """Yield the selected metric with its training counterpart, then each solver metric."""
    if len(result.history) < 2:
        return
    logged = result.history[0]
    name = result.metric.removeprefix("val_")
    related = dict.fromkeys([result.metric, f"train_{name}", f"{result.metric}_handout"])
    curves = [Curve(metric, result, metric) for metric in related if metric in logged]
    caption = f"The dot marks {result.step_name} {result.best_step}, whose model was kept."
    if is_regularization_path(result):
        caption = f"The dot marks λ = {result.metrics['lam']:g}, whose model was kept."
    yield _plot_curves("curves", name, curves, caption)
    for metric in SOLVER_METRICS:
        if metric in logged and metric != result.metric:
            yield _plot_curves(metric, metric, [Curve(metric, result, metric)], caption)


def plot_compared_curves(rows: Sequence[LeaderboardRow], metric: str) -> Iterator[Plot]:
    """Yield `metric` and its training counterpart, with a line for each row.

    A count of pairwise classifiers is not comparable to iterations, so it gets its own plots.
    """
    stepwise = [
        row for row in rows if len(row.run.history) > 1 and not is_regularization_path(row.run)
    ]
    groups = {
        "": [row for row in stepwise if row.run.step_name != PAIRWISE_STEP],
        "_pairwise": [row for row in stepwise if row.run.step_name == PAIRWISE_STEP],
    }
    for suffix, group in groups.items():
        for name in dict.fromkeys([metric, metric.replace("val_", "train_")]):
            curves = [Curve(row.label, row.run, name) for row in group if name in row.run.metrics]
            if len(curves) < 2:
                continue
            caption = "Dots mark the step that each job kept."
            if len(curves) < len(rows):
                caption += " Jobs without a comparable curve are omitted."
            yield _plot_curves(f"curves_{make_slug(name)}{suffix}", name, curves, caption)


def is_regularization_path(result: Result) -> bool:
    """Return whether the run's steps are values of λ."""
    return "lam" in result.metrics


def join_step_names(results: Iterable[Result]) -> str:
    """Return an axis label such as 'epoch' or 'epoch or iteration'."""
    return " or ".join(dict.fromkeys(result.step_name for result in results))


def _plot_curves(file_stem: str, ylabel: str, curves: list[Curve], caption: str) -> Plot:
    x_key = "step"
    xlabel = join_step_names(curve.result for curve in curves)
    if is_regularization_path(curves[0].result):
        x_key = "lam"
        xlabel = "λ"
    name = ylabel.upper() if ylabel in UPPERCASE_METRICS else ylabel
    figure, axes = plotting.make_panel(f"{name} by {xlabel}", xlabel, name)
    x_values: list[float] = []
    y_values: list[float] = []
    for curve in curves:
        rows = sorted(curve.result.history, key=lambda row: row[x_key])
        x = [row[x_key] for row in rows]
        y = [row.get(curve.metric, math.nan) for row in rows]
        marker = "." if len(rows) <= MAX_MARKED_STEPS else ""
        (line,) = axes.plot(x, y, marker=marker, label=curve.label)
        best = [row["step"] for row in rows].index(curve.result.best_step)
        axes.plot(x[best], y[best], "o", color=line.get_color(), mec="black", ms=8, zorder=3)
        x_values += x
        y_values += filter(math.isfinite, y)

    lengths = [len(curve.result.history) for curve in curves]
    is_long = max(lengths) > MAX_LINEAR_STEPS or plotting.needs_log_scale(lengths)
    if plotting.needs_log_scale(x_values) and (x_key == "lam" or is_long):
        plotting.set_log_scale(axes, "x")
    elif x_key == "step":
        axes.locator_params(axis="x", integer=True)
    nonzero_values = [value for value in y_values if value != 0]
    if ylabel in SOLVER_METRICS and plotting.needs_log_scale(nonzero_values):
        plotting.set_log_scale(axes, "y")
    if len(curves) > 1:
        plotting.add_legend(axes)
    return Plot(file_stem, caption, figure)
