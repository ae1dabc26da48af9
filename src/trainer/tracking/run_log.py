"""The client side of one MLflow run. Once it has started, no failure of the store raises."""

import hashlib
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from trainer.artifacts.result import MODEL_DIRECTORY, RESULT_FILE, Result
from trainer.tracking import messages
from trainer.tracking.client import TrackingSettings
from trainer.tracking.messages import DESCRIPTION_TAG, DatasetSummary, RunReference, TrackingError
from trainer.utils.formatting import format_number, make_slug
from trainer.utils.types import StepMetrics

MAX_DIGEST_LENGTH = 36
# An underscore between two letters or digits is not markup.
_MARKUP = re.compile(r"[^\w =.,:-]|(?<![^\W_])_|_(?![^\W_])")
_SPLIT_CONTEXTS = {"train": "training", "val": "validation", "test": "testing"}


class RunLog:
    """Sends the requests of the run that this command writes to `directory`.

    If `run_id` is None, the requests identify the run by a key that is derived from `directory`.
    """

    def __init__(
        self, settings: TrackingSettings, directory: Path | None, run_id: str | None = None
    ) -> None:
        self.settings = settings
        location = directory.resolve() if directory else None
        key = hashlib.sha256(f"{settings.launch_id} {location}".encode()).hexdigest()[:32]
        self.run = RunReference(experiment=settings.experiment, key=key, run_id=run_id)
        self._wait_for_id: Callable[[], str] | None = None

    def start(self, name: str, params: Mapping[str, object], tags: Mapping[str, str]) -> None:
        """Create or reopen the run. Only a top-level run waits, and raises TrackingError."""
        tags = {**_make_environment_tags(self.settings.environment), **tags}
        if self.settings.parent_run_id:
            tags[messages.PARENT_TAG] = self.settings.parent_run_id
        text_params = {key: str(value) for key, value in params.items()}
        request = messages.StartRun(self.run, name, text_params, tags)
        if self.settings.parent_run_id:
            self._wait_for_id = self.settings.tracker.submit(request)
        else:
            self.run["run_id"] = self.settings.tracker.call(request)

    def get_run_id(self) -> str | None:
        """Return the run's id, or None if its creation is queued."""
        if self._wait_for_id:
            with suppress(TrackingError):
                self.run["run_id"] = self._wait_for_id()
            self._wait_for_id = None
        return self.run["run_id"]

    def log_batch(self, rows: list[StepMetrics], tags: dict[str, str] | None = None) -> None:
        """Log metrics and tags. Each of `rows` has the key "step"."""
        if rows or tags:
            self.send(messages.LogBatch(self.run, rows, tags or {}))

    def upload_result(self, result: Result) -> None:
        """Record the run's id in result.json, and log the files of `result` as artifacts."""
        run_id = self.get_run_id()
        if result.run_id != run_id:
            result.run_id = run_id
            result.write()
        directory = str(result.folder)
        if run_id is None:
            self.send(messages.RecordRunId(self.run, directory, result.hashes))
        self.send(messages.UploadFiles(self.run, directory, result.files, RESULT_FILE))

    def publish_model(self, result: Result) -> None:
        """Add a description, dataset inputs and a logged model, which are slow for each job."""
        self.log_batch([], {DESCRIPTION_TAG: _describe_result(result)})
        datasets = summarize_datasets(result)
        self.send(messages.LogDatasets(self.run, list(datasets.values())))
        if MODEL_DIRECTORY in result.files:
            name = make_slug(result.name).replace(".", "_") or "model"
            dataset = datasets.get("val", datasets["train"])
            self.send(messages.LogModel(self.run, name, str(result.folder), dataset))

    def end(self, status: str, error: str | None = None) -> None:
        """Set the final status, with `error` as a tag."""
        if error:
            self.log_batch([], {"error": error})
        self.send(messages.EndRun(self.run, status))

    def send(self, request: messages.Request[None]) -> None:
        """Send `request` without waiting."""
        self.settings.tracker.send(request)


def summarize_scores(result: Result) -> StepMetrics:
    """Return a run's single-valued metrics. MLflow's table shows only a curve's last value."""
    row: StepMetrics = {"step": result.best_step, "best_step": result.best_step}
    row |= {f"best_{name}": value for name, value in result.metrics.items()}
    for prefix, metrics in (("test_", result.test_metrics), ("holdout_", result.holdout_metrics)):
        row |= {prefix + name.removeprefix(prefix): value for name, value in metrics.items()}
    for name, value in (result.score_estimate or {}).items():
        row["score_estimate" if name == "score" else f"score_estimate_{name}"] = value
    return row


def summarize_datasets(result: Result) -> dict[str, DatasetSummary]:
    """Return the dataset input of each split of a run, by split name."""
    return {
        split_name: DatasetSummary(
            name=f"{result.config.choices['dataset']}-{split_name}",
            digest=result.hashes[split_name][:MAX_DIGEST_LENGTH],
            context=context,
            row_count=result.sizes[split_name],
        )
        for split_name, context in _SPLIT_CONTEXTS.items()
        if split_name in result.sizes
    }


def escape_markdown(text: str) -> str:
    """Return Markdown that displays `text` literally, on one line."""
    return _MARKUP.sub(lambda match: f"&#{ord(match[0])};", text)


def _describe_result(result: Result) -> str:
    values = [f"{name} {format_number(value)}" for name, value in result.metrics.items()]
    return escape_markdown(f"At the selected step, {result.best_step}: {', '.join(values)}")


def _make_environment_tags(environment: Mapping[str, str]) -> dict[str, str]:
    tags = {"mlflow.source.name": "trainer"}
    for name, value in environment.items():
        tags["mlflow.source.git.commit" if name == "git_commit" else f"version.{name}"] = value
    return tags
