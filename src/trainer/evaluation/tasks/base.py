"""What training, selection and reports need to know about a kind of problem."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, Protocol

from sklearn.base import BaseEstimator

from data.splits import Split, Splits
from models.base import Array
from trainer.evaluation.predictions import ModelOutput
from trainer.evaluation.scorer import PredictionsT, Scorer
from trainer.utils.types import StepMetrics

VAL_PREDICTIONS_FILE = "val_predictions.csv"
Table = Sequence[Sequence[object]]  # the first row is the header


@dataclass(frozen=True)
class ValidationResult(Generic[PredictionsT]):
    """The validation predictions of a finished job, and what they refer to."""

    estimator: BaseEstimator  # at the best step
    splits: Splits
    val: Split  # the scored samples, in order; with folds these are training samples
    best: PredictionsT
    first: PredictionsT


class PredictionWriter(Protocol):
    """The part of a trained model that `Task.write_extra_predictions` uses."""

    @property
    def estimator(self) -> BaseEstimator: ...

    def write_predictions(self, path: Path, split: Split) -> object: ...


class Task(Generic[PredictionsT]):
    """A kind of problem. Instances are stateless."""

    predictions_type: type[PredictionsT]
    scorers: Mapping[str, Scorer[PredictionsT]]
    # Logged as val_<name> at every step. The first is selected unless `metric` is set.
    default_metrics: tuple[str, ...]
    # Also logged as train_<name>.
    train_metrics: tuple[str, ...] = ()
    uses_preprocessing = True
    supports_ensembles = True

    def make_evaluator(self, split: Split, splits: Splits) -> Callable[[ModelOutput], PredictionsT]:
        """Return a function that pairs a model's output on `split` with the labels of `split`."""
        raise NotImplementedError

    def list_default_scorers(self, predictions: PredictionsT) -> list[Scorer[PredictionsT]]:
        """Return the scorers of `default_metrics` that apply to these predictions."""
        return [self.scorers[name] for name in self.default_metrics]

    def score(self, predictions: PredictionsT) -> StepMetrics:
        """Return the default metrics."""
        scorers = self.list_default_scorers(predictions)
        return {scorer.name: scorer.score(predictions) for scorer in scorers}

    def score_steps(
        self, steps: Sequence[PredictionsT], scorers: Sequence[Scorer[PredictionsT]]
    ) -> list[StepMetrics]:
        """Score the predictions of successive steps on one split."""
        return [{scorer.name: scorer.score(step) for scorer in scorers} for step in steps]

    def compute_plot_data(self, validation: ValidationResult[PredictionsT]) -> dict[str, Array]:
        """Return small arrays to store in evidence.npz beside those of the best predictions."""
        return {}

    def make_notes(self, validation: ValidationResult[PredictionsT]) -> list[str]:
        """Return sentences for the run's summary."""
        return []

    def make_tables(self, arrays: Mapping[str, Array]) -> dict[str, Table]:
        """Return tables by file name, from the content of evidence.npz."""
        return {}

    def write_validation_files(
        self, directory: Path, validation: ValidationResult[PredictionsT]
    ) -> None:
        """Write the validation predictions in a format that users can read."""

    def write_extra_predictions(
        self, directory: Path, model: PredictionWriter, extras: Mapping[str, Split]
    ) -> dict[str, Table]:
        """Write the predictions for `Splits.extras`, and return any that are plain tables."""
        for name, split in extras.items():
            model.write_predictions(directory / name, split)
        return {}


def index_scorers(*scorers: Scorer[PredictionsT]) -> dict[str, Scorer[PredictionsT]]:
    """Return the scorers by name."""
    return {scorer.name: scorer for scorer in scorers}
