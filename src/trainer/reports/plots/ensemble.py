"""An ensemble's weights and permutation importance, and a search's best score against time."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from models.base import Array
from trainer.artifacts.result import Result
from trainer.reports import plotting
from trainer.reports.plotting import Plot
from trainer.selection.leaderboard import Leaderboard
from trainer.utils import colors

MAX_BARS = 15
VISIBLE_SCORE_FRACTION = 0.8  # the worst jobs would compress the differences among the others
MIN_JOBS_TO_CLIP = 10


def plot_ensemble(result: Result) -> Iterator[Plot]:
    """Yield the members' weights, then the permutation importance if the run has it."""
    labels = sorted(result.members, key=lambda label: -result.members[label])[:MAX_BARS]
    figure, axes = plotting.make_panel("Ensemble weights", "weight", "")
    bars = axes.barh(range(len(labels)), [result.members[label] for label in labels])
    axes.bar_label(bars, fmt="%.2f", padding=3, size=9)
    axes.margins(x=0.15)
    plotting.set_row_labels(axes, labels)
    caption = f"The weights of {_describe_count(len(labels), len(result.members))} members."
    yield Plot("ensemble_weights", caption, figure)
    arrays = result.validation_arrays
    if "importance_names" in arrays:
        yield _plot_importance(arrays, "log loss" if result.task == "classification" else "RMSE")


def plot_score_by_time(leaderboard: Leaderboard) -> Plot:
    """Return each job's score and the best so far."""
    runs = [run for row in leaderboard.rows for run in row.runs]
    runs.sort(key=lambda run: run.finished_at or 0)
    seconds = _compute_elapsed_seconds(runs)
    scores = np.array([run.score for run in runs])
    is_ensemble = np.array([bool(run.members) for run in runs])
    sign = 1 if runs[0].lower_is_better else -1
    best_scores = sign * np.fmin.accumulate(sign * scores)

    figure, axes = plotting.make_panel(
        f"Best {leaderboard.metric} by time", "seconds of training", leaderboard.metric
    )
    axes.step(seconds, best_scores, where="post", label="best so far")
    caption = "The score of each job when it finished."
    is_visible = ~is_ensemble
    if len(runs) > MIN_JOBS_TO_CLIP:
        limit = max(np.nanquantile(sign * scores, VISIBLE_SCORE_FRACTION), sign * scores[0])
        is_visible &= sign * scores <= limit
    if omitted_count := np.count_nonzero(~is_visible & ~is_ensemble):
        caption += f" The worst {omitted_count} are omitted."
    axes.plot(seconds[is_visible], scores[is_visible], ".", color=colors.GRAY, label="job")
    axes.plot(
        seconds[is_ensemble], scores[is_ensemble], "*", color=colors.RED, ms=13, label="ensemble"
    )
    axes.set_xlim(left=0)
    plotting.add_legend(axes)
    return Plot("score_by_time", caption, figure)


def _compute_elapsed_seconds(runs: Sequence[Result]) -> Array:
    """Return the training time up to the end of each run, given in the order of their ends.

    Parallel runs count once, and a pause before `resume=true` does not count.
    """
    durations = [run.seconds for run in runs]
    finish_times = [run.finished_at or math.nan for run in runs]
    return np.cumsum(np.fmin(durations, np.diff(finish_times, prepend=math.nan)))


def _plot_importance(arrays: Mapping[str, Array], loss_name: str) -> Plot:
    means = arrays["importance_means"]
    order = np.argsort(-means, kind="stable")[:MAX_BARS]
    figure, axes = plotting.make_panel("Permutation importance", f"increase in {loss_name}", "")
    axes.barh(range(len(order)), means[order], xerr=arrays["importance_stds"][order])
    plotting.set_row_labels(axes, arrays["importance_names"][order].tolist())
    caption = (
        f"The increase in held-out {loss_name} of the heaviest members when a column is shuffled, "
        f"for {_describe_count(len(order), len(means))} columns, with its standard deviation."
    )
    return Plot("importance", caption, figure)


def _describe_count(visible_count: int, total_count: int) -> str:
    if visible_count == total_count:
        return f"all {total_count}"
    return f"the top {visible_count} of {total_count}"
