"""The table of metrics that a recipe requests in `report.columns`."""

import statistics
from collections.abc import Callable, Mapping, Sequence

from trainer.artifacts.result import Result
from trainer.utils.formatting import format_number
from trainer.utils.types import StepMetrics

_AGGREGATES: dict[str, Callable[[list[float]], float]] = {
    "first": lambda values: values[0],
    "final": lambda values: values[-1],
    "max": max,
    "min": min,
    "std": statistics.pstdev,
}


def make_metric_table(
    runs_by_label: Mapping[str, Sequence[Result]], columns: Mapping[str, str]
) -> list[Sequence[str]]:
    """Return a header and a row for each label, with means over that label's runs (its seeds)."""
    if not columns:
        return []
    rows = [
        [label, *(format_number(_average_column(runs, name)) for name in columns.values())]
        for label, runs in runs_by_label.items()
    ]
    return [["job", *columns], *rows]


def compute_column(result: Result, name: str) -> float | None:
    """Return a metric at the best step, unless `name` has a prefix.

    The prefixes first_, final_, max_, min_ and std_ aggregate over the steps.
    `train_error` and `val_error` are 1 minus the accuracy.
    """
    if name == "best_step":
        return result.best_step
    if name == "first_perfect_step":
        perfect_rows = [row for row in result.history if row.get("train_accuracy") == 1]
        return int(perfect_rows[0]["step"]) if perfect_rows else None
    prefix, _, metric = name.partition("_")
    if prefix not in _AGGREGATES:
        return _get_metric(result.metrics | result.figures, name)
    values = [_get_metric(row, metric) for row in result.history]
    logged_values = [value for value in values if value is not None]
    return _AGGREGATES[prefix](logged_values) if logged_values else None


def _average_column(runs: Sequence[Result], name: str) -> float | None:
    """Return the mean, or None if any run lacks a value."""
    values = [compute_column(run, name) for run in runs]
    known_values = [value for value in values if value is not None]
    return statistics.mean(known_values) if len(known_values) == len(runs) else None


def _get_metric(metrics: StepMetrics, name: str) -> float | None:
    accuracy_name = name.replace("_error", "_accuracy")
    if name not in metrics and accuracy_name in metrics:
        return 1 - metrics[accuracy_name]
    return metrics.get(name)
