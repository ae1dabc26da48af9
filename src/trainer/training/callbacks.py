"""Hooks through which progress, tracking and stopping rules take part in a run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from trainer.config.job_config import JobConfig
from trainer.training.history import History
from trainer.utils.types import StepMetrics

PROGRESS_METRICS = ("step", "objective", "duality_gap")

RunStatus = Literal["RUNNING", "FINISHED", "FAILED", "KILLED"]


@dataclass
class RunContext:
    """The run that a callback is called for."""

    config: JobConfig
    output_directory: Path
    hashes: dict[str, str]
    run_id: str | None = None  # a tracking callback sets it in on_run_begin
    status: RunStatus = "RUNNING"
    error: str | None = None  # why the status is FAILED
    has_result: bool = False  # whether this run has written result.json


@dataclass(frozen=True)
class StepEvent:
    """A scored step, which is the last of `history`."""

    metrics: StepMetrics
    history: History
    fold: str | None  # such as "fold 2/5"; None for a step of the run's own history
    is_last_in_batch: bool  # fast steps are scored together; buffered output is due now


class Callback:
    """Base class of the objects that `run_job` notifies. Each hook does nothing by default."""

    def on_run_begin(self, run: RunContext) -> None:
        """Called before the first step."""

    def on_step_end(self, event: StepEvent) -> bool | None:
        """Called after each scored step. Return True to stop the current fit."""
        return None

    def on_run_end(self, run: RunContext) -> None:
        """Called last, whatever `run.status` is, once the run's files are written."""


class ProgressCallback(Callback):
    """Passes the latest training metrics and selected metric to `console.show_progress`."""

    def __init__(self, display: Callable[[str, StepMetrics], None]) -> None:
        self.display = display

    def on_step_end(self, event: StepEvent) -> None:
        if event.is_last_in_batch:
            metrics = {
                name: value
                for name, value in event.metrics.items()
                if name in (*PROGRESS_METRICS, event.history.metric.name)
                or name.startswith("train_")
            }
            self.display(event.fold or "", metrics)


class EarlyStopping(Callback):
    """Stops a fit after `patience` steps without a better score."""

    def __init__(self, patience: int) -> None:
        self.patience = patience

    def on_step_end(self, event: StepEvent) -> bool:
        return event.history.steps_since_best >= self.patience


def notify_step_end(callbacks: Sequence[Callback], event: StepEvent) -> bool:
    """Call every callback, and return whether any of them asks to stop."""
    stop_requests = [callback.on_step_end(event) for callback in callbacks]
    return any(stop_requests)
