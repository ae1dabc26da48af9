"""Ranking a finished run on another metric than the one that it was trained for."""

from dataclasses import replace

from trainer.artifacts.result import Result
from trainer.evaluation.metric_selection import resolve_selection_metric
from trainer.evaluation.predictions import Predictions
from trainer.evaluation.tasks import AnyScorer
from trainer.selection.candidates import RunPredictions
from trainer.utils.errors import TrainerError


def select_metric(result: Result, metric: str | None) -> bool:
    """Make `metric` the metric of this copy of a run, at the step that the run kept.

    A metric that was not logged is computed from the stored predictions. Return False if the run
    has no value for it.
    """
    if metric is None:
        return True
    config = replace(result.config, metric=metric, lower_is_better=None, scorer={})
    try:
        selected = resolve_selection_metric(config, result.task)
    except TrainerError:
        return False
    if result.metrics.get(selected.name) is None:
        predictions = RunPredictions.read(result).best
        if selected.scorer is None or not _can_score(selected.scorer, predictions):
            return False
        result.metrics[selected.name] = selected.scorer.score(predictions)
    result.metric = selected.name
    result.lower_is_better = selected.lower_is_better
    result.write()
    return True


def _can_score(scorer: AnyScorer, predictions: object) -> bool:
    if not isinstance(predictions, Predictions):
        return False
    if scorer.is_binary and predictions.class_count > 2:
        return False
    if scorer.uses_log_target:
        return bool(predictions.y_true.min() >= 0)
    return scorer.response_method == "predict" or predictions.y_proba is not None
