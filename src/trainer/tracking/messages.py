"""The requests that the worker executes. Their fields and return values are JSON-serializable."""

import json
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Generic, TypedDict, TypeVar

from trainer.utils.errors import TrainerError
from trainer.utils.types import StepMetrics

if TYPE_CHECKING:
    from trainer.tracking.store import Store

KIND_TAG = "trainer.kind"
PARENT_TAG = "mlflow.parentRunId"
DESCRIPTION_TAG = "mlflow.note.content"
# Prefixes of the metrics that have one value for a run, in contrast to curves.
SUMMARY_PREFIXES = ("best_", "test_", "holdout_", "score_estimate")

Value = TypeVar("Value")
Value_co = TypeVar("Value_co", covariant=True)


class TrackingError(TrainerError):
    """The store is unavailable, or it rejected a request."""


class RunReference(TypedDict):
    """Identifies a run by `run_id` or, until the store has assigned one, by a client-side `key`."""

    experiment: str
    key: str
    run_id: str | None


class DatasetSummary(TypedDict):
    """One split of a data set, as an MLflow dataset input."""

    name: str
    digest: str
    context: str
    row_count: int | None


class Winner(TypedDict):
    """The best run of a leaderboard. `label` is plain text and `description` is Markdown."""

    run: RunReference
    label: str
    description: str


def get_timestamp_ms() -> int:
    """Return the current time in MLflow's unit."""
    return int(time.time() * 1000)


class Request(ABC, Generic[Value_co]):
    """An operation on the store that returns a `Value_co`."""

    @abstractmethod
    def execute(self, store: "Store") -> Value_co:
        """Perform the operation."""

    def retry(self, store: "Store") -> Value_co:
        """Complete the operation after an attempt, by any process, that may have done a part."""
        return self.execute(store)


class ControlRequest(Request[None]):
    """A request to the worker itself."""

    def execute(self, store: "Store") -> None:
        """Leave the store unchanged."""


@dataclass(frozen=True)
class Connect(ControlRequest):
    """Open a store. The URIs hold credentials, so this request is never written to a file."""

    tracking_uri: str
    registry_uri: str
    working_directory: str


@dataclass(frozen=True)
class Flush(ControlRequest):
    """Deliver the queued requests, and fail if any of this command's remains."""


@dataclass(frozen=True)
class MarkDeadRuns(Request[None]):
    """Mark as KILLED each RUNNING run of `experiment` whose process has ended."""

    experiment: str

    def execute(self, store: "Store") -> None:
        store.mark_dead_runs(self.experiment)


@dataclass(frozen=True)
class GetExperimentName(Request[str]):
    """Return the name of the experiment of `run_id` if that is given, else of `experiment_id`."""

    experiment_id: str | None
    run_id: str | None

    def execute(self, store: "Store") -> str:
        return store.get_experiment_name(self.experiment_id, self.run_id)


@dataclass(frozen=True)
class StartRun(Request[str]):
    """Reopen `run` if it exists, else create it, and return its id."""

    run: RunReference
    name: str
    params: dict[str, str]
    tags: dict[str, str]
    timestamp_ms: int = field(default_factory=get_timestamp_ms)

    def execute(self, store: "Store") -> str:
        return store.start_run(self.run, self.name, self.params, self.tags, self.timestamp_ms)

    def retry(self, store: "Store") -> str:
        store.cache_run_by_key(self.run)  # too slow for every first attempt
        return self.execute(store)


@dataclass(frozen=True)
class LogBatch(Request[None]):
    """Log metrics and tags. Each of `rows` has the key "step"."""

    run: RunReference
    rows: list[StepMetrics]
    tags: dict[str, str]
    timestamp_ms: int = field(default_factory=get_timestamp_ms)

    def execute(self, store: "Store") -> None:
        store.log_batch(self.run, self.rows, self.tags, self.timestamp_ms)


@dataclass(frozen=True)
class RecordRunId(Request[None]):
    """Write the id of a run that was created late into the result.json that has `hashes`."""

    run: RunReference
    directory: str
    hashes: dict[str, str]

    def execute(self, store: "Store") -> None:
        from trainer.artifacts.result import Result

        result = Result.read(Path(self.directory))
        if result.run_id is None and result.hashes == self.hashes:
            result.run_id = store.get_run_info(self.run).run_id
            result.write()


@dataclass(frozen=True)
class UploadFiles(Request[None]):
    """Log the entries `names` of `directory`, provided that its `index_file` names this run."""

    run: RunReference
    directory: str
    names: list[str]
    index_file: str

    def execute(self, store: "Store") -> None:
        store.upload_files(self.run, Path(self.directory), self.names, self.index_file)


