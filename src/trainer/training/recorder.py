"""What is retained of a fit's steps."""

from dataclasses import dataclass
from typing import Generic

from sklearn.base import BaseEstimator

from models.base import Array
from trainer.evaluation.scorer import PredictionsT
from trainer.evaluation.step_samples import StepSampler
from trainer.training.history import History
from trainer.utils.types import StepMetrics


@dataclass(frozen=True)
class ScoredStep(Generic[PredictionsT]):
    """A step with its validation predictions."""

    metrics: StepMetrics
    raw_predictions: PredictionsT  # before calibration and thresholding
    predictions: PredictionsT  # those that were scored
    estimator: BaseEstimator | None = None  # None for a step pooled over folds


class StepRecorder(Generic[PredictionsT]):
    """Keeps the history, the first and best steps, and a sample of the other steps' predictions."""

    first: ScoredStep[PredictionsT]
    best: ScoredStep[PredictionsT]

    def __init__(self, history: History) -> None:
        self.history = history
        # Only a step that was selected on the validation score biases that score.
        is_selected = history.step_metric == history.metric
        self._sampler = StepSampler(history.metric.scorer if is_selected else None)

    def add(self, step: ScoredStep[PredictionsT]) -> None:
        """Record the next step."""
        if not self.history.rows:
            self.first = step
        if self.history.is_improvement(step.metrics):
            self.best = step
        self._sampler.add(step.predictions)
        self.history.append(step.metrics)

    def get_step_samples(self) -> dict[str, Array]:
        """Return the sampled predictions as arrays for evidence.npz."""
        return self._sampler.to_arrays()
