"""`hydra.sweeper.conditions`: the data sets that a portfolio entry runs on."""

import math
from collections.abc import Mapping

import numpy as np

from data.splits import Splits
from trainer.utils.errors import TrainerError

STATISTICS = ("rows", "columns", "classes", "label")
CONDITION_KEYS = [f"{side}_{statistic}" for statistic in STATISTICS for side in ("min", "max")]


def check_conditions(name: str, conditions: object) -> None:
    """Raise TrainerError unless `conditions` maps `CONDITION_KEYS` to numbers."""
    if not isinstance(conditions, Mapping) or not all(
        key in CONDITION_KEYS and isinstance(bound, int | float)
        for key, bound in conditions.items()
    ):
        raise TrainerError(
            f"hydra.sweeper.conditions.{name} must map any of {', '.join(CONDITION_KEYS)} "
            f"to numbers, not {conditions}."
        )


def meets_conditions(conditions: Mapping[str, float], splits: Splits) -> bool:
    """Return whether the data set lies within every bound, inclusive."""
    for key, bound in conditions.items():
        side, _, statistic = key.partition("_")
        values = _measure_statistic(statistic, splits)
        if not np.all(values >= bound if side == "min" else values <= bound):
            return False
    return True


def _measure_statistic(statistic: str, splits: Splits) -> np.ndarray | float:
    """Return NaN, which meets no bound, for the label of a task other than regression."""
    if statistic == "rows":
        return len(splits.train) + len(splits.val)
    if statistic == "columns":
        return math.prod(getattr(splits.train.X, "shape", ())[1:])
    if statistic == "classes":
        return len(splits.classes) if splits.task == "classification" else 0
    if splits.task != "regression":
        return math.nan
    return np.concatenate([splits.train.y, splits.val.y])
