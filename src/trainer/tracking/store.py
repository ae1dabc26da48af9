"""Experiments, runs and artifacts, through MLflow's client."""

import getpass
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache, partial
from http import HTTPStatus
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunInfo, RunTag
from mlflow.exceptions import MlflowException

from trainer.artifacts.links import link_files
from trainer.tracking import local, transfer
from trainer.tracking.messages import KIND_TAG, PARENT_TAG, RunReference, TrackingError
from trainer.tracking.ownership import is_owner_dead, make_owner_tags
from trainer.tracking.registry import WINNER_ID_TAG, Registry
from trainer.tracking.uri import get_sqlite_path, remove_credentials
from trainer.utils.errors import format_error
from trainer.utils.formatting import make_slug
from trainer.utils.types import StepMetrics

RUN_KEY_TAG = "trainer.key"
MAX_NAME_LENGTH = 250
MAX_PARAM_LENGTH = 6000
MAX_TAG_LENGTH = 5000


def is_client_error(error: Exception) -> bool:
    """Return whether `error` is a 4xx response, which shows that the store is available."""
    if not isinstance(error, MlflowException):
        return False
    return HTTPStatus.BAD_REQUEST <= error.get_http_status_code() < HTTPStatus.INTERNAL_SERVER_ERROR


class Store:
    """A tracking store and its model registry. The classes in `messages` document the methods."""

    def __init__(self, tracking_uri: str, registry_uri: str) -> None:
        for uri in {tracking_uri, registry_uri}:
            if database_path := get_sqlite_path(uri):
                local.prepare_database(database_path)
        self.client = MlflowClient(tracking_uri, registry_uri)
        self.registry = Registry(self)
        self._database_path = get_sqlite_path(tracking_uri)
        self._bulk_writer = local.BulkWriter(self._database_path) if self._database_path else None
        self._experiment_ids: dict[str, str] = {}
        self._run_infos: dict[str, RunInfo] = {}  # by RunReference key

    def ping(self) -> None:
        """Raise an error unless the store answers a minimal query."""
        self.client.search_experiments(max_results=1)

    def find_experiment_id(self, name: str) -> str | None:
        """Return the id of the experiment `name`, or None if it does not exist."""
        if name not in self._experiment_ids:
            experiment = self.client.get_experiment_by_name(name)
            if experiment is None:
                return None
            if experiment.lifecycle_stage == "deleted":
                raise TrackingError(
                    f"experiment '{name}' is deleted. Restore it, or set mlflow_experiment."
                )
            self._experiment_ids[name] = experiment.experiment_id
        return self._experiment_ids[name]

    def get_experiment_name(self, experiment_id: str | None, run_id: str | None) -> str:
        if run_id:
            run = self.find_run(run_id)
            if run is None:
                raise TrackingError(f"MLFLOW_RUN_ID={run_id} names no active run.")
            if run.data.tags.get(KIND_TAG) == "job":
                raise TrackingError(f"MLFLOW_RUN_ID={run_id} already holds a training run.")
            experiment_id = run.info.experiment_id
        return self.client.get_experiment(str(experiment_id)).name

    def find_run(self, run_id: str) -> Run | None:
        """Return the run, or None if it does not exist or is deleted."""
        with self.ignore_error("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
            run = self.client.get_run(run_id)
            if run.info.lifecycle_stage == "active":
                return run
        return None

    def cache_run_by_key(self, run: RunReference) -> None:
        """Cache the run that any process has created with the key of `run`, if there is one."""
        condition = f"tags.`{RUN_KEY_TAG}` = '{run['key']}'"
        if match := next(self.search_runs(run["experiment"], condition), None):
            self._run_infos[run["key"]] = match.info

    def get_run_info(self, run: RunReference) -> RunInfo:
        """Return the id and the artifact URI of `run`, which another process may have created."""
        key = run["key"]
        if key not in self._run_infos:
            if run["run_id"] is None:
                self.cache_run_by_key(run)
            elif match := self.find_run(run["run_id"]):
                self._run_infos[key] = match.info
        if key not in self._run_infos:
            raise TrackingError(f"run {run['run_id'] or key} does not exist")
        return self._run_infos[key]

    def search_runs(self, experiment: str, condition: str) -> Iterator[Run]:
        """Yield the runs of `experiment` that match the filter `condition`, newest first."""
        experiment_id = self.find_experiment_id(experiment)
        page_token = None
        while experiment_id is not None:
            page = self.client.search_runs([experiment_id], condition, page_token=page_token)
            yield from page
            page_token = page.token
            if not page_token:
                return

    def list_run_records(self, experiment: str | None, condition: str) -> list[dict[str, object]]:
        if experiment is None:
            page = self.client.search_experiments()
            names = [each.name for each in page]
            while page.token:
                page = self.client.search_experiments(page_token=page.token)
                names += [each.name for each in page]
        elif self.find_experiment_id(experiment) is None:
            raise TrackingError(f"experiment '{experiment}' does not exist.")
        else:
            names = [experiment]
        runs = [(name, run) for name in names for run in self.search_runs(name, condition)]
        runs.sort(key=lambda pair: pair[1].info.start_time or 0, reverse=True)
        return [_make_run_record(name, run) for name, run in runs]

    def start_run(
        self,
        run: RunReference,
        name: str,
        params: Mapping[str, str],
        tags: Mapping[str, str],
        timestamp_ms: int,
    ) -> str:
        tags = {**tags, **make_owner_tags(), RUN_KEY_TAG: run["key"]}
        params = {_sanitize_key(key): value[:MAX_PARAM_LENGTH] for key, value in params.items()}
        info = self._run_infos.get(run["key"])  # present if an earlier attempt created the run
        if run["run_id"] and (existing_run := self.find_run(run["run_id"])):
            info = existing_run.info
            self.client.update_run(info.run_id, status="RUNNING")
            self.client.log_batch(info.run_id, tags=_make_run_tags(tags), synchronous=True)
            params = {key: params[key] for key in params.keys() - existing_run.data.params.keys()}
        elif info is None:
            with suppress(OSError, KeyError):
                tags["mlflow.user"] = getpass.getuser()
            experiment_id = self.get_or_create_experiment(run["experiment"])
            name = name[:MAX_NAME_LENGTH]
            info = self.client.create_run(experiment_id, timestamp_ms, tags, name).info
        self._run_infos[run["key"]] = info
        if self._bulk_writer:
            self._bulk_writer.insert_params(info.run_id, params)
        else:
            entities = [Param(key, value) for key, value in params.items()]
            self.client.log_batch(info.run_id, params=entities, synchronous=True)
        return info.run_id

    def log_batch(
        self, run: RunReference, rows: list[StepMetrics], tags: Mapping[str, str], timestamp_ms: int
    ) -> None:
        run_id = self.get_run_info(run).run_id
        points = [
            local.MetricPoint(_sanitize_key(key), value, timestamp_ms, int(row["step"]))
            for row in rows
            for key, value in row.items()
            if key != "step" and value is not None
        ]
        if self._bulk_writer:
            finite_points = [point for point in points if math.isfinite(point.value)]
            self._bulk_writer.insert_metrics(run_id, finite_points)
            points = [point for point in points if not math.isfinite(point.value)]
        metrics = [Metric(*point) for point in points]
        self.client.log_batch(run_id, metrics, tags=_make_run_tags(tags), synchronous=True)

    def end_run(self, run: RunReference, status: str, timestamp_ms: int) -> None:
        self.client.set_terminated(self.get_run_info(run).run_id, status, timestamp_ms)

    def end_child_runs(self, parent: RunReference) -> None:
        parent_id = self.get_run_info(parent).run_id
        condition = f"tags.`{PARENT_TAG}` = '{parent_id}' AND attributes.status = 'RUNNING'"
        for run in list(self.search_runs(parent["experiment"], condition)):
            self.client.set_terminated(run.info.run_id, "KILLED")

    def mark_dead_runs(self, experiment: str) -> None:
        for run in list(self.search_runs(experiment, "attributes.status = 'RUNNING'")):
            if not is_owner_dead(run.data.tags):
                continue
            # The owner may have ended the run and exited since the search.
            if self.client.get_run(run.info.run_id).info.status == "RUNNING":
                self.client.set_terminated(run.info.run_id, "KILLED")

    def upload_files(
        self, run: RunReference, directory: Path, names: list[str], index_file: str
    ) -> None:
        info = self.get_run_info(run)
        transfer.check_directory_owner(directory / index_file, info.run_id)
        upload_file = partial(self.client.log_artifact, info.run_id)
        transfer.upload_files(directory, [*names, index_file], info.artifact_uri, upload_file)

    def download_run(self, run_id: str, directory: Path) -> bool:
        run = self.find_run(run_id)
        if run and WINNER_ID_TAG in run.data.tags:
            run = self.find_run(run.data.tags[WINNER_ID_TAG])
        if run is None:
            return False
        self._download_files(run.info, directory, None)
        return True

    def download_finished_jobs(
        self, experiment: str, filters: Mapping[str, list[str]], directory: Path, names: list[str]
    ) -> dict[str, str | None]:
        errors: dict[str, str | None] = {}
        condition = f"attributes.status = 'FINISHED' AND tags.`{KIND_TAG}` = 'job'"
        for run in self.search_runs(experiment, condition):
            if any(run.data.params.get(key) not in values for key, values in filters.items()):
                continue
            run_id = run.info.run_id
            errors[run_id] = None
            try:
                self._download_files(run.info, directory / run_id, names)
            except (MlflowException, OSError) as error:
                self.ping()  # an outage fails the whole request
                errors[run_id] = remove_credentials(format_error(error))
        return errors

    def get_or_create_experiment(self, name: str) -> str:
        """Return the id of the experiment `name`."""
        if self.find_experiment_id(name) is None:
            # This tag makes MLflow's UI open the experiment on its runs table.
            tags = {"mlflow.experimentKind": "custom_model_development"}
            location = None
            if self._database_path:
                tags[local.ARTIFACT_ROOT_TAG] = local.get_artifact_root(self._database_path)
                location = f"{tags[local.ARTIFACT_ROOT_TAG]}/{make_slug(name)}"
            with self.ignore_error("RESOURCE_ALREADY_EXISTS"):
                self.client.create_experiment(name, location, tags)
        return str(self.find_experiment_id(name))

    @staticmethod
    @contextmanager
    def ignore_error(*error_codes: str) -> Iterator[None]:
        """Suppress an MlflowException that has one of `error_codes`."""
        try:
            yield
        except MlflowException as error:
            if error.error_code not in error_codes:
                raise

    def _download_files(self, info: RunInfo, directory: Path, names: list[str] | None) -> None:
        """Download the artifacts `names`, or all for None."""
        directory.mkdir(parents=True, exist_ok=True)
        if local_path := transfer.get_local_path(info.artifact_uri):
            names = names or [path.name for path in local_path.glob("*")]
            link_files(local_path, names, directory)
        else:
            for name in names or [""]:
                self.client.download_artifacts(info.run_id, name, str(directory))


@cache
def _sanitize_key(key: str) -> str:
    return re.sub(r"[^\w.\- ]", "_", key)[:MAX_NAME_LENGTH]


def _make_run_record(experiment: str, run: Run) -> dict[str, object]:
    return {
        "run_id": run.info.run_id,
        "name": run.info.run_name,
        "experiment": experiment,
        "kind": run.data.tags.get(KIND_TAG),
        "status": run.info.status,
        "start_time": run.info.start_time,
        "parent_run_id": run.data.tags.get(PARENT_TAG),
        **{f"metrics.{name}": value for name, value in run.data.metrics.items()},
        **{f"params.{key}": value for key, value in run.data.params.items()},
    }


def _make_run_tags(tags: Mapping[str, str]) -> list[RunTag]:
    return [RunTag(key, value[:MAX_TAG_LENGTH]) for key, value in tags.items()]
