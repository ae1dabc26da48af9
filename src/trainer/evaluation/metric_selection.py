"""From the `metric` key to the logged value that selects steps and jobs."""

import math
from dataclasses import dataclass
from typing import get_args

from data.splits import TaskName
from trainer.config.job_config import JobConfig
from trainer.evaluation.metrics.external import find_sklearn_scorer, make_configured_scorer
from trainer.evaluation.tasks import AnyScorer, get_task
from trainer.utils.errors import TrainerError, suggest_name
from trainer.utils.types import StepMetrics

TASK_NAMES: tuple[str, ...] = get_args(TaskName)
# Numbers that models yield, and that are known to be better when lower.
MINIMIZED_MODEL_METRICS = (
    "duality_gap",
    "loocv",
    "loss",
    "mistakes",
    "objective",
    "squared_norm",
    "support_vectors",
)


@dataclass(frozen=True)
class SelectionMetric:
    """A logged metric and its direction."""

    name: str  # as logged, such as "val_accuracy" or "loocv"
    lower_is_better: bool
    scorer: AnyScorer | None = None  # None unless it is computed from validation predictions

    @property
    def sign(self) -> int:
        """The factor that makes higher values better."""
        return -1 if self.lower_is_better else 1

    def compute_utility(self, metrics: StepMetrics) -> float:
        """Return the signed value, or -inf if it is missing or not finite."""
        value = metrics.get(self.name, math.nan)
        return self.sign * value if math.isfinite(value) else -math.inf


def resolve_selection_metric(config: JobConfig, task_name: str) -> SelectionMetric:
    """Return the metric that `config` selects on. A direction is never guessed from a name."""
    task = get_task(task_name)
    name = str(config.metric or task.default_metrics[0])
    scorer = _find_scorer(config, name.removeprefix("val_"), task_name)
    if scorer is not None:
        name = f"val_{scorer.name}"
    known_directions = dict.fromkeys(MINIMIZED_MODEL_METRICS, True)
    for train_metric in task.train_metrics:
        known_directions[f"train_{train_metric}"] = not task.scorers[train_metric].greater_is_better

    if config.lower_is_better is not None:
        return SelectionMetric(name, config.lower_is_better, scorer)
    if scorer is not None:
        return SelectionMetric(name, not scorer.greater_is_better, scorer)
    if name in known_directions:
        return SelectionMetric(name, known_directions[name])
    raise _make_unknown_metric_error(config, name, task_name)


def check_metric(config: JobConfig) -> None:
    """Raise TrainerError, without loading data, unless the metric suits a possible task."""
    if config.metric is None:
        return
    declared_task = config.get_metadata("dataset").get("task") or config.dataset.get("task")
    task_names = config.get_metadata("model").get("tasks") or TASK_NAMES
    if declared_task in TASK_NAMES:
        task_names = [declared_task]
    errors = []
    for task_name in task_names:
        try:
            resolve_selection_metric(config, task_name)
        except TrainerError as error:
            errors.append(error)
        else:
            return
    raise errors[0]


def find_metric_task(config: JobConfig) -> str | None:
    """Return "regression" if only a regressor can be scored by the metric."""
    name = str(config.metric).removeprefix("val_")
    if config.lower_is_better is not None or _find_scorer(config, name, "classification"):
        return None
    return "regression" if _find_scorer(config, name, "regression") else None


def _find_scorer(config: JobConfig, name: str, task_name: str) -> AnyScorer | None:
    if config.scorer and task_name != "detection":
        scorer = make_configured_scorer(name, config.scorer)
        is_suitable = task_name == "classification" or scorer.response_method == "predict"
        return scorer if is_suitable else None
    scorers = get_task(task_name).scorers
    if name in scorers:
        return scorers[name]
    if name in MINIMIZED_MODEL_METRICS:
        return None
    return find_sklearn_scorer(name, task_name)


def _make_unknown_metric_error(config: JobConfig, name: str, task_name: str) -> TrainerError:
    choices = [f"val_{scorer_name}" for scorer_name in get_task(task_name).scorers]
    advice = (
        f"Choose from {', '.join(choices)}, a scikit-learn scorer or a file in conf/scorer/. "
        "If the model yields this number, set lower_is_better to true or false."
    )
    for other_task in TASK_NAMES:
        if _find_scorer(config, name.removeprefix("val_"), other_task):
            return TrainerError(f"metric={name} is for {other_task}, not {task_name}. {advice}")
    hint = suggest_name(f"val_{name.removeprefix('val_')}", choices)
    return TrainerError(f"Unknown metric '{name}'.{hint} {advice}")
