"""The callback that logs a job to MLflow."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from trainer.artifacts.result import Result
from trainer.config.job_config import JobConfig
from trainer.tracking.client import TrackingSettings
from trainer.tracking.messages import KIND_TAG, GetRunStatus, TrackingError
from trainer.tracking.run_log import RunLog, summarize_scores
from trainer.training.callbacks import Callback, RunContext, StepEvent
from trainer.utils.types import StepMetrics

SEND_INTERVAL_SECONDS = 1
MAX_DENSE_STEPS = 10_000
INITIAL_STRIDE = 10  # after MAX_DENSE_STEPS; it doubles whenever the step count does


class MlflowCallback(Callback):
    """Logs a job's params, curves, scores and files."""

    def __init__(self, settings: TrackingSettings) -> None:
        self.settings = settings
        self._log = RunLog(settings, None)
        self._history: list[StepMetrics] = []
        self._sent_count = 0  # the rows of `_history` before this index are sent or skipped
        self._sent_at = 0.0

    def on_run_begin(self, run: RunContext) -> None:
        self._start_run(run.config, run.hashes, run.output_directory)
        if not self.settings.parent_run_id:
            run.run_id = self._log.get_run_id()

    def on_step_end(self, event: StepEvent) -> None:
        if event.fold is not None:
            return
        self._history.append(event.metrics)
        if event.is_last_in_batch and time.monotonic() > self._sent_at + SEND_INTERVAL_SECONDS:
            self._log.log_batch(self._take_unsent_rows())

    def on_run_end(self, run: RunContext) -> None:
        if run.has_result:
            self._log_result(Result.read(run.output_directory))
        else:
            self._log.log_batch(self._take_final_rows(best_step=None))
            self._log.end(run.status, run.error)
        run.run_id = self._log.get_run_id()
        if run.status == "KILLED":
            self.flush()

    def log_if_missing(self, result: Result) -> None:
        """Log a run that finished earlier, unless the store has it as FINISHED."""
        with suppress(TrackingError):
            tracker = self.settings.tracker
            if result.run_id and tracker.call(GetRunStatus(result.run_id)) == "FINISHED":
                return
            self._start_run(result.config, result.hashes, result.folder)
            self._history = result.history
            self._log_result(result)

    def upload_again(self, result: Result) -> None:
        """Replace the artifacts of a logged run whose files have changed."""
        RunLog(self.settings, result.folder, result.run_id).upload_result(result)

    def flush(self) -> str | None:
        """Wait until everything is logged, and return an error message if something is not."""
        return self.settings.tracker.flush()

    def _start_run(self, config: JobConfig, hashes: dict[str, str], directory: Path) -> None:
        if self.settings.parent_run_id:
            self._log = RunLog(self.settings, directory)
            name = format_job_name(config, self.settings.swept_keys)
        else:
            self._log = RunLog(self.settings, directory, self.settings.existing_run_id)
            name = config.format_name()
        tags = {KIND_TAG: "job", "data_hash": hashes["data"], "code_hash": hashes["code"]}
        self._log.start(name, _get_params(config), tags)
        self._history = []
        self._sent_count = 0
        self._sent_at = time.monotonic()

    def _log_result(self, result: Result) -> None:
        tags = {}
        if result.warnings:
            tags = {"warnings": " ".join(result.warnings), "converged": str(result.converged)}
        rows = self._take_final_rows(result.best_step)
        self._log.log_batch([*rows, summarize_scores(result)], tags)
        self._log.upload_result(result)
        if not self.settings.parent_run_id and result.status == "FINISHED":
            self._log.publish_model(result)
        self._log.end(result.status)

    def _take_unsent_rows(self) -> list[StepMetrics]:
        indices = range(self._sent_count, len(self._history))
        self._sent_count = len(self._history)
        self._sent_at = time.monotonic()
        return [self._history[index] for index in indices if is_row_logged(index)]

    def _take_final_rows(self, best_step: int | None) -> list[StepMetrics]:
        """Return the unsent rows, with the best and the last row if thinning skipped them."""
        rows = self._take_unsent_rows()
        for index in range(MAX_DENSE_STEPS, len(self._history)):
            row = self._history[index]
            is_required = row["step"] == best_step or index == len(self._history) - 1
            if is_required and not is_row_logged(index):
                rows.append(row)
        return sorted(rows, key=lambda row: row["step"])


def is_row_logged(index: int) -> bool:
    """Return whether the history row at `index` is part of the thinned MLflow curve."""
    if index < MAX_DENSE_STEPS:
        return True
    stride = INITIAL_STRIDE * 2 ** math.floor(math.log2(index / MAX_DENSE_STEPS))
    return (index + 1) % stride == 0


def format_job_name(config: JobConfig, swept_keys: Sequence[str]) -> str:
    """Return a name such as 'C=10 svm on digits'. MLflow's table shows only its beginning."""
    model = str(config.choices["model"])
    label = config.format_label([key for key in swept_keys if key != "dataset"])
    if "model" not in swept_keys:
        label = f"{label.removeprefix(model)} {model}".strip()
    if "dataset" in swept_keys:
        return f"{config.choices['dataset']}: {label}"
    return f"{label} on {config.choices['dataset']}"


def _get_params(config: JobConfig) -> dict[str, object]:
    """Return every setting under its dotted key, and those that the user set under a short key."""
    short_keys = [key for key in config.list_overridden_keys() if "." not in key]
    params = {key: config.get_value(key) for key in short_keys} | config.get_params()
    return {key: value for key, value in params.items() if not key.endswith("._target_")}
