"""The metrics of each step, and which step is the best."""

import math
from dataclasses import dataclass, field
from typing import Self

from trainer.evaluation.metric_selection import SelectionMetric
from trainer.utils.errors import TrainerError, make_unknown_name_error
from trainer.utils.types import StepMetrics


@dataclass
class History:
    """The steps of one fit, or of all folds pooled."""

    metric: SelectionMetric  # ranks the finished run
    step_metric: SelectionMetric | None  # selects the step; None keeps the last
    rows: list[StepMetrics] = field(default_factory=list)
    best_index: int = -1

    @classmethod
    def for_rule(cls, rule: str, metric: SelectionMetric, is_metric_explicit: bool) -> Self:
        """Return an empty history for an estimator with this `best_step_rule`."""
        if rule == "last":
            return cls(metric, None)
        if rule == "validation" or is_metric_explicit:
            return cls(metric, metric)
        return cls(metric, SelectionMetric(rule, lower_is_better=True))

    @property
    def best_row(self) -> StepMetrics:
        """The metrics of the best step."""
        return self.rows[self.best_index]

    @property
    def steps_since_best(self) -> int:
        """The number of steps after the best one."""
        return len(self.rows) - 1 - self.best_index

    def is_improvement(self, row: StepMetrics) -> bool:
        """Return whether `row` would become the best step. On a tie the earlier step stays."""
        if not self.rows and self.metric.name not in row:
            logged_names = [name for name in row if name != "step"]
            raise make_unknown_name_error("metric", self.metric.name, logged_names)
        if self.step_metric is None or not self.rows:
            return True
        best_utility = self.step_metric.compute_utility(self.best_row)
        return self.step_metric.compute_utility(row) > best_utility

    def append(self, row: StepMetrics) -> None:
        """Add the next step."""
        is_improvement = self.is_improvement(row)
        self.rows.append(row)
        if is_improvement:
            self.best_index = len(self.rows) - 1

    def check_score(self) -> None:
        """Raise TrainerError unless the best step has a finite score."""
        if not self.rows:
            raise TrainerError("The model yielded no step.")
        if self.metric.compute_utility(self.best_row) == -math.inf:
            raise TrainerError(
                f"{self.metric.name} is not a finite number, so no step can be selected."
            )
