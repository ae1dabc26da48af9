"""The metrics of a job's steps, and of a finished model."""

from collections.abc import Sequence

from data.splits import Split, Splits
from trainer.evaluation.predictions import BasePredictions
from trainer.evaluation.tasks import AnyScorer, AnyTask, get_task
from trainer.training.adapter import EstimatorAdapter
from trainer.training.trained_model import TrainedModel
from trainer.utils.types import StepMetrics


def score_predictions(
    task: AnyTask, steps: Sequence[BasePredictions], selected: AnyScorer | None
) -> list[StepMetrics]:
    """Return the task's default metrics and the selected one, for each of `steps`."""
    scorers = {scorer.name: scorer for scorer in task.list_default_scorers(steps[0])}
    if selected is not None:
        scorers[selected.name] = selected
    return task.score_steps(steps, list(scorers.values()))


def add_prefix(prefix: str, metrics: StepMetrics) -> StepMetrics:
    """Return the metrics under names such as `val_accuracy`."""
    return {f"{prefix}_{name}": value for name, value in metrics.items()}


def score_model(
    model: TrainedModel, split: Split, selected: AnyScorer | None = None
) -> StepMetrics:
    """Return the metrics of a finished model on labeled samples."""
    task = get_task(model.task)
    features = Split(model.transform(split.X), split.y)
    predict = EstimatorAdapter(model.estimator, model.task).make_staged_predictor(features)
    (output,) = predict([model.estimator])
    # The classes are those of `split` and those that the model knows.
    known = split if output.classes is None else Split(output.classes, output.classes)
    evaluate = task.make_evaluator(split, Splits(model.task, known, split, None, model.schema))
    predictions = evaluate(output)
    return score_predictions(task, [predictions], selected)[0]