@dataclass(frozen=True)
class EndRun(Request[None]):
    """Set the final status of a run."""

    run: RunReference
    status: str
    timestamp_ms: int = field(default_factory=get_timestamp_ms)

    def execute(self, store: "Store") -> None:
        store.end_run(self.run, self.status, self.timestamp_ms)


@dataclass(frozen=True)
class EndChildRuns(Request[None]):
    """Mark as KILLED each RUNNING run that is nested in `run`."""

    run: RunReference

    def execute(self, store: "Store") -> None:
        store.end_child_runs(self.run)


@dataclass(frozen=True)
class LogDatasets(Request[None]):
    """Log the dataset inputs of a run."""

    run: RunReference
    datasets: list[DatasetSummary]

    def execute(self, store: "Store") -> None:
        store.registry.log_datasets(self.run, self.datasets)


@dataclass(frozen=True)
class LogModel(Request[None]):
    """Create a logged model from the model in the run directory `directory`."""

    run: RunReference
    name: str
    directory: str
    dataset: DatasetSummary

    def execute(self, store: "Store") -> None:
        store.registry.log_model(self.run, self.name, Path(self.directory), self.dataset)


@dataclass(frozen=True)
class MarkWinners(Request[None]):
    """Mark the winners of the sweep `run`, and link them in its description."""

    run: RunReference
    winners: list[Winner]

    def execute(self, store: "Store") -> None:
        store.registry.mark_winners(self.run, self.winners)


class VersionTags(TypedDict):
    """The tags of a model version. Scores are comparable if `validation_data` and `metric` are."""

    model: str
    metric: str
    score: str
    lower_is_better: str
    validation_data: str


@dataclass(frozen=True)
class RegisterModel(Request[str]):
    """Make the run's model a version of `name`, and return the URI of that version."""

    run: RunReference
    name: str
    description: str
    tags: VersionTags

    def execute(self, store: "Store") -> str:
        return store.registry.register_model(self.run, self.name, self.description, self.tags)


@dataclass(frozen=True)
class GetRunStatus(Request[str | None]):
    """Return the status of a run, or None if it does not exist."""

    run_id: str

    def execute(self, store: "Store") -> str | None:
        run = store.find_run(self.run_id)
        return run.info.status if run else None


@dataclass(frozen=True)
class DownloadRun(Request[bool]):
    """Download the artifacts of a run, or of a sweep's winner. Return whether the run exists."""

    run_id: str
    directory: str

    def execute(self, store: "Store") -> bool:
        return store.download_run(self.run_id, Path(self.directory))


@dataclass(frozen=True)
class DownloadFinishedJobs(Request[dict[str, str | None]]):
    """Download `names` of each finished job whose params match `filters` to `directory`/<run id>.

    Return the error message of each download, or None, by run id, newest first.
    """

    experiment: str
    filters: dict[str, list[str]]
    directory: str
    names: list[str]

    def execute(self, store: "Store") -> dict[str, str | None]:
        directory = Path(self.directory)
        return store.download_finished_jobs(self.experiment, self.filters, directory, self.names)


@dataclass(frozen=True)
class SearchRuns(Request[list[dict[str, object]]]):
    """Return a record of each run that matches, newest first. None searches all experiments."""

    experiment: str | None
    filter_string: str

    def execute(self, store: "Store") -> list[dict[str, object]]:
        return store.list_run_records(self.experiment, self.filter_string)


@dataclass(frozen=True)
class SaveRunsView(Request[str]):
    """Save a view of the runs table with the scores as columns, and return its URL path."""

    experiment: str

    def execute(self, store: "Store") -> str:
        return store.registry.save_runs_view(self.experiment)


_REQUEST_TYPES: dict[str, type[Request[object]]] = {
    request_type.__name__: request_type
    for base_type in (Request, ControlRequest)
    for request_type in base_type.__subclasses__()
}


def encode_request(request: Request[object]) -> str:
    """Serialize `request` as one line of JSON."""
    return json.dumps([type(request).__name__, vars(request)])


def decode_request(text: str | bytes) -> Request[object]:
    """Deserialize the output of `encode_request`. Raise ValueError for any other text."""
    try:
        type_name, fields = json.loads(text)
        return _REQUEST_TYPES[type_name](**fields)
    except (KeyError, TypeError) as error:
        raise ValueError(f"Invalid tracking request: {error}") from error
