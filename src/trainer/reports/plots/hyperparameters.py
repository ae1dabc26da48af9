"""The score against each swept key, and against a pair of keys."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import combinations
from typing import TYPE_CHECKING, cast

import numpy as np

from models.base import Array
from trainer.config.job_config import shorten_key
from trainer.reports import plotting
from trainer.reports.plots.learning_curve import SIZE_KEY
from trainer.reports.plotting import Plot
from trainer.selection.leaderboard import Leaderboard, LeaderboardRow
from trainer.utils.colors import PALETTE
from trainer.utils.formatting import format_number, make_slug

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_GRID_VALUES = 12  # more values of a key come from a search, and are not joined by lines
MAX_LABELED_VALUES = 8
MAX_CATEGORIES = 20
MAX_VALUE_LENGTH = 22
MAX_FAMILIES_WITH_TRAINING_CURVE = 3
MAX_HEAT_MAP_SIDE = 50
MAX_HEAT_MAP_TICKS = 10
MAX_ANNOTATED_COLUMNS = 7
MIN_HEAT_MAP_FILL = 0.6
MAX_KEY_PLOTS = 6
FAMILY_KEYS = ("optimizer", "kernel")

Rows = Sequence[LeaderboardRow]


def plot_hyperparameters(leaderboard: Leaderboard) -> Iterator[Plot]:
    """Yield a plot for each key that varies, then a heat map of the largest grid of two keys."""
    rows = leaderboard.rows
    keys = _select_keys(leaderboard)
    for key in keys:
        if _are_numbers(_list_values(rows, key)):
            figure = _plot_numeric_key(leaderboard, key)
        else:
            figure = _plot_categorical_key(leaderboard, key)
        caption = f"The best score at each {shorten_key(key)}, with its 95% interval if it has one."
        yield Plot(f"score_by_{make_slug(shorten_key(key))}", caption, figure)
    grids = [pair for pair in combinations(sorted(keys), 2) if _is_grid(rows, pair)]
    if grids:
        largest = max(grids, key=lambda pair: len(_find_best_rows(rows, *pair)))
        yield _plot_heat_map(leaderboard, largest)


def _select_keys(leaderboard: Leaderboard) -> list[str]:
    """Return the keys that vary. Of a portfolio's many keys, return those that every job has."""
    rows = leaderboard.rows
    keys = [key for key in leaderboard.keys if len(_list_values(rows, key)) > 1]
    keys = [key for key in keys if key != SIZE_KEY]
    if len(keys) > MAX_KEY_PLOTS:
        keys = [key for key in keys if all(row.settings[key] is not None for row in rows)]
    return keys[:MAX_KEY_PLOTS]


def _find_best_rows(rows: Rows, *keys: str) -> dict[tuple[Hashable, ...], LeaderboardRow]:
    """Return the best row at each combination of values, among the rows that have all `keys`."""
    best_rows: dict[tuple[Hashable, ...], LeaderboardRow] = {}
    for row in rows:
        settings = [row.settings[key] for key in keys]
        if None not in settings:
            values = [
                str(each) if isinstance(each, list | dict | bool) else each for each in settings
            ]
            best_rows.setdefault(tuple(values), row)
    return best_rows


def _list_values(rows: Rows, key: str) -> list[Hashable]:
    """Return the distinct values of `key`: numbers in increasing order, others best first."""
    values = [value for (value,) in _find_best_rows(rows, key)]
    if _are_numbers(values):
        values.sort(key=lambda value: cast(float, value))
    return values


def _are_numbers(values: Sequence[Hashable]) -> bool:
    return all(isinstance(value, int | float) for value in values)


def _format_value(value: Hashable) -> str:
    if isinstance(value, float):
        return f"{value:.4g}"
    return plotting.truncate_text(str(value), MAX_VALUE_LENGTH)


def _compute_error_bars(rows: Rows) -> Array | None:
    lengths = [
        (row.score - row.interval.low, row.interval.high - row.score)
        for row in rows
        if row.interval
    ]
    return np.maximum(lengths, 0).T if len(lengths) == len(rows) else None


