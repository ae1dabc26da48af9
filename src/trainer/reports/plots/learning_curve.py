"""Scores against the size of the training set."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from trainer.reports import plotting
from trainer.reports.plotting import Plot
from trainer.selection.leaderboard import Leaderboard, LeaderboardRow, find_varying_keys
from trainer.utils.colors import PALETTE

SIZE_KEY = "train_size"


def plot_learning_curve(leaderboard: Leaderboard) -> Iterator[Plot]:
    """Yield one plot if `train_size` varies, with a line for each of the best other settings."""
    if not find_varying_keys([SIZE_KEY], [row.run.config for row in leaderboard.rows]):
        return
    other_keys = [key for key in leaderboard.keys if key != SIZE_KEY]
    rows_by_label = defaultdict(list)
    for row in leaderboard.rows:
        rows_by_label[row.run.config.format_label(other_keys)].append(row)

    metric = leaderboard.metric
    train_metric = metric.replace("val_", "train_")
    figure, axes = plotting.make_panel("Learning curve", "training samples", metric)
    for color, (label, rows) in zip(PALETTE, rows_by_label.items(), strict=False):
        rows.sort(key=_count_training_samples)
        sizes = list(map(_count_training_samples, rows))
        scores = [[run.score for run in row.runs] for row in rows]
        axes.plot(sizes, list(map(np.mean, scores)), "o-", color=color, label=label)
        lows = list(map(min, scores))
        axes.fill_between(sizes, lows, list(map(max, scores)), color=color, alpha=0.2, lw=0)
        if train_metric != metric and all(train_metric in row.metrics for row in rows):
            train_scores = [row.metrics[train_metric] for row in rows]
            axes.plot(sizes, train_scores, ".--", color=color, alpha=0.6, label=f"{label}, train")
    if plotting.needs_log_scale(list(map(_count_training_samples, leaderboard.rows))):
        plotting.set_log_scale(axes, "x")
    plotting.add_legend(axes)
    caption = "The score at each train_size. A band is the range over seeds."
    yield Plot("learning_curve", caption, figure)


def _count_training_samples(row: LeaderboardRow) -> int:
    """Return the number of rows of one fit. For folds, it assumes that their sizes are equal."""
    config = row.run.config
    if isinstance(config.train_size, int):
        return config.train_size
    available_count: float = row.run.sizes["train"]
    if isinstance(config.folds, int):
        if not row.run.holdout_metrics:  # the folds also cover the validation split
            available_count += row.run.sizes["val"]
        available_count *= 1 - 1 / config.folds
    return round((config.train_size or 1) * available_count)
