"""What MLflow's UI shows beyond runs: datasets, logged models, winners, and the model registry."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

from mlflow.entities import Dataset, DatasetInput, InputTag, LoggedModelOutput, Metric, Run
from mlflow.entities.model_registry import ModelVersion

from trainer.artifacts.links import link_files
from trainer.tracking import transfer
from trainer.tracking.messages import (
    DESCRIPTION_TAG,
    KIND_TAG,
    PARENT_TAG,
    SUMMARY_PREFIXES,
    DatasetSummary,
    RunReference,
    VersionTags,
    Winner,
    get_timestamp_ms,
)

if TYPE_CHECKING:
    from trainer.tracking.store import Store

WINNER_ID_TAG = "trainer.winner"  # on a sweep with one leaderboard
WINNER_TAG = "winner"  # the winners' labels on a sweep, and "true" on a winning job
WINNER_NAME_PREFIX = "★ "
CHAMPION_ALIAS = "champion"
VIEW_NAME = "scores"
VIEW_METRICS = (
    "best_val_accuracy", "best_val_rmse", "best_val_ap", "best_step",
    "test_accuracy", "test_rmse", "score_estimate",
)  # fmt: skip
VIEW_RUN_COUNT = 100  # the view has columns for this many recent runs


class Registry:
    """The models and descriptions of a `Store`. The classes in `messages` document the methods."""

    def __init__(self, store: "Store") -> None:
        self._store = store
        self._client = store.client

    def log_datasets(self, run: RunReference, datasets: list[DatasetSummary]) -> None:
        inputs = [_make_dataset_input(dataset) for dataset in datasets]
        self._client.log_inputs(self._store.get_run_info(run).run_id, inputs)

    def log_model(
        self, reference: RunReference, name: str, run_directory: Path, dataset: DatasetSummary
    ) -> None:
        from trainer.artifacts.result import MODEL_DIRECTORY, RESULT_FILE

        run_id = self._store.get_run_info(reference).run_id
        transfer.check_directory_owner(run_directory / RESULT_FILE, run_id)
        run = self._client.get_run(run_id)
        experiment_id = run.info.experiment_id
        # An earlier attempt, or the sweep before it was resumed, may have created the model.
        models = self._client.search_logged_models([experiment_id], f"source_run_id = '{run_id}'")
        if models:
            model = models[0]
        else:
            params = run.data.params
            model = self._client.create_logged_model(experiment_id, name, run_id, params=params)
        if not (run.outputs and run.outputs.model_outputs):
            best_step = int(run.data.metrics.get("best_step", 0))
            self._client.log_outputs(run_id, [LoggedModelOutput(model.model_id, best_step)])
        # Repeating a run's metric with the same timestamp links it to the model, and adds no point.
        metrics = [
            Metric(
                metric.key,
                metric.value,
                metric.timestamp,
                metric.step,
                model_id=model.model_id,
                dataset_name=dataset["name"],
                dataset_digest=dataset["digest"],
            )
            for metric in run.data.to_proto().metrics
            if metric.key.startswith(SUMMARY_PREFIXES)
        ]
        self._client.log_batch(run_id, metrics, synchronous=True)
        model_directory = run_directory / MODEL_DIRECTORY
        if local_path := transfer.get_local_path(model.artifact_location):
            names = [path.name for path in model_directory.iterdir()]
            link_files(model_directory, names, local_path)
        else:
            self._client.log_model_artifacts(model.model_id, str(model_directory))
        self._client.finalize_logged_model(model.model_id, "READY")

    def mark_winners(self, sweep: RunReference, winners: list[Winner]) -> None:
        sweep_id = self._store.get_run_info(sweep).run_id
        condition = f"tags.`{PARENT_TAG}` = '{sweep_id}' AND tags.{WINNER_TAG} = 'true'"
        for run in list(self._store.search_runs(sweep["experiment"], condition)):
            self._set_name_prefix(run, "")  # it won before the sweep was resumed
            self._client.delete_tag(run.info.run_id, WINNER_TAG)

        tags = {WINNER_TAG: ", ".join(winner["label"] for winner in winners)}
        sections = []
        for winner in winners:
            run = self._client.get_run(self._store.get_run_info(winner["run"]).run_id)
            self._set_name_prefix(run, WINNER_NAME_PREFIX)
            self._client.set_tag(run.info.run_id, WINNER_TAG, "true", synchronous=True)
            url = f"#/experiments/{run.info.experiment_id}/runs/{run.info.run_id}"
            sections.append(
                f"[Winner]({url}?workflowType=machine_learning) {winner['description']}"
            )
            if len(winners) == 1:
                tags[WINNER_ID_TAG] = run.info.run_id
        tags[DESCRIPTION_TAG] = "\n\n".join(sections)
        self._store.log_batch(sweep, [], tags, get_timestamp_ms())

    def register_model(
        self, run: RunReference, name: str, description: str, tags: VersionTags
    ) -> str:
        info = self._store.get_run_info(run)
        with self._store.ignore_error("RESOURCE_ALREADY_EXISTS"):
            self._client.create_registered_model(
                name,
                description=f"The winner of each sweep on {name}. @{CHAMPION_ALIAS} has the best "
                "score on the validation data and metric of the latest sweep.",
            )
        versions = self._search_versions(f"name = '{name}' AND run_id = '{info.run_id}'")
        if versions:
            version = versions[0]
        else:
            version = self._client.create_model_version(
                name, f"{info.artifact_uri}/model", info.run_id, dict(tags), description=description
            )
        self._update_champion(name, tags)
        return f"models:/{name}/{version.version}"

    def save_runs_view(self, experiment: str) -> str:
        experiment_id = self._store.find_experiment_id(experiment)
        if experiment_id is None:
            return "/#/experiments?workflowType=machine_learning"
        runs = self._client.search_runs([experiment_id], max_results=VIEW_RUN_COUNT)
        view = {"selectedColumns": _choose_columns(runs)}
        tag = f"mlflow.sharedViewState.{VIEW_NAME}"
        self._client.set_experiment_tag(experiment_id, tag, json.dumps(view))
        query = f"workflowType=machine_learning&viewStateShareKey={VIEW_NAME}"
        return f"/#/experiments/{experiment_id}/runs?{query}"

    def _set_name_prefix(self, run: Run, prefix: str) -> None:
        name = str(run.info.run_name).removeprefix(WINNER_NAME_PREFIX)
        self._client.update_run(run.info.run_id, name=f"{prefix}{name}")

    def _update_champion(self, name: str, tags: VersionTags) -> None:
        """Move the alias to the best version comparable with `tags`; the oldest on a tie."""
        comparable_versions = [
            version
            for version in self._search_versions(f"name = '{name}'")
            if version.tags.get("validation_data") == tags["validation_data"]
            and version.tags.get("metric") == tags["metric"]
        ]
        if not comparable_versions:  # the run was registered without tags, by version 0.1.0
            return
        sign = 1 if tags["lower_is_better"] == "true" else -1
        champion = min(
            comparable_versions,
            key=lambda version: (sign * float(version.tags["score"]), int(version.version)),
        )
        self._client.set_registered_model_alias(name, CHAMPION_ALIAS, champion.version)

    def _search_versions(self, condition: str) -> list[ModelVersion]:
        return list(self._client.search_model_versions(condition))


def _choose_columns(runs: list[Run]) -> list[str]:
    """Return the view's columns: the scores of `runs`, and the keys that their sweeps set."""
    metric_names = set(VIEW_METRICS)
    param_names = {"model", "dataset"}
    for run in runs:
        if metric := run.data.params.get("metric"):
            metric_names |= {f"best_{metric}", f"best_val_{metric}"}
        if run.data.tags.get(KIND_TAG) == "sweep":
            param_names |= run.data.params.keys()
    metric_names &= {name for run in runs for name in run.data.metrics}
    metric_columns = [f"metrics.`{name}`" for name in sorted(metric_names)]
    return metric_columns + [f"params.`{name}`" for name in sorted(param_names)]


def _make_dataset_input(summary: DatasetSummary) -> DatasetInput:
    profile = None
    if summary["row_count"] is not None:
        profile = json.dumps({"num_rows": summary["row_count"]})
    source = json.dumps({"tags": {}})
    dataset = Dataset(summary["name"], summary["digest"], "code", source, profile=profile)
    return DatasetInput(dataset, [InputTag("mlflow.data.context", summary["context"])])
