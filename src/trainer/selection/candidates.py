"""The stored validation predictions of runs that are compared."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean, variance
from typing import Self

from trainer.artifacts.result import Result
from trainer.config.catalog import iter_targets, list_config_directories, read_group
from trainer.config.job_config import JobConfig
from trainer.evaluation.metric_selection import resolve_selection_metric
from trainer.evaluation.predictions import BasePredictions
from trainer.evaluation.step_samples import read_step_samples
from trainer.evaluation.tasks import AnyScorer, get_task


@dataclass(frozen=True)
class RunPredictions:
    """One run's score, and its predictions at the best step and at the competing steps."""

    score: float
    best: BasePredictions
    other_steps: Sequence[BasePredictions] = ()

    @classmethod
    def read(cls, result: Result) -> Self:
        """Load from the run's evidence.npz."""
        arrays = result.validation_arrays
        best = get_task(result.task).predictions_type.from_arrays(arrays)
        return cls(result.score, best, read_step_samples(best, arrays))


@dataclass(frozen=True)
class Candidate:
    """Runs that differ only in their seed."""

    runs: Sequence[RunPredictions]

    @property
    def score(self) -> float:
        """The mean score over the seeds."""
        return fmean(run.score for run in self.runs)

    @property
    def seed_variance(self) -> float:
        """The variance of `score` that is due to the seeds; 0 for a single seed."""
        if len(self.runs) < 2:
            return 0.0
        return variance(run.score for run in self.runs) / len(self.runs)


def find_stored_scorer(result: Result) -> AnyScorer | None:
    """Return the scorer of the run's metric, or None if it has none that may be called."""
    config = replace(result.config, metric=result.metric, lower_is_better=result.lower_is_better)
    # A run directory may come from anyone, so it never chooses the function that is called.
    if config.scorer and not _is_configured_scorer(config):
        return None
    scorer = resolve_selection_metric(config, result.task).scorer
    if scorer is None or f"val_{scorer.name}" != result.metric:
        return None
    return replace(scorer, greater_is_better=not result.lower_is_better)


def _is_configured_scorer(config: JobConfig) -> bool:
    """Return whether a file in conf/scorer/ here names exactly the same code and keys."""
    return any(
        node.keys() == config.scorer.keys()
        and list(iter_targets(node)) == list(iter_targets(config.scorer))
        for node in read_group("scorer", list_config_directories()).values()
    )