def _plot_numeric_key(leaderboard: Leaderboard, key: str) -> "Figure":
    metric = leaderboard.metric
    figure, axes = plotting.make_panel(f"{metric} by {shorten_key(key)}", shorten_key(key), metric)
    family_keys = [name for name in leaderboard.keys if name in FAMILY_KEYS]
    families = defaultdict(list)
    for row in leaderboard.rows:
        families[row.run.config.format_label(family_keys)].append(row)
    values = cast(list[float], _list_values(leaderboard.rows, key))
    is_grid = len(values) <= MAX_GRID_VALUES
    train_metric = metric.replace("val_", "train_")
    with_training = (
        is_grid and train_metric != metric and len(families) <= MAX_FAMILIES_WITH_TRAINING_CURVE
    )
    for color, (family, rows) in zip(PALETTE, families.items(), strict=False):
        x = cast(list[float], _list_values(rows, key))
        if not x:
            axes.axhline(rows[0].score, color=color, ls=":", label=family)
            continue
        rows_by_value = _find_best_rows(rows, key)
        best_rows = [rows_by_value[value,] for value in x]
        scores = [row.score for row in best_rows]
        if is_grid:
            bars = _compute_error_bars(best_rows)
            axes.errorbar(
                x, scores, bars, fmt="o-", color=color, elinewidth=1, capsize=3, label=family
            )
        else:
            axes.plot(x, scores, "o", color=color, label=family)
        if with_training and all(train_metric in row.metrics for row in best_rows):
            train_scores = [row.metrics[train_metric] for row in best_rows]
            axes.plot(x, train_scores, ".--", color=color, alpha=0.6, label=f"{family}, train")
    if plotting.needs_log_scale(values):
        plotting.set_log_scale(axes, "x")
    if len(values) <= MAX_LABELED_VALUES:
        axes.set_xticks(values, [_format_value(value) for value in values])
    plotting.add_legend(axes)
    return figure


def _plot_categorical_key(leaderboard: Leaderboard, key: str) -> "Figure":
    rows_by_value = _find_best_rows(leaderboard.rows, key)
    labels = [_format_value(value) for (value,) in rows_by_value][:MAX_CATEGORIES]
    rows = list(rows_by_value.values())[:MAX_CATEGORIES]
    title = f"{leaderboard.metric} by {shorten_key(key)}"
    figure, axes = plotting.make_panel(title, leaderboard.metric, "")
    scores = [row.score for row in rows]
    axes.errorbar(scores, range(len(rows)), xerr=_compute_error_bars(rows), fmt="o", capsize=3)
    plotting.set_row_labels(axes, labels)
    return figure


def _is_grid(rows: Rows, keys: tuple[str, str]) -> bool:
    cells = _find_best_rows(rows, *keys)
    sides = [len({cell[axis] for cell in cells}) for axis in (0, 1)]
    is_filled = len(cells) > MIN_HEAT_MAP_FILL * math.prod(sides)
    return is_filled and min(sides) > 1 and max(sides) <= MAX_HEAT_MAP_SIDE


def _plot_heat_map(leaderboard: Leaderboard, keys: tuple[str, str]) -> Plot:
    rows = list(_find_best_rows(leaderboard.rows, *keys).values())
    values = {key: _list_values(rows, key) for key in keys}
    y_key, x_key = sorted(keys, key=lambda key: (_are_numbers(values[key]), len(values[key])))
    scores = np.full((len(values[y_key]), len(values[x_key])), np.nan)
    for (y, x), row in _find_best_rows(rows, y_key, x_key).items():
        scores[values[y_key].index(y), values[x_key].index(x)] = row.score

    title = f"{leaderboard.metric} by {shorten_key(y_key)} and {shorten_key(x_key)}"
    figure, axes = plotting.make_panel(title, shorten_key(x_key), shorten_key(y_key))
    color_map = plotting.COLOR_MAP + ("_r" if leaderboard.winner.run.lower_is_better else "")
    image = axes.imshow(scores, cmap=color_map, aspect="auto", interpolation="nearest")
    axes.grid(False)
    for axis, key in ((axes.yaxis, y_key), (axes.xaxis, x_key)):
        stride = math.ceil(len(values[key]) / MAX_HEAT_MAP_TICKS)
        axis.set_ticks(
            range(0, len(values[key]), stride), map(_format_value, values[key][::stride])
        )
    if scores.shape[1] <= MAX_ANNOTATED_COLUMNS and scores.shape[0] <= MAX_GRID_VALUES:
        _annotate_cells(axes, scores, is_dark=image.to_rgba(scores)[..., 0] < 0.35)
    else:
        figure.colorbar(image, ax=axes, use_gridspec=False)
    return Plot("score_heat_map", "The best score for each pair. Darker is better.", figure)


def _annotate_cells(axes: "Axes", scores: Array, is_dark: Array) -> None:
    for row, column in np.argwhere(~np.isnan(scores)):
        color = "white" if is_dark[row, column] else "black"
        text = format_number(float(scores[row, column]))
        axes.text(column, row, text, ha="center", va="center", color=color, size=9)
